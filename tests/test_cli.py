import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, SMALL, table, tickets
from sklearn.metrics import f1_score

from convlet import load

TRAIN, TEST = ROOT / "examples/tickets-train.csv", ROOT / "examples/tickets-test.csv"


def test_the_main_job(convlet, ticket_model):
    status, out, messages = convlet("train", TRAIN, "-o", "my model")
    assert (status, out) == (0, "")
    for fact in "'text'", "128 rows, 4 classes", "100%", "Held-out score: accuracy", "convlet predict 'my model'":
        assert fact in messages
    texts, labels = tickets("test")
    expected = load(ticket_model).predict(texts).tolist()

    rows = table(convlet("predict", "my model", TEST)[1])
    assert rows[0] == ["text", "label", "prediction", "confidence"]
    assert [row[:3] for row in rows[1:]] == list(map(list, zip(texts, labels, expected, strict=True)))
    assert [float(row[3]) for row in rows[1:]] == load(ticket_model).predict_proba(texts).max(1).round(4).tolist()

    scores = json.loads(convlet("evaluate", "my model", TEST, "--json")[1])
    assert (scores["rows"], scores["accuracy"]) == (24, load(ticket_model).score(texts, labels))
    assert scores["accuracy"] > 0.85
    assert f"accuracy  {scores['accuracy']:.2%}" in convlet("evaluate", "my model", TEST)[1]

    assert json.loads(convlet("info", "my model", "--json")[1])["classes"] == sorted(set(labels))
    assert "widths=1,2,3" in convlet("info", "my model")[1]


