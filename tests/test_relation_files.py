import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from test_reading import delimited, open_data  # noqa: F401
from test_relations import NOUNS, noisy_bags, sentences, trained

from convlet import DataError, load
from convlet.data.read.examples import DataFile
from convlet.data.table import ReadOptions
from convlet.metrics import Curve, semeval_f1
from convlet.text.mentions import from_tags

pytestmark = pytest.mark.usefixtures("without_folds")

ROWS = [
    ("<e1>New York</e1> is in the <e2>USA</e2>", "in"),
    ("we saw <e2>Peru</e2> and its city of <e1>Lima</e1>", "in"),
    ("<e1>Ann</e1> never met <e2>Bob</e2>", "NA"),
    ("<e1>Rome</e1> is far from <e2>Japan</e2>", "NA"),
]
UNTAGGED = [
    (m.text, m.text[slice(*m.head)], m.text[slice(*m.tail)], m, label) for t, label in ROWS for m in [from_tags(t)]
]


def opennre(tokens, included):
    def entity(text, name, span):
        start, end = (len(text[:offset].split()) for offset in span) if tokens else span
        return {"name": name, "pos": [start, end - included]}

    rows = (
        {"token" if tokens else "text": text.split() if tokens else text, "relation": label}
        | {"h": entity(text, head, m.head), "t": entity(text, tail, m.tail)}
        for text, head, tail, m, label in UNTAGGED
    )
    return "\n".join(map(json.dumps, rows))


FORMS = {
    "SEMEVAL.TXT": "".join(
        f'{index}\t"{text}"\r\n{label}\r\nComment:\r\n\r\n' for index, (text, label) in enumerate(ROWS)
    ),
    "tags.csv": delimited([("id", "Sentence", "Relation"), *((index, *row) for index, row in enumerate(ROWS))], ";"),
    "tags.tsv": delimited(ROWS, "\t"),
    "label-first.txt": "".join(f"{label} {text}\n" for text, label in ROWS),
    **{f"opennre-{tokens}-{end}.txt": opennre(tokens, end) for tokens in (True, False) for end in (True, False)},
    "deepke.csv": delimited(
        [
            ("sentence", "relation", "head", "head_offset", "tail", "tail_offset"),
            *((text, label, head, m.head[0], tail, float(m.tail[0])) for text, head, tail, m, label in UNTAGGED),
        ]
    ),
    "names.csv": delimited(
        [("Tail", "Head", "Text", "Label"), *((t, h.upper(), text, r) for text, h, t, _, r in UNTAGGED)]
    ),
    "names.txt": delimited(((head, tail, label, text) for text, head, tail, _, label in UNTAGGED), "\t"),
    **{
        f"nyt{len(gap)}{gap.isprintable()}.txt": "".join(
            f"m.{index}\tm.x{index}\t{head}\t{tail}\t{label}\t{text}{gap}###END###\n".replace("New York", "New_York")
            for index, (text, head, tail, _, label) in enumerate(UNTAGGED)
        )
        for gap in " \t"
    },
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_mentions(open_data, name):  # noqa: F811
    examples = open_data(FORMS[name], name).examples(keep_empty_texts=False)
    rows = [(m.text.strip(), m.head, m.tail, label) for m, label in zip(examples.texts, examples.labels, strict=True)]
    assert rows == [(text, m.head, m.tail, label) for text, _, _, m, label in UNTAGGED]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", opennre(True, False).replace("[5, 6]", "[4, 5]"), "line 1.*the position of 'USA' holds 'the'"),
        ("a.jsonl", opennre(False, False).replace("[0, 3]", "[0, 2]"), "line 3.*'Ann' holds 'An'"),
        ("a.csv", FORMS["deepke.csv"].replace("Ann,0", "Ann,"), "line 4.*is missing"),
        ("a.csv", FORMS["tags.csv"].replace("Bob</e2>", "Bob"), "line 4.*lacks </e2>"),
        ("a.txt", FORMS["SEMEVAL.TXT"].replace('2\t"', "2\t"), "line 9: expected a number"),
    ],
    ids=range(5),
)
def test_an_entity_that_does_not_fit_is_an_error(open_data, name, content, message):  # noqa: F811
    with pytest.raises(DataError, match=message):
        open_data(content, name).examples(keep_empty_texts=False)


