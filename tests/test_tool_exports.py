"""What annotation tools export, and other nested JSON. The files are model-written, after each tool's documentation."""

import json
import zipfile
from pathlib import Path

import pytest
from conftest import SMALL, delimited, reviews, table

from convlet import DataError
from convlet.data.read.examples import DataFile
from convlet.data.table import ReadOptions

pytestmark = pytest.mark.usefixtures("without_folds")


@pytest.fixture
def read(tmp_path):
    """Write some files, and return the rows and labels of the first or of their folder."""

    def read(files, **options):
        for name, contents in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes((contents if isinstance(contents, str) else json.dumps(contents)).encode())
        path = tmp_path / next(iter(files)) if len(files) == 1 else tmp_path
        examples = DataFile(path, ReadOptions(True, **options)).examples(False)
        return list(zip(examples.texts, examples.labels, strict=True))

    return read


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def result(*choices, name="topic"):
    return {"from_name": name, "to_name": "text", "type": "choices", "value": {"choices": list(choices)}}


def annotation(*results, **flags):
    return {"result": list(results), "was_cancelled": False, "ground_truth": False} | flags


def task(text, *annotations, **data):
    guesses = [{"result": [result("a model's guess")]}]
    return {"id": 1, "data": {"text": text, **data}, "annotations": list(annotations), "predictions": guesses}


def test_label_studio_takes_the_ground_truth_or_the_majority(read):
    a, b = annotation(result("a")), annotation(result("b"))
    span = {"from_name": "names", "type": "labels", "value": {"start": 0, "end": 3, "labels": ["x"]}}
    tasks = [
        task("not yet", topic="imported"),
        task("most", a, a, b, label="from before"),
        task("latest", a, b),
        task("truth", annotation(result("b"), span, ground_truth=True), a, a),
        task("skipped", annotation(result("a"), was_cancelled=True)),
    ]
    expected = [("most", "a"), ("latest", "b"), ("truth", "b")]
    assert read({"a.json": tasks}) == read({"a.jsonl": lines(*tasks)}, texts=["data.text"]) == expected


def test_label_studios_controls(read):
    rating = {"from_name": "stars", "value": {"rating": 4}}
    taxonomy = {"from_name": "area", "value": {"taxonomy": [["app", "login"]]}}
    tasks = {"a.json": [task("x", annotation(result("b", "a"), rating, taxonomy)), task("y", annotation(result("a")))]}
    with pytest.raises(DataError, match=r"'topic' or 'stars' or 'area'. Choose with --label"):
        read(tasks)
    assert read(tasks, labels=["topic"]) == [("x", ["a", "b"]), ("y", ["a"])]
    assert read(tasks, labels=["stars"]) + read(tasks, labels=["area"]) == [("x", 4), ("x", "app/login")]


def test_label_studios_csv_has_its_own_columns_beside_the_labels(read):
    rows = [
        (row, 1 + row % 2, "2026-01-01T10:00:00Z", row, 1.5, label, text)
        for row, (text, label) in enumerate(zip(*reviews(20), strict=True))
    ]
    header = "annotation_id", "annotator", "created_at", "id", "lead_time", "choice", "text"
    assert read({"a.csv": delimited([header, *rows])}) == list(zip(*reviews(20), strict=True))


def test_a_model_from_label_studio_predicts_its_tasks_and_plain_files(convlet):
    texts, labels = reviews(200)
    Path("a.json").write_text(
        json.dumps([task(text, annotation(result(label))) for text, label in zip(texts, labels, strict=True)])
    )
    Path("b.json").write_text(json.dumps([{"data": {"text": text}} for text in texts[:4]]))
    Path("c.txt").write_text("\n".join(texts[:4]))
    assert "JSON of Label Studio" in convlet("train", "a.json", "-o", "m", *SMALL)[2]
    for name in "b.json", "c.txt":
        assert [row[-2] for row in table(convlet("predict", "m", name)[1])[1:]] == labels[:4]


def test_doccano(read):
    rows = [
        {"id": row, "text": text, "label": label, "Comments": []}
        for row, (text, label) in enumerate([("x", ["a"]), ("y", []), ("z", ["b"])])
    ]
    assert read({"a.jsonl": lines(*rows)}) == [("x", "a"), ("z", "b")]
    assert read({"a.jsonl": lines(*rows, rows[0] | {"label": ["a", "b"]})})[1:] == [("z", ["b"]), ("x", ["a", "b"])]
    remarks = [
        (row, text, label, f"I am not sure of row {row}")
        for row, (text, label) in enumerate(zip(*reviews(20), strict=True))
    ]
    assert read({"a.csv": delimited([("id", "text", "label", "Comments"), *remarks])}) == list(
        zip(*reviews(20), strict=True)
    )


