"""OpenDocument spreadsheets, which store each cell's text as it is shown."""

import math
from collections.abc import Callable
from typing import Any
from zipfile import ZipFile

from convlet.data.read.source import Source
from convlet.data.read.spreadsheets.markup import Handler
from convlet.data.read.spreadsheets.number_formats import general
from convlet.data.read.spreadsheets.sheet import MAX_ROWS, Sheet, boolean, error
from convlet.data.table import MAX_COLUMNS

_CELLS = "table:table-cell", "table:covered-table-cell"
_NOT_SHOWN = "office:annotation", "table:shapes", "draw:frame", "draw:custom-shape", "table:dde-links"
_SPACING = {"text:s": " ", "text:tab": "\t", "text:line-break": "\n"}
_MOST_SPACES = 1000


def _value(text: str, attributes: dict[str, str]) -> Any:
    if attributes.get("calcext:value-type") == "error":
        return error(text)
    if "office:boolean-value" in attributes:
        return boolean(attributes["office:boolean-value"] == "true")
    if math.isfinite(value := float(attributes.get("office:value", "nan"))) and text in ("", str(general(value))):
        return general(value)
    return text or attributes.get("office:date-value") or attributes.get("office:string-value")


class _Content(Handler):
    """Equal neighbours are stored once, with their number."""

    def __init__(self, source: Source, is_wanted: Callable[[str, bool], bool]) -> None:
        super().__init__()
        self.sheets, self._source, self._is_wanted = list[Sheet](), source, is_wanted
        self._sheet: Sheet | None = None
        self._style, self._hidden_styles = "", set[str]()
        self._row = self._column = self._row_repeats = self._paragraphs = self._skipped_depth = 0
        self._cells, self._attributes = dict[int, Any](), dict[str, str]()

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._skipped_depth or tag in _NOT_SHOWN:
            self._skipped_depth += 1
        elif tag in _CELLS:
            self._attributes, self._paragraphs = attributes, 0
            self.take_text()
        elif tag == "text:p":
            self.collects = True
            self.add_text("\n" * bool(self._paragraphs))
            self._paragraphs += 1
        elif tag in _SPACING:
            self.add_text(_SPACING[tag] * min(int(attributes.get("text:c", 1)), _MOST_SPACES))
        elif tag == "table:table-row":
            self._column, self._cells, self._row_repeats = 0, {}, int(attributes.get("table:number-rows-repeated", 1))
        elif tag == "table:table":
            name, is_visible = attributes["table:name"], attributes.get("table:style-name") not in self._hidden_styles
            self._sheet, self._row = Sheet(self._source, name) if self._is_wanted(name, is_visible) else None, 1
            self.sheets += filter(None, [self._sheet])
        elif tag == "style:style":
            self._style = attributes.get("style:name", "")
        elif tag == "style:table-properties" and attributes.get("table:display") == "false":
            self._hidden_styles.add(self._style)

    def end(self, tag: str) -> None:
        if self._skipped_depth:
            self._skipped_depth -= 1
        elif tag == "text:p":
            self.collects = False
        elif self._sheet and tag in _CELLS:
            first, attributes = self._column, self._attributes
            self._column += max(int(attributes.get("table:number-columns-repeated", 1)), 1)
            if (value := _value(self.take_text(), attributes)) is not None:
                self._cells |= dict.fromkeys(range(min(first, MAX_COLUMNS), min(self._column, MAX_COLUMNS + 1)), value)
                spanned = int(attributes.get("table:number-rows-spanned", 1))
                self._sheet.merge_down(self._row, first, self._row + spanned - 1)
        elif self._sheet and tag == "table:table-row":
            for number in range(self._row, self._row + min(self._row_repeats, MAX_ROWS + 1)) if self._cells else ():
                self._sheet.add(number, self._cells)
            self._row += self._row_repeats


def ods_sheets(source: Source, archive: ZipFile, is_wanted: Callable[[str, bool], bool]) -> list[Sheet]:
    """`is_wanted` gets each sheet's name and whether it is visible."""
    content = _Content(source, is_wanted)
    content.parse(archive, "content.xml")
    return content.sheets