def test_by_name_the_nearest_whole_words_are_taken_and_counted(open_data):  # noqa: F811
    rows = [("Ann", "Bob", "Ann saw Anna , then Bob met Ann"), ("Ann", "Ann", "Ann and Ann"), ("Ann", "Cy", "Ann left")]
    file = open_data(delimited([("head", "tail", "text", "label"), *((*row, "r") for row in rows)]))
    examples = file.examples(keep_empty_texts=False)
    assert [(m.head, m.tail) for m in examples.texts] == [((28, 31), (20, 23)), ((0, 3), (8, 11))]
    assert (file.entities.ambiguous, examples.skipped) == (2, [4])


@pytest.mark.parametrize("name", ["", " "])
def test_tags_round_nothing_are_skipped_like_a_missing_name(open_data, name):  # noqa: F811
    content = delimited([("text", "label"), *ROWS, (f"<e1>{name}</e1> met <e2>Bob</e2>", "NA")])
    examples = open_data(content).examples(keep_empty_texts=False)
    assert (len(examples.texts), examples.skipped) == (4, [6])


def test_a_table_whose_subject_is_not_an_entity_stays_plain_text(open_data):  # noqa: F811
    assert open_data("subject,object,text,label\nhello,tv,it broke,a\nhi,radio,it is late,b\n").kind == "text"


def test_the_papers_example_of_the_official_score():
    ce, back, mt = "Cause-Effect(e1,e2)", "Cause-Effect(e2,e1)", "Message-Topic(e1,e2)"
    true = [ce, back, ce, mt, "Other", "Other", "Entity-Origin(e1,e2)"]
    predicted = [ce, ce, "Other", mt, "Message-Topic(e2,e1)", "Product-Producer(e1,e2)", "Other"]
    assert semeval_f1(true, predicted) == pytest.approx(0.3556, abs=1e-4)


def test_the_papers_example_of_ranked_facts():
    curve = Curve.of(np.array([0.5, 0.9, 0.8, 0.7, 0.6]), np.array([0, 1, 0, 1, 1], bool), facts=4)
    assert (curve.auc, curve.best_f1, curve.precision_at([3, 9])) == (pytest.approx(0.3229, abs=1e-4), 0.75, {3: 2 / 3})


@pytest.mark.parametrize("case", [1, 2, 3, 5])
def test_the_score_equals_the_official_scorers(public_data, case):
    folder = public_data / "semeval2010/scorer_samples"
    key, answers = (
        dict(map(str.split, (folder / f"{name}{case}.txt").read_text().splitlines()))
        for name in ("answer_key", "proposed_answer")
    )
    official = re.search(r"official score.*= +([\d.]+)%", (folder / f"result_scores{case}.txt").read_text())[1]
    assert f"{100 * semeval_f1(list(key.values()), [answers.get(row, 'Other') for row in key]):.2f}" == official


@pytest.mark.parametrize(
    ("name", "rows", "labels"),
    [
        ("deepke_sample/train.csv", 3000, 10),
        ("gids/dev.tsv", 1864, 5),
        ("nyt10_subset/train.txt.gz", 10_230, 22),
        ("nyt10_subset/test.txt.gz", 9703, 32),
        ("opennre_people_relation/people-relation_val.txt", 1000, 12),
        ("opennre_people_text/val_small.jsonl", 1000, 12),
        ("opennre_semeval/test.txt", 2717, 19),
        ("sanwen/test.txt", 2220, 10),
        ("semeval2010/TRAIN_FILE.TXT.gz", 8000, 19),
    ],
)
def test_public_files_are_read_as_they_are(public_data, name, rows, labels):
    file = DataFile(public_data / name, ReadOptions(labelled=True))
    examples = file.examples(keep_empty_texts=False)
    assert (file.kind, len(examples.texts), len(set(examples.labels))) == ("relation", rows, labels)


