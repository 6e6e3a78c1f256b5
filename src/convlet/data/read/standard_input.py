"""Reading texts from standard input, one per line, as soon as they arrive."""

import codecs
import io
import sys
from collections.abc import Iterator

from convlet.data.read.source import check_encoding, decoding_error
from convlet.errors import DataError
from convlet.text.strings import MAX_TEXT_LENGTH

_READ_BYTES = 2**20


def read_stdin_batches(encoding: str | None) -> Iterator[list[str]]:
    """Yield batches of whole lines: all that a busy pipe holds, or the one line that a person typed."""
    encoding = encoding or "utf-8"
    check_encoding(encoding)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    unfinished, lines_read = "", 0
    while True:
        data = sys.stdin.buffer.read1(_READ_BYTES)  # type: ignore[union-attr]
        try:
            text = unfinished + decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line = lines_read + 1 + error.object.count(b"\n", 0, error.start)
            raise decoding_error("standard input", line, encoding) from None
        *lines, unfinished = (text if lines_read else text.removeprefix("\ufeff")).split("\n")
        if len(lines[0] if lines else unfinished) > MAX_TEXT_LENGTH:
            raise DataError(
                f"standard input, line {lines_read + 1}: it is over {MAX_TEXT_LENGTH:,} characters. Split it."
            )
        if not data and unfinished:
            lines.append(unfinished)
        if lines:
            yield lines
        if not data:
            return
        lines_read += len(lines)
