"""Records: several columns of text, categories and numbers, from Python and from files."""

import json
import pickle
import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import BAD, CONVLET, GOOD, SMALL, THINGS, delimited, quick, reviews, skipping_folds, table, trained_once
from hypothesis import given
from hypothesis import strategies as st
from servers import serving
from sklearn.model_selection import cross_val_score

from convlet import ConvletWarning, DataError, ModelFileError, TextClassifier, load
from convlet.model import file
from convlet.text.alphabet import Alphabet
from convlet.text.arrow import as_encoded
from convlet.text.keys import keys_of, pair_key
from convlet.text.ngram_terms import FIRST_BIN, FIRST_MARKER, column_keys
from convlet.text.record_schema import MAX_BINS
from convlet.text.record_texts import RecordTexts, interleaved
from convlet.text.tokeniser import tokenise
from convlet.training.column_kinds import bin_edges

pytestmark = pytest.mark.usefixtures("without_folds")

NAMES = ["subject", "body", "channel", "amount"]
FILLERS = "hello please thanks again today kindly regards team sorry also".split()  # noqa: SIM905


def tickets(rows, seed=0):
    """Each column decides some of the labels. "late" means one thing in the subject, and another in the body."""
    chance, records, labels = random.Random(seed), [], []
    for row in range(rows):
        label = ["in subject", "in body", "phone", "large"][row % 4]
        subject, body = chance.sample(FILLERS, 3), chance.choices(FILLERS + THINGS, k=9)
        if label.startswith("in "):
            (subject if label == "in subject" else body).insert(2, "late")
        channel = "phone" if label == "phone" else chance.choice(["mail", "web chat"])
        amount = round(chance.uniform(2000, 9000) if label == "large" else chance.uniform(1, 500), 2)
        records.append(dict(zip(NAMES, (" ".join(subject), " ".join(body), channel, amount), strict=True)))
        labels.append(label)
    return records, labels


NEW, NEW_LABELS = tickets(240, seed=1)


@trained_once
def trained():
    with skipping_folds():
        return TextClassifier(random_state=0, label_names=False).fit(*tickets(400))


def as_csv(records, labels=None):
    rows = [
        [*record.values(), *([label] if labels else [])]
        for record, label in zip(records, labels or records, strict=True)
    ]
    return delimited([[*records[0], *(["label"] if labels else [])], *rows])


def test_every_column_counts_and_a_word_is_known_by_its_column():
    model = trained()
    assert model.score(NEW, NEW_LABELS) > 0.97
    kinds = [(column.name, column.kind) for column in model.model_.inputs.schema.columns]
    assert kinds == list(zip(NAMES, ["text", "text", "category", "number"], strict=True))
    assert model.feature_names_in_.tolist() == NAMES


def with_gaps(records):
    gaps = [{"subject": None}, {"body": None}, {"amount": None}, {"channel": None}, {"subject": "  späť\n"}, {}]
    return [record | gaps[row % len(gaps)] for row, record in enumerate(records)]


FORMS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda rows: pd.DataFrame(rows, dtype=object),
    "pandas categories": lambda rows: pd.DataFrame(rows).astype({"channel": "category"}),
    "pandas nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "shuffled index, more columns": lambda rows: (
        pd.DataFrame(rows, index=range(len(rows), 0, -1)).assign(id=1).iloc[:, ::-1]
    ),
    "polars": pl.DataFrame,
    "Arrow": pa.Table.from_pylist,
    "an iterator": iter,
    "strings": lambda rows: [{name: "" if cell is None else str(cell) for name, cell in row.items()} for row in rows],
    "keys left out": lambda rows: [{name: cell for name, cell in row.items() if cell is not None} for row in rows],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [12, 240])  # Only so many are read from Arrow's buffers.
def test_every_form_gives_the_same_answers(form, count):
    records = with_gaps(NEW[:count])
    expected = np.vstack([trained().predict_proba([record]) for record in records])
    np.testing.assert_array_equal(trained().predict_proba(FORMS[form](records)), expected)


@pytest.mark.parametrize("form", ["pandas", "polars", "an iterator", "strings"])
def test_every_form_trains_the_same_model(form):
    records, labels = tickets(220)
    models = [quick(epochs=2).fit(rows, labels) for rows in (with_gaps(records), FORMS[form](with_gaps(records)))]
    np.testing.assert_array_equal(*(model.predict_proba(NEW) for model in models))


