"""The checks that `convlet train` runs on its data."""

import json
from pathlib import Path

import pytest
from conftest import ROOT, SMALL, delimited, reviews
from containers import put, workbook


@pytest.fixture
def warnings(convlet):
    def train(name, content, *options):
        status, _, messages = convlet(
            "train", put(Path(name), content), "-o", "m", "--set", "epochs=1", *SMALL, *options
        )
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
    (reported,) = warnings("a.csv", "text,label\n" + "".join(f"text {row},T{row}\n" for row in range(30)))
    assert "look like ids: 30 rows have 30 different ones" in reported
    assert "line 2, line 3" in reported


def test_dev_rows_that_are_in_training_or_have_an_unknown_label(warnings):
    put(Path("dev.csv"), "text,label\nfine,p\nBAD,n\nodd,x\n")
    leak, unknown = warnings("a.csv", "text,label\ngood,p\nok,p\nbad,n\n", "--dev", "dev.csv")
    assert leak.endswith("the held-out score is too high: line 3 is line 4.")
    assert unknown.endswith("in no training row: 'x' (line 4).")


def csv_with_labels(labels):
    return delimited([("text", "label"), *((f"text number {index}", label) for index, label in enumerate(labels))])


def test_suspect_classes_are_named_with_their_rows(warnings):
    reported = warnings("a.csv", csv_with_labels(["Which team?", '{"ImportId":"Q2"}', *"ab" * 20, "?", "?", "?"]))
    assert sorted(warning.partition(". If")[0] for warning in reported) == [
        "the label '?' has 3 rows, and often means that a row has no label (line 44, line 45, line 46)",
        "the label 'Which team?' has only 1 row (line 2)",
        """the label '{"ImportId":"Q2"}' has only 1 row (line 3)""",
    ]


def test_minus_one_is_suspect_beside_numbered_classes_but_not_on_a_scale(warnings):
    [reported] = warnings("a.csv", csv_with_labels([-1, 0, 1, 2] * 5))
    assert "'-1' has 5 rows" in reported
    assert "line 2, line 6" in reported
    assert warnings("a.csv", csv_with_labels([-1, 0, 1] * 5)) == []
    assert warnings("a.csv", csv_with_labels("+-" * 5)) == []


def test_the_classes_are_shown_with_their_counts_before_training(convlet):
    def messages(labels):
        return convlet("train", put(Path("a.csv"), csv_with_labels(labels)), "-o", "m", "--set", "epochs=1", *SMALL)[2]

    assert "Rows in each class: 'a' (3), 'b' (2)." in messages("ababa").partition("Training")[0]
    many = messages([f"c{size}" for size in range(1, 16) for _ in range(size)])
    assert "largest classes: 'c15' (15), 'c14' (14)" in many
    assert "'c2' (2), 'c1' (1)." in many
    assert "'c8' (8)" not in many


def test_a_column_of_prose_that_is_not_used_is_named(convlet):
    rows = [
        (f"about the order {index}", f"{text} {index}", "by the web form", label)
        for index, (text, label) in enumerate(zip(*reviews(20), strict=True))
    ]
    put(Path("a.csv"), delimited([("subject", "body", "channel", "label"), *rows]))
    messages = convlet("train", "a.csv", "-o", "m", "--set", "epochs=1", *SMALL)[2]
    assert ("records of 'subject', 'body'," in messages, "not used" in messages) == (True, False)
    assert "channel" not in messages
    messages = convlet("train", "a.csv", "-o", "m", "--text", 1, "--set", "epochs=1", *SMALL)[2]
    assert ("text in column 'subject'" in messages, "'body' also holds prose, and is not used" in messages) == (
        True,
        True,
    )


@pytest.mark.parametrize("form", ["{:.1f}", "${:.2f}"])
def test_continuous_labels_are_refused_as_classes(convlet, form):
    arguments = (
        "train",
        put(Path("a.csv"), csv_with_labels([form.format(index % 20 / 10) for index in range(60)])),
        "-o",
        "m",
        *SMALL,
    )
    status, _, messages = convlet(*arguments)
    assert (status, "20 different numbers" in messages, "--task regress" in messages) == (2, True, True)
    assert "20 classes" in convlet(*arguments, "--task", "classify", "--set", "epochs=1")[2]


def test_half_stars_are_classes(warnings):
    assert warnings("a.csv", csv_with_labels([index % 10 / 2 for index in range(60)])) == []
