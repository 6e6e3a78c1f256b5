import csv
import datetime
import io
import json
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from conftest import SMALL, delimited, reviews, table
from containers import put, workbook
from hypothesis import given
from hypothesis import strategies as st

from convlet import load
from convlet.data import cells
from convlet.data.read.examples import DataFile
from convlet.data.read.formats import read_table
from convlet.data.read.spreadsheets.number_formats import general_number
from convlet.data.table import ReadOptions, typed_value
from convlet.data.write.files import write_rows
from convlet.data.write.text_formats import DelimitedWriter

AWKWARD = [
    "=1+1",
    "mailto:a@example.com",
    "007",
    "",
    '很好, "ok"\n',
    "<r>x</r>",
    " =A1",
    "{=A1}",
    "https://" + "a" * 3000,
]


def sheet_rows(path):
    rows = list(openpyxl.load_workbook(path).active.rows)
    assert {cell.data_type for row in rows for cell in row}.isdisjoint("fe")
    assert not any(cell.hyperlink for row in rows for cell in row)
    return [["" if cell.value is None else cell.value for cell in row] for row in rows]


READERS = {
    "out.csv": lambda path: table(path.read_bytes().decode()),
    "out.tsv": lambda path: table(path.read_bytes().decode(), "\t"),
    "out.jsonl": lambda path: (lambda frame: [frame.columns, *frame.rows()])(pl.read_ndjson(path)),
    "out.json": lambda path: (lambda frame: [frame.columns, *frame.rows()])(pl.read_json(path)),
    "out.parquet": lambda path: (lambda frame: [frame.columns, *frame.rows()])(pl.read_parquet(path)),
    "OUT.XLSX": lambda path: sheet_rows(io.BytesIO(path.read_bytes())),
}


@pytest.mark.parametrize("name", READERS)
def test_every_row_and_cell_comes_back(convlet, ticket_model, monkeypatch, name):
    monkeypatch.setattr("convlet.data.read.source.BLOCK_CHARACTERS", 2000)
    grid = [["=id", "text", "Prediction"], *([f"{index:03}", text, "x"] for index, text in enumerate(AWKWARD * 9))]
    put(Path("a.csv"), delimited(grid))
    assert convlet("predict", ticket_model, "a.csv", "-o", name, "--raw-cells")[0] == 0
    header, *rows = map(list, READERS[name](Path(name)))
    assert header == [*grid[0], "prediction_2", "confidence"]
    assert [row[:3] for row in rows] == grid[1:]
    expected = table(convlet("predict", ticket_model, "a.csv", "--threads", "1")[1])[1:]
    assert [[str(cell or "") for cell in row[3:]] for row in rows] == [row[3:] for row in expected]
    assert [bool(row[3]) for row in rows] == [bool(text) for text in AWKWARD * 9]


@pytest.mark.parametrize("name", ["out.parquet", "OUT.XLSX", "out.csv"])
def test_a_header_alone_comes_back(convlet, ticket_model, name):
    convlet("predict", ticket_model, put(Path("a.csv"), "id,text\n"), "-o", name)
    assert READERS[name](Path(name)) == [["id", "text", "prediction", "confidence"]]


def test_parquet_keeps_its_columns_types(convlet, ticket_model):
    frame = pl.DataFrame(
        {
            "text": ["my parcel", None],
            "small": pl.Series([1, None], dtype=pl.Int8),
            "when": pl.Series([1_700_000_000_123_456_789, None]).cast(pl.Datetime("ns", "UTC")),
            "price": [Decimal("1.50"), None],
            "raw": [b"\xff", None],
            "tags": [["a"], []],
            "who": [{"name": "x", "day": datetime.date(2024, 1, 2)}, None],
            "ratio": [float("nan"), 0.5],
        }
    )
    frame.write_parquet("a.parquet")
    for name in READERS:
        assert convlet("predict", ticket_model, "a.parquet", "-o", name)[0] == 0
    assert pl.read_parquet("out.parquet").drop("prediction", "confidence").equals(frame)
    assert json.loads(Path("out.json").read_text(), parse_constant=pytest.fail)[0]["who"]["day"] == "2024-01-02"


