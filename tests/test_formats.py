"""Workbooks, Parquet, JSON documents, label-last lines, folders and archives."""

import gzip
import io
import json
import unicodedata
from pathlib import Path

import pandas as pd
import pytest
from conftest import SMALL, delimited, table, tickets
from containers import as_bytes, parquet, put, tarred, workbook, zipped

from convlet import DataError, load
from convlet.data.read.examples import DataFile
from convlet.data.table import ModelSchema, ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore:.*repeats the header")
ROWS = sorted(zip(*tickets("train"), strict=True), key=lambda row: row[1])
ROWS[3] = "Déçu du café, très cher: 5 € débités à tort", ROWS[3][1]
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
GRID, FRAME = [("text", "label"), *ROWS], pd.DataFrame(ROWS, columns=["text", "label"])
OBJECTS = [{"id": index, "Text": text, "label": label} for index, (text, label) in enumerate(ROWS)]
DOCUMENTS = {f"{label}/{index:03}.txt": text for index, (text, label) in enumerate(ROWS)}
BY_CLASS = {label: "".join(f"{text}\n" for text, row_label in ROWS if row_label == label) for label in LABELS}
JUNK = {"README.md": "About", ".DS_Store": b"\0\1", "billing/Thumbs.db": b"\0\1", "__MACOSX/billing/._1": b"\0"}

FORMS = {
    "plain.xlsx": workbook(Sheet1=GRID),
    "misnamed.csv": workbook(Sheet1=GRID),
    "titled.xlsx": workbook(
        Notes=[["Exported on Monday"]], Data=[[None, "Tickets"], [], *((None, *row) for row in GRID)]
    ),
    "headless.xlsx": workbook(Sheet1=ROWS, Empty=[]),
    "merged.xlsx": workbook(["B3:B9"], Sheet1=GRID),
    "a.parquet": parquet(label=LABELS, text=TEXTS),
    "bytes.parquet.gz": gzip.compress(parquet(label=LABELS, text=[text.encode() for text in TEXTS])),
    "list.json": json.dumps(OBJECTS),
    "indented.txt": json.dumps(OBJECTS, indent=2, ensure_ascii=False).encode("utf-16"),
    "list.jsonl": json.dumps(OBJECTS, indent=1),
    "lines.csv": "".join(json.dumps(row) + "\n" for row in OBJECTS),
    "lines.json": "".join(json.dumps(row) + "\r\n" for row in OBJECTS),
    "export.json": json.dumps({"count": 128, "tickets": OBJECTS, "next": None}),
    "by-label.json": json.dumps({label: lines.splitlines() for label, lines in BY_CLASS.items()}),
    "columns.json": json.dumps(FRAME.to_dict("list")),
    **{f"pandas-{orient}.json": FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "values")},
    "label-last.txt": "".join(f"{text} {label}\n" for text, label in ROWS),
    "joined.csv": delimited([*GRID[:50], GRID[0], *GRID[50:]]),
    "folders": DOCUMENTS | JUNK,
    "windows-folders": {name: text.encode("cp1252") for name, text in DOCUMENTS.items()},
    "folders.zip": zipped({f"tickets/{name}": text for name, text in reversed((DOCUMENTS | JUNK).items())}),
    "backslashes.zip": zipped({name.replace("/", "\\"): text for name, text in DOCUMENTS.items()}),
    **{
        f"folders.tar.{compression}": tarred({f"./{k}": v for k, v in DOCUMENTS.items()}, compression)
        for compression in ("", "gz", "xz")
    },
    "splits": {"train": DOCUMENTS, "test": {"billing/1.txt": "x"}, "LICENSE": "free"},
    "split-files": {"train.csv": delimited(GRID), "test.csv": "text,label\nx,y", "categories.json": "[]"},
    "files": {f"{label}.txt": lines for label, lines in BY_CLASS.items()},
    "suffixes": {f"tickets.{label}": lines for label, lines in BY_CLASS.items()} | {"tickets.all": "billing x"},
    "files.zip": zipped({f"{label}_tickets.txt": lines for label, lines in BY_CLASS.items()}),
    "tables": {f"{label}.csv": delimited([["text"], *zip(lines.splitlines())]) for label, lines in BY_CLASS.items()},
    "parts": {
        f"part-{index}.parquet": parquet(text=TEXTS[index : index + 5], label=LABELS[index : index + 5])
        for index in (0, 5)
    }
    | {"part-9.parquet": parquet(text=TEXTS[10:], label=LABELS[10:]), "_SUCCESS": ""},
    "one.csv.zip": zipped({"one.csv": delimited(GRID, ";")}),
    "one.xlsx.zip": zipped({"one.xlsx": workbook(Sheet1=GRID)}),
}


