import random
from dataclasses import replace

import numpy as np
import pytest
from conftest import dataset_and_config, trained_once, training_set
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from convlet import DataError, Mention, RelationClassifier, SettingError, TextClassifier, label_by_facts, load
from convlet.ops.entities import distances
from convlet.tasks.bags import aggregate
from convlet.text.mentions import from_tags, marked_texts
from convlet.text.reader import Reader
from convlet.vectors.wordnet import wordnet_folder

pytestmark = pytest.mark.usefixtures("without_folds")

NOUNS = ["fire", "fuel", "storm", "flood", "wheel", "car", "door", "house", "noise", "engine", "roof", "smoke"]
FRAMES = {
    "Cause-Effect(e1,e2)": "caused the",
    "Cause-Effect(e2,e1)": "was caused by the",
    "Component-Whole(e1,e2)": "is part of the",
    "Other": "stood near the",
}
NO_WORDNET = {"features": ("L1", "L2", "L3", "L4", "WF", "PF")}
MODELS = {"auto": {}, "pcnn": {}, "zeng": NO_WORDNET}
ODD = [
    Mention("Bank of China", (0, 13), (8, 13)),
    Mention("Bank of China", (0, 7), (5, 13)),
    Mention("Bank of China", (0, 4), (0, 4)),
    Mention("\u200b\u200b", (0, 1), (1, 2)),
    "<e1>fire</e1>" + " x" * 5000 + " <e2>zxq 餐</e2>",
]


def sentences(rows, seed=0):
    """Each has two clauses, and only the positions of the entities tell which one counts."""
    chance, texts, labels = random.Random(seed), [], []
    for _ in range(rows):
        (a, b, c, d), (label, other) = chance.sample(NOUNS, 4), chance.sample(list(FRAMES), 2)
        clauses = [f"the <e1>{a}</e1> {FRAMES[label]} <e2>{b}</e2>", f"the {c} {FRAMES[other]} {d}"]
        texts.append(" , and ".join(chance.sample(clauses, 2)))
        labels.append(label)
    return texts, labels


@trained_once
def trained(name):
    return RelationClassifier(name, random_state=0, **MODELS[name]).fit(*sentences(800))


@pytest.fixture(params=MODELS)
def model(request):
    return trained(request.param)


def test_it_learns_direction_and_which_words_belong_to_the_entities(model):
    assert model.score(*sentences(200, seed=1)) > 0.95


def test_tags_and_spans_agree_and_spaces_inside_tags_are_ignored(model):
    forms = [
        "The <e1>fire</e1> was caused by <e2>fuel</e2>.",
        "The<E1> fire </E1>was caused by <e2> fuel</e2>.",
        Mention("The fire was caused by fuel.", (4, 8), [np.int64(23), 27]),
        Mention("The fire\x03was caused by fuel.", (4, 8), (23, 27)),
    ]
    assert (model.predict_proba(forms) == model.predict_proba(forms[:1])).all()


def test_odd_mentions_get_answers_that_ignore_their_batch_match_torch_and_survive_a_save(model, tmp_path):
    alone = [model.predict_proba([row])[0].tolist() for row in ODD]
    assert np.isfinite(alone).all()
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").predict_proba(ODD * 40).tolist() == alone * 40
    assert clone(load(tmp_path / "m")).get_params() == model.get_params()
    module, rows = model.to_torch(), [*ODD[:3], ODD[4]]
    logits = (
        model.transform(rows) @ model.model_.weights.dense["output.weight"].T
        + model.model_.weights.dense["output.bias"]
    )
    np.testing.assert_allclose(module(*module.encode(rows)).detach(), logits, atol=0.05)
    assert model.predict_proba([]).shape == (0, 4)


def test_entities_far_into_a_text_are_seen(model):
    near, far = (model.transform(["x " * count + "<e1>fire</e1> from <e2>fuel</e2>"]) for count in (99, 5000))
    np.testing.assert_array_equal(near, far)
    assert (far != model.transform(["x " * 5000 + "<e1>fire</e1> from <e2>car</e2>"])).any()


