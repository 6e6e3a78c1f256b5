"""Reading Excel's XML workbooks.

calamine gives no number formats and allocates the whole rectangle between a sheet's corners. openpyxl streams only
without the merged cells, and slowly. So the few elements that hold a sheet's values are read here.
"""

import math
import posixpath
import re
from functools import lru_cache
from typing import Any
from zipfile import ZipFile

from convlet.data.read.source import DataSource
from convlet.data.read.spreadsheets.markup import XmlHandler, local_name
from convlet.data.read.spreadsheets.sheet import Sheet, SheetFilter, boolean_cell, error_cell
from convlet.data.table import MAX_COLUMNS

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_DIGITS = "0123456789"


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text


@lru_cache(MAX_COLUMNS)
def _column_index(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(f"{letters[:20]!r} is not a column")
    return sum(26**power * (ord(letter) - ord("@")) for power, letter in enumerate(reversed(letters.upper()))) - 1


class _AttributeCollector(XmlHandler):
    """A handler that collects the attributes of the elements in `paths`, each given as (parent's tag, tag)."""

    def __init__(self, archive: ZipFile, part: str | None, *paths: tuple[str, str]) -> None:
        super().__init__()
        self.elements = {path: list[dict[str, str]]() for path in paths}
        self._open_tags = [""]
        if part:
            self.parse(archive, part)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if (path := (self._open_tags[-1], local_name(tag))) in self.elements:
            self.elements[path].append({local_name(name): value for name, value in attributes.items()})
        self._open_tags.append(path[1])

    def end(self, tag: str) -> None:
        self._open_tags.pop()


class _SharedStringsHandler(XmlHandler):
    """A handler for the shared strings. One may be in several runs, beside a phonetic guide that is not shown."""

    def __init__(self) -> None:
        super().__init__()
        self.strings, self._is_phonetic = list[str](), False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if (tag := local_name(tag)) == "rPh":
            self._is_phonetic = True
        self.is_collecting = tag == "t" and not self._is_phonetic

    def end(self, tag: str) -> None:
        self.is_collecting = False
        if (tag := local_name(tag)) == "si":
            self.strings.append(_unescaped(self.take_text()))
        elif tag == "rPh":
            self._is_phonetic = False


class _WorksheetHandler(XmlHandler):
    def __init__(self, sheet: Sheet, strings: list[str], formats: dict[str, str | int]) -> None:
        super().__init__()
        self._sheet, self._strings, self._formats = sheet, strings, formats
        self._row, self._column, self._cells = 0, -1, dict[int, Any]()
        self._attributes, self._is_phonetic = dict[str, str](), False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if (tag := local_name(tag)) == "c":
            self._attributes, reference = attributes, attributes.get("r")
            self._column = _column_index(reference.rstrip(_DIGITS)) if reference else self._column + 1
        elif tag in ("v", "t"):
            self.is_collecting = not self._is_phonetic
        elif tag == "row":
            self._row, self._column, self._cells = int(attributes.get("r") or self._row + 1), -1, {}
        elif tag == "rPh":
            self._is_phonetic = True
        elif tag == "mergeCell" and (corners := re.fullmatch(r"([A-Z]+)(\d+):[A-Z]+(\d+)", attributes["ref"])):
            self._sheet.merge_down(int(corners[2]), _column_index(corners[1]), int(corners[3]))

    def end(self, tag: str) -> None:
        self.is_collecting = False
        if (tag := local_name(tag)) == "c":
            text, cell_type = self.take_text(), self._attributes.get("t", "n")
            if text or cell_type == "inlineStr":
                self._cells[min(self._column, MAX_COLUMNS)] = self._value(text, cell_type)
        elif tag == "row":
            self._sheet.add(self._row, self._cells)
        elif tag == "rPh":
            self._is_phonetic = False

    def _value(self, text: str, cell_type: str) -> Any:
        if cell_type == "s":
            return self._strings[int(text)]
        if cell_type == "n":
            value = float(text)
            return (value, self._formats.get(self._attributes.get("s", "0"), 0)) if math.isfinite(value) else text
        if cell_type == "b":
            return boolean_cell(text.strip() in ("1", "true"))
        return error_cell(text) if cell_type == "e" else _unescaped(text)


def _relationships(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """Return the type and the path of each part that `part` refers to, by its id."""
    paths = {path.replace("\\", "/").lower(): path for path in archive.namelist()}
    folder, name = posixpath.split(part)
    rels_part = paths[posixpath.join(folder, "_rels", f"{name}.rels").lower()]
    [links] = _AttributeCollector(archive, rels_part, ("Relationships", "Relationship")).elements.values()
    related = {}
    for link in links:
        target = posixpath.normpath(posixpath.join("/", folder, link["Target"])).lstrip("/").lower()
        if target in paths:
            related[link["Id"]] = link["Type"].rpartition("/")[2], paths[target]
    return related


def _number_formats(archive: ZipFile, part: str | None) -> dict[str, str | int]:
    """Return the number format of each style, by the index that cells give for it."""
    custom, styles = _AttributeCollector(archive, part, ("numFmts", "numFmt"), ("cellXfs", "xf")).elements.values()
    codes = {int(element["numFmtId"]): element["formatCode"] for element in custom}
    ids = (int(style.get("numFmtId", 0)) for style in styles)
    return {str(index): codes.get(format_id, format_id) for index, format_id in enumerate(ids)}


def xlsx_sheets(source: DataSource, archive: ZipFile, sheet_filter: SheetFilter) -> list[Sheet]:
    book = dict(_relationships(archive, "").values())["officeDocument"]
    related = _relationships(archive, book.replace("\\", "/"))
    parts, strings = dict(related.values()), _SharedStringsHandler()
    if "sharedStrings" in parts:
        strings.parse(archive, parts["sharedStrings"])
    formats = _number_formats(archive, parts.get("styles"))
    collector = _AttributeCollector(archive, book, ("sheets", "sheet"), ("workbook", "workbookPr"))
    entries, properties = collector.elements.values()
    uses_1904_dates = any(element.get("date1904") in ("1", "true") for element in properties)
    sheets = []
    for entry in entries:
        # Popping keeps many entries from having one part read again and again.
        part_type, part = related.pop(entry["id"])
        if part_type == "worksheet" and sheet_filter(entry["name"], entry.get("state", "visible") == "visible"):
            sheets.append(Sheet(source, entry["name"], uses_1904_dates))
            _WorksheetHandler(sheets[-1], strings.strings, formats).parse(archive, part)
    return sheets