def test_labels_are_written_back_as_spelled_with_a_warning_on_look_alikes(convlet):
    rows = list(
        zip(["apple", "boat", "cloud", "drum", "egg", "fox"], ["NA", "None", "007", "7", "1.0", "1"], strict=True)
    )
    Path("a.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in rows))
    messages = convlet("train", "a.csv", "-o", "m")[2]
    assert "6 classes" in messages
    assert "'007', '7' look alike" in messages
    assert "'1', '1.0' look alike" in messages
    assert [(row[0], row[2]) for row in table(convlet("predict", "m", "a.csv")[1])[1:]] == rows


def test_an_unseen_label_counts_as_wrong_and_is_reported(convlet, ticket_model):
    labels = ["delivery", "praise", "billing"]
    Path("a.csv").write_text("text,label\n" + "".join(f"where is my parcel,{label}\n" for label in labels))
    _, out, messages = convlet("evaluate", ticket_model, "a.csv", "--json")
    assert json.loads(out)["accuracy"] == 1 / 3
    assert json.loads(out)["macro_f1"] == pytest.approx(f1_score(labels, ["delivery"] * 3, average="macro"))
    assert "'praise'" in messages


def test_classes_that_a_file_lacks_are_not_among_its_worst(convlet, ticket_model):
    texts = ["where is my parcel"] * 3 + ["I was charged twice"]
    Path("a.csv").write_text("text,label\n" + "".join(f"{text},delivery\n" for text in texts))
    out = convlet("evaluate", ticket_model, "a.csv", "--report", "r.html")[1]
    assert "accuracy  75.00%\nmacro-F1  85.71%" in out
    assert ("delivery" in out, "billing" in out) == (True, False)
    page = Path("r.html").read_text("utf-8")
    assert re.findall(r'<tr><td dir="auto">(\w+)', page) == ["delivery"]


def test_typed_labels_match_their_spelling_in_another_format(convlet):
    Path("a.jsonl").write_text('{"text": "good", "label": true}\n{"text": "bad", "label": false}\n')
    Path("b.csv").write_text("text,label\ngood,TRUE\nbad,0\n")
    assert convlet("train", "a.jsonl", "-o", "m", "--dev", "b.csv")[0] == 0
    assert json.loads(convlet("evaluate", "m", "b.csv", "--json")[1])["accuracy"] == 1
    convlet("predict", "m", "b.csv", "-o", "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0])["prediction"] is True


def test_several_labels_per_text(convlet):
    rows = [("so happy", ["joy"]), ("a table", []), ("happy and in love", ["joy", "love"]), ("love you", ["love"])]
    Path("a.jsonl").write_text("".join(json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in rows))
    assert "Multi-label task: 4 rows" in convlet("train", "a.jsonl", "-o", "m")[2]
    assert json.loads(convlet("evaluate", "m", "a.jsonl", "--json")[1])["micro_f1"] == 1
    predictions = [sorted(json.loads(row[2])) for row in table(convlet("predict", "m", "a.jsonl")[1])[1:]]
    assert predictions == [labels for _, labels in rows]


def test_separated_labels_are_trained_scored_and_cut_by_each_labels_own_threshold(convlet):
    Path("a.csv").write_text("text,tags\nso happy,joy\na table,\nhappy and in love,joy|love\nlove you,love\n")
    assert "split at '|'" in convlet("train", "a.csv", "-o", "m")[2]
    assert json.loads(convlet("evaluate", "m", "a.csv", "--json")[1])["micro_f1"] == 1
    model = load("m").model_
    replace(model, task=replace(model.task, thresholds=np.array([99, -99]))).save("m")
    assert {row[2] for row in table(convlet("predict", "m", "a.csv")[1])[1:]} == {'["love"]'}


def test_embed_writes_a_vector_for_every_row(convlet, ticket_model):
    texts = ["where is my parcel", "", "zxq"] * 2000
    Path("a.txt").write_text("\n".join(texts))
    assert convlet("embed", ticket_model, "a.txt", "-o", "v.npy")[0] == 0
    np.testing.assert_array_equal(np.load("v.npy"), load(ticket_model).transform(texts))


def test_a_model_remembers_its_columns(convlet):
    Path("a.csv").write_text("title,body,kind,label\ngood,x,p,1\nbad,x,n,1\n")
    convlet("train", "a.csv", "-o", "m", "--text", "title", "--label", "kind", *SMALL)
    assert json.loads(convlet("evaluate", "m", "a.csv", "--json")[1])["accuracy"] == 1


def test_settings_reach_the_model(convlet):
    settings = (
        "--set",
        "widths=2,4",
        "--set",
        "Learning-Rate=.5",
        "--set",
        "decay=True",
        "--set",
        "validation_fraction=0",
    )
    convlet("train", TRAIN, "-o", "m", "--model", "kim-rand", "--seed", "3", *SMALL, *settings)
    model = load("m")
    assert (model.widths, model.learning_rate, model.decay, model.random_state) == ((2, 4), 0.5, True, 3)
    assert (model.model, model.held_out_score_) == ("kim-rand", None)


def test_every_row_and_column_comes_back(convlet, ticket_model):
    Path("a.csv").write_text('id,text,Prediction,confidence\n007,good,x,y\n008,,x,y\n009,"a\rb",x,y\n', newline="")
    rows = table(convlet("predict", ticket_model, "a.csv")[1])
    assert rows[0][2:] == ["Prediction", "confidence", "prediction_2", "confidence_2"]
    assert [row[:2] for row in rows[1:]] == [["007", "good"], ["008", ""], ["009", "a\rb"]]
    Path("b.csv").write_text("id,text\n")
    assert convlet("predict", ticket_model, "b.csv")[1] == "id,text,prediction,confidence\n"


def test_top_labels_are_ranked(convlet, ticket_model):
    header, row, *_ = table(convlet("predict", ticket_model, TEST, "--top", "9")[1])
    confidences = list(map(float, row[3::2]))
    assert (header[-1], len(set(row[2::2]))) == ("confidence_4", 4)
    assert confidences == sorted(confidences, reverse=True)


def test_formulas_stay_text_in_spreadsheets_and_exact_in_json(convlet, ticket_model):
    cells = ["=1+1", "@SUM(A1)", "-5", "-x"]
    Path("a.txt").write_text("\n".join(cells))
    assert "3 cells" in convlet("predict", ticket_model, "a.txt", "-o", "out.tsv.gz")[2]
    guarded = table(gzip.decompress(Path("out.tsv.gz").read_bytes()).decode(), "\t")
    assert [row[0] for row in guarded[1:]] == ["'=1+1", "'@SUM(A1)", "-5", "'-x"]
    assert [row[0] for row in table(convlet("predict", ticket_model, "a.txt", "--raw-cells")[1])[1:]] == cells
    objects = [{"text": "=a\ud83d", "n": [1, None]}, {"text": None}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, objects)))
    convlet("predict", ticket_model, "a.jsonl", "-o", "out.jsonl")
    written = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert [dict(list(row.items())[:-2]) for row in written] == objects