def test_a_parquet_columns_type_fits_its_last_row_too(convlet, ticket_model, monkeypatch):
    monkeypatch.setattr("convlet.data.table.BLOCK_CHARACTERS", 100)
    typical = {"text": "a", "n": 1, "mixed": 1, "tags": [], "huge": 1, "flag": True}
    last = {"text": "\ud83d", "n": 2.5, "mixed": "x", "tags": ["t"], "huge": 2**70, "flag": 2.5, "late": {"a": 1}}
    put(Path("a.jsonl"), "\n".join(map(json.dumps, [typical] * 30 + [last])))
    convlet("predict", ticket_model, "a.jsonl", "-o", "out.parquet")
    first, *_, final = pl.read_parquet("out.parquet").drop("prediction", "confidence").rows()
    assert first == ("a", 1, "1", [], "1", "True", None)
    assert final == ("\\ud83d", 2.5, "x", ["t"], str(2**70), "2.5", '{"a": 1}')


def test_a_workbook_keeps_numbers_and_dates_and_warns_of_a_truncated_cell(convlet, ticket_model):
    row = ["my parcel", 7, 2.5, True, datetime.datetime(2024, 1, 2, 3, 4)]
    convlet("predict", ticket_model, put(Path("a.xlsx"), workbook(A=[["text", *"abcd"], row])), "-o", "out.xlsx")
    assert sheet_rows("out.xlsx")[1][:5] == row
    put(Path("a.jsonl"), json.dumps({"id": 12345678901234567, "text": "a" * 40_000}))
    assert "1 cell had to be truncated" in convlet("predict", ticket_model, "a.jsonl", "-o", "out.xlsx")[2]
    assert sheet_rows("out.xlsx")[1][:2] == ["12345678901234567", "a" * 32_767]


def test_more_rows_than_a_sheet_holds_are_an_error(convlet, ticket_model):
    put(Path("a.csv"), "text\n" + "a\n" * 1_048_576)
    status, _, messages = convlet("predict", ticket_model, "a.csv", "-o", "out.xlsx")
    assert (status, "at most 1,048,575 rows" in messages, Path("out.xlsx").exists()) == (2, True, False)


@given(st.text('ab ,"\r\n\0é', max_size=30), st.booleans(), st.booleans())
def test_parsing_equals_the_standard_library(text, quoted, skip_spaces):
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        io.StringIO(text + "\n", newline=""), quoting=quoting, skipinitialspace=skip_spaces, strict=True
    )
    expected, line, is_valid = [], 1, True
    try:
        for row in reader:
            expected.append((line, row or [""]))
            line = reader.line_num + 1
    except csv.Error:
        is_valid = False
    block, next_line, rest, _ = cells.parse_rows(
        f"{text}\n".encode(), ord(","), cells.QUOTE if quoted else cells.NO_BYTE, skip_spaces, 1
    )
    assert (list(block), next_line, not rest) == (expected, line, is_valid)
    assert list(block.cells.texts()) == list(block.cells)


@given(st.lists(st.tuples(*[st.text('a ,"\r\n\té=-5＠', max_size=6)] * 2), min_size=1), st.sampled_from(",\t"))
def test_formatting_equals_the_standard_library(rows, separator):
    def line(first, second):
        if separator == "\t" and {"\r", "\n"} & set(first):
            return delimited([(first, second)], separator, quoting=csv.QUOTE_ALL)
        return delimited([(first, second)], separator, "\r\n")[:-2] + "\n"

    written = DelimitedWriter(io.BytesIO(), separator, None, True).prepare(list(zip(*rows, strict=True)))[0]
    assert bytes(written).decode() == "".join(line(*row) for row in rows)


FORMULAS = [
    "=1+1",
    "@SUM(A1)",
    "-x",
    "+A1",
    "-2+3",
    "-2+3+cmd|' /C calc'!A0",
    "-1*SUM(A1)",
    "\t=1",
    "＝A1",
    "'=x",
    "- a",
]
HARMLESS = ["-5", "-5%", "-$5.00", "-1,234.50", "-5,50 €", "-12 kr", "+1e-5", "+49 170 1234567", "+44 (0)20 7946-0958"]
HARMLESS += ["+", "-", "+/-", "=", "'tis", "'-5", "a=b"]


def test_only_what_could_call_a_formula_is_escaped_and_reading_undoes_it(tmp_path):
    write_rows(tmp_path / "a.csv", ["id", "text"], [FORMULAS + HARMLESS], lambda batch: [batch, batch])
    written = [row[1] for row in table((tmp_path / "a.csv").read_bytes().decode())[1:]]
    assert written == [f"'{cell}" for cell in FORMULAS] + HARMLESS
    assert [text for _, _, text in DataFile(tmp_path / "a.csv", ReadOptions(False)).rows()] == FORMULAS + HARMLESS


