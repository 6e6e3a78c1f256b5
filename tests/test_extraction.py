import csv
import io
import json
import random
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from conftest import CONVLET, delimited, skipping_folds
from hypothesis import given
from hypothesis import strategies as st

from convlet import ConvletWarning, DataError, Mention, RelationClassifier, SettingError, label_by_facts, load
from convlet.cli import main
from convlet.data.read.listings import read_entity_names
from convlet.data.read.spans import spans_in_cell
from convlet.extraction.passages import passages_of
from convlet.tasks import Relation, Targets
from convlet.tasks.abstention import Calibration
from convlet.tasks.entity_types import EntityTypes
from convlet.text.sentences import sentence_starts
from convlet.training.abstention import abstention_thresholds

NAMES = {
    "PERSON": ["Lena", "Omar", "Ada Byrne", "Kurt", "张三", "李四"],
    "ORG": ["Acme", "Globex", "Initech", "华光公司", "远山集团"],
    "CITY": ["Oslo", "Cork", "Lima", "北京", "西安"],
}
FRAMES = [
    ("PERSON", " founded ", "ORG", "founded"),
    ("PERSON", "创办了", "ORG", "founded"),
    ("PERSON", " was born in ", "CITY", "born_in"),
    ("PERSON", "出生于", "CITY", "born_in"),
    ("PERSON", " left ", "ORG", "NA"),
    ("PERSON", " left ", "CITY", "NA"),
    ("ORG", " left ", "CITY", "NA"),
]
TEXTS = ["Lena founded Acme. Omar was born in Oslo.", "Kurt left Lima.", "", "张三创办了华光公司。李四出生于北京。"]
TRIPLES = [
    ("Lena", "founded", "Acme", 1),
    ("Omar", "born_in", "Oslo", 1),
    ("张三", "founded", "华光公司", 4),
    ("李四", "born_in", "北京", 4),
]
YEAR = "Lena founded 1998", [(0, 4, "PERSON"), (13, 17, "DATE")]


def spans_in(text):
    return [[text.find(n), text.find(n) + len(n), kind] for kind, names in NAMES.items() for n in names if n in text]


def training_csv():
    chance, rows = random.Random(0), [["sentence", "head", "head_type", "tail", "tail_type", "relation"]]
    for head_type, words, tail_type, label in FRAMES * 25:
        head, tail = chance.choice(NAMES[head_type]), chance.choice(NAMES[tail_type])
        rows.append([head + words + tail, head, head_type, tail, tail_type, label])
    return delimited(rows)


NAMES_CSV = delimited([(name, kind) for kind, names in NAMES.items() for name in names])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extract")
    (folder / "train.csv").write_text(training_csv())
    (folder / "names.csv").write_text(NAMES_CSV)
    (folder / "texts.csv").write_text(delimited([["id", "text"], *enumerate(TEXTS, 7)]))
    with skipping_folds():
        assert not main(["train", str(folder / "train.csv"), "-o", str(folder / "m"), "--set", "maps=16"])
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return load(folder / "m")


@pytest.fixture
def extract(convlet, folder):
    def run(data, *options):
        status, out, messages = convlet("extract", folder / "m", data, *options)
        return status, list(csv.DictReader(io.StringIO(out))), messages

    return run


def plain(rows):
    return [(row["head"], row["relation"], row["tail"], int(row["row"])) for row in rows]


def test_a_file_of_names_gives_a_row_for_each_triple_with_its_place(extract, folder):
    status, rows, messages = extract(folder / "texts.csv", "--entities", folder / "names.csv")
    assert (status, plain(rows), [row["id"] for row in rows]) == (0, TRIPLES, ["7", "7", "10", "10"])
    assert "Found 4 triples among 10 entities in 4 texts." in messages
    for row in rows:
        assert TEXTS[int(row["row"]) - 1][int(row["text_start"]) :].startswith(row["text"])
        assert row["text"][int(row["tail_start"]) : int(row["tail_end"])] == row["tail"]
    assert (rows[1]["text"], rows[1]["head_type"], rows[1]["tail_type"]) == ("Omar was born in Oslo.", "PERSON", "CITY")


