"""The structure in a file's label cells."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL, delimited
from containers import put
from test_reading import ROWS, labelled_rows, open_data  # noqa: F401

from convlet import ConvletWarning, DataError, load
from convlet.data.read.label_cells import parse_flag
from convlet.data.table import ModelSchema

# ruff: noqa: F811

LISTS = [["joy", "love"], [], ["joy"], ["love"], ["joy", "fear"], ["fear"]]
TEXTS = [text for text, _ in ROWS]
MULTI_LABEL_FORMS = {
    **{
        f"joined by {separator!r}": [("text", "tags"), *zip(TEXTS, map(separator.join, LISTS), strict=True)]
        for separator in (",", "; ", "|", "、", "#")
    },
    "as PostgreSQL": [
        ("text", "labels"),
        *((text, f"{{{','.join(row)}}}") for text, row in zip(TEXTS, LISTS, strict=True)),
    ],
    "as Python": [("text", "labels"), *zip(TEXTS, LISTS, strict=True)],
    "as NumPy": [("text", "labels"), *zip(TEXTS, map(np.array, LISTS), strict=True)],
    "as JSON": [("text", "labels"), *zip(TEXTS, map(json.dumps, LISTS), strict=True)],
    **{
        f"columns of {on}": [
            ("id", "text", "joy", "love", "fear"),
            *(
                (index, TEXTS[index], *(on if name in row else off for name in ("joy", "love", "fear")))
                for index, row in enumerate(LISTS)
            ),
        ]
        for on, off in ((1, 0), ("TRUE", "FALSE"), ("x", ""))
    },
}


@pytest.mark.parametrize("form", MULTI_LABEL_FORMS)
def test_every_multi_label_form_gives_the_same_lists(open_data, form):
    assert labelled_rows(open_data(delimited(MULTI_LABEL_FORMS[form]))) == list(zip(TEXTS, LISTS, strict=True))


@pytest.mark.parametrize(
    "labels",
    [
        ["billing, late", "delivery", "account"],
        ["LOC|city", "LOC|state", "HUM|group", "LOC"],
        ["pos, strong", "pos, weak", "neg, strong", "neg, weak", "pos, mild", "neg, mild"],
        ["1", "1,5", "2", "2,5", "3"],
        ["[urgent]", "[low]"],
        ["C#", "F#", "C"],
    ],
    ids=str,
)
def test_a_separator_inside_ordinary_labels_does_not_split_them(open_data, labels):
    assert labels_of(open_data(delimited([("text", "label"), *(("a", label) for label in labels)]))) == labels


def test_the_label_separator_can_be_named_or_turned_off(open_data):
    assert labelled_rows(open_data("text,label\nx,a b\n", separator=" ")) == [("x", ["a", "b"])]
    assert labelled_rows(open_data("text,label\nx,a|b\ny,a\nz,b", separator="none"))[0] == ("x", "a|b")


def test_a_models_own_task_decides_whether_cells_are_lists(open_data):
    multi_label, single_label = ModelSchema({"a", "b"}, is_multi_label=True), ModelSchema({"a", "b", "a|b"})
    assert labelled_rows(open_data("text,label\nx,a;b\n", schema=multi_label)) == [("x", ["a", "b"])]
    assert labelled_rows(open_data("text,label\nx,a|b\ny,a\nz,b", schema=single_label))[0] == ("x", "a|b")


def test_a_bad_cell_in_a_column_of_flags_is_named(open_data):
    with pytest.raises(DataError, match="line 3: the column 'b' is not 0 or 1"):
        labelled_rows(open_data("text,a,b\nxx,1,0\nyy,0,?\nzz,1,1\n"))


def labels_of(file):
    return [label for _, label in labelled_rows(file)]


def csv_with_labels(labels):
    return delimited([("text", "label"), *((f"text number {index}", label) for index, label in enumerate(labels))])


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


NAMES = "joy", "love", "fear"
FLAGS = [[int(name in row) for name in NAMES] for row in LISTS]
POSITIONS = [[NAMES.index(name) for name in row] for row in LISTS]


@pytest.mark.parametrize(
    "serialise",
    [str, np.array, lambda row: np.array(row, float), lambda row: list(map(bool, row)), lambda row: str(row)[1:-1]],
)
def test_lists_of_0_and_1_are_labels_by_position(open_data, serialise):
    assert labels_of(open_data(csv_with_labels([*map(serialise, FLAGS), ""]))) == POSITIONS


def test_lists_of_0_and_1_are_trained_and_scored_by_position(convlet):
    put(Path("a.jsonl"), json_lines({"text": text, "labels": row} for text, row in zip(TEXTS, FLAGS, strict=True)))
    put(Path("b.csv"), delimited([("text", "labels"), *zip(TEXTS, FLAGS[::-1], strict=True)]))
    assert "6 rows, 3 classes" in convlet("train", "a.jsonl", "-o", "m")[2]
    accuracies = [json.loads(convlet("evaluate", "m", name, "--json")[1])["accuracy"] for name in ("a.jsonl", "b.csv")]
    assert accuracies == [1, 0]


def test_objects_beside_plain_labels(open_data):
    written = [row[0] if len(row) == 1 else json.dumps({"choices": row}) if row else "" for row in LISTS]
    assert labels_of(open_data(csv_with_labels(written))) == [row for row in LISTS if row]


def test_objects_with_a_flag_for_each_label(open_data):
    rows = ({"text": "a", "cats": dict(zip(NAMES, map(float, row), strict=True))} for row in FLAGS)
    assert labels_of(open_data(json_lines(rows), "a.jsonl")) == LISTS


def test_commas_between_fasttexts_labels(open_data):
    content = "__label__a, __label__b both\n__label__a,__label__b both\n__label__a one, two\n"
    assert labelled_rows(open_data(content, "a.txt")) == [
        ("both", ["a", "b"]),
        ("both", ["a", "b"]),
        ("one, two", ["a"]),
    ]


def test_columns_that_share_a_plural_name_are_one_list(open_data):
    content = delimited([("text", "Labels", "Labels"), *(("a", *[*row, "", ""][:2]) for row in LISTS)])
    assert labels_of(open_data(content)) == labels_of(open_data(content, labels=["labels"])) == LISTS


def test_a_rejected_label_is_not_learnt(open_data):
    rows = [
        {"text": "a", "label": label, "answer": answer} for label in "xy" for answer in ("reject", "accept", "ignore")
    ]
    examples = open_data(json_lines(rows), "a.jsonl").examples(keep_empty_texts=False)
    assert (examples.labels, list(examples.lines), examples.rejected) == (["x", "y"], [2, 5], [1, 3, 4, 6])
    assert labels_of(open_data(json_lines(rows[:3]), "a.jsonl")) == [[], ["x"]]
    assert labels_of(open_data(json_lines(rows[:2]), "a.jsonl", labels=["answer"])) == ["reject", "accept"]
    choices = [{"text": "a", "accept": ["x", "y"], "answer": answer} for answer in ("ignore", "accept")]
    assert labels_of(open_data(json_lines(choices), "a.jsonl")) == [["x", "y"]]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.jsonl", json_lines([{"text": "a", "label": {"name": "x"}}] * 3), {}, "line 1: the label is an object"),
        ("a.csv", csv_with_labels([json.dumps({"stars": 4})] * 3), {}, "line 2: the label is an object"),
        ("a.jsonl", json_lines([{"text": "a", "label": [[0, 1, "PER"]]}] * 3), {}, "line 1: the label is a list that"),
        (
            "a.csv",
            csv_with_labels([*FLAGS[:3], [0, 1], [0, 2, 0]]),
            {},
            "line 5: the label is not a 0 or a 1 for each of 3",
        ),
        ("a.csv", "text,a,b\nxx,p,\nyy,p,q\n", {"labels": ["a", "b"]}, "line 2: the column 'a' is not 0 or 1"),
    ],
    ids=range(5),
)
def test_the_first_faulty_line_is_named(open_data, name, content, options, message):
    with pytest.raises(DataError, match=message):
        labelled_rows(open_data(content, name, **options))


def test_one_cell_with_two_classes_does_not_make_the_file_multi_label(open_data):
    with pytest.warns(ConvletWarning, match="left out line 5, where 'a, b' names several"):
        examples = open_data(csv_with_labels([*"abc", "a, b", *"abc" * 9, *[""] * 30])).examples(keep_empty_texts=False)
    assert (examples.labels, len(examples.skipped)) == ([*"abc" * 10], 30)


@pytest.mark.parametrize(
    "labels",
    [
        ["Cards", "Billing", "Cards, late", "Billing, late"],
        ["Yes", "No", "Yes; partly", "No; partly"],
        ["a|b", "b|c", "c|a"],
    ],
    ids=str,
)
def test_ambiguous_cells_stop_and_each_suggested_flag_gives_its_reading(convlet, labels):
    arguments = "train", put(Path("a.csv"), csv_with_labels(labels * 5)), "-o", "m", "--set", "epochs=1", *SMALL
    status, _, messages = convlet(*arguments)
    whole, split = map(shlex.split, re.findall(r"--label-separator \S+", messages))
    assert (status, convlet(*arguments, *whole)[0], load("m").classes_.tolist()) == (2, 0, sorted(labels))
    convlet(*arguments, *split)
    assert load("m").classes_.tolist() == sorted(set(re.findall(r"\w+", " ".join(labels))))


def test_an_amount_or_a_percentage_is_no_flag():
    assert list(map(parse_flag, ["1", "0,0", "1.0", "1%", "0%", "$1"])) == [True, False, True, None, None, None]