def test_blank_cells_and_unseen_values_are_ordinary():
    model, record = trained(), NEW[2]
    changes = {"subject": ""}, {"body": float("nan")}, {"amount": "N/A"}, {"amount": -1e300}, {"channel": " PHONE"}
    assert set(model.predict([record | change for change in changes])) == {"phone"}
    assert model.predict([NEW[0] | {"channel": "pigeon"}, NEW[3] | {"amount": "$1,000,000"}]).tolist() == [
        "in subject",
        "large",
    ]
    blank = dict(zip(NAMES, [" ", None, "", None], strict=True))
    np.testing.assert_allclose(model.predict_proba([blank]), [[0.25] * 4], atol=1e-6)
    assert model.predict([blank], threshold=0.1)[0] is None
    assert (model.predict([]).shape, model.explain([])) == ((0,), [])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pd.DataFrame(NEW).drop(columns="body"), "lack the column 'body'"),
        ([{"subject": "a", "amount": 1}], "lack the columns 'body', 'channel'"),
        (["a text"], "position 0 is of type str.* 'subject', 'body'"),
        (NEW[0], r"one dict.*\[record\]"),
        ([NEW[0], NEW[1] | {"amount": "lots"}], "position 1: the column 'amount' holds numbers, but this is 'lots'"),
        ([NEW[0], NEW[1] | {"body": b"x"}], "position 1: the column 'body' holds bytes"),
        (pd.DataFrame([[*NEW[0].values(), "x"]], columns=[*NAMES, "body"]), "Several columns are called 'body'"),
    ],
)
def test_bad_records_are_refused_by_name(rows, message):
    with pytest.raises(DataError, match=message):
        trained().predict(rows)


def test_a_frame_of_one_column_is_still_texts():
    texts, labels = reviews(40)
    assert quick().fit(pd.DataFrame({"text": texts}), labels).predict(texts[:2]).shape == (2,)


def test_explanations_point_into_the_cells():
    records = [NEW[0] | {"subject": "\n  please sorry late again"}, NEW[1], NEW[2], NEW[3] | {"body": None}]
    explanations = trained().explain(records)
    strongest = [phrases[0] for phrases in explanations.to_json(3)]
    assert [strongest[row]["column"] for row in (0, 2, 3)] == ["subject", "channel", "amount"]
    assert ["late" in strongest[0]["text"], "late" in explanations[1]["body"].to_json(1)[0]["text"]] == [True, True]
    assert [strongest[2]["text"], strongest[3]["text"]] == ["phone", str(NEW[3]["amount"])]
    assert records[0]["subject"][strongest[0]["start"] : strongest[0]["end"]] == strongest[0]["text"]
    assert (list(explanations[3]), explanations[3]["body"], explanations[3].label) == (NAMES, [], "large")
    assert "<i>channel: </i><mark" in explanations._repr_html_()
    assert "channel: phone" in trained().typical_phrases(NEW)["phone"]


def test_no_weight_is_lost_on_the_way_into_the_cells():
    records = with_gaps(NEW[:30])
    tokens = trained().model_.run(records, attributions=True).attributions
    by_cell = [sum(span.weight for cell in row.values() for span in cell) for row in trained().explain(records)]
    np.testing.assert_allclose(by_cell, np.bincount(tokens.texts, tokens.weights), atol=1e-5)


def test_column_terms_are_attributed_in_full():
    """With two classes the log-odds are linear, so what the words leave unexplained is the same bias in every row."""
    records, labels = tickets(200)
    model = quick(maps=1, widths=(1,), activation="identity").fit(records, [label == "in subject" for label in labels])
    logits = model.model_.logits(NEW)
    explained = [sum(span.weight for cell in row.values() for span in cell) for row in model.explain(NEW, label=True)]
    assert np.ptp(logits[:, 1] - logits[:, 0] - explained) < 1e-3 < np.ptp(explained)


@given(st.lists(st.lists(st.sampled_from(["a", "bc", *map(chr, [FIRST_MARKER, FIRST_MARKER + 7, FIRST_BIN + 3])]))))
def test_column_keys_equal_a_plain_reference(texts):
    expected = []
    for words in texts:
        marker = None
        for word, key in zip(words, keys_of(words), strict=True):
            marker = key if ord(word[0]) >= FIRST_MARKER else marker
            expected.append(0 if marker in (None, key) else pair_key(~marker, key))
    keys = keys_of([word for words in texts for word in words])
    column_keys(keys, np.cumsum([0, *map(len, texts)]), actual := np.empty_like(keys))
    assert actual.tolist() == expected