def entities_of(row):
    model = trained("pcnn").model_
    reader = Reader.of(model.vocabulary, model.network.layout, marked_texts([row]))
    words = [
        model.vocabulary.words[at] if at >= 0 else reader.tokens.spell(np.array([~at]))[0] for at in reader.batch.ids
    ]
    head, head_end, tail, tail_end = reader.batch.row_features[0].astype(int)
    return " ".join(words[head:head_end]), " ".join(words[tail:tail_end]), (head, tail)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (Mention("Ann met Bob, then Ann left", (18, 21), (8, 11)), ("ann", "bob", (5, 2))),
        (Mention("İ… 张三的父亲", (3, 5), (6, 8)), ("张 三", "父 亲", (2, 5))),
        (Mention("antiwar", (4, 7), (0, 4)), ("war", "anti", (1, 0))),
        (ODD[0], ("bank of china", "china", (0, 2))),
        ("<e2>a <e1>b</e1></e2> < c", ("b", "a b", (1, 0))),
    ],
)
def test_an_entity_is_never_moved_swapped_or_cut(row, expected):
    assert entities_of(row) == expected


@given(st.lists(st.text("a <é\n\u3000\x02", max_size=4), min_size=5, max_size=5))
def test_the_quick_reading_of_tags_equals_the_general_one(parts):
    tagged = "{}<e1>{}</e1>{}<e2>{}</e2>{}".format(*parts)
    if parts[1].strip() and parts[3].strip():
        assert marked_texts([tagged]) == marked_texts([from_tags(tagged)])
    else:
        with pytest.raises(DataError, match="holds none"):
            marked_texts([tagged])


@pytest.mark.parametrize(
    "row",
    [
        *(Mention("some words", span, (0, 4)) for span in [(5, 5), (8, 4), (-1, 3), (0, 999), (4, 5), (0.0, 2), 3]),
        *("<e1>some</e1> b", "<e1>some <e2>b</e2>", "<e1>some</e1> <e2>b</e2> <e1>c</e1>", "</e1>some<e1> <e2>b</e2>"),
    ],
    ids=str,
)
def test_a_bad_row_is_quoted(row):
    rows = ["<e1>a</e1> <e2>b</e2>", row]
    for call in trained("pcnn").predict, lambda rows: RelationClassifier().fit(rows, ["a", "b"]):
        with pytest.raises(DataError, match=r"position 1, '.*some.*cannot be used"):
            call(rows)


def test_other_wrong_uses_are_named(monkeypatch, tmp_path):
    for rows, message in (ODD[0], "not one Mention"), ([None], "is missing"), ([("a", "b")], "Give a Mention"):
        with pytest.raises(DataError, match=message):
            trained("pcnn").predict(rows)
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    for estimator, message in [
        (RelationClassifier("zeng"), "apt install wordnet-base"),
        (RelationClassifier("zeng", features=["PF"]), "PF without WF"),
        (RelationClassifier("zeng", features=["L6"]), "one or more of L1"),
        (RelationClassifier("dcnn"), "The models are: auto, zeng, pcnn"),
        (RelationClassifier(negative="None"), "not a label"),
        (TextClassifier("pcnn"), "RelationClassifier"),
    ]:
        with pytest.raises(SettingError, match=message):
            estimator.fit(*sentences(9))


def test_the_papers_examples_of_distances():
    moving, son = (
        distances(np.array(3), np.array([0, 6]), np.array([1, 7]), 50),
        distances(np.array(4), np.array([1, 6]), np.array([2, 7]), 50),
    )
    assert ((moving - 50).tolist(), (son - 50).tolist()) == ([3, -3], [3, -2])


@pytest.mark.parametrize("widths", [(1,), (2,), (3, 6)])
def test_pcnns_fused_kernel_matches_its_torch_form_at_any_spans(widths, monkeypatch):
    monkeypatch.setattr("convlet.ops.fused.tables.MAX_TABLE_BYTES", 100_000)
    model = RelationClassifier("pcnn", widths=widths, maps=33, max_distance=3, epochs=2, random_state=0).fit(
        *sentences(99)
    )
    # Without directions the kernel gets both orders, and its own logits are seen.
    model.model_ = replace(model.model_, task=replace(model.model_.task, directions=None))
    chance, rows = random.Random(0), []
    for length in [1, 2, 3, 9] * 25:
        text = "".join(f"{chance.choice([*NOUNS, 'zxq']):8}" for _ in range(length))
        spans = (sorted(chance.sample(range(0, len(text) + 1, 8), 2)) for _ in range(2))
        rows.append(Mention(text, *spans))
    module = model.to_torch()
    expected = module(*module.encode(rows)).detach().numpy()
    np.testing.assert_allclose(model.model_.logits(rows), expected, atol=0.02 * abs(expected).max())


