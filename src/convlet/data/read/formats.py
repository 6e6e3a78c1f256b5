"""Recognising a file's format."""

import csv
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from convlet.data.read import lines as by_line
from convlet.data.read.archives import Member, members_of_folder, members_of_tar, members_of_zip
from convlet.data.read.brat import read_brat
from convlet.data.read.column_sample import ColumnSample, mostly
from convlet.data.read.delimited import has_lone_header, header_separator, read_delimited, sniff_separator
from convlet.data.read.exports import bookkeeping_columns
from convlet.data.read.folders import Folder
from convlet.data.read.json_files import holds_json_lines, read_json, read_json_lines
from convlet.data.read.parquet import read_parquet
from convlet.data.read.rasa import is_rasa, read_rasa
from convlet.data.read.source import DataSource
from convlet.data.read.spreadsheets import XLS_SIGNATURE, read_workbook
from convlet.data.read.unsupported import check_signature, check_text_format
from convlet.data.table import ReadOptions, Table, empty_file_error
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
    "rasa",
    "lines",
]

_BY_SUFFIX: dict[str, Format] = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_BY_SUFFIX |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "json")
_READERS = {
    "rasa": read_rasa,
    "label-first": by_line.read_label_first,
    "label-last": by_line.read_label_last,
    "fasttext": by_line.read_fasttext,
    "trees": by_line.read_trees,
    "semeval": by_line.read_semeval,
    "lines": by_line.read_texts,
}
_ZIP, _PARQUET = (b"PK\x03\x04", b"PK\x05\x06"), re.compile(rb"PAR1[\x00-\x1f]")
_TAR = re.compile(rb".{257}ustar(\0|  \0)|BZh\d1AY&SY|\xfd7zXZ\0", re.DOTALL)  # bzip2 and xz come only round a tar.
_MIN_LINES_FOR_LABEL_LAST = 20  # A few short texts may all end in a word that is a class.
_SENTENCE_OPENERS = {
    "the",
    "this",
    "that",
    "i",
    "my",
    "we",
    "our",
    "you",
    "your",
    "it",
    "is",
    "can",
    "please",
    "how",
    "why",
}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*\[\s*"|\s*\[\s*"[^"\n]*"\s*,\s*"')


def _is_table(lines: list[str], separator: str, options: ReadOptions) -> bool:
    """Look for a steady width and a column that is not text, since ordinary sentences hold commas too."""
    try:
        rows = list(csv.reader((line[:100_000] for line in lines), delimiter=separator))
    except csv.Error:  # A quote that is never closed makes one cell of the rest.
        return False
    width = len(rows[len(rows) // 2])
    if width < 2 or not mostly(len(row) == width for row in rows):
        return False
    columns = map(ColumnSample, zip(*(row for row in rows if len(row) == width), strict=True))
    if options.labelled or separator == "\t":
        return separator == "\t" or any(column.repeats for column in columns)
    return any(c.are_classes(options.classes) or (len(rows) > 2 and (c.is_numeric or c.holds_ids)) for c in columns)


def _could_be_labels(words: ColumnSample) -> bool:
    """Return whether few words occur only once. Half of the first or last words of sentences do."""
    return words.singletons <= max(2, min(len(words.cells) / 50, len(words.counts) / 3))


def _start_sentences(firsts: Sequence[str], rests: Sequence[str]) -> bool:
    """Return whether the first words seem to belong to the texts, as in "The parcel" or "my parcel"."""
    pairs = zip(firsts, rests, strict=True)
    starts = [
        word.lower() in _SENTENCE_OPENERS or (word.istitle() and word.isalpha() and rest[:1].islower())
        for word, rest in pairs
    ]
    return sum(starts) > 0.6 * len(starts)


def _detect_label_side(source: DataSource, firsts: Sequence[str], rests: Sequence[str], lasts: Sequence[str]) -> Format:
    """Tell whether each line's first or last word is its label. `rests` are the lines without their first words."""
    first, last = ColumnSample(firsts), ColumnSample(lasts)
    is_first = _could_be_labels(first) and sum(map(bool, rests)) > 0.8 * len(rests)
    is_last = _could_be_labels(last) and last.repeats and mostly(w[-1].isalnum() or ")" in w for w in last.cells)
    is_sure_of_first = is_first and not _start_sentences(firsts, rests)
    if is_sure_of_first and is_last:
        # Words seldom repeat as numbers do. Otherwise label-first is chosen only if it gives fewer classes.
        if first.is_numeric != last.is_numeric or not first.repeats:
            return "label-first" if first.is_numeric else "label-last"
        if len(first.counts) <= len(last.counts) and not last.is_numeric:
            return "label-first"
    elif is_sure_of_first or (is_last and not (is_first and first.repeats)):
        return "label-first" if is_sure_of_first else "label-last"
    sides = {side: words for side, words, fits in (("first", first, is_first), ("last", last, is_last)) if fits}
    if sides:
        described = (f"the {side} words, such as {words.cells[0][:30]!r}" for side, words in sides.items())
        flags = " or ".join(f"--format label-{side}" for side in sides)
        raise DataError(f"{source.name}: the labels could be {' or '.join(described)}. If they are, add {flags}.")
    raise DataError(
        f"{source.name}: found no labels. Give a table with a text and a label column, a folder with a file for each "
        "class, or lines that each start or end with a label that other lines have too."
    )


def _is_json(lines: list[str]) -> bool:
    in_braces = [line.strip()[0] + line.strip()[-1] == "{}" for line in lines]
    return bool(_JSON_START.match("".join(lines[:3]))) or mostly(in_braces)


def _read_by_contents(source: DataSource, options: ReadOptions) -> Table:
    lines = source.first_lines
    if by_line.SEMEVAL_SENTENCE.fullmatch(lines[0]) and has_tags(lines[0]):
        return by_line.read_semeval(source)
    if separator := header_separator(lines, options):
        table = read_delimited(source, separator, options)
        if table.has_header:
            return table
    if is_treebank(lines) and mostly(line.rstrip().endswith(")") for line in lines):
        return by_line.read_trees(source)
    if sum(bool(by_line.FASTTEXT_LABEL.search(line)) for line in lines) > len(lines) / 2:
        return by_line.read_fasttext(source)
    if mostly("\t" in line for line in lines) or _is_table(lines, "\t", options):
        return read_delimited(source, "\t", options)
    firsts, rests = zip(*(by_line.split_label_first(line.strip()) for line in lines), strict=True)
    lasts = [by_line.split_label_last(line)[1] for line in lines]
    if ColumnSample(firsts).are_classes(options.classes) and any(rests):
        return by_line.read_label_first(source)
    if separator := next((candidate for candidate in ",;|" if _is_table(lines, candidate, options)), None):
        return read_delimited(source, separator, options)
    if (
        ColumnSample(lasts).are_classes(options.classes)
        and any(rests)
        and (options.labelled or len(lines) > _MIN_LINES_FOR_LABEL_LAST)
    ):
        return by_line.read_label_last(source)
    if not options.labelled:
        return by_line.read_texts(source)
    return _READERS[_detect_label_side(source, firsts, rests, lasts)](source)


def _read_text(source: DataSource, format: Format | None, options: ReadOptions) -> Table:
    if not (lines := source.first_lines):
        raise empty_file_error(source.name)
    if format in ("xlsx", "parquet"):
        raise DataError(f"{source.name} is text, and not in the format {format}. Leave out --format.")
    if format in _READERS:
        return _READERS[format](source)
    if format == "jsonl":
        return read_json_lines(source, options)
    if format == "tsv":
        return read_delimited(source, "\t", options)
    if not (is_named := format is not None):
        if source.suffix not in _BY_SUFFIX and is_rasa(source):
            return read_rasa(source)
        check_text_format(source)
    format = format or _BY_SUFFIX.get(source.suffix)
    is_misnamed = not is_named and mostly(line.startswith('{"') and line.rstrip().endswith("}") for line in lines)
    if format == "json" or is_misnamed or (format is None and _is_json(lines)):
        return read_json_lines(source, options) if holds_json_lines(source) else read_json(source, options)
    if format is None and not options.requires_columns and not options.header:
        return _read_by_contents(source, options)
    separator = header_separator(lines, options)
    if separator is None and not has_lone_header(lines, options):
        separator = "\t" if mostly("\t" in line for line in lines) else sniff_separator(lines)
    return read_delimited(source, separator, options)


def _read_members(
    name: str,
    members: list[Member],
    format: Format | None,
    encoding: str | None,
    options: ReadOptions,
    in_archive: bool,
) -> Table:
    # With one text a line, a file for each class has its labels in its name.
    as_tables = format not in (None, "lines")
    read = partial(_read_file, format=format, options=options, in_archive=in_archive)
    return Folder(name, members, options, encoding, read, as_tables).table()


def _read_file(source: DataSource, format: Format | None, options: ReadOptions, in_archive: bool = False) -> Table:
    start = source.start(512)
    if _PARQUET.match(start):
        return read_parquet(source)
    if start.startswith((*_ZIP, XLS_SIGNATURE)) or _TAR.match(start):
        is_tar = _TAR.match(start) and not start.startswith(_ZIP)
        members = None if start.startswith(XLS_SIGNATURE) else (members_of_tar if is_tar else members_of_zip)(source)
        if members is None:
            return read_workbook(source, options)
        if in_archive:
            raise DataError(f"{source.name} is an archive inside an archive. Unpack the outer one.")
        return _read_members(source.name, members, format, source.explicit_encoding, options, in_archive=True)
    if format is None:
        check_signature(source.name, start)
    table = _read_text(source, format, options)
    table.encoding = source.encoding
    table.roles = table.roles._replace(bookkeeping=bookkeeping_columns(table.columns))
    return table


def read_table(path: Path, format: Format | None, encoding: str | None, options: ReadOptions) -> tuple[str, Table]:
    """Return the name that messages use for the data, and its table."""
    if str(path) != "-" and path.is_dir():
        return str(path), _read_members(str(path), members_of_folder(path), format, encoding, options, in_archive=False)
    source = DataSource(path, encoding)
    if source.suffix == ".ann" and format is None:
        return source.name, read_brat([(path.name, DataSource(path.with_suffix(".txt"), encoding), source)])
    return source.name, _read_file(source, format, options)