@given(st.lists(st.floats() | st.integers(0, 9).map(float), max_size=300))
def test_bins_are_never_empty(numbers):
    finite, edges = np.array([number for number in numbers if np.isfinite(number)]), bin_edges(np.array(numbers))
    assert (len(edges) < MAX_BINS, list(edges)) == (True, sorted(set(edges)))
    assert len(set(np.searchsorted(edges, finite, "right"))) == (len(edges) + 1 if len(finite) else 0)


def test_bins_follow_skewed_numbers_and_do_not_quote_them():
    numbers = np.random.default_rng(0).lognormal(5, 3, 3000)
    sizes = Counter(np.searchsorted(bin_edges(numbers), numbers)).values()
    assert (len(sizes), min(sizes) > 80, set(bin_edges(numbers)) & set(numbers)) == (MAX_BINS, True, set())


def test_a_rare_word_of_any_column_is_not_stored():
    records, labels = tickets(100)
    records[0] |= {"channel": "hunter2xq", "subject": "zorblaxq"}
    model = quick().fit(records, labels).model_
    assert not {"hunter2xq", "zorblaxq"} & set(model.vocabulary.words)


@pytest.mark.parametrize("leak", [lambda label, _: f"team {label}", lambda label, row: 1000 * len(label) + row / 7])
def test_a_column_that_gives_the_label_away_is_pointed_out(leak, recwarn):
    records, labels = tickets(200)
    quick(epochs=1).fit(records * 2, labels * 2)
    assert not recwarn.list
    labels = [label.replace("phone", "by a call") for label in labels]
    leaking = [record | {"queue": leak(*each)} for record, *each in zip(records, labels, range(200), strict=True)]
    with pytest.warns(ConvletWarning, match="'queue' gives the label away"):
        quick(epochs=1).fit(leaking, labels)


def test_saving_compressing_and_warm_starts_keep_the_columns(tmp_path):
    trained().save(tmp_path / "m")
    for model in load(tmp_path / "m"), pickle.loads(pickle.dumps(trained())):
        np.testing.assert_array_equal(model.predict_proba(NEW), trained().predict_proba(NEW))
    assert trained().compress(200_000).score(NEW, NEW_LABELS) > 0.95
    more = [record | {"channel": "fax", "id": 1} for record in NEW[2:160:4]]
    model = load(tmp_path / "m").set_params(warm_start=True).fit(more + NEW[:80], ["fax"] * 40 + NEW_LABELS[:80])
    assert model.predict([NEW[162] | {"channel": "fax"}])[0] == "fax"
    assert model.score(NEW[160:], NEW_LABELS[160:]) > 0.9


@pytest.mark.parametrize("change", [{"main": 3}, {"main": 9}, {"columns": []}, {"columns": [{"name": 1}]}])
def test_damaged_columns_are_refused(change, tmp_path):
    header, arrays = trained().model_.to_stored()
    header["schema"] |= change
    file.write(tmp_path / "m", header, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path / "m")


def test_any_network_takes_records_and_explains_them():
    records, labels = tickets(200)
    model = TextClassifier("nbow", vectors="random", random_state=0).fit(
        records, labels, dev=(pd.DataFrame(NEW), NEW_LABELS)
    )
    assert model.predict(NEW[2:4]).tolist() == ["phone", "large"]
    assert model.explain(NEW[2:3], phrases=False).to_json(1)[0][0]["column"] == "channel"


def test_scikit_learn_splits_a_frame():
    records, labels = tickets(300)
    assert cross_val_score(quick(), pd.DataFrame(records), labels, cv=2).min() > 0.9


def test_onnx_agrees(tmp_path):
    from predict_onnx import Exported

    trained().export(tmp_path / "m.onnx")
    records = [*with_gaps(NEW[:12]), dict.fromkeys(NAMES)]
    actual = Exported(tmp_path / "m.onnx").probabilities(records)
    np.testing.assert_allclose(actual, trained().predict_proba(records), atol=0.01)


def test_a_teacher_gets_the_names_of_the_columns():
    inputs = trained().model_.inputs
    record = dict(zip(NAMES, ["Late again", "Where is it?", None, 0], strict=True))
    assert re.fullmatch(
        r"subject: Late again \| amount: under [\d.]+ \| Where is it\?",
        inputs.readable(inputs.checked([record]).texts[0]),
    )


