"""A data file as lines of text: unzipped, decoded, and readable more than once."""

import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import chardet

from convlet.errors import DataError, SettingError
from convlet.text.strings import MAX_TEXT_LENGTH

MAX_LINE_LENGTH = 2 * MAX_TEXT_LENGTH
_DETECTED_BYTES = 2**24
# Offered every encoding, chardet sometimes prefers a rare one.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1251", "gb18030", "big5", "cp932", "cp949"),
)
_GZIP = b"\x1f\x8b"
_UNREAD_FORMATS = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
}


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except LookupError:
        raise SettingError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or gb18030.") from None


def inner_suffix(path: Path) -> str:
    """The extension that names the format, such as ".csv" for "Data.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


class Source:
    """The path "-" is standard input."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.name, self.suffix, self._path = str(path), inner_suffix(path), path
        if self.name == "-":
            self.name = "standard input"
            self._keep_copy(sys.stdin.buffer)
        elif path.is_dir():
            raise DataError(f"{path} is a folder. Give one file that holds the texts.")
        elif not path.is_file():
            with self._reading(), path.open("rb") as pipe:
                self._keep_copy(pipe)
        with self._bytes() as stream:
            start = stream.read(_DETECTED_BYTES)
        for signature, kind in _UNREAD_FORMATS.items():
            if start.startswith(signature):
                raise DataError(f"{self.name} is {kind}. Save the data as CSV, TSV or JSON lines.")
        if encoding is None:
            encoding = chardet.detect(start, max_bytes=len(start) + 1, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise DataError(f"{self.name} does not look like text. If it is, name its encoding with --encoding.")
        check_encoding(encoding)
        # A file may be ASCII only as far as chardet read. Of the supersets, UTF-8 is the one that fails when wrong.
        self.encoding = "utf-8" if encoding == "ascii" else encoding.lower()

    def _keep_copy(self, pipe: IO[bytes]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._path = Path(self._folder.name) / "input"
        with self._path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name} is a damaged or cut gzip file ({error}). Copy it again.") from None
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror}. Check the path.") from None

    @contextmanager
    def _bytes(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
        with self._reading(), self._path.open("rb") as stream:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP) else stream

    def lines(self) -> Iterator[str]:
        """Each line with its ending, which is LF, CRLF or CR and nothing else."""
        try:
            with self._bytes() as stream:
                yield from bounded_lines(io.TextIOWrapper(stream, self.encoding, newline=""), self.name)
        except UnicodeError:
            with self._bytes() as stream:
                lines = bounded_lines(io.TextIOWrapper(stream, self.encoding, "replace", newline=""), self.name)
                number = next((number for number, line in enumerate(lines, 1) if "\ufffd" in line), 1)
            raise undecodable(self.name, number, self.encoding) from None


def undecodable(name: str, line: int, encoding: str) -> DataError:
    return DataError(f"{name}, line {line}: this is not valid {encoding}. Name the right encoding with --encoding.")


def bounded_lines(stream: IO[str], name: str) -> Iterator[str]:
    line, number = stream.readline(MAX_LINE_LENGTH).removeprefix("\ufeff"), 1
    while line:
        if len(line) >= MAX_LINE_LENGTH - 1:
            raise DataError(f"{name}, line {number}: it is over {MAX_LINE_LENGTH:,} characters long. Split it.")
        yield line
        line, number = stream.readline(MAX_LINE_LENGTH), number + 1