def test_semevals_files_on_the_command_line(convlet):
    texts, labels = sentences(500)
    Path("A.TXT").write_text(
        "".join(
            f'{index}\t"{t}"\n{r}\nComment:\n\n' for index, (t, r) in enumerate(zip(texts, labels, strict=True), 8001)
        )
    )
    assert "'Other' means that there is none" in convlet("train", "A.TXT", "-o", "m", "--dev", "A.TXT")[2]
    predicted = load("m").predict(texts).tolist()
    scores = json.loads(convlet("evaluate", "m", "A.TXT", "--json", "--curve", "curve.csv")[1])
    assert scores["semeval_f1"] == semeval_f1(labels, predicted) > 0.95
    assert Path("curve.csv").read_text().splitlines()[-1].endswith(",1.0")
    assert "AUC" in convlet("evaluate", "m", "A.TXT")[1]
    Path("B.txt").write_text("".join(f'{index}\t"{text}"\n' for index, text in enumerate(texts, 8001)))
    assert convlet("predict", "m", "B.txt", "--semeval")[1] == "".join(
        f"{index}\t{r}\n" for index, r in enumerate(predicted, 8001)
    )
    assert "on relations" in convlet("info", "m")[1]
    convlet("train", "A.TXT", "-o", "plain", "--task", "classify", "--model", "bow")
    assert "on texts" in convlet("info", "plain")[1]


def test_a_row_without_its_names_stays_a_row(convlet):
    trained("auto").save("m")
    rows = [("fire", "fuel", "the fire caused the fuel"), ("fire", "car", "no such names")] * 2 + [("a", "b", "a b")]
    Path("a.csv").write_text(delimited([("head", "tail", "text"), *rows]))
    _, out, messages = convlet("predict", "m", "a.csv")
    assert [line.split(",", 3)[3][:6] for line in out.splitlines()[1:3]] == ['"Cause', ","]
    assert "empty in 2 rows" in messages
    convlet("embed", "m", "a.csv", "-o", "v.npy")
    assert np.load("v.npy").any(axis=1).tolist() == [True, False, True, False, True]
    Path("b.csv").write_text("text\nno entities\n")
    assert "has no marked entities" in convlet("predict", "m", "b.csv")[2]


def test_bags_do_not_depend_on_how_the_file_is_cut(convlet, monkeypatch):
    rows, labels = noisy_bags(200, 0)
    cells = [
        (m.text, m.text[slice(*m.head)], m.text[slice(*m.tail)], m.bag, m.bag, r)
        for m, r in zip(rows, labels, strict=True)
    ]
    Path("a.csv").write_text(delimited([("text", "head", "tail", "head_id", "tail_id", "relation"), *cells]))
    convlet("train", "a.csv", "-o", "m", "--model", "pcnn", "--set", "bags=attention", "--set", "negative=Other")
    monkeypatch.setattr("convlet.data.read.source.BLOCK_CHARACTERS", 500)
    written = list(csv.DictReader(convlet("predict", "m", "a.csv")[1].splitlines()))
    assert len({(row["head_id"], row["prediction"], row["confidence"]) for row in written}) == 200
    assert sum(float(row["evidence"]) for row in written) == pytest.approx(200, abs=0.1)


@pytest.mark.parametrize("header", ["", "head,relation,tail\n"])
def test_training_from_facts_and_raw_sentences(convlet, header):
    pairs = [(f"{a}{index}", f"{b}{index}") for index in range(6) for a, b in zip(NOUNS[::2], NOUNS[1::2], strict=True)]
    Path("facts.csv").write_text(header + "".join(f"{a},part of,{b}\n" for a, b in pairs))
    lines = [
        f"the {a} is part of the {b}\nthe {a} stood near the {pairs[index - 1][1]}\n"
        for index, (a, b) in enumerate(pairs)
    ]
    Path("raw.txt").write_text("".join(lines))
    assert "144 bags" in convlet("train", "raw.txt", "--facts", "facts.csv", "-o", "m", "--set", "bags=one")[2]
    [triple] = load("m").extract("the leg is part of the desk", [(4, 7), (23, 27)])
    assert (triple.head.text, triple.relation) == ("leg", "part of")