def test_an_empty_piece_is_zero():
    last_piece = trained("pcnn").transform(["<e1>fire</e1> from <e2>fuel</e2>", "<e1>fire</e1> from <e2>fuel</e2> ."])[
        :, 460:
    ]
    assert (last_piece.shape[1], last_piece.any(axis=1).tolist()) == (230, [False, True])


@pytest.mark.parametrize(
    ("features", "size"), [("L1", 8), ("l1,l2", 16), ("L3,L4", 32), ("WF", 100), ("L2,WF,PF", 108)]
)
def test_each_of_zengs_features_can_be_switched_off(features, size):
    model = RelationClassifier("zeng", features=features, vectors="random", dimensions=8, epochs=1).fit(*sentences(30))
    assert model.transform(ODD).shape == (len(ODD), size)
    assert ("from_head" in model.model_.weights.dense) == ("PF" in features)


def test_hypernyms_carry_over_to_unseen_nouns_and_are_kept_in_the_model(tmp_path, monkeypatch):
    try:
        wordnet_folder()
    except SettingError:
        pytest.skip("needs WordNet: apt install wordnet-base")
    kinds = {"tool": ["hammer", "saw", "drill", "knife"], "animal": ["cat", "horses", "sheep", "rabbit"]}
    rows = [(f"<e1>it</e1> is a <e2>big {noun}</e2>", kind) for kind, nouns in kinds.items() for noun in nouns]
    RelationClassifier("zeng", features="L5", vectors="random").fit(*zip(*rows, strict=True)).save(tmp_path / "m")
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    model, unseen = load(tmp_path / "m"), [f"<e1>it</e1> is <e2>{noun}</e2>" for noun in ("chisels", "Wolves")]
    assert model.predict(unseen).tolist() == ["tool", "animal"]
    module = model.to_torch()
    np.testing.assert_allclose(module(*module.encode(unseen)).detach(), model.model_.logits(unseen), atol=1e-4)


def noisy_bags(count, seed):
    """One sentence in three states its bag's relation, and the others state none."""
    chance, rows = random.Random(seed), []
    for bag in range(count):
        label = chance.choice(list(FRAMES))
        for frame in chance.sample([FRAMES[label], FRAMES["Other"], FRAMES["Other"]], 3):
            mention = from_tags(f"<e1>{chance.choice(NOUNS)}</e1> {frame} <e2>{chance.choice(NOUNS)}</e2>")
            rows.append((mention._replace(bag=bag), label))
    return map(list, zip(*chance.sample(rows, len(rows)), strict=True))


@pytest.mark.parametrize("selector", ["one", "average", "attention"])
def test_each_row_gets_its_bags_answer_and_the_telling_sentence_carries_it(selector, tmp_path):
    RelationClassifier("pcnn", bags=selector, random_state=0).fit(*noisy_bags(400, 0)).save(tmp_path / "m")
    model, (rows, labels) = load(tmp_path / "m"), noisy_bags(100, 1)
    assert min(model.score(rows, labels), model.held_out_score_) > 0.9
    np.testing.assert_allclose(model.predict_proba(rows[::-1])[::-1], model.predict_proba(rows), atol=1e-9)
    assert len(set(zip((row.bag for row in rows), map(tuple, model.predict_proba(rows)), strict=True))) == 100
    evidence = model.evidence(rows)
    np.testing.assert_allclose(np.bincount([row.bag for row in rows], evidence), 1)
    telling = evidence[["near" not in row.text for row in rows]].mean()
    assert telling == pytest.approx(1 / 3) if selector == "average" else telling > 0.7
    assert model.predict([]).shape == (0,)


def test_attention_asks_with_every_relation_in_turn():
    chance = np.random.default_rng(0)
    x, weights, diagonal, biases = (chance.normal(size=shape) for shape in [(5, 6), (3, 6), 6, 3])
    actual = aggregate("attention", x @ weights.T + biases, (x * diagonal) @ weights.T, np.array([0, 1, 5]), None)

    def softmax(values):
        return np.exp(values) / np.exp(values).sum()

    expected = [
        softmax(weights @ (softmax(x[1:] @ (diagonal * query)) @ x[1:]) + biases)[r] for r, query in enumerate(weights)
    ]
    np.testing.assert_allclose(actual.rankings[1], expected)


