"""Reading rows from standard input, one per line, as soon as they arrive."""

import codecs
import io
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from convlet.data.read.entities import has_blank_tags
from convlet.data.read.examples import RowBatch
from convlet.data.read.source import check_encoding, decoding_error
from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text.inputs import Inputs
from convlet.text.records import as_records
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


def _pairs(lines: list[str]) -> RowBatch:
    pairs = [line.split("\t") if line.strip() else ["", ""] for line in lines]
    if wrong := next((pair for pair in pairs if len(pair) != 2), None):
        raise DataError(f"The model compares two texts, but a line starts {wrong[0][:40]!r}. Put one tab between them.")
    return RowBatch(list(zip(*pairs, strict=True)), pairs)


def _mentions(lines: list[str]) -> RowBatch:
    return RowBatch([lines], [line if line.strip() and not has_blank_tags(line) else None for line in lines])


def _record(line: str, names: list[str]) -> dict[str, Any]:
    """A line is a JSON object, or the cells in order with tabs between them."""
    if line.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return as_records([json.loads(line)], names)[0]
    if len(cells := line.split("\t") if line.strip() else [""] * len(names)) != len(names):
        raise DataError(
            f"The model reads the columns {first_few(names, 20)}, but a line starts {line[:40]!r}. Give each line as "
            "a JSON object with those keys, or with tabs between its cells. To pipe in a table, give - as DATA."
        )
    return dict(zip(names, cells, strict=True))


def typed_rows(inputs: Inputs, encoding: str | None) -> tuple[list[str], Iterator[RowBatch]]:
    """Return the names of the columns that standard input stands for, and its rows."""
    batches = read_stdin_batches(encoding)
    if inputs.schema:
        names = inputs.schema.names
        parts = (as_records([_record(line, names) for line in lines], names) for lines in batches)
        return names, (RowBatch(list(records.columns.values()), records) for records in parts)
    if inputs.kind == "pair":
        return ["text_1", "text_2"], map(_pairs, batches)
    if inputs.kind == "relation":
        return ["text"], map(_mentions, batches)
    return ["text"], (RowBatch([lines], lines) for lines in batches)
