"""Finding the header row."""

import re
import shlex
from pathlib import Path

import pytest
from conftest import delimited, table, tickets
from containers import put, workbook
from hypothesis import given
from hypothesis import strategies as st

from convlet import DataError
from convlet.data.read.formats import read_table
from convlet.data.table import ModelSchema, ReadOptions

ROWS = [list(row) for row in zip(*tickets("train"), strict=True)]
NUMBERED = [[f"T{index}", *row] for index, row in enumerate(ROWS)]
DATED = [[f"2024-03-{index % 28 + 1:02} 10:00", *row] for index, row in enumerate(ROWS)]
TEXTS = [row[:1] for row in ROWS]
SCHEMAS = [None, ModelSchema({"text", "id", "label"}), ModelSchema(texts=["review"], labels=["closing"])]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "a.csv"

    def read_(grid, serialise=delimited, **options):
        data = read_table(put(path, serialise(grid)), None, None, ReadOptions(False, **options))[1]
        return data.columns if data.has_header else None, [cells for _, cells in data.rows]

    return read_


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize(
    ("titles", "header", "rows"),
    [
        ([], ["id", "text", "label"], NUMBERED),
        ([], ["text", "label"], [[text, label.replace("billing", "label")] for text, label in ROWS]),
        ([], ["Meinung", "Urteil"], ROWS),
        ([], ["Vorgang", "Was ist passiert?", "Gruppe"], NUMBERED),
        ([], ["Timestamp", "What went wrong with your order?", "Which team should see this?"], DATED),
        ([], ["客户留言", "处理部门"], ROWS),
        ([], ["0", "1"], ROWS),
        ([], ["", "utt"], [[str(index), text] for index, (text, _) in enumerate(ROWS)]),
        ([], ["Customer_Feedback"], TEXTS),
        ([["Umfrage 2024", ""], ["", ""]], ["Meinung", "Urteil"], ROWS),
        ([["Report", "Tickets"], ["Date", "2024-03-01"]], ["text", "label"], ROWS),
        ([["Prepared by", "Support", ""]], ["Ref", "Verbatim", "Gruppe"], NUMBERED),
        ([], None, ROWS),
        ([], None, TEXTS),
        ([], None, [["How do I close my account?", "closing"], *ROWS]),
        ([], None, [["What a great exchange rate", "review"], *ROWS]),
        ([], None, [["thanks", "billing"], *ROWS]),
        ([], None, [["Is anybody there at all", "NA"], *([text, "1"] for text, _ in ROWS)]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_the_header_is_the_same_whichever_model_is_loaded(read, titles, header, rows, schema):
    assert read([*titles, *[header] * bool(header), *rows], schema=schema) == (header, rows)


@given(
    st.integers(0, 19),
    st.sampled_from(["review", "question", "text", "label", "title", "id"]),
    st.sampled_from([None, ["ticket", "details", "type"], ["Vorgang", "Anliegen", "Art"]]),
    st.integers(1, 2),
)
def test_a_common_column_name_in_a_data_row_does_not_make_it_the_header(read, row, word, header, column):
    rows = [list(cells) for cells in NUMBERED]
    rows[row][column] = word
    assert read([*[header] * bool(header), *rows]) == (header, rows)


def test_a_common_column_name_among_texts_is_a_text(read):
    rows = [*TEXTS[:3], ["review"], *TEXTS[3:]]
    assert read(rows) == (None, rows)


@pytest.mark.parametrize(
    ("grid", "header"),
    [
        ([["Beschwerde"], *TEXTS], 1),
        ([["What went wrong with it?", "Which team should see it?"], *ROWS], 1),
        ([*ROWS[:3], ["text", "label"], *ROWS[3:]], 4),
        ([["Survey 2024"], [], ["text"], *TEXTS], 3),
    ],
    ids=range(4),
)
def test_where_it_is_not_clear_each_suggested_flag_gives_its_reading(convlet, ticket_model, grid, header):
    status, out, messages = convlet("predict", ticket_model, put(Path("a.csv"), delimited(grid)))
    flags = re.findall(r"--header \w+", messages)
    assert (status, out, flags) == (2, "", [f"--header {header}", "--header none"])
    named, unnamed = (table(convlet("predict", ticket_model, "a.csv", *shlex.split(flag))[1]) for flag in flags)
    assert [row[:-2] for row in named] == grid[header - 1 :]
    assert [row[:-2] for row in unnamed[1:]] == [row or [""] for row in grid]


def test_a_name_that_the_user_gave_settles_an_unclear_header(read):
    for options in {"texts": ["beschwerde"]}, {"schema": ModelSchema(texts=["Beschwerde"])}:
        assert read([["Beschwerde"], *TEXTS], **options) == (["Beschwerde"], TEXTS)


def test_a_sheets_header_is_numbered_by_its_row(read):
    def sheet(grid):
        return workbook(A=grid)

    assert read([[], ["Beschwerde"], *TEXTS], sheet, header=2) == (["Beschwerde"], TEXTS)
    with pytest.raises(DataError, match="row 1 is blank"):
        read([[], ["Beschwerde"], *TEXTS], sheet, header=1)