def read(path, labelled=True, format=None, **options):
    examples = DataFile(path, ReadOptions(labelled, **options), format).examples(keep_empty_texts=False)
    return list(zip(examples.texts, examples.labels, strict=True))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, name):
    assert read(put(tmp_path / name, FORMS[name])) == ROWS


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_prediction_its_texts(tmp_path, name):
    file = DataFile(put(tmp_path / name, FORMS[name]), ReadOptions(False, schema=ModelSchema(set(LABELS))))
    assert [text for _, _, text in file.rows()] == TEXTS


@pytest.mark.parametrize("name", ["plain.xlsx", "a.parquet", "list.json", "folders.zip", "one.csv.zip"])
def test_standard_input_takes_any_file(monkeypatch, name):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(as_bytes(FORMS[name]))))
    assert read(Path("-")) == ROWS


def test_numbers_as_labels_train_the_same_model_in_any_format(convlet):
    numbers = [LABELS.index(label) + row % 3 for row, label in enumerate(LABELS)]
    grid, answers = [("text", "label"), *zip(TEXTS, numbers, strict=True)], []
    forms = delimited(grid), workbook(A=grid), parquet(text=TEXTS, label=numbers), json.dumps(grid)
    for name, content in zip(("a.csv", "a.xlsx", "a.parquet", "a.json"), forms, strict=True):
        convlet("train", put(Path(name), content), "-o", "m", "--seed", "0", *SMALL)
        answers.append(table(convlet("predict", "m", "a.csv")[1]))
    assert answers[1:] == answers[:1] * 3
    assert load("m").classes_.tolist() == sorted(set(numbers))


def test_a_sheets_cells_are_labels_as_it_shows_them(tmp_path):
    grid = [("text", "label"), ("a", 1), ("b", "007"), ("c", 2.5), ("d", "NA"), (12, 10)]
    assert read(put(tmp_path / "a.xlsx", workbook(A=grid))) == [(str(text), str(label)) for text, label in grid[1:]]


