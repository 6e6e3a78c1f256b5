"""A data file as bytes or as text: unzipped, decoded, and readable more than once."""

import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any

import chardet

from convlet.data.table import BLOCK_CHARACTERS, MAX_ROW_LENGTH, SAMPLE_CHARACTERS, SAMPLE_ROWS
from convlet.errors import DataError, SettingError
from convlet.support.files import unzipped

_DETECTED_BYTES = 2**24
MAX_EXPANSION = 100
_ALWAYS_UNPACKED = 32_000_000


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise SettingError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or gb18030.") from None


def encoding_of(data: bytes) -> str | None:
    # These two are plain ASCII with escapes, so a text such as "+aNA" would pass for one.
    found = chardet.detect(data, prefer_superset=True, max_bytes=len(data) + 1, exclude_encodings=("utf-7", "hz"))
    encoding = found["encoding"]
    # A file may be ASCII only as far as chardet read. Of the supersets, UTF-8 is the one that fails when wrong.
    return "utf-8" if encoding == "Windows-1252" and data.isascii() else encoding and encoding.lower()


def inner_suffix(name: str) -> str:
    """The extension that names the format, such as ".csv" for "Data.CSV.gz"."""
    return Path(name.lower().removesuffix(".gz")).suffix


def _lines_of(text: str) -> io.StringIO:
    """Each line with its ending, which is LF, CRLF or CR and nothing else."""
    return io.StringIO(text, newline="")


class Source:
    """The path "-" is standard input. `name` stands for the path in messages, and gives the extension."""

    def __init__(
        self, path: Path, encoding: str | None = None, name: str | None = None, archive: "Source | None" = None
    ) -> None:
        self.name, self.path, self.named_encoding = name or str(path), path, encoding
        self.suffix, self._archive = inner_suffix(self.name), archive  # Whose scratch folder holds the file.
        if encoding is not None:
            check_encoding(encoding)
        if self.name == "-":
            self.name = "standard input"
            self._keep_copy(sys.stdin.buffer)
        elif not path.is_file():
            with self.open() as pipe:
                self._keep_copy(pipe)

    @cached_property
    def scratch(self) -> Path:
        """A folder that lasts as long as this object."""
        self._folder = tempfile.TemporaryDirectory(prefix="convlet-")
        return Path(self._folder.name)

    def _keep_copy(self, pipe: IO[bytes]) -> None:
        with (self.scratch / "input").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        self.path = self.scratch / "input"

    def open(self) -> AbstractContextManager[Any]:
        return unzipped(self.path, self.name)

    @property
    def most_unpacked(self) -> int:
        """The limit on bytes, for a format that is held in memory. Real data packs far less tightly than this."""
        packed = (self._archive or self).path.stat().st_size
        return max(_ALWAYS_UNPACKED, MAX_EXPANSION * packed)

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    @cached_property
    def encoding(self) -> str:
        if encoding := self.named_encoding or encoding_of(self.start(_DETECTED_BYTES)):
            return encoding
        raise DataError(f"{self.name} does not look like text. If it is, name its encoding with --encoding.")

    def _blocks(self, errors: str, limits_lines: bool = False) -> Iterator[str]:
        with self.open() as stream:
            text, is_first = io.TextIOWrapper(stream, self.encoding, errors, newline=""), True
            while block := text.read(BLOCK_CHARACTERS) + (rest := text.readline(MAX_ROW_LENGTH)):
                if len(rest) == MAX_ROW_LENGTH and limits_lines:
                    line = self._first_line(lambda line: len(line) >= MAX_ROW_LENGTH)
                    raise DataError(f"{self.name}, line {line}: it is over {MAX_ROW_LENGTH:,} characters. Split it.")
                yield block.removeprefix("\ufeff") if is_first else block
                is_first = False

    def _first_line(self, test: Callable[[str], bool]) -> int:
        lines = enumerate(chain.from_iterable(map(_lines_of, self._blocks("replace"))), 1)
        return next((number for number, line in lines if test(line)), 1)

    def blocks(self, limits_lines: bool = True) -> Iterator[str]:
        """Runs of whole lines. Without `limits_lines`, a line that is too long for a row comes in parts."""
        try:
            yield from self._blocks("strict", limits_lines)
        except UnicodeError:
            raise undecodable(self.name, self._first_line(lambda line: "\ufffd" in line), self.encoding) from None

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(map(_lines_of, self.blocks()))

    @cached_property
    def first_lines(self) -> list[str]:
        """Those that are not blank, to tell the format by."""
        lines, characters = list[str](), 0
        # A JSON document may be one line of any length.
        may_be_json = next(self.blocks(limits_lines=False), "").lstrip().startswith(("[", "{"))
        for block in self.blocks(limits_lines=not may_be_json):
            if block.strip():
                lines += filter(str.strip, _lines_of(block))
                characters += len(block)
            if len(lines) >= SAMPLE_ROWS or characters > SAMPLE_CHARACTERS:
                break
        return lines[:SAMPLE_ROWS]

    def text(self, most: int, remedy: str) -> str:
        blocks, characters, limit = [], 0, min(most, self.most_unpacked)
        for block in self.blocks(limits_lines=False):
            blocks.append(block)
            if (characters := characters + len(block)) > limit:
                expansion = f", or over {MAX_EXPANSION} times its packed size" * (limit < most)
                raise DataError(f"{self.name} is over {most:,} characters long{expansion}. {remedy}.")
        return "".join(blocks)


def undecodable(name: str, line: int, encoding: str) -> DataError:
    return DataError(f"{name}, line {line}: this is not valid {encoding}. Name the right encoding with --encoding.")
