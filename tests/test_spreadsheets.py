"""A workbook's cells are what the spreadsheet shows."""

import io
import json
import random
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
from conftest import table, tickets
from containers import put, unzipped, workbook, zipped

from convlet import DataError
from convlet.data.read.examples import DataFile
from convlet.data.read.spreadsheets.number_formats import format_number
from convlet.data.table import ReadOptions, to_text

FIXTURES = Path(__file__).parent / "fixtures"
GRID = [("text", "label"), *zip(*tickets("test"), strict=True)]
SHOWN = [
    (7, "00000", "00007"),
    (4000123412341230, "0", "4000123412341230"),
    (1.23456789012345e17, "0", "123456789012345000"),
    (0.155, "0.0%", "15.5%"),
    (2.5, "0", "3"),
    (1.005, "0.00", "1.01"),
    (-0.004, "0.00", "0.00"),
    (-1234.565, "#,##0.00 [$€-407]", "-1,234.57 €"),
    (-1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$(1,234.50)"),
    (0, '+0;-0;"nil"', "nil"),
    (5551234, "[<=9999999]###-####;(###) ###-####", "555-1234"),
    (2025551234, "[<=9999999]###-####;(###) ###-####", "(202) 555-1234"),
    (42, '"INV-"0000', "INV-0042"),
    (1_250_000, '0.0,,"M"', "1.3M"),
    (0.5, "0.0#", "0.5"),
    (99999, "0.00E+00", "1.00E+05"),
    (0.0155, "##0.0E+0", "15.5E-3"),
    (2.25, "# ?/?", "2 1/4"),
    (3, 'General" pcs"', "3 pcs"),
    (45355.5416667, "dd/mm/yyyy hh:mm", "04/03/2024 13:00"),
    (45355, "ddd, mmmm d, yy", "Mon, March 4, 24"),
    (45355, 'yyyy"年"m"月"d"日"', "2024年3月4日"),
    (0.5416667, "h:mm AM/PM", "1:00 PM"),
    (1.5, "[h]:mm", "36:00"),
    (61.25 / 86400, "mm:ss.00", "01:01.25"),
]
BARE = [(4000123412341230, "General", "4000123412341230"), (0.1 + 0.2, "General", "0.3"), (45355, 14, "2024-03-04")]


def formatted(cases, **options):
    """Return a workbook of formatted numbers. LibreOffice converted one to `shown.xls` and `shown.ods`."""
    with xlsxwriter.Workbook(out := io.BytesIO(), options) as book:
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["id", "text", "team"])
        for row, (value, code, _) in enumerate(cases, 1):
            sheet.write_number(row, 0, value, book.add_format({"num_format": code}))
            sheet.write_string(row, 1, "where is\n  my parcel")
        sheet.merge_range("C2:C3", "delivery")
        sheet.write_comment("B2", "a note")
        sheet.write_boolean("C4", True)
        sheet.write_formula("C5", "=NA()", None, "#N/A")
        (hidden := book.add_worksheet("Old")).hide()
        hidden.write_column(0, 0, ["text", "an old row"])
    return out.getvalue()


def cells_of(path):
    return [list(map(to_text, cells)) for _, cells, _ in DataFile(path, ReadOptions(False)).rows()]


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_cells_are_read_as_they_are_shown(tmp_path, suffix):
    path = put(tmp_path / "a.xlsx", formatted(SHOWN)) if suffix == "xlsx" else FIXTURES / f"shown.{suffix}"
    numbers, texts, teams = zip(*cells_of(path), strict=True)
    assert [number.strip().replace("$ ", "$") for number in numbers] == [shown for _, _, shown in SHOWN]
    assert (set(texts), teams[:5]) == ({"where is\n  my parcel"}, ("delivery", "delivery", "TRUE", "#N/A", ""))


def test_predict_copies_what_is_shown_and_a_workbook_keeps_its_numbers(convlet, ticket_model):
    cases, path = SHOWN + BARE, put(Path("a.xlsx"), formatted(SHOWN + BARE))
    assert [row[0] for row in table(convlet("predict", ticket_model, path)[1])[1:]] == [shown for _, _, shown in cases]
    for name in "out.xlsx", "out.json":
        convlet("predict", ticket_model, path, "-o", name)
    assert [row[:3] for row in cells_of(Path("out.xlsx"))] == cells_of(path)
    first = openpyxl.load_workbook("out.xlsx").active["A2"]
    assert (first.value, first.number_format) == (7, "00000")
    objects = json.loads(Path("out.json").read_text())
    assert (objects[0]["id"], objects[-2]["id"], objects[2]["team"]) == ("00007", 0.3, True)


