"""Recognising a file's format."""

import csv
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from convlet.data.read import lines as by_line
from convlet.data.read.archives import Member, members_of_folder, members_of_tar, members_of_zip
from convlet.data.read.contents import Column, mostly
from convlet.data.read.delimited import has_lone_header, header_separator, read_delimited, sniff_separator
from convlet.data.read.folders import Folder
from convlet.data.read.foreign import refuse_foreign_bytes, refuse_foreign_text
from convlet.data.read.json_files import holds_json_lines, read_json, read_json_lines
from convlet.data.read.parquet import read_parquet
from convlet.data.read.source import Source
from convlet.data.read.spreadsheets import OLD_WORKBOOK, read_workbook
from convlet.data.table import ReadOptions, Table
from convlet.errors import DataError
from convlet.text.mentions import has_tags
from convlet.text.trees import is_treebank

Format = Literal[
    "csv",
    "tsv",
    "json",
    "jsonl",
    "xlsx",
    "parquet",
    "label-first",
    "label-last",
    "fasttext",
    "trees",
    "semeval",
    "lines",
]

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_BY_SUFFIX |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "json")
_READERS = {
    "jsonl": read_json_lines,
    "label-first": by_line.read_label_first,
    "label-last": by_line.read_label_last,
    "fasttext": by_line.read_fasttext,
    "trees": by_line.read_trees,
    "semeval": by_line.read_semeval,
    "lines": by_line.read_texts,
}
_ZIP, _PARQUET = (b"PK\x03\x04", b"PK\x05\x06"), re.compile(rb"PAR1[\x00-\x1f]")
_TAR = re.compile(rb".{257}ustar(\0|  \0)|BZh\d1AY&SY|\xfd7zXZ\0", re.DOTALL)  # bzip2 and xz come only round a tar.
_FEWEST_TO_TELL = 20  # A few short texts may all end in a word that is a class.
_OPENINGS = {"the", "this", "that", "i", "my", "we", "our", "you", "your", "it", "is", "can", "please", "how", "why"}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\[\s*"|\s*\[\s*"[^"\n]*"\s*,\s*"')


def _is_table(lines: list[str], separator: str, wanted: ReadOptions) -> bool:
    """Ordinary sentences hold commas too, so a table has to show a steady width and a column that is not text."""
    try:
        rows = list(csv.reader((line[:100_000] for line in lines), delimiter=separator))
    except csv.Error:  # A quote that is never closed makes one cell of the rest.
        return False
    width = len(rows[len(rows) // 2])
    if width < 2 or not mostly(len(row) == width for row in rows):
        return False
    columns = map(Column, zip(*(row for row in rows if len(row) == width), strict=True))
    if wanted.labelled or separator == "\t":
        return separator == "\t" or any(column.repeats for column in columns)
    return any(c.are_classes(wanted.classes) or (len(rows) > 2 and (c.is_numeric or c.holds_ids)) for c in columns)


def _could_be_labels(words: Column) -> bool:
    """Sentences also repeat their first and last words, but half of those occur only once, and few labels do."""
    return words.singletons <= max(2, min(len(words.cells) / 50, len(words.counts) / 3))


def _start_sentences(firsts: Sequence[str], rests: Sequence[str]) -> bool:
    """Whether the first words seem to belong to the texts, as in "The parcel" or "my parcel"."""
    pairs = zip(firsts, rests, strict=True)
    starts = [
        word.lower() in _OPENINGS or (word.istitle() and word.isalpha() and rest[:1].islower()) for word, rest in pairs
    ]
    return sum(starts) > 0.6 * len(starts)


def _labelled_lines(source: Source, firsts: Sequence[str], rests: Sequence[str], lasts: Sequence[str]) -> Format:
    first, last = Column(firsts), Column(lasts)
    is_first = _could_be_labels(first) and sum(map(bool, rests)) > 0.8 * len(rests)
    is_last = _could_be_labels(last) and last.repeats and mostly(w[-1].isalnum() or ")" in w for w in last.cells)
    is_sure_of_first = is_first and not _start_sentences(firsts, rests)
    if is_sure_of_first and is_last:
        # Words seldom repeat as numbers do. Otherwise the usual form is taken only if its labels are the fewer.
        if first.is_numeric != last.is_numeric or not first.repeats:
            return "label-first" if first.is_numeric else "label-last"
        if len(first.counts) <= len(last.counts) and not last.is_numeric:
            return "label-first"
    elif is_sure_of_first or (is_last and not (is_first and first.repeats)):
        return "label-first" if is_sure_of_first else "label-last"
    sides = {side: words for side, words, fits in (("first", first, is_first), ("last", last, is_last)) if fits}
    if sides:
        shown = (f"the {side} words, such as {words.cells[0][:30]!r}" for side, words in sides.items())
        flags = " or ".join(f"--format label-{side}" for side in sides)
        raise DataError(f"{source.name}: the labels could be {' or '.join(shown)}. If they are, add {flags}.")
    raise DataError(
        f"{source.name}: found no labels. Give a table with a text and a label column, a folder with a file for each "
        "class, or lines that each start or end with a label that other lines have too."
    )


def _is_json(lines: list[str]) -> bool:
    in_braces = [line.strip()[0] + line.strip()[-1] == "{}" for line in lines]
    return bool(_JSON_START.match("".join(lines[:3]))) or mostly(in_braces)


def _by_contents(source: Source, wanted: ReadOptions) -> Table:
    lines = source.first_lines
    if by_line.SEMEVAL_SENTENCE.fullmatch(lines[0]) and has_tags(lines[0]):
        return by_line.read_semeval(source)
    if separator := header_separator(lines, wanted):
        table = read_delimited(source, separator, wanted)
        if table.has_header:
            return table
    if is_treebank(lines) and mostly(line.rstrip().endswith(")") for line in lines):
        return by_line.read_trees(source)
    if sum(bool(by_line.FASTTEXT_LABEL.search(line)) for line in lines) > len(lines) / 2:
        return by_line.read_fasttext(source)
    if mostly("\t" in line for line in lines) or _is_table(lines, "\t", wanted):
        return read_delimited(source, "\t", wanted)
    firsts, rests = zip(*(by_line.split_label_first(line.strip()) for line in lines), strict=True)
    lasts = [by_line.split_label_last(line)[1] for line in lines]
    if Column(firsts).are_classes(wanted.classes) and any(rests):
        return by_line.read_label_first(source)
    if separator := next((mark for mark in ",;|" if _is_table(lines, mark, wanted)), None):
        return read_delimited(source, separator, wanted)
    if Column(lasts).are_classes(wanted.classes) and any(rests) and (wanted.labelled or len(lines) > _FEWEST_TO_TELL):
        return by_line.read_label_last(source)
    if not wanted.labelled:
        return by_line.read_texts(source)
    return _READERS[_labelled_lines(source, firsts, rests, lasts)](source)


def _read_text(source: Source, format: Format | None, wanted: ReadOptions) -> Table:
    if not (lines := source.first_lines):
        raise DataError(f"{source.name} is empty. Give a file with at least one text.")
    if format in ("xlsx", "parquet"):
        raise DataError(f"{source.name} is text, and not in the format {format}. Leave out --format.")
    if format in _READERS:
        return _READERS[format](source)
    if format == "tsv":
        return read_delimited(source, "\t", wanted)
    if not (is_named := format is not None):
        refuse_foreign_text(source)
    format = format or _BY_SUFFIX.get(source.suffix)
    is_misnamed = not is_named and mostly(line.startswith('{"') and line.rstrip().endswith("}") for line in lines)
    if format == "json" or is_misnamed or (format is None and _is_json(lines)):
        return read_json_lines(source) if holds_json_lines(source) else read_json(source, wanted)
    if format is None and not wanted.is_table and not wanted.header:
        return _by_contents(source, wanted)
    separator = header_separator(lines, wanted)
    if separator is None and not has_lone_header(lines, wanted):
        separator = "\t" if mostly("\t" in line for line in lines) else sniff_separator(lines)
    return read_delimited(source, separator, wanted)


def _read_members(
    name: str, members: list[Member], format: Format | None, encoding: str | None, wanted: ReadOptions, packed: bool
) -> Table:
    # With one text a line, a file for each class has its labels in its name.
    read, as_tables = partial(_read_file, format=format, wanted=wanted, packed=packed), format not in (None, "lines")
    return Folder(name, members, wanted, encoding, read, as_tables).table()


def _read_file(source: Source, format: Format | None, wanted: ReadOptions, packed: bool = False) -> Table:
    """`packed` is for a file from an archive."""
    start = source.start(512)
    if _PARQUET.match(start):
        return read_parquet(source)
    if start.startswith((*_ZIP, OLD_WORKBOOK)) or _TAR.match(start):
        is_tar = _TAR.match(start) and not start.startswith(_ZIP)
        members = None if start.startswith(OLD_WORKBOOK) else (members_of_tar if is_tar else members_of_zip)(source)
        if members is None:
            return read_workbook(source, wanted)
        if packed:
            raise DataError(f"{source.name} is an archive inside an archive. Unpack the outer one.")
        return _read_members(source.name, members, format, source.named_encoding, wanted, packed=True)
    if format is None:
        refuse_foreign_bytes(source.name, start)
    table = _read_text(source, format, wanted)
    table.encoding = source.encoding
    return table


def read_table(path: Path, format: Format | None, encoding: str | None, wanted: ReadOptions) -> tuple[str, Table]:
    """What to call the data in messages, and its rows."""
    if str(path) != "-" and path.is_dir():
        return str(path), _read_members(str(path), members_of_folder(path), format, encoding, wanted, packed=False)
    source = Source(path, encoding)
    return source.name, _read_file(source, format, wanted)