def test_an_apostrophe_is_the_users_own_in_a_file_that_has_bare_formulas(tmp_path):
    path = put(tmp_path / "a.csv", "id,text\n1,'=x\n2,@ann thanks\n")
    assert [text for _, _, text in DataFile(path, ReadOptions(False)).rows()] == ["'=x", "@ann thanks"]


def test_an_audited_file_trains_the_same_classes(convlet):
    labels = ["+", "-", "+/-", "=high", "@team"]
    put(Path("a.csv"), delimited([("text", "label"), *zip(reviews(40)[0], labels * 8, strict=True)]))
    assert convlet("audit", "a.csv", "-o", "b.csv", "--folds", 2, "--set", "epochs=1", *SMALL)[0] == 0
    assert convlet("train", "b.csv", "-o", "m", "--set", "epochs=1", *SMALL)[0] == 0
    assert load("m").classes_.tolist() == sorted(labels)


def test_an_audit_skips_a_repeated_header(convlet):
    grid = [("id", "text", "label"), *zip(map("{:03}".format, range(30)), *reviews(30), strict=True)]
    put(Path("a.csv"), delimited(grid[:9]) + "\ufeff" + delimited([grid[0], *grid[9:]]))
    messages = convlet("audit", "a.csv", "-o", "b.csv", "--folds", 2, "--set", "epochs=1", *SMALL)[2]
    assert "line 10 repeats the header" in messages
    assert sorted(tuple(row[:3]) for row in table(Path("b.csv").read_text())[1:]) == grid[1:]


FRAGMENTS = [
    *"ab1 ,;|\"'\t\n\r=+-@é好😀<&\\",
    "\r\n",
    ", ",
    "_x000D_",
    "<r>",
    "</r>",
    "007",
    "NA",
    "\x0b",
    "\ufeff",
    "__label__a ",
]
text_cells = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)
TYPED_CELLS = [
    st.integers(-(10**13), 10**13),
    st.floats(-1e9, 1e9).filter(lambda x: general_number(x) == x),
    st.booleans(),
]


def read_back(path, names, rows):
    """Write the rows with the columns that `predict` adds, and check that reading gives them back."""
    names, rows = [*names, "prediction", "confidence"], [[*row, "a", "0.5"] for row in rows]
    write_rows(path, names, [rows], lambda batch: list(zip(*batch, strict=True)))
    data = read_table(path, None, None, ReadOptions(False))[1]
    assert (data.columns, [list(map(typed_value, cells)) for _, cells in data.rows]) == (names, rows)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".txt", ".tsv.gz", ".jsonl", ".json", ".parquet", ".xlsx"])
@given(data=st.data(), width=st.integers(1, 3))
def test_whatever_is_written_is_read_back_exactly(tmp_path_factory, suffix, data, width):
    usable = text_cells.filter(lambda name: not name.startswith("\ufeff"))  # At a file's start, that is not text.
    names = data.draw(st.lists(usable, min_size=width, max_size=width, unique=True))
    strategies = [text_cells, *TYPED_CELLS * (suffix in (".jsonl", ".json", ".parquet", ".xlsx"))]
    row = st.tuples(text_cells, *(data.draw(st.sampled_from(strategies)) for _ in range(width - 1)))
    read_back(tmp_path_factory.getbasetemp() / f"a{suffix}", names, data.draw(st.lists(row, min_size=1, max_size=5)))


@pytest.mark.parametrize("text", ["lost it\n\tregards\tAnn", "a\tb\tc\n1\td"])
def test_a_tsv_cell_may_look_like_rows(tmp_path, text):
    read_back(tmp_path / "a.tsv", ["id", "text"], [["1", text], ["2", 'say "hi"']])


@pytest.mark.parametrize("name", READERS)
def test_rows_that_are_wholly_empty_come_back(convlet, ticket_model, name):
    convlet("predict", ticket_model, put(Path("a.txt"), "\nmy parcel\n\nmy bill\n\n"), "-o", name)
    texts = [text for _, _, text in DataFile(Path(name), ReadOptions(False)).rows()]
    assert texts == ["", "my parcel", "", "my bill", ""]