def test_the_output_is_a_file_that_the_model_can_be_scored_on(convlet, extract, folder):
    extract(folder / "texts.csv", "--entities", folder / "names.csv", "-o", "out.csv")
    assert json.loads(convlet("evaluate", folder / "m", "out.csv", "--json")[1])["accuracy"] == 1


def test_a_column_of_spans_gives_the_same(extract, tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": t, "spans": spans_in(t)}) + "\n" for t in TEXTS))
    (tmp_path / "a.csv").write_text(delimited([["text", "found"], *((t, spans_in(t)) for t in TEXTS)]))
    assert plain(extract("a.jsonl")[1]) == plain(extract("a.csv", "--entities", "found")[1]) == TRIPLES


@pytest.fixture(scope="module")
def pipeline():
    pipeline = pytest.importorskip("spacy").blank("en")
    patterns = [{"label": kind, "pattern": name} for kind, names in NAMES.items() for name in names]
    pipeline.add_pipe("entity_ruler").add_patterns(patterns)
    return pipeline


def test_a_spacy_pipeline_gives_the_same(extract, folder, pipeline, tmp_path):
    pipeline.to_disk(tmp_path / "ruler")
    assert plain(extract(folder / "texts.csv", "--entities", "spacy:ruler")[1]) == TRIPLES[:2]
    assert "finds no entities" in extract(folder / "texts.csv", "--entities", "spacy:blank:en")[2]
    assert "spacy download absent" in extract(folder / "texts.csv", "--entities", "spacy:absent")[2]


def test_each_line_of_standard_input_is_answered_before_the_next_comes(folder):
    command = *CONVLET, "extract", folder / "m", "--entities", folder / "names.csv"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        print("Kurt founded Globex", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("head,relation,tail,confidence")
        assert process.stdout.readline().startswith("Kurt,founded,Globex,")
        process.stdin.close()
    assert process.returncode == 0


def test_merging_counts_the_sentences_and_keeps_the_distinct_ones(extract, folder, tmp_path):
    lines = ["Omar was born in Oslo", "Lena founded Acme", "LENA founded ACME", "Lena founded Acme"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    first, second = extract("a.txt", "--entities", folder / "names.csv", "--merge")[1]
    assert (first["tail"], first["count"], second["tail"], second["count"]) == ("Acme", "3", "Oslo", "1")
    assert (json.loads(first["evidence"]), json.loads(first["rows"])) == (lines[1:3], [2, 3])


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ("text\nLena founded Acme\n", [], "has no column of entities"),
        ("text\nLena founded Acme\n", ["--entities", "nams.csv"], "'nams.csv' is neither a file nor a column"),
        ('text,spans\nLena,[]\nOmar,"[[0, 9]]"\n', [], "a.csv, line 3: its entity span (0, 9, '') holds none"),
        ("text,spans\nLena,[]\n", ["--threshold", "2"], "The threshold is 2.0"),
        ("text,spans\nLena,[]\n", ["--rename-type", "GPE"], "Give OLD=NEW"),
        ("text,spans\nLena,[]\n", ["-o", "a.csv"], "is also an input"),
    ],
)
def test_bad_input_is_named(extract, tmp_path, contents, options, message):
    (tmp_path / "a.csv").write_text(contents)
    status, _, messages = extract("a.csv", *options)
    assert (status, message in messages) == (2, True), messages


def test_a_model_for_texts_is_refused(convlet, folder, ticket_model):
    assert "needs one for relations" in convlet("extract", ticket_model, folder / "texts.csv")[2]


def test_an_acronym_is_not_found_in_a_common_word(extract, tmp_path):
    (tmp_path / "names.txt").write_text("Lena\nUS\n")
    (tmp_path / "a.txt").write_text("Lena was born in us\nLena was born in US\n")
    assert "among 3 entities" in extract("a.txt", "--entities", "names.txt")[2]


@pytest.mark.filterwarnings("ignore::convlet.ConvletWarning")
def test_a_year_is_never_the_thing_founded(model):
    assert [triple.relation for triple in model.extract(*YEAR, ignore_types=True)] == ["founded"]
    assert model.extract(*YEAR) == model.extract(YEAR[0], [(0, 4, "PERSON"), (13, 17, "CITY")]) == []
    [triple] = model.extract(YEAR[0], [(0, 4, "per"), (13, 17)])
    assert (triple.head, triple.head.type, triple.tail.type) == (("Lena", 0, 4), "per", None)


def test_other_names_for_the_types_are_pointed_out_and_can_be_mapped(model):
    text, spans = "Omar was born in Oslo", [(0, 4, "PERSON"), (17, 21, "GPE")]
    with pytest.warns(ConvletWarning, match="types 'GPE' are in no triple.* None had its types 'CITY', 'ORG'"):
        assert model.extract(text, spans) == []
    assert len(model.extract(text, spans, rename_types={"gpe": "City"})) == 1


@pytest.mark.filterwarnings("error::convlet.ConvletWarning")
def test_a_type_that_no_relation_takes_needs_no_warning_beside_a_triple(model):
    [triple] = model.extract("Lena founded Acme in 1998.", [(0, 4, "PERSON"), (13, 17, "ORG"), (21, 25, "DATE")])
    assert triple.tail.text == "Acme"


def test_info_shows_the_types(convlet, folder):
    assert "founded: from PERSON to ORG" in convlet("info", folder / "m")[1]


def test_types_follow_a_label_s_direction_ignore_rare_slips_and_add_up_in_a_warm_start():
    usual, slip = (Mention("a b", (0, 1, "ORG"), (2, 3, kind)) for kind in ("Person", "DATE"))
    types = EntityTypes.of([(usual, "founded(e2,e1)")] * 200 + [(slip, "founded(e2,e1)")], None)
    assert (types.allowed("founded", "head"), types.allowed("founded", "tail")) == (["PERSON"], ["ORG"])
    assert [types.allows(f"founded({way})", "PERSON", "ORG") for way in ("e1,e2", "e2,e1")] == [True, False]
    assert EntityTypes.of([(slip, "founded(e2,e1)")] * 9, types).allowed("founded", "head") == ["DATE", "PERSON"]
    assert EntityTypes.of([(Mention("a b", (0, 1), (2, 3)), "founded")], None) is None


def test_facts_give_their_types_to_the_mentions():
    [mention], _ = label_by_facts([("Lena", "founded", "Acme", "PERSON", "ORG")], ["Lena founded Acme"], negatives=0)
    assert (mention.head, mention.tail) == ((0, 4, "PERSON"), (13, 17, "ORG"))


def test_a_batch_gives_what_each_text_gives_alone(model):
    texts = ["Lena founded Acme", "", "Kurt left Lima", "李四出生于北京"]
    batch = model.extract(iter(texts), map(spans_in, texts))
    assert batch == [model.extract(text, spans_in(text)) for text in texts]
    assert list(map(len, batch)) == [1, 0, 0, 1]
    with pytest.raises(DataError, match=r"position 1 .* differ in number"):
        model.extract(texts, [[]])


def test_docs_without_entities_are_pointed_out(model, pipeline):
    with pytest.warns(ConvletWarning, match=r"^1 of the 2 Docs have no entities, and so no triples\.$"):
        assert list(map(len, model.extract(pipeline.pipe(["Lena founded Acme", "nothing"])))) == [1, 0]
    with pytest.warns(ConvletWarning, match="The Doc has no entities.* entity recogniser"):
        assert model.extract(pipeline.make_doc("Lena founded Acme")) == []


def test_a_threshold_or_a_precision_leaves_out_the_less_confident(model):
    arguments = "Lena founded Acme", spans_in("Lena founded Acme")
    [triple] = model.extract(*arguments, threshold=0.5)
    assert model.extract(*arguments, threshold=min(1, triple.confidence + 1e-6)) == []

    def calibrated(triples):
        calibration = Calibration(np.array([[0.5, 0.99, 500, 500]]), 500, triples=triples)
        return RelationClassifier()._adopt(replace(model.model_, calibration=calibration))

    strict = calibrated(Calibration(np.array([[triple.confidence + 1e-6, 0.9, 50, 49], [0.5, 0.7, 99, 80]]), 500))
    assert [len(strict.extract(*arguments, precision=precision)) for precision in (0.7, 0.9)] == [1, 0]
    with pytest.warns(ConvletWarning, match="at the precision 0.95"):
        assert strict.extract(*arguments, precision=0.95) == []
    with pytest.raises(SettingError, match="Set a threshold"):
        calibrated(None).extract(*arguments, precision=0.5)


def test_the_precision_is_that_of_the_triples_and_not_of_the_many_negatives():
    random = np.random.default_rng(0)
    probabilities = np.append(random.uniform(0.5, 1, 2000), np.full(8000, 0.001))
    labels = (random.random(len(probabilities)) < probabilities).astype(int)
    task, logits = Relation(np.array(["NA", "r"]), 0), np.log([1 - probabilities, probabilities]).T
    calibration, _ = abstention_thresholds(task, logits, Targets.one_per_row(labels), np.arange(len(labels)), 1)
    assert labels[probabilities >= calibration.triples.threshold_for(0.9, 0.5)].mean() >= 0.9
    assert labels[probabilities >= calibration.threshold_for(0.9, 0.5)].mean() < 0.9


@pytest.mark.parametrize(
    "marked",
    [
        "It began in 1998. |Dr. Lena J. Berg of Acme Inc. CEO office, in the U.S. Senate, came! |“Why?” |No one knew.",
        "A title\n\n|One line\nwraps, e.g. here. it goes on.\n|and ends",
        "他说：“好。”|张三来了！|李四呢？",
    ],
)
def test_sentences_end_at_their_punctuation_but_not_at_abbreviations(marked):
    parts = marked.split("|")
    assert sentence_starts("".join(parts)) == np.cumsum([0, *map(len, parts[:-1])]).tolist()


@given(st.text("Ab .\n。", min_size=1, max_size=30), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9))))
def test_every_entity_is_whole_in_one_passage(text, places):
    spans = {(start, start + size) for start, size in places if start + size <= len(text)}
    spans = sorted(span for span in spans if text[slice(*span)].strip())
    passages = passages_of(text, spans)
    assert [(start + a, start + b) for _, start, entities in passages for a, b, _ in entities] == spans
    assert all(text[start:].startswith(part) and entities[-1][1] <= len(part) for part, start, entities in passages)