@pytest.mark.parametrize("selector", ["one", "average", "attention"])
def test_a_bag_of_one_sentence_gets_that_sentences_answer(selector):
    logits = np.log([[0.1, 0.4, 0.3, 0.2], [0.7, 0.1, 0.1, 0.1]])
    np.testing.assert_allclose(aggregate(selector, logits, logits, np.arange(3), negative=0).logits, logits)


def test_with_one_a_bag_is_negative_only_if_every_sentence_is():
    logits = np.log([[0.98, 0.01, 0.01], [0.3, 0.4, 0.3], [0.1, 0.3, 0.6], [0.9, 0.05, 0.05], [0.5, 0.3, 0.2]])
    actual = aggregate("one", logits, logits, np.array([0, 3, 5]), negative=0)
    assert (actual.logits.argmax(axis=1).tolist(), actual.weights.tolist()) == ([2, 0], [0, 0, 1, 0, 1])
    np.testing.assert_allclose(actual.rankings[0], [0.98, 0.4, 0.6])


def test_held_out_rows_share_no_bag_with_training_rows():
    rows, labels = sentences(600)
    dataset, config = dataset_and_config(rows, labels, "pcnn", "relation", validation_fraction=0.3)
    split, bags = training_set(dataset, config), np.array([" ".join(bag) for bag in dataset.bags])
    assert len(split.validation_rows) > 100
    assert not set(bags[split.validation_rows]) & set(bags[split.is_train[: len(bags)]])


TEXT = "the fire was caused by the fuel"


def test_all_pairs_come_back_as_triples_from_head_to_tail():
    [triple] = trained("auto").extract(TEXT, [(27, 31), (4, 8), (4, 8)])
    assert triple[:3] == (("fuel", 27, 31), "Cause-Effect", ("fire", 4, 8))
    assert triple.confidence > 0.5
    assert trained("auto").extract("the fire stood near the fuel", [(4, 8), (24, 28)]) == []
    assert trained("auto").extract(TEXT, []) == []
    with pytest.raises(DataError, match="too many pairs"):
        trained("auto").extract("a " * 5000, [(at, at + 1) for at in range(0, 10_000, 2)])


def test_a_spacy_doc_is_taken_one_sentence_at_a_time():
    pipeline = pytest.importorskip("spacy").blank("en")
    pipeline.add_pipe("sentencizer")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "X", "pattern": noun} for noun in NOUNS])
    triples = trained("auto").extract(pipeline(f"{TEXT}. the roof is part of the house."))
    assert {(t.head.text, t.relation, t.tail[:2]) for t in triples} == {
        ("fuel", "Cause-Effect", ("fire", 4)),
        ("roof", "Component-Whole", ("house", 57)),
    }


def test_facts_label_the_sentences_that_name_both_sides():
    facts = [("New_York", "in", "USA"), ("York", "in", "UK"), ("张三", "父亲", "李四"), ("New_York", "city of", "USA")]
    texts = ["NEW YORK is in the usa, not the UK", "Yorkshire, UK", "李四是张三的父亲"]
    mentions, labels = label_by_facts(facts, texts, negatives=99)
    actual = [
        (m.text[slice(*m.head)], label, m.text[slice(*m.tail)]) for m, label in zip(mentions, labels, strict=True)
    ]
    assert actual[:3] == [("NEW YORK", "in", "usa"), ("NEW YORK", "city of", "usa"), ("张三", "父亲", "李四")]
    assert (labels[3:], ("NEW YORK", "NA", "UK") in actual) == (["NA"] * 6, True)
    assert label_by_facts(facts, texts, negatives=0.5)[1].count("NA") == 1
    with pytest.raises(DataError, match="No sentence names both"):
        label_by_facts(facts, texts[1:2])


def test_the_mentions_of_a_long_text_take_room_in_proportion_to_it():
    sizes = [sum(len(m.text) for m in label_by_facts([("a", "r", "b")], ["a b " * count])[0]) for count in (1000, 4000)]
    assert sizes[1] < 4.5 * sizes[0]
