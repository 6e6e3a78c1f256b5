"""Reading OpenDocument spreadsheets, which store each cell's text as it is shown."""

import math
from typing import Any
from zipfile import ZipFile

from convlet.data.read.source import DataSource
from convlet.data.read.spreadsheets.markup import XmlHandler
from convlet.data.read.spreadsheets.number_formats import general_number
from convlet.data.read.spreadsheets.sheet import MAX_ROWS, Sheet, SheetFilter, boolean_cell, error_cell
from convlet.data.table import MAX_COLUMNS

_CELLS = "table:table-cell", "table:covered-table-cell"
_NOT_SHOWN = "office:annotation", "table:shapes", "draw:frame", "draw:custom-shape", "table:dde-links"
_SPACING = {"text:s": " ", "text:tab": "\t", "text:line-break": "\n"}
_MAX_SPACES = 1000


def _value(text: str, attributes: dict[str, str]) -> Any:
    if attributes.get("calcext:value-type") == "error":
        return error_cell(text)
    if "office:boolean-value" in attributes:
        return boolean_cell(attributes["office:boolean-value"] == "true")
    if math.isfinite(value := float(attributes.get("office:value", "nan"))) and text in (
        "",
        str(general_number(value)),
    ):
        return general_number(value)
    return text or attributes.get("office:date-value") or attributes.get("office:string-value")


class _ContentHandler(XmlHandler):
    """A handler for content.xml, which stores a run of equal cells or rows once, with a repeat count."""

    def __init__(self, source: DataSource, sheet_filter: SheetFilter) -> None:
        super().__init__()
        self.sheets: list[Sheet] = []
        self._source = source
        self._sheet_filter = sheet_filter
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
            self.is_collecting = True
            self.add_text("\n" * bool(self._paragraphs))
            self._paragraphs += 1
        elif tag in _SPACING:
            self.add_text(_SPACING[tag] * min(int(attributes.get("text:c", 1)), _MAX_SPACES))
        elif tag == "table:table-row":
            self._column, self._cells = 0, {}
            self._row_repeats = int(attributes.get("table:number-rows-repeated", 1))
        elif tag == "table:table":
            name = attributes["table:name"]
            is_visible = attributes.get("table:style-name") not in self._hidden_styles
            self._sheet = Sheet(self._source, name) if self._sheet_filter(name, is_visible) else None
            self._row = 1
            self.sheets += filter(None, [self._sheet])
        elif tag == "style:style":
            self._style = attributes.get("style:name", "")
        elif tag == "style:table-properties" and attributes.get("table:display") == "false":
            self._hidden_styles.add(self._style)

    def end(self, tag: str) -> None:
        if self._skipped_depth:
            self._skipped_depth -= 1
        elif tag == "text:p":
            self.is_collecting = False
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


def ods_sheets(source: DataSource, archive: ZipFile, sheet_filter: SheetFilter) -> list[Sheet]:
    content = _ContentHandler(source, sheet_filter)
    content.parse(archive, "content.xml")
    return content.sheets
