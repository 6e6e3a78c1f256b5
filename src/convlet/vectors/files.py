"""Files in word2vec's text and binary formats, GloVe's and fastText's `.vec` are read one entry at a time."""

import re
import warnings
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, count, takewhile
from pathlib import Path
from typing import IO

import numpy as np

from convlet.errors import ConvletWarning, DataError
from convlet.support.files import atomic_write, unzipped
from convlet.vectors.entries import Entry

MAX_DIMENSIONS = 4096
_MAX_LINE_BYTES = 2**18
_MAX_WORD_BYTES = 2000
_BLOCK_BYTES = 2**20
_HEADER = re.compile(rb"\s*(\d+)\s+(\d+)\s*")
_NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_NOT_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive. Unpack it first",
    b"\xba\x16\x4f\x2f": "a whole fastText model. Give the .vec file that goes with it",
    b"\x80": "a pickle, which convlet does not open. Save the vectors with save_word2vec_format",
    **dict.fromkeys((BOM_UTF16_LE, BOM_UTF16_BE), "in UTF-16. Save it as UTF-8"),
}


def _check_finite(vector: np.ndarray, location: str) -> np.ndarray:
    if not np.isfinite(vector).all():
        raise DataError(f"{location}: a value is NaN or infinite. Mend that vector or delete it.")
    return vector


def _parse_vector(line: bytes, dimensions: int, name: str, number: int) -> np.ndarray:
    location = f"{name}, line {number}"
    fields = line.split()
    malformed = DataError(f"{location}: this is not a word and {dimensions} numbers. Mend the line or delete it.")
    word = fields[:-dimensions]  # It is empty where the word is a space.
    # With one number too many, the word would silently take the first of them.
    has_extra_number = len(word) > 1 and b"." in word[-1] and _NUMBER.fullmatch(word[-1])
    if has_extra_number or len(fields) < dimensions or not (word or line[:1].isspace()):
        raise malformed
    try:
        with np.errstate(over="ignore"):
            vector = np.array(fields[-dimensions:], np.float32)
    except ValueError:
        raise malformed from None
    return _check_finite(vector, location)


def _text_entries(lines: Iterable[tuple[int, bytes]], dimensions: int, name: str) -> Iterator[Entry]:
    for number, line in lines:
        if line := line.rstrip():
            # A word may hold spaces. Counting them is far quicker than splitting the line.
            word = line[: line.find(b" ")] if line.count(b" ") == dimensions else line.rsplit(None, dimensions)[0]
            yield Entry(word.decode(errors="replace") or " ", partial(_parse_vector, line, dimensions, name, number))


def _binary_entries(stream: IO[bytes], data: bytes, dimensions: int, name: str) -> Iterator[Entry]:
    """Yield the entries of word2vec's binary format. `data` is what has been read of them already."""
    size, start = 4 * dimensions, 0
    for number in count(1):
        if len(data) - start < size + _MAX_WORD_BYTES:
            data, start = data[start:] + stream.read(_BLOCK_BYTES), 0
        space = data.find(b" ", start, start + _MAX_WORD_BYTES)
        if space < 0 or space + 1 + size > len(data):
            if data[start:].strip():
                raise DataError(f"{name} is cut short or damaged at word {number:,}. Copy it again.")
            return
        vector = np.frombuffer(data[space + 1 : space + 1 + size], "<f4")
        word = data[start:space].lstrip(b"\n").decode(errors="replace")
        start = space + 1 + size
        yield Entry(word or " ", partial(_check_finite, vector, f"{name}, word {number}"))


def _entries(stream: IO[bytes], name: str) -> Iterator[Entry]:
    """Detect the format from the first lines, and yield the entries."""
    lines = enumerate(iter(partial(stream.readline, _MAX_LINE_BYTES), b""), 1)
    number, first = next(((number, line) for number, line in lines if line.removeprefix(BOM_UTF8).strip()), (0, b""))
    for signature, description in _OTHER_FORMATS.items():
        if first.startswith(signature):
            raise DataError(f"{name} is {description}.")
    first = first.removeprefix(BOM_UTF8)
    header = _HEADER.fullmatch(first)
    dimensions = int(header[2]) if header else len([*takewhile(_NUMBER.fullmatch, first.split()[:0:-1])])
    if not 1 <= dimensions <= MAX_DIMENSIONS or b"\r" in first.rstrip():
        raise DataError(
            f"{name} does not start as word vectors do. Each line must be a word and then from 1 to "
            f"{MAX_DIMENSIONS:,} numbers, with spaces between them and LF or CRLF after."
        )
    if not header:
        yield from _text_entries(chain([(number, first)], lines), dimensions, name)
        return
    head = stream.read(_MAX_LINE_BYTES) + stream.readline(_MAX_LINE_BYTES)
    row = head.lstrip().partition(b"\n")[0].split()
    if _NOT_TEXT.search(head[:4096]) or (len(row) > 1 and not _NUMBER.fullmatch(row[1]) and not row[-1].isascii()):
        entries = _binary_entries(stream, head, dimensions, name)
    else:
        rest = chain(head.removesuffix(b"\n").split(b"\n"), (line for _, line in lines))
        entries = _text_entries(enumerate(rest, number + 1), dimensions, name)
    n_words = 0
    for entry in entries:
        n_words += 1
        yield entry
    if n_words != int(header[1]):
        message = f"The header of {name} says {int(header[1]):,} words, but it holds {n_words:,}. Those were read."
        warnings.warn(message, ConvletWarning, stacklevel=1)


def file_entries(path: Path) -> Iterator[Entry]:
    """Yield a file's entries.

    The formats are defined in UTF-8. Real files hold a few words cut inside a character, which no token matches.
    """
    with unzipped(path, str(path)) as stream:
        yield from _entries(stream, str(path))


def write_vectors(path: Path, words: list[str], vectors: np.ndarray) -> None:
    """Write vectors of shape (n_words, dimensions) in word2vec's text format."""
    row_format = " %.5g" * vectors.shape[1] + "\n"
    with atomic_write(path) as stream:
        stream.write(f"{len(words)} {vectors.shape[1]}\n".encode())
        for word, vector in zip(words, vectors, strict=True):
            stream.write((word + row_format % tuple(vector.tolist())).encode())
