"""Excel's XML workbooks.

calamine gives no number formats and allocates the whole rectangle between a sheet's corners. openpyxl streams only
without the merged cells, and slowly. So the few elements that hold a sheet's values are read here.
"""

import math
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from zipfile import ZipFile

from convlet.data.read.source import Source
from convlet.data.read.spreadsheets.markup import Handler, local_name
from convlet.data.read.spreadsheets.sheet import Sheet, boolean, error
from convlet.data.table import MAX_COLUMNS

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_DIGITS = "0123456789"


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "_x" in text else text


@lru_cache(MAX_COLUMNS)
def _column_index(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(f"{letters[:20]!r} is not a column")
    return sum(26**power * (ord(letter) - ord("@")) for power, letter in enumerate(reversed(letters.upper()))) - 1


class _Elements(Handler):
    """The attributes of the elements that `paths` names, each as its parent's tag and its own."""

    def __init__(self, archive: ZipFile, part: str | None, *paths: tuple[str, str]) -> None:
        super().__init__()
        self.found, self._open = {path: list[dict[str, str]]() for path in paths}, [""]
        if part:
            self.parse(archive, part)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if (path := (self._open[-1], local_name(tag))) in self.found:
            self.found[path].append({local_name(name): value for name, value in attributes.items()})
        self._open.append(path[1])

    def end(self, tag: str) -> None:
        self._open.pop()


class _Strings(Handler):
    """The shared strings. One may be in several runs, beside a guide to its pronunciation that is not shown."""

    def __init__(self) -> None:
        super().__init__()
        self.strings, self._is_phonetic = list[str](), False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if (tag := local_name(tag)) == "rPh":
            self._is_phonetic = True
        self.collects = tag == "t" and not self._is_phonetic

    def end(self, tag: str) -> None:
        self.collects = False
        if (tag := local_name(tag)) == "si":
            self.strings.append(_unescaped(self.take_text()))
        elif tag == "rPh":
            self._is_phonetic = False


class _Cells(Handler):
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
            self.collects = not self._is_phonetic
        elif tag == "row":
            self._row, self._column, self._cells = int(attributes.get("r") or self._row + 1), -1, {}
        elif tag == "rPh":
            self._is_phonetic = True
        elif tag == "mergeCell" and (corners := re.fullmatch(r"([A-Z]+)(\d+):[A-Z]+(\d+)", attributes["ref"])):
            self._sheet.merge_down(int(corners[2]), _column_index(corners[1]), int(corners[3]))

    def end(self, tag: str) -> None:
        self.collects = False
        if (tag := local_name(tag)) == "c":
            text, kind = self.take_text(), self._attributes.get("t", "n")
            if text or kind == "inlineStr":
                self._cells[min(self._column, MAX_COLUMNS)] = self._value(text, kind)
        elif tag == "row":
            self._sheet.add(self._row, self._cells)
        elif tag == "rPh":
            self._is_phonetic = False

    def _value(self, text: str, kind: str) -> Any:
        if kind == "s":
            return self._strings[int(text)]
        if kind == "n":
            value = float(text)
            return (value, self._formats.get(self._attributes.get("s", "0"), 0)) if math.isfinite(value) else text
        if kind == "b":
            return boolean(text.strip() in ("1", "true"))
        return error(text) if kind == "e" else _unescaped(text)


def _related(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The kind and the path of each part that `part` refers to, by its id."""
    paths, (folder, name) = (
        {path.replace("\\", "/").lower(): path for path in archive.namelist()},
        posixpath.split(part),
    )
    own, element = paths[posixpath.join(folder, "_rels", f"{name}.rels").lower()], ("Relationships", "Relationship")
    related = {}
    for link in _Elements(archive, own, element).found[element]:
        target = posixpath.normpath(posixpath.join("/", folder, link["Target"])).lstrip("/").lower()
        if target in paths:
            related[link["Id"]] = link["Type"].rpartition("/")[2], paths[target]
    return related


def _number_formats(archive: ZipFile, part: str | None) -> dict[str, str | int]:
    """The format of each style, by the number that cells give for it."""
    custom, styles = _Elements(archive, part, ("numFmts", "numFmt"), ("cellXfs", "xf")).found.values()
    codes = {int(own["numFmtId"]): own["formatCode"] for own in custom}
    ids = (int(style.get("numFmtId", 0)) for style in styles)
    return {str(index): codes.get(own, own) for index, own in enumerate(ids)}


def xlsx_sheets(source: Source, archive: ZipFile, is_wanted: Callable[[str, bool], bool]) -> list[Sheet]:
    """`is_wanted` gets each sheet's name and whether it is visible."""
    book = dict(_related(archive, "").values())["officeDocument"]
    related = _related(archive, book.replace("\\", "/"))
    parts, strings = dict(related.values()), _Strings()
    if "sharedStrings" in parts:
        strings.parse(archive, parts["sharedStrings"])
    formats = _number_formats(archive, parts.get("styles"))
    entries, properties = _Elements(archive, book, ("sheets", "sheet"), ("workbook", "workbookPr")).found.values()
    counts_from_1904 = any(own.get("date1904") in ("1", "true") for own in properties)
    sheets = []
    for entry in entries:
        kind, part = related.pop(entry["id"])  # Popped, so that many entries cannot have one part read again and again.
        if kind == "worksheet" and is_wanted(entry["name"], entry.get("state", "visible") == "visible"):
            sheets.append(Sheet(source, entry["name"], counts_from_1904))
            _Cells(sheets[-1], strings.strings, formats).parse(archive, part)
    return sheets