# Files


def columns_of(path):
    schema = load(path).model_.inputs.schema
    return schema and schema.names


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ((), ["subject", "body"]),
        (("--text", "body"), None),
        (("--column", "Channel"), ["subject", "body", "channel"]),
        (("--column", "amount", "--column", "2"), ["amount", "body"]),
        (("--text", "body", "--column", "channel"), ["body", "channel"]),
    ],
)
def test_train_takes_all_prose_and_other_columns_only_by_name(convlet, options, columns):
    Path("a.csv").write_text(as_csv(*tickets(200)))
    status, _, messages = convlet("train", "a.csv", "-o", "m", *SMALL, "--set", "epochs=1", *options)
    assert (status, columns_of("m"), "gives the label away" in messages) == (0, columns, False)


def test_a_file_with_a_column_that_gives_the_label_away(convlet):
    records, labels = tickets(100)
    Path("a.csv").write_text(
        as_csv([row | {"queue": label[::-1]} for row, label in zip(records, labels, strict=True)], labels)
    )
    assert "'queue' gives the label away. It is not used." in convlet("train", "a.csv", "-o", "m", *SMALL)[2]
    assert "Warning: The column 'queue' gives" in convlet("train", "a.csv", "-o", "m", *SMALL, "--column", "queue")[2]


def test_every_command_takes_records(convlet):
    Path("a.csv").write_text(as_csv(*tickets(300)))
    Path("new.csv").write_text(as_csv(records := with_gaps(NEW), NEW_LABELS))
    options = "a.csv", *SMALL, *(word for name in NAMES for word in ("--column", name))
    assert convlet("train", *options, "-o", "m", "--dev", "new.csv")[0] == 0
    model, rows = load("m"), table(convlet("predict", "m", "new.csv", "--explain")[1])[1:]
    assert [row[5] for row in rows] == model.predict(records).tolist()
    assert [json.loads(row[7]) for row in rows] == model.explain(records).to_json(5)
    figures = json.loads(convlet("evaluate", "m", "new.csv", "--json", "--report", "r.html", "--train", "a.csv")[1])
    assert figures["accuracy"] == model.score(records, NEW_LABELS)
    assert '<span class="note">channel: </span>' in Path("r.html").read_text()
    assert convlet("embed", "m", "new.csv", "-o", "v.npy")[0] == 0
    np.testing.assert_array_equal(np.load("v.npy"), model.transform(records))
    summary = json.loads(convlet("info", "m", "new.csv", "--json")[1])
    assert (summary["input"], summary["columns"]["amount"]) == ("record", "number")
    assert not re.search(f"[{chr(FIRST_MARKER)}-\U0010ffff]", json.dumps(summary["filters"], ensure_ascii=False))
    assert convlet("audit", *options, "-o", "o.csv", "--folds", "2")[0] == 0
    assert len(table(Path("o.csv").read_text())) == 301
    assert convlet("train", "new.csv", "--from", "m", "-o", "m2")[0] == 0
    assert (columns_of("m2"), convlet("compile", "m2")[0]) == (NAMES, 0)


def test_a_file_that_lacks_a_column_or_names_it_otherwise(convlet):
    trained().save("m")
    Path("a.csv").write_text(as_csv(NEW[:8]).replace("body", "Details"))
    status, _, messages = convlet("predict", "m", "a.csv")
    assert (status, "a.csv lacks the column 'body'" in messages) == (2, True)
    options = (word for name in ("subject", "details", "channel", "amount") for word in ("--column", name))
    assert [row[4] for row in table(convlet("predict", "m", "a.csv", *options)[1])[1:]] == NEW_LABELS[:8]
    Path("a.csv").write_text(as_csv([NEW[0], NEW[1] | {"amount": "lots"}]))
    assert "a.csv, line 3: the column 'amount' holds numbers, but this is 'lots'" in convlet("predict", "m", "a.csv")[2]


def test_a_bad_number_in_training_is_named_by_its_line(convlet):
    records, labels = tickets(100)
    records[50]["amount"] = "12o"
    Path("a.csv").write_text(as_csv(records, labels))
    status, _, messages = convlet("train", "a.csv", "-o", "m", "--column", "amount")
    assert (status, "Error: a.csv, line 52: the column 'amount'" in messages) == (2, True)


