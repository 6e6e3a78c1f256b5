"""Formats with one example per line: a label before or after the text, fastText's, trees, and bare texts."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from convlet.data.read.source import Source
from convlet.data.table import Row, Table, blocks_of
from convlet.errors import DataError
from convlet.text import trees

TREES = "bracketed trees"
SEMEVAL_SENTENCE = re.compile(r'\s*(\d+)\s+"(.*)"\s*')
# People put commas between the labels, or before the text.
FASTTEXT_LABEL = re.compile(r"(?<![^\s,;])__label__(\S+?)(?:[,;](?=__label__)|[,;]?(?!\S)[ \t]*(?:[,;](?!\S)[ \t]*)?)")
_LABEL_FIRST = re.compile(r"\s*(\S*)\s*(.*)", re.DOTALL)


def _table(name: str, columns: list[str], rows: Iterator[Row]) -> Table:
    return Table(name, columns, blocks_of(rows))


def _rows(source: Source, parse: Callable[[str], list[Any]]) -> Iterator[Row]:
    return ((number, parse(line.rstrip("\r\n"))) for number, line in enumerate(source.lines(), 1))


def split_label_first(line: str) -> list[str]:
    return list(_LABEL_FIRST.fullmatch(line).groups())  # type: ignore[union-attr]


def split_label_last(line: str) -> list[str]:
    return ["", "", *line.rsplit(None, 1)][-2:]


def read_texts(source: Source) -> Table:
    return _table("one text per line", ["text"], _rows(source, lambda line: [line]))


def read_label_first(source: Source) -> Table:
    return _table("label-first lines", ["label", "text"], _rows(source, split_label_first))


def read_label_last(source: Source) -> Table:
    return _table("label-last lines", ["text", "label"], _rows(source, split_label_last))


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