def test_a_sheet_can_be_named(tmp_path):
    path = put(tmp_path / "a.xlsx", workbook(March=GRID[:3], April=GRID))
    assert read(path, sheet="april") == ROWS
    with pytest.raises(DataError, match=r"no sheet 'May'.*'March', 'April'"):
        read(path, sheet="May")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", workbook(March=GRID, April=GRID), "which sheet.*--sheet NAME.*'March', 'April'"),
        ("a.xlsx", workbook(A=[]), "is empty"),
        ("a.xlsx", FORMS["plain.xlsx"][:-200], "damaged or truncated"),
        ("a.xls", b"\xd0\xcf\x11\xe0" + bytes(600), "Cannot read the workbook"),
        ("a.xlsx", workbook(A=[("text", "a", "b"), ("x", 0, 1), ("y", 1, "?"), ("z", 1, 1)]), "row 3: the column 'b'"),
        ("a.parquet", FORMS["a.parquet"][:-9], "damaged or truncated Parquet"),
        ("a.parquet", parquet(text=[["a"]], label=["b"]), "row 1: the text is a list"),
        ("a.json", '[\n{"text": "a"},\n{"text": }]', "line 3: this is not valid JSON"),
        ("a.json", json.dumps({"train": OBJECTS, "test": OBJECTS}), "several lists: 'train', 'test'.*--sheet"),
        ("a.json", "5", "one value"),
        ("a.tar.gz", FORMS["folders.tar.gz"][:-30], r"damaged or \w+ gzip"),
        ("a.zip", zipped({"b.zip": FORMS["folders.zip"]}), "inside an archive"),
        ("a", {"README": "x"}, "holds no data files"),
        ("a", {"train.csv": "", "train.tsv": "", "test.csv": ""}, "holds train.csv, train.tsv. Give the path"),
        ("a", {"a.csv": "text,label\nx,y", "b.csv": "id,text\n1,x"}, "b.csv has other columns"),
        ("a", {"a.csv": "text,label\nx,y", "notes.txt": "x"}, "holds a.csv, notes.txt. Give the path"),
        ("a", {f"{index}.txt": "one\ntwo" for index in range(30)}, "30 numbered files"),
        ("a", {"p/1.txt": "x", "n/1.png": bytes(range(256))}, "a/n/1.png does not look like text"),
        ("a.txt", "the film was good\nour meal was bad\nmy room was bad\n" * 3, "--format label-first or"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_errors_name_the_problem(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read(put(tmp_path / name, content))


def test_a_json_document_on_one_line_may_be_longer_than_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr("convlet.data.read.source.BLOCK_CHARACTERS", 100)
    monkeypatch.setattr("convlet.data.read.source.MAX_ROW_LENGTH", 1000)
    for name in "list.json", "export.json":
        assert read(put(tmp_path / name, FORMS[name])) == ROWS


def test_a_class_may_be_called_train(tmp_path):
    path = put(tmp_path / "a", {"train.txt": "late", "bus.txt": "full", "bus_stop.txt": "wet"})
    assert read(path) == [("full", "bus"), ("wet", "bus_stop"), ("late", "train")]


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_folder_names_keep_their_letters_whoever_zipped_them(tmp_path, encoding):
    names = "好评和表扬", "差评和投诉"
    stand_ins = [letter * len(name.encode(encoding)) for letter, name in zip("XY", names, strict=True)]
    data = zipped({f"{name}/1.txt": "x" for name in stand_ins})
    for stand_in, name in zip(stand_ins, names, strict=True):
        data = data.replace(stand_in.encode(), name.encode(encoding))
    assert {label for _, label in read(put(tmp_path / "a.zip", data))} == set(names)
    path = put(tmp_path / "mac", {unicodedata.normalize("NFD", "déçu/1.txt"): "x", "ravi/1.txt": "y"})
    assert read(path)[0] == ("x", "déçu")


def test_an_archives_names_cannot_lead_out_of_the_temporary_folder(tmp_path):
    files = {"../p/1.txt": "x", f"{tmp_path}/n/1.txt": "y"}
    for name, content in ("a.zip", zipped(files)), ("a.tar", tarred(files)):
        assert {text for text, _ in read(put(tmp_path / name, content))} == {"x", "y"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "a.zip"]


def test_each_command_takes_its_own_split_and_says_so(convlet):
    put(Path("set"), {"train.csv": delimited(GRID), "val.csv": delimited(GRID[:9]), "test.csv": delimited(GRID[:4])})
    messages = convlet("train", "set", "--dev", "set", "-o", "m", *SMALL)[2]
    assert "the file train.csv, CSV, utf-8, text in column 'text', label in column 'label'" in messages
    assert "the file val.csv" in messages
    assert json.loads(convlet("evaluate", "m", "set", "--json")[1])["rows"] == 3


def test_a_split_is_also_chosen_inside_each_folder(tmp_path):
    splits = {"train.csv": delimited(GRID[:3]), "test.csv": delimited([GRID[0], *ROWS[5:7]])}
    path = put(tmp_path / "set", {"de": splits, "en": splits, "label2id.json": "{}"})
    assert (read(path), read(path, split="test")) == (ROWS[:2] * 2, ROWS[5:7] * 2)


UNSUPPORTED = {
    "YAML": ("a.txt", "- text: hello\n  label: a\n- text: bye\n  label: b\n"),
    "Weka's ARFF": ("a.data", "% note\n@relation desk\n\n@attribute text string\n@data\n'hi, you',0\n"),
    "XML": ("a.txt", '<?xml version="1.0"?>\n<rows>\n<row label="a">hi</row>\n</rows>'),
    "HTML": ("export.xls", "<table><tr><td>text</td></tr></table>"),
    "SQL": ("dump.txt", "-- dump\nINSERT INTO t VALUES (1, 'a');\nINSERT INTO t VALUES (2, 'b');\n"),
    "a Markdown table": ("a.md", "| text | label |\n|---|---|\n| hi | a |\n"),
    "CoNLL": ("a.conll", "Ann B-PER\nleft O\n"),
    "a PDF": ("a.csv", b"%PDF-1.7\n1 0 obj\n"),
    "a Word document": ("a.docx", zipped({"[Content_Types].xml": "", "word/document.xml": ""})),
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("format", UNSUPPORTED)
def test_an_unsupported_format_is_refused_by_its_name(tmp_path, format, labelled):
    name, content = UNSUPPORTED[format]
    with pytest.raises(DataError, match=f"is {format}, which convlet does not read") as caught:
        DataFile(put(tmp_path / name, content), ReadOptions(labelled))
    assert "--format" not in str(caught.value)


def test_sentences_without_labels_are_not_forced_into_a_line_format(tmp_path):
    with pytest.raises(DataError, match="found no labels") as caught:
        read(put(tmp_path / "a.txt", "\n".join(TEXTS)))
    assert "--format" not in str(caught.value)
    with pytest.raises(DataError, match="could be the first words, such as 'My'"):
        read(put(tmp_path / "a.txt", "".join(f"{('My', 'Your')[index % 2]} order no{index}\n" for index in range(50))))


def test_nested_texts_are_named_with_their_path(tmp_path):
    rows = [{"id": index, "project": "desk", "data": {"text": text}} for index, text in enumerate(TEXTS)]
    with pytest.raises(DataError, match=r"nested inside 'data'.* --text data\.text\.$"):
        read(put(tmp_path / "a.json", json.dumps(rows)))


def test_a_folder_of_documents_is_predicted_file_by_file(convlet, ticket_model):
    put(Path("inbox"), {"a.txt": "Hello,\nwhere is my parcel?", "b.txt": ""})
    rows = table(convlet("predict", ticket_model, "inbox")[1])
    assert [row[:2] for row in rows] == [["file", "text"], ["a.txt", "Hello,\nwhere is my parcel?"], ["b.txt", ""]]
