"""Recognising a file's format."""

import csv
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Literal

from convlet.data.columns import are_classes, repeats
from convlet.data.delimited import has_lone_header, header_separator, read_delimited, sniff_separator
from convlet.data.lines import (
    FASTTEXT_LABEL,
    SEMEVAL_SENTENCE,
    read_fasttext,
    read_json_lines,
    read_label_first,
    read_semeval,
    read_texts,
    read_trees,
    split_label,
)
from convlet.data.source import Source
from convlet.data.table import SAMPLE_ROWS, Table, Wanted
from convlet.errors import DataError
from convlet.text.mentions import has_tags
from convlet.text.trees import is_treebank

Format = Literal["csv", "tsv", "jsonl", "label-first", "fasttext", "trees", "semeval", "lines"]

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_BY_SUFFIX |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl")
_READERS = {
    "jsonl": read_json_lines,
    "label-first": read_label_first,
    "fasttext": read_fasttext,
    "trees": read_trees,
    "semeval": read_semeval,
    "lines": read_texts,
}


def _mostly(tests: list[bool]) -> bool:
    return sum(tests) > 0.9 * len(tests)


def _is_table(lines: list[str], separator: str, wanted: Wanted) -> bool:
    """Ordinary sentences hold commas too, so a table has to show a steady width and a column of labels."""
    rows = list(csv.reader((line[:100_000] for line in lines), delimiter=separator))
    width = len(rows[len(rows) // 2])
    if width < 2 or not _mostly([len(row) == width for row in rows]):
        return False
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    return any(repeats(column) if wanted.labelled else are_classes(column, wanted.classes) for column in columns)


def _by_contents(source: Source, lines: list[str], wanted: Wanted) -> Table:
    if not lines:
        return read_texts(source)
    if lines[0].lstrip().startswith('{"') or _mostly([line.strip()[0] + line.strip()[-1] == "{}" for line in lines]):
        return read_json_lines(source)
    if SEMEVAL_SENTENCE.fullmatch(lines[0]) and has_tags(lines[0]):
        return read_semeval(source)
    if is_treebank(lines) and _mostly([line.rstrip().endswith(")") for line in lines]):
        return read_trees(source)
    if sum(bool(FASTTEXT_LABEL.search(line)) for line in lines) > len(lines) / 2:
        return read_fasttext(source)
    if _mostly(["\t" in line for line in lines]):
        return read_delimited(source, "\t", wanted)
    if separator := header_separator(lines, wanted):
        table = read_delimited(source, separator, wanted)
        if table.has_header:
            return table
    first_words, rests = zip(*(split_label(line.strip()) for line in lines), strict=True)
    if are_classes(first_words, wanted.classes) and any(rests):
        return read_label_first(source)
    if separator := next((mark for mark in ",;|" if _is_table(lines, mark, wanted)), None):
        return read_delimited(source, separator, wanted)
    if not wanted.labelled:
        return read_texts(source)
    if wanted.classes or _are_labels(first_words):
        return read_label_first(source)
    raise DataError(
        f"{source.name}: found no labels. Give a table with a text and a label column, or start each line with its "
        "label and a space. If the lines do start with labels, add --format label-first."
    )


def _are_labels(first_words: Sequence[str]) -> bool:
    """Sentences also repeat their first words, but labels seldom occur only once."""
    rare = sum(count == 1 for count in Counter(first_words).values())
    return rare <= max(2, len(first_words) / 50) or _mostly([word.isdigit() for word in first_words])


def read_table(source: Source, format: Format | None, wanted: Wanted) -> Table:
    if format in _READERS:
        return _READERS[format](source)
    if format == "tsv":
        return read_delimited(source, "\t", wanted)
    lines = [line for line in islice(source.lines(), SAMPLE_ROWS) if line.strip()]
    format = format or _BY_SUFFIX.get(source.suffix)
    if format == "jsonl":
        return read_json_lines(source)
    if format is None:
        return _by_contents(source, lines, wanted)
    separator = header_separator(lines, wanted)
    if separator is None and not has_lone_header(lines, wanted):
        separator = "\t" if _mostly(["\t" in line for line in lines]) else sniff_separator(lines)
    return read_delimited(source, separator, wanted)
