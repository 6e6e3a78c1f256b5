import csv
import datetime
import io
import json
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from conftest import delimited, table
from containers import put, workbook
from hypothesis import given
from hypothesis import strategies as st

from convlet.data import cells
from convlet.data.text_writers import DelimitedWriter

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
    monkeypatch.setattr("convlet.data.source.BLOCK_CHARACTERS", 2000)
    grid = [["=id", "text", "Prediction"], *([f"{at:03}", text, "x"] for at, text in enumerate(AWKWARD * 9))]
    put(Path("a.csv"), delimited(grid))
    assert convlet("predict", ticket_model, "a.csv", "-o", name, "--raw-cells")[0] == 0
    header, *rows = map(list, READERS[name](Path(name)))
    assert header == [*grid[0], "prediction_2", "confidence"]
    assert [row[:3] for row in rows] == grid[1:]
    expected = table(convlet("predict", ticket_model, "a.csv", "--threads", "1")[1])[1:]
    assert [(row[3], float(row[4])) for row in rows] == [(row[3], float(row[4])) for row in expected]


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
    usual = {"text": "a", "n": 1, "mixed": 1, "tags": [], "huge": 1, "flag": True}
    last = {"text": "\ud83d", "n": 2.5, "mixed": "x", "tags": ["t"], "huge": 2**70, "flag": 2.5, "late": {"a": 1}}
    put(Path("a.jsonl"), "\n".join(map(json.dumps, [usual] * 30 + [last])))
    convlet("predict", ticket_model, "a.jsonl", "-o", "out.parquet")
    first, *_, final = pl.read_parquet("out.parquet").drop("prediction", "confidence").rows()
    assert first == ("a", 1, "1", [], "1", "True", None)
    assert final == ("\\ud83d", 2.5, "x", ["t"], str(2**70), "2.5", '{"a": 1}')


def test_a_workbook_keeps_numbers_and_dates_and_warns_of_a_cut_cell(convlet, ticket_model):
    row = ["my parcel", 7, 2.5, True, datetime.datetime(2024, 1, 2, 3, 4)]
    convlet("predict", ticket_model, put(Path("a.xlsx"), workbook(A=[["text", *"abcd"], row])), "-o", "out.xlsx")
    assert sheet_rows("out.xlsx")[1][:5] == row
    put(Path("a.jsonl"), json.dumps({"id": 12345678901234567, "text": "a" * 40_000}))
    assert "1 cell had to be cut" in convlet("predict", ticket_model, "a.jsonl", "-o", "out.xlsx")[2]
    assert sheet_rows("out.xlsx")[1][:2] == ["12345678901234567", "a" * 32_767]


def test_more_rows_than_a_sheet_holds_are_an_error(convlet, ticket_model):
    put(Path("a.csv"), "text\n" + "a\n" * 1_048_576)
    status, _, messages = convlet("predict", ticket_model, "a.csv", "-o", "out.xlsx")
    assert (status, "at most 1,048,575 rows" in messages, Path("out.xlsx").exists()) == (2, True, False)


@given(st.text('ab ,"\r\n\0é', max_size=30), st.booleans(), st.booleans())
def test_splitting_equals_the_standard_library(text, quoted, spaced):
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text + "\n", newline=""), quoting=quoting, skipinitialspace=spaced, strict=True)
    expected, line, is_whole = [], 1, True
    try:
        for row in reader:
            expected.append((line, row or [""]))
            line = reader.line_num + 1
    except csv.Error:
        is_whole = False
    block, after, rest, _ = cells.split(
        f"{text}\n".encode(), ord(","), cells.QUOTE if quoted else cells.NO_BYTE, spaced, 1
    )
    assert (list(block), after, not rest) == (expected, line, is_whole)
    assert list(block.cells.joined()) == list(block.cells)


@given(st.lists(st.tuples(*[st.text('a ,"\r\n\té=-5＠', max_size=6)] * 2), min_size=1), st.sampled_from(",\t"))
def test_joining_equals_the_standard_library_but_for_formulas(rows, separator):
    def guarded(cell):
        is_number = cell[:1] == "-" and cell[1:].replace(",", "", 1).isdigit() and cell[1] != ","
        return f"'{cell}" if cell[:1] in set("=-\t\r＠") and not is_number else cell

    written = DelimitedWriter(io.BytesIO(), separator, None, False).prepare(list(zip(*rows, strict=True)))[0]
    assert bytes(written).decode() == "".join(
        delimited([map(guarded, row)], separator, "\r\n")[:-2] + "\n" for row in rows
    )