def test_running_out_of_memory_is_named(convlet, ticket_model, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr("convlet.model.Model.load", exhausted)
    assert convlet("info", ticket_model) == (1, "", "Error: out of memory\n")


def test_a_late_fault_leaves_no_output(convlet, ticket_model):
    Path("a.csv").write_text("id,text\n" + "1,fine\n" * 9000 + "2,one,too many\n")
    status, _, messages = convlet("predict", ticket_model, "a.csv", "-o", "out.csv")
    assert (status, "line 9002" in messages) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["a.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train a.csv", "--output"),
        ("train a.csv -o a.csv", "would be overwritten"),
        ("predict MODEL a.csv -o ./a.csv", "would be overwritten"),
        ("train a.csv -o nowhere/m", "does not exist"),
        ("train gone.csv -o m", "Cannot read gone.csv"),
        ("train . -o a.csv", "would be overwritten"),
        ("train a.csv -o m --set speed=3", "The settings are: vectors"),
        ("train a.csv -o m --set epochs", "KEY=VALUE"),
        ("train a.csv -o m --set learning_rate=1e6", "at most 10"),
        ("train a.csv -o m --model lstm9", "The models are"),
        ("train a.csv -o m --encoding klingon", "no encoding"),
        ("train a.csv -o m --format xml", "csv"),
        ("train a.csv -o m --threads 0", "threads"),
        ("predict a.csv MODEL", "not a convlet model"),
        ("predict MODEL a.csv -o out.doc", "Use .csv"),
        ("predict MODEL a.csv --top 0", "--top"),
        ("evaluate gone a.csv", "Cannot open the model"),
        ("train a.csv -o m --model dcnn --set dimensions=50", "multiple of 4"),
        ("train a.csv -o m --model gru --set pooling=max", "has no setting 'pooling'"),
        ("train a.csv -o m --task regress", "line 2: the score 'account' is not a number"),
        ("train a.csv -o m --vectors a.csv", "does not start as word vectors do"),
        ("train a.csv -o m --set negative=billing", "no marked entities"),
        ("embed MODEL a.csv -o out.csv", ".npy"),
        ("vectors train a.csv -o v --min-count 999", "lower --min-count"),
        ("vectors similar MODEL e-mail", "3 tokens"),
        ("fly", "fly"),
    ],
)
def test_wrong_use_exits_with_2_and_loses_nothing(convlet, ticket_model, arguments, message):
    Path("a.csv").write_bytes(TEST.read_bytes())
    status, out, messages = convlet(*(ticket_model if word == "MODEL" else word for word in arguments.split()))
    assert (status, out) == (2, "")
    assert message in messages
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("a.csv", TEST.read_bytes())]


@pytest.mark.parametrize(
    ("command", "flag"), [("train", "--set"), ("predict", "--top"), ("evaluate", "--encoding"), ("info", "--json")]
)
def test_help(convlet, command, flag):
    assert re.search(rf"{command} +[A-Z]\w+", convlet("--help")[1])
    status, out, _ = convlet(command, "--help")
    assert (status, flag in out) == (0, True)
