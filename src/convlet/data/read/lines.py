"""Formats with one example per line: a label before or after the text, fastText's, trees, and bare texts."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from convlet.data.read.source import DataSource
from convlet.data.table import Row, Table, group_into_blocks
from convlet.errors import DataError
from convlet.text import trees

TREES = "bracketed trees"
SEMEVAL_SENTENCE = re.compile(r'\s*(\d+)\s+"(.*)"\s*')
# People put commas between the labels, or before the text.
FASTTEXT_LABEL = re.compile(r"(?<![^\s,;])__label__(\S+?)(?:[,;](?=__label__)|[,;]?(?!\S)[ \t]*(?:[,;](?!\S)[ \t]*)?)")
_LABEL_FIRST = re.compile(r"\s*(\S*)\s*(.*)", re.DOTALL)


def _table(name: str, columns: list[str], rows: Iterator[Row]) -> Table:
    return Table(name, columns, group_into_blocks(rows))


def _rows(source: DataSource, parse: Callable[[str], list[Any]]) -> Iterator[Row]:
    return ((number, parse(line.rstrip("\r\n"))) for number, line in enumerate(source.lines(), 1))


def split_label_first(line: str) -> list[str]:
    return list(_LABEL_FIRST.fullmatch(line).groups())  # type: ignore[union-attr]


def split_label_last(line: str) -> list[str]:
    return ["", "", *line.rsplit(None, 1)][-2:]


def read_texts(source: DataSource) -> Table:
    return _table("one text per line", ["text"], _rows(source, lambda line: [line]))


def read_label_first(source: DataSource) -> Table:
    return _table("label-first lines", ["label", "text"], _rows(source, split_label_first))


def read_label_last(source: DataSource) -> Table:
    return _table("label-last lines", ["text", "label"], _rows(source, split_label_last))


def read_fasttext(source: DataSource) -> Table:
    """Read lines with `__label__` words anywhere. If any line has several, every row's label is a list."""
    is_multi_label = any(len(set(FASTTEXT_LABEL.findall(line))) > 1 for line in source.lines())

    def parse(line: str) -> list[Any]:
        labels = FASTTEXT_LABEL.findall(line)
        return [labels if is_multi_label else labels[0] if labels else "", FASTTEXT_LABEL.sub("", line)]

    return _table("fastText lines", ["label", "text"], _rows(source, parse))


def read_trees(source: DataSource) -> Table:
    """Read one bracketed tree from each line. Its label is that of its root."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(source.lines(), 1):
            try:
                yield number, [trees.parse(line).nodes[-1][0] if line.strip() else "", line.strip()]
            except ValueError as error:
                raise DataError(
                    f"{source.name}, line {number}: this is not a tree: {error}. Write one on each line."
                ) from None

    return _table(TREES, ["label", "text"], rows())


def read_semeval(source: DataSource) -> Table:
    """Read SemEval-2010 Task 8's format: a numbered, quoted sentence, and perhaps a label and a comment."""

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
