"""Formats with one example per line: JSON lines, a label and then the text, fastText's, and bare texts."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from convlet.data.source import Source
from convlet.data.table import ABSENT, SAMPLE_ROWS, Row, Table
from convlet.errors import DataError
from convlet.text import trees

TREES = "bracketed trees"
SEMEVAL_SENTENCE = re.compile(r'\s*(\d+)\s+"(.*)"\s*')
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
_LABEL_FIRST = re.compile(r"\s*(\S*)\s*(.*)", re.DOTALL)


def _table(name: str, columns: list[str], rows: Iterator[Row]) -> Table:
    first = list(islice(rows, SAMPLE_ROWS))
    return Table(name, columns, [cells for _, cells in first], chain(first, rows))


def _rows(source: Source, parse: Callable[[str], list[Any]]) -> Iterator[Row]:
    return ((number, parse(line.rstrip("\r\n"))) for number, line in enumerate(source.lines(), 1))


def split_label(line: str) -> list[str]:
    return list(_LABEL_FIRST.fullmatch(line).groups())  # type: ignore[union-attr]


def read_texts(source: Source) -> Table:
    return _table("one text per line", ["text"], _rows(source, lambda line: [line]))


def read_label_first(source: Source) -> Table:
    return _table("label-first lines", ["label", "text"], _rows(source, split_label))


def read_fasttext(source: Source) -> Table:
    """Labels may stand anywhere on a line. If any line has several, every row's label is a list."""
    several = any(len(set(FASTTEXT_LABEL.findall(line))) > 1 for line in source.lines())

    def parse(line: str) -> list[Any]:
        labels = FASTTEXT_LABEL.findall(line)
        return [labels if several else labels[0] if labels else "", FASTTEXT_LABEL.sub("", line)]

    return _table("fastText lines", ["label", "text"], _rows(source, parse))


def read_trees(source: Source) -> Table:
    """The label is the root's."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.lines(), 1):
            try:
                yield number, [trees.parse(line).nodes[-1][0] if line.strip() else "", line.strip()]
            except ValueError as fault:
                raise DataError(
                    f"{source.name}, line {number}: this is not a tree: {fault}. Write one on each line."
                ) from None

    return _table(TREES, ["label", "text"], rows())


def read_semeval(source: Source) -> Table:
    """SemEval-2010 Task 8: a numbered, quoted sentence, and under it perhaps its label and a comment."""

    def rows() -> Iterator[Row]:
        row: Row | None = None
        for number, line in enumerate(source.lines(), 1):
            if sentence := SEMEVAL_SENTENCE.fullmatch(line):
                yield from [row] if row else []
                row = number, [sentence[1], sentence[2], ""]
            elif line.strip() and not line.startswith("Comment"):
                if row is None or row[1][2]:
                    raise DataError(
                        f'{source.name}, line {number}: expected a number, a tab and a "sentence". Mend it.'
                    )
                row[1][2] = line.strip()
        yield from [row] if row else []

    return _table("SemEval's format", ["id", "text", "label"], rows())


def _objects(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(source.lines(), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
            fault = None if isinstance(value, dict) else "this is not a JSON object"
        except (ValueError, RecursionError) as error:
            fault = f"this is not valid JSON ({getattr(error, 'msg', error)})"
        if fault:
            example = '{"text": "...", "label": "..."}'
            raise DataError(f"{source.name}, line {number}: {fault}. Write one object per line, such as {example}.")
        yield number, value


def read_json_lines(source: Source) -> Table:
    # A pass of its own, because a key may first appear on the last line.
    columns = list(dict.fromkeys(key for _, row in _objects(source) for key in row)) or ["text"]
    rows = ((number, [row.get(key, ABSENT) for key in columns]) for number, row in _objects(source))
    return _table("JSON lines", columns, rows)