def test_an_error_is_no_label_and_a_format_is_part_of_one(tmp_path):
    path = put(tmp_path / "a.xlsx", formatted(SHOWN[:4]))
    assert DataFile(path, ReadOptions(True, labels=["team"])).examples(False).labels == ["delivery", "delivery", "True"]
    assert DataFile(path, ReadOptions(True, labels=["id"])).examples(False).labels[0] == "00007"


def test_dates_may_count_from_1904(tmp_path):
    path = put(tmp_path / "a.xlsx", formatted([(0, "yyyy-mm-dd", ""), (1.5, "[h]:mm", "")], date_1904=True))
    assert [row[0] for row in cells_of(path)[:2]] == ["1904-01-01", "36:00"]


def test_any_format_gives_a_cell():
    rng = random.Random(0)
    pieces = [*'0#?.,%/ ;"\\_*@ymdhs-', "E+", "[h]", "[>5]", "[$", "]", "AM/PM", "General", "9"]
    for _ in range(3000):
        code = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
        value = rng.choice([0.0, -1.5, 45355.7, 1e-300, 1.7e308, 2958464.9999999])
        shown = format_number(value, code)
        assert float(getattr(shown, "value", shown)) == value, code


def test_other_writers_markup(tmp_path):
    rows = (
        '<x:row><x:c t="s"><x:v>0</x:v></x:c><x:c t="inlineStr"><x:is><x:t>id</x:t></x:is></x:c></x:row>'
        '<x:row>\n<x:c t="s"><x:v>1</x:v></x:c>\n<x:c><x:f>1+1</x:f><x:v>2</x:v></x:c></x:row>'
    )
    strings = "<si><t>text</t></si><si><r><t>荷物_x000D_</t></r><r><t> ok</t></r><rPh><t>ニモツ</t></rPh></si>"
    parts = unzipped(formatted([]))
    parts["xl/worksheets/sheet1.xml"] = f'<x:worksheet xmlns:x="x"><x:sheetData>{rows}</x:sheetData></x:worksheet>'
    parts["xl/SharedStrings.xml"] = parts.pop("xl/sharedStrings.xml") and f"<sst>{strings}</sst>"
    assert cells_of(put(tmp_path / "a.xlsx", zipped(parts))) == [["荷物\r ok", "2"]]
    parts["xl/SharedStrings.xml"] = '<!DOCTYPE sst [<!ENTITY a "b">]><sst/>'
    with pytest.raises(DataError, match="declares entities"):
        cells_of(put(tmp_path / "a.xlsx", zipped(parts)))


def test_several_sheets_of_data_are_ambiguous_whatever_their_headers(convlet, ticket_model):
    texts = [row[:1] for row in GRID]
    notes = [["How to fill this in"], ["Write one ticket in each row of a sheet."]]
    put(Path("a.xlsx"), workbook(Notes=notes, Jan=GRID, Feb=texts, Mar=[("Anliegen", "Art"), *GRID[1:]]))
    status, _, messages = convlet("predict", ticket_model, "a.xlsx")
    assert (status, messages.rpartition("--sheet NAME. ")[2]) == (2, "The sheets: 'Jan', 'Feb', 'Mar'.\n")
    assert len(table(convlet("predict", ticket_model, "a.xlsx", "--sheet", "Mar")[1])) == len(GRID)
    put(Path("b.xlsx"), workbook(Notes=notes, Jan=GRID))
    assert "Sheets left out: 'Notes'" in convlet("predict", ticket_model, "b.xlsx")[2]


def test_a_stray_space_far_down_is_one_empty_text(convlet, ticket_model):
    put(Path("a.xlsx"), workbook(A=[("id", "text"), (1, "my parcel"), *[()] * 5000, (None, " ")]))
    _, out, messages = convlet("predict", ticket_model, "a.xlsx")
    assert ([row[2] for row in table(out)[1:]], "empty in 1 row" in messages) == (["delivery", ""], True)


def test_a_sheet_longer_than_a_page_keeps_its_order(tmp_path, monkeypatch):
    monkeypatch.setattr("convlet.data.read.spreadsheets.sheet._PAGE_CELLS", 5)
    assert cells_of(put(tmp_path / "a.xlsx", workbook(A=GRID))) == list(map(list, GRID[1:]))