def test_prodigys_choices(read):
    def choice(text, accept, answer="accept", style="single"):
        return {
            "text": text,
            "options": [{"id": "a", "text": "A"}],
            "accept": accept,
            "answer": answer,
            "config": {"choice_style": style},
        }

    rows = choice("x", ["a"]), choice("y", ["b"], "ignore"), choice("z", ["b"]), choice("w", [])
    assert read({"a.jsonl": lines(*rows)}) == [("x", "a"), ("z", "b")]
    rows = choice("x", ["a", "b"], style="multiple"), choice("w", [], style="multiple")
    assert read({"a.jsonl": lines(*rows)}) == [("x", ["a", "b"]), ("w", [])]


def test_spacys_cats(read):
    examples = [
        [text, {"cats": {"pos": float(label == "pos"), "neg": float(label == "neg")}}]
        for text, label in zip(*reviews(20), strict=True)
    ]
    as_lines = lines(*({"text": text, **cats} for text, cats in examples))
    assert read({"a.json": examples}) == read({"a.jsonl": as_lines}) == list(zip(*reviews(20), strict=True))


RASA = """version: "3.1"
responses:
  utter_hi:
  - text: Hello
nlu:
- intent: no
  examples: |
    - not [today](date), thanks
    - no: never

- synonym: date
  examples: |
    - day
- intent: faq/pay
  metadata:
    source: web
  examples:
  - text: |
      pay [Ann]{"entity": "name", "role": "to"} [now][{"entity": "a"}, {"entity": "b"}] [sic]
    metadata:
      mood: calm
"""
RASA_ROWS = [("not today, thanks", "no"), ("no: never", "no"), ("pay Ann now [sic]", "faq/pay")]


def test_rasa(read):
    assert read({"nlu.yml": RASA}) == read({"nlu.txt": RASA.replace("\n", "\r\n")}) == RASA_ROWS
    examples = [{"text": text, "intent": intent, "entities": []} for text, intent in RASA_ROWS]
    document = {"rasa_nlu_data": {"regex_features": [{"name": "zip", "pattern": "x"}], "common_examples": examples}}
    assert read({"a.json": document}) == RASA_ROWS


def test_a_rasa_folder_gives_the_examples_of_all_its_files(read):
    stories = "stories:\n- story: hi\n  steps:\n  - intent: greet\n"
    assert read({"a.yml": RASA, "stories.yml": stories, "more/b.yaml": RASA}) == RASA_ROWS * 2


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (RASA.replace("- no: never", "no: never"), "line 9: an example has to start with a dash"),
        (RASA.replace("- synonym", "\t- synonym"), "line 11: this is not valid YAML"),
        (RASA + "- &a {intent: a}\n- *a\n", "line 23: this has an alias"),
        (RASA + "- " + "[" * 100_000, "nested over 100 deep"),
        (RASA.replace("- text: |", "- words: |"), "line 18: this example has no `text`"),
    ],
    ids=range(5),
)
def test_bad_yaml_is_refused_by_its_line(read, contents, message):
    with pytest.raises(DataError, match=message):
        read({"nlu.yml": contents})


def test_jira_repeats_any_column_that_holds_a_list(read):
    header = "Summary", "Issue key", "Component/s", "Component/s"
    rows = [header, ("it will not start", "A-1", "app", "api"), ("too slow", "A-2", "api", "")]
    assert read({"a.csv": delimited(rows)}, labels=["Component/s"]) == [
        ("it will not start", ["app", "api"]),
        ("too slow", ["api"]),
    ]


def entities(rows):
    return [(text[slice(*head[:2])], label, text[slice(*tail[:2])], text) for (text, head, tail, _), label in rows]


def test_tacred_includes_the_end_token(read):
    row = {
        "relation": "per:origin",
        "token": ["Li", "Na", "-LRB-", "of", "Li", "-RRB-"],
        "stanford_deprel": ["compound"] * 6,
    }
    row |= {"subj_start": 0, "subj_end": 1, "obj_start": 4, "obj_end": 4}
    [(mention, label)] = read({"a.json": [row]})
    assert (*mention[:3], label) == ("Li Na ( of Li )", (0, 5), (11, 13), "per:origin")
    with pytest.raises(DataError, match=r"item 3: .* cannot be used"):
        read({"a.json": [row, row, row | {"obj_start": 40, "obj_end": 41}]})


