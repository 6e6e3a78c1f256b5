"""A data file as bytes or as text: decompressed, decoded, and readable more than once."""

import codecs
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import chardet

from convlet.data.table import BLOCK_CHARACTERS, MAX_ROW_LENGTH, SAMPLE_CHARACTERS, SAMPLE_ROWS
from convlet.errors import DataError, SettingError
from convlet.support.files import unzipped

_DETECTED_BYTES = 2**24
MAX_EXPANSION = 100
_MIN_UNPACKED_LIMIT = 32_000_000


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise SettingError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or gb18030.") from None


def detect_encoding(data: bytes) -> str | None:
    # These two are plain ASCII with escapes, so a text such as "+aNA" would pass for one.
    detected = chardet.detect(data, prefer_superset=True, max_bytes=len(data) + 1, exclude_encodings=("utf-7", "hz"))
    encoding = detected["encoding"]
    # A file may be ASCII only as far as chardet read. Of the supersets, UTF-8 is the one that fails when wrong.
    return "utf-8" if encoding == "Windows-1252" and data.isascii() else encoding and encoding.lower()


def format_suffix(name: str) -> str:
    """Return the extension that names the format, such as ".csv" for "Data.CSV.gz"."""
    return Path(name.lower().removesuffix(".gz")).suffix


def _split_lines(text: str) -> io.StringIO:
    """Iterate over the lines with their endings, which are LF, CRLF or CR and nothing else."""
    return io.StringIO(text, newline="")


class DataSource:
    """A file, a pipe or, for the path "-", standard input. `name` is used in messages and gives the extension."""

    def __init__(
        self, path: Path, encoding: str | None = None, name: str | None = None, archive: "DataSource | None" = None
    ) -> None:
        self.name = name or str(path)
        self.path = path
        self.suffix = format_suffix(self.name)
        self.explicit_encoding = encoding
        self._archive = archive  # This keeps alive the temporary folder that holds the file.
        if encoding is not None:
            check_encoding(encoding)
        if self.name == "-":
            self.name = "standard input"
            self._copy_to_file(sys.stdin.buffer)
        elif not path.is_file():
            with self.open() as pipe:
                self._copy_to_file(pipe)

    @cached_property
    def temp_dir(self) -> Path:
        """A temporary folder that lasts as long as this object."""
        self._folder = tempfile.TemporaryDirectory(prefix="convlet-")
        return Path(self._folder.name)

    def _copy_to_file(self, pipe: IO[bytes]) -> None:
        with (self.temp_dir / "input").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        self.path = self.temp_dir / "input"

    def open(self) -> AbstractContextManager[Any]:
        return unzipped(self.path, self.name)

    @property
    def max_unpacked_bytes(self) -> int:
        """The size limit for a format that is held in memory. Real data compresses far less than this allows."""
        compressed_size = (self._archive or self).path.stat().st_size
        return max(_MIN_UNPACKED_LIMIT, MAX_EXPANSION * compressed_size)

    def start(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    @cached_property
    def encoding(self) -> str:
        if encoding := self.explicit_encoding or detect_encoding(self.start(_DETECTED_BYTES)):
            return encoding
        raise DataError(f"{self.name} does not look like text. If it is, name its encoding with --encoding.")

    def _blocks(self, errors: str, limit_line_length: bool = False) -> Iterator[str]:
        """A text stream would look at every character for line breaks, which takes longer than decoding it."""
        with self.open() as stream:
            parts = codecs.iterdecode(iter(partial(stream.read, BLOCK_CHARACTERS), b""), self.encoding, errors)
            pending, length = list[str](), 0  # The start of a line.
            for part in chain([next(parts, "").removeprefix("\ufeff")], parts):
                # A CR at the end may be half of a CRLF.
                if end := part.rfind("\n") + 1 or part.rfind("\r", 0, -1) + 1:
                    yield "".join([*pending, part[:end]])
                    pending, length = [], 0
                pending.append(part[end:])
                if (length := length + len(part) - end) >= MAX_ROW_LENGTH:
                    if limit_line_length:
                        line = self._find_line(lambda line: len(line) >= MAX_ROW_LENGTH)
                        raise DataError(
                            f"{self.name}, line {line}: it is over {MAX_ROW_LENGTH:,} characters. Split it."
                        )
                    yield "".join(pending)
                    pending, length = [], 0
            if length:
                yield "".join(pending)

    def _find_line(self, test: Callable[[str], bool]) -> int:
        lines = enumerate(chain.from_iterable(map(_split_lines, self._blocks("replace"))), 1)
        return next((number for number, line in lines if test(line)), 1)

    def blocks(self, limit_line_length: bool = True) -> Iterator[str]:
        """Yield chunks of whole lines. Without `limit_line_length`, a line that is too long comes in parts."""
        try:
            yield from self._blocks("strict", limit_line_length)
        except UnicodeError:
            raise decoding_error(self.name, self._find_line(lambda line: "\ufffd" in line), self.encoding) from None

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(map(_split_lines, self.blocks()))

    @cached_property
    def first_lines(self) -> list[str]:
        """The first lines that are not blank, from which the format is detected."""
        lines, characters = list[str](), 0
        # A JSON document may be one line of any length.
        may_be_json = next(self.blocks(limit_line_length=False), "").lstrip().startswith(("[", "{"))
        for block in self.blocks(limit_line_length=not may_be_json):
            if block.strip():
                lines += filter(str.strip, _split_lines(block))
                characters += len(block)
            if len(lines) >= SAMPLE_ROWS or characters > SAMPLE_CHARACTERS:
                break
        return lines[:SAMPLE_ROWS]

    def text(self, max_length: int, remedy: str) -> str:
        """Return the whole text, or raise an error that ends with `remedy` if it is too long."""
        blocks, characters, limit = [], 0, min(max_length, self.max_unpacked_bytes)
        for block in self.blocks(limit_line_length=False):
            blocks.append(block)
            if (characters := characters + len(block)) > limit:
                expansion = f", or over {MAX_EXPANSION} times its compressed size" * (limit < max_length)
                raise DataError(f"{self.name} is over {max_length:,} characters long{expansion}. {remedy}.")
        return "".join(blocks)


def decoding_error(name: str, line: int, encoding: str) -> DataError:
    return DataError(f"{name}, line {line}: this is not valid {encoding}. Name the right encoding with --encoding.")