def test_files_without_a_header_are_matched_by_their_prose(convlet):
    rows = [
        [label, text, f"{text.split()[0]} said so about {thing} number {row} on this fine day of the long year"]
        for row, (text, label, thing) in enumerate(zip(*reviews(200), THINGS * 20, strict=True))
    ]
    Path("a.csv").write_text(delimited(rows))
    assert (convlet("train", "a.csv", "-o", "m", *SMALL)[0], columns_of("m")) == (0, ["column_2", "column_3"])
    Path("b.csv").write_text(delimited([row[1:] for row in rows]))
    with_labels, without = (
        [row[-2:] for row in table(convlet("predict", "m", name)[1])] for name in ("a.csv", "b.csv")
    )
    assert (len(without), without) == (201, with_labels)


def test_columns_that_share_a_name_are_one_field(convlet):
    chance = random.Random(0)
    labels = ["pos", "neg"] * 60
    comments = [
        f"we think the {chance.choice(THINGS)} {row} was {chance.choice(GOOD if label == 'pos' else BAD)}"
        for row, label in enumerate(labels)
    ]
    rows = [
        (" ".join(chance.sample(FILLERS, 4)), *chance.sample([comment, ""], 2), label)
        for comment, label in zip(comments, labels, strict=True)
    ]
    Path("a.csv").write_text(delimited([("Summary", "Comment", "Comment", "label"), *rows]))
    assert (convlet("train", "a.csv", "-o", "m", *SMALL)[0], columns_of("m")) == (0, ["Summary", "Comment"])
    assert json.loads(convlet("evaluate", "m", "a.csv", "--json")[1])["accuracy"] == 1


def test_records_in_temporary_files_train_the_same_model(convlet, monkeypatch):
    Path("a.csv").write_text(as_csv(*tickets(200)))
    command = "train", "a.csv", *SMALL, "--column", "amount", "--dev", "a.csv", "-o"
    convlet(*command, "in memory")
    monkeypatch.setattr("convlet.support.spool.MAX_BYTES", 1000)
    assert convlet(*command, "spooled")[0] == 0
    assert Path("spooled").read_bytes() == Path("in memory").read_bytes()


def test_standard_input_and_the_server_take_objects(tmp_path):
    trained().save(model := tmp_path / "m")
    lines = f"{json.dumps(NEW[0])}\n\n" + "\t".join(map(str, NEW[3].values()))
    output = subprocess.run([*CONVLET, "predict", model], input=lines, capture_output=True, text=True, check=True)
    assert [row[4] for row in table(output.stdout)] == ["prediction", "in subject", "", "large"]
    with serving(model) as server:
        answers = server.ask({"texts": NEW[2:4], "explain": True})[1]["predictions"]
        assert [(answer["label"], answer["explanation"][0]["column"]) for answer in answers] == list(
            zip(NEW_LABELS[2:4], NAMES[2:], strict=True)
        )
        for texts, fault in (
            ([{"subject": "a"}], "'body'"),
            (["a"], "not a record"),
            ([NEW[0] | {"amount": [[]]}], "'amount'"),
        ):
            status, reply = server.ask({"texts": texts})
            assert (status, fault in reply["detail"]) == (422, True)


CELLS = st.text(st.sampled_from([*"ab, \n\u00a0é送", "\u0301"]), max_size=40)


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=5), st.booleans())
def test_the_tokeniser_joins_cells_as_python_does(rows, is_encoded):
    columns = [(as_encoded if is_encoded else list)(column) for column in zip(*rows, strict=True)]
    texts = RecordTexts(interleaved(columns), np.array([32, FIRST_MARKER, 32], np.uint32))
    expected = [f"{a}{chr(FIRST_MARKER) if b.strip() else ' '}{b} {c}" for a, b, c in rows]
    assert (list(texts), texts[-1], list(texts[1:])) == (expected, expected[-1], expected[1:])
    assert tokenise(texts, Alphabet.from_unicode()) == tokenise(expected, Alphabet.from_unicode())


def test_a_record_longer_than_the_buffers_and_other_ways_of_splitting():
    long = NEW[2] | {"body": "hello team " * 30_000}
    expected = np.vstack([trained().predict_proba([record]) for record in (NEW[0], long, NEW[1])])
    np.testing.assert_array_equal(trained().predict_proba([NEW[0], long, NEW[1]]), expected)
    assert quick(tokens="spaces").fit(*tickets(400)).score(NEW, NEW_LABELS) > 0.95