BRAT_TEXT = "Title\nAda met Kurt in Cork. He left for Bern.\n"
BRAT = """T1\tPerson 6 9\tAda
T2\tPerson 14 18\tKurt
T3\tCity 22 26\tCork
T4\tCity 40 42;43 44\tBe n
#1\tAnnotatorNotes T1\ta note
A1\tUnsure T2
R1\tVisits Arg1:T2 Arg2:T3\t
R2\tMoves Arg1:T2 Arg2:T4
"""
BRAT_ROWS = [
    ("Ada", "no_relation", "Cork", "Ada met Kurt in Cork."),
    ("Kurt", "Visits", "Cork", "Ada met Kurt in Cork."),
    ("Kurt", "Moves", "Bern", "Ada met Kurt in Cork. He left for Bern."),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_brat_gives_the_relations_and_the_pairs_that_have_none(read, ending):
    files = {"a.txt": BRAT_TEXT.replace("\n", ending), "a.ann": BRAT, "b.txt": "", "b.ann": "", "annotation.conf": "["}
    assert entities(read(files)) == BRAT_ROWS


def test_brat_in_an_archive_or_as_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, contents in ("a.txt", BRAT_TEXT), ("a.ann", BRAT):
            (tmp_path / name).write_text(contents)
            archive.writestr(f"data/news/{name}", contents)
    for name in "a.zip", "a.ann":
        examples = DataFile(tmp_path / name, ReadOptions(True)).examples(False)
        assert entities(zip(examples.texts, examples.labels, strict=True)) == BRAT_ROWS


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.txt": BRAT_TEXT, "a.ann": BRAT.replace("22 26", "21 25")},
            "a.ann, line 3: the offsets of 'Cork' hold ' Cor'",
        ),
        ({"a.txt": BRAT_TEXT, "a.ann": BRAT.replace(":T4", ":T9")}, "line 8: the relation names T9"),
        ({"a.txt": BRAT_TEXT, "a.ann": "T1 Person 6 9 Ada"}, "line 1: this is neither"),
        ({"b.txt": BRAT_TEXT, "a.ann": BRAT}, "a.ann has no .txt file"),
    ],
)
def test_bad_brat_is_refused_by_its_line(read, files, message):
    with pytest.raises(DataError, match=message):
        read(files)


NESTED = [
    {"mail": {"Body": text, "parts": [{"head": "hi"}]}, "tags": [{"name": label}]}
    for text, label in [("x y", "a"), ("z", "b")]
]


@pytest.mark.parametrize(
    ("document", "text", "label", "expected"),
    [
        (NESTED, "mail.body", "tags.0.name", [("x y", "a"), ("z", "b")]),
        (NESTED, "mail.parts.0.head", "tags.name", [("hi", ["a"]), ("hi", ["b"])]),
        ({"page": {"items": NESTED}}, "mail.body", "tags.0.name", [("x y", "a"), ("z", "b")]),
        ({"data": NESTED, "links": [{"a": 1}]}, "data.mail.body", "data.tags.0.name", [("x y", "a"), ("z", "b")]),
        ([{"a.b": "x", "a": {"b": "y"}, "c": "z"}], "a.b", "c", [("x", "z")]),
    ],
)
def test_dotted_paths(read, document, text, label, expected):
    assert read({"a.json": document}, texts=[text], labels=[label]) == expected


def test_rows_by_their_ids_may_hold_lists_of_their_own(read):
    rows = {"t1": {"text": "x", "label": "a", "notes": [{"text": "y"}]}, "t2": {"text": "z", "label": "b"}}
    assert read({"a.json": rows}) == [("x", "a"), ("z", "b")]


def test_a_path_that_leads_nowhere_is_named(read):
    with pytest.raises(DataError, match=r"no column is 'mail.subject'"):
        read({"a.json": NESTED}, texts=["mail.subject"], labels=["tags.name"])


def test_the_path_is_suggested_and_the_model_remembers_it(convlet):
    texts, labels = reviews(200)
    Path("a.jsonl").write_text(
        lines(*({"mail": {"body": text}, "label": label} for text, label in zip(texts, labels, strict=True)))
    )
    assert "--text mail.body" in convlet("train", "a.jsonl", "-o", "m")[2]
    assert convlet("train", "a.jsonl", "-o", "m", "--text", "mail.body", *SMALL)[0] == 0
    assert json.loads(convlet("evaluate", "m", "a.jsonl", "--json")[1])["accuracy"] > 0.95
