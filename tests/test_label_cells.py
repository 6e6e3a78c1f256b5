"""The structure in a file's label cells."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL, delimited
from containers import put
from test_reading import ROWS, opened, pairs  # noqa: F401

from convlet import ConvletWarning, DataError, load
from convlet.data.table import ModelSchema

# ruff: noqa: F811

LISTS = [["joy", "love"], [], ["joy"], ["love"], ["joy", "fear"], ["fear"]]
TEXTS = [text for text, _ in ROWS]
SEVERAL = {
    **{
        f"joined by {mark!r}": [("text", "tags"), *zip(TEXTS, map(mark.join, LISTS), strict=True)]
        for mark in (",", "; ", "|", "、", "#")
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
                (at, TEXTS[at], *(on if name in row else off for name in ("joy", "love", "fear")))
                for at, row in enumerate(LISTS)
            ),
        ]
        for on, off in ((1, 0), ("TRUE", "FALSE"), ("x", ""))
    },
}


@pytest.mark.parametrize("form", SEVERAL)
def test_every_form_of_several_labels_gives_the_same_lists(opened, form):
    assert pairs(opened(delimited(SEVERAL[form]))) == list(zip(TEXTS, LISTS, strict=True))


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
def test_a_separator_inside_ordinary_labels_does_not_split_them(opened, labels):
    assert [label for _, label in pairs(opened(delimited([("text", "label"), *(("a", x) for x in labels)])))] == labels


def test_the_label_separator_can_be_named_or_turned_off(opened):
    assert pairs(opened("text,label\nx,a b\n", separator=" ")) == [("x", ["a", "b"])]
    assert pairs(opened("text,label\nx,a|b\ny,a\nz,b", separator="none"))[0] == ("x", "a|b")


def test_a_models_own_task_decides_whether_cells_are_lists(opened):
    assert pairs(opened("text,label\nx,a;b\n", trained=ModelSchema({"a", "b"}, several_labels=True))) == [
        ("x", ["a", "b"])
    ]
    assert pairs(opened("text,label\nx,a|b\ny,a\nz,b", trained=ModelSchema({"a", "b", "a|b"})))[0] == ("x", "a|b")


def test_a_bad_cell_in_a_column_of_ticks_is_named(opened):
    with pytest.raises(DataError, match="line 3: the column 'b' is not 0 or 1"):
        pairs(opened("text,a,b\nxx,1,0\nyy,0,?\nzz,1,1\n"))


def labels_of(file):
    return [label for _, label in pairs(file)]


def cells(labels):
    return delimited([("text", "label"), *((f"text number {at}", label) for at, label in enumerate(labels))])


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


NAMES = "joy", "love", "fear"
FLAGS = [[int(name in row) for name in NAMES] for row in LISTS]
POSITIONS = [[NAMES.index(name) for name in row] for row in LISTS]


@pytest.mark.parametrize(
    "spell",
    [str, np.array, lambda row: np.array(row, float), lambda row: list(map(bool, row)), lambda row: str(row)[1:-1]],
)
def test_lists_of_0_and_1_are_labels_by_position(opened, spell):
    assert labels_of(opened(cells([*map(spell, FLAGS), ""]))) == POSITIONS


def test_lists_of_0_and_1_are_trained_and_scored_by_position(convlet):
    put(Path("a.jsonl"), json_lines({"text": text, "labels": row} for text, row in zip(TEXTS, FLAGS, strict=True)))
    put(Path("b.csv"), delimited([("text", "labels"), *zip(TEXTS, FLAGS[::-1], strict=True)]))
    assert "6 rows, 3 classes" in convlet("train", "a.jsonl", "-o", "m")[2]
    assert [json.loads(convlet("evaluate", "m", name, "--json")[1])["accuracy"] for name in ("a.jsonl", "b.csv")] == [
        1,
        0,
    ]


def test_objects_beside_plain_labels(opened):
    written = [row[0] if len(row) == 1 else json.dumps({"choices": row}) if row else "" for row in LISTS]
    assert labels_of(opened(cells(written))) == [row for row in LISTS if row]


def test_objects_with_a_flag_for_each_label(opened):
    rows = ({"text": "a", "cats": dict(zip(NAMES, map(float, row), strict=True))} for row in FLAGS)
    assert labels_of(opened(json_lines(rows), "a.jsonl")) == LISTS


def test_commas_between_fasttexts_labels(opened):
    content = "__label__a, __label__b both\n__label__a,__label__b both\n__label__a one, two\n"
    assert pairs(opened(content, "a.txt")) == [("both", ["a", "b"]), ("both", ["a", "b"]), ("one, two", ["a"])]


def test_columns_that_share_a_plural_name_are_one_list(opened):
    content = delimited([("text", "Labels", "Labels"), *(("a", *[*row, "", ""][:2]) for row in LISTS)])
    assert labels_of(opened(content)) == labels_of(opened(content, labels=["labels"])) == LISTS


def test_a_rejected_label_is_not_learnt(opened):
    rows = [
        {"text": "a", "label": label, "answer": answer} for label in "xy" for answer in ("reject", "accept", "ignore")
    ]
    examples = opened(json_lines(rows), "a.jsonl").examples(keep_empty_texts=False)
    assert (examples.labels, list(examples.lines), examples.rejected) == (["x", "y"], [2, 5], [1, 3, 4, 6])
    assert labels_of(opened(json_lines(rows[:3]), "a.jsonl")) == [[], ["x"]]
    assert labels_of(opened(json_lines(rows[:2]), "a.jsonl", labels=["answer"])) == ["reject", "accept"]
    choices = [{"text": "a", "accept": ["x", "y"], "answer": answer} for answer in ("ignore", "accept")]
    assert labels_of(opened(json_lines(choices), "a.jsonl")) == [["x", "y"]]


@pytest.mark.parametrize(
    ("name", "content", "wanted", "message"),
    [
        ("a.jsonl", json_lines([{"text": "a", "label": {"name": "x"}}] * 3), {}, "line 1: the label is an object"),
        ("a.csv", cells([json.dumps({"stars": 4})] * 3), {}, "line 2: the label is an object"),
        ("a.jsonl", json_lines([{"text": "a", "label": [[0, 1, "PER"]]}] * 3), {}, "line 1: the label is a list that"),
        ("a.csv", cells([*FLAGS[:3], [0, 1], [0, 2, 0]]), {}, "line 5: the label is not a 0 or a 1 for each of 3"),
        ("a.csv", "text,a,b\nxx,p,\nyy,p,q\n", {"labels": ["a", "b"]}, "line 2: the column 'a' is not 0 or 1"),
    ],
    ids=range(5),
)
def test_the_first_faulty_line_is_named(opened, name, content, wanted, message):
    with pytest.raises(DataError, match=message):
        pairs(opened(content, name, **wanted))


def test_one_cell_with_two_classes_does_not_make_the_file_multi_label(opened):
    with pytest.warns(ConvletWarning, match="left out line 5, where 'a, b' names several"):
        examples = opened(cells([*"abc", "a, b", *"abc" * 9, *[""] * 30])).examples(keep_empty_texts=False)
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
    words = "train", put(Path("a.csv"), cells(labels * 5)), "-o", "m", "--set", "epochs=1", *SMALL
    status, _, messages = convlet(*words)
    whole, split = map(shlex.split, re.findall(r"--label-separator \S+", messages))
    assert (status, convlet(*words, *whole)[0], load("m").classes_.tolist()) == (2, 0, sorted(labels))
    convlet(*words, *split)
    assert load("m").classes_.tolist() == sorted(set(re.findall(r"\w+", " ".join(labels))))