@pytest.mark.parametrize(
    "cell",
    [
        [[5, 9, "ORG"]],
        "[(5, 9, 'ORG')]",
        '[{"start": 5, "end": 9, "labels": ["ORG"], "text": "Acme"}]',
        [{"start_offset": 5, "end_offset": 9, "label": "ORG"}],
        [{"name": "acme", "type": "ORG"}],
        "[('Acme', 'ORG')]",
        [("Acme", 5, 9, "ORG")],
    ],
)
def test_the_usual_forms_of_a_cell_of_spans(cell):
    assert spans_in_cell(cell, "Join Acme") == [(5, 9, "ORG")]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("Acme; Lena", "not a list"),
        ([5, 9], "5 is not an entity"),
        ([[5, 8]], "holds 'Acm', which cuts a word"),
        (["Lena"], "lacks the entity"),
        ([{"start": 1, "end": 2, "text": "Acme"}], "holds 'o'"),
    ],
)
def test_a_cell_that_does_not_fit_its_text(cell, message):
    with pytest.raises(ValueError, match=message):
        spans_in_cell(cell, "Join Acme")


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.csv", "Our list\n\nid;Type;Name\n1;PERSON;Lena\n\n2;ORG;Acme\n"),
        ("a.csv", "head,relation,tail,head_type,tail_type\nLena,founded,Acme,PERSON,ORG\n"),
        ("a.txt", "Lena\tPERSON\r\nAcme\tORG\r\n"),
        ("a.txt", "Lena, PERSON\nAcme, ORG\n"),
        ("a.json", '{"PERSON": ["Lena"], "ORG": ["Acme"]}'),
        ("a.jsonl", '{"label": "PERSON", "pattern": "Lena"}\n{"label": "ORG", "pattern": "Acme"}\n'),
        ("a.yaml", "Lena: PERSON\nAcme: ORG\n"),
    ],
)
def test_the_usual_forms_of_a_file_of_names(tmp_path, name, contents):
    (tmp_path / name).write_text(contents)
    assert read_entity_names(tmp_path / name) == [("Lena", "PERSON"), ("Acme", "ORG")]


def test_a_comma_in_a_plain_list_is_part_of_the_name(tmp_path):
    (tmp_path / "a.txt").write_text("Acme, Inc.\nBerg, Lena\n")
    assert read_entity_names(tmp_path / "a.txt") == [("Acme, Inc.", ""), ("Berg, Lena", "")]
