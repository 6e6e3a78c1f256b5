"""`train`'s warnings."""

import json
from pathlib import Path

import pytest
from conftest import ROOT, SMALL
from containers import put, workbook


@pytest.fixture
def warnings(convlet):
    def train(name, content, *more):
        status, _, messages = convlet("train", put(Path(name), content), "-o", "m", "--set", "epochs=1", *SMALL, *more)
        assert status == 0
        return [line.removeprefix("Warning: ") for line in messages.splitlines() if line.startswith("Warning")]

    return train


def test_clean_files_get_none(warnings):
    dev = "--dev", ROOT / "examples/tickets-test.csv"
    assert warnings("a.csv", (ROOT / "examples/tickets-train.csv").read_bytes(), *dev) == []
    assert warnings("a.tsv", "good\t p\nbad\t n\ngood\t p\n") == []
    rows = [("a", ["x", "y"]), ("a", ["y", "x"]), ("b", [])]
    assert warnings("a.json", json.dumps([{"text": text, "labels": labels} for text, labels in rows])) == []


def test_equal_texts_with_different_labels(warnings):
    expected = "1 repeated text has different labels: {} ('p') and {} ('n')."
    assert warnings("a.csv", 'text,label\n"so\ngood",p\nbad,n\nSo good,n\n') == [expected.format("line 2", "line 5")]
    sheet = workbook(A=[["Title"], ["text", "label"], ["ok", "p"], ["ok", "n"]])
    assert warnings("a.xlsx", sheet) == [expected.format("row 3", "row 4")]
    assert warnings("files", {"n.txt": "bad\nok", "p.txt": "ok"})[0].endswith("n.txt:2 ('n') and p.txt:1 ('p').")


def test_labels_that_differ_in_case_or_spaces(warnings):
    alike, padded = warnings("a.csv", "text,label\na,Billing\nb,late\nc,billing\nd,late \n")
    assert "'Billing', 'billing' look alike (line 2, line 4)" in alike
    assert padded.startswith("'late ' (line 5)")


def test_labels_that_look_like_ids(warnings):
    (found,) = warnings("a.csv", "text,label\n" + "".join(f"text {row},T{row}\n" for row in range(30)))
    assert "look like ids: 30 rows have 30 different ones" in found
    assert "line 2, line 3" in found


def test_dev_rows_that_are_in_training_or_have_an_unknown_label(warnings):
    put(Path("dev.csv"), "text,label\nfine,p\nBAD,n\nodd,x\n")
    leak, unknown = warnings("a.csv", "text,label\ngood,p\nok,p\nbad,n\n", "--dev", "dev.csv")
    assert leak.endswith("the held-out score is too high: line 3 is line 4.")
    assert unknown.endswith("in no training row: 'x' (line 4).")
