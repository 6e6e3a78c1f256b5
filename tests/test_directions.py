"""Relations run the right way, whichever entity comes first and whatever orders the training rows had."""

import copy
import json
import pickle
import random
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from conftest import dataset_and_config, delimited, slow, table, training_set
from hypothesis import given
from hypothesis import strategies as st
from servers import serving
from sklearn.base import clone

from convlet import Mention, ModelFileError, RelationClassifier, load
from convlet.model import file
from convlet.text.mentions import are_tail_first, from_tags, marked_texts, with_roles_swapped

PEOPLE = ["Ada", "Boris", "Chen", "Dora", "Emil", "Farah", "Gus", "Hana", "Ivo", "June"]
TOWNS = ["Accra", "Bern", "Cork", "Delhi", "Essen", "Fez", "Graz", "Hue", "Izmir", "Jena"]
BORN, WORKS, SAW = "{h} was born in {t} .", "{h} has a job in {t} .", "{h} saw a map of {t} ."
BIRTHPLACE, EMPLOYS, UNKNOWN = "{t} is the birthplace of {h} .", "{t} gives work to {h} .", "{t} means little to {h} ."
WED, WED_REVERSED = "{h} is married to {p} .", "{p} is married to {h} ."

HEAD_FIRST = {BORN: "born_in", WORKS: "works_in", SAW: "NA"}
TAIL_FIRST = {BIRTHPLACE: "born_in", EMPLOYS: "works_in", UNKNOWN: "NA"}
PLAIN_SETS = {
    "head first": HEAD_FIRST,
    "tail first": TAIL_FIRST,
    "both orders": HEAD_FIRST | TAIL_FIRST,
    "one relation in both": HEAD_FIRST | {BIRTHPLACE: "born_in"},
    "no negative in both": HEAD_FIRST | {BIRTHPLACE: "born_in", EMPLOYS: "works_in"},
    "only the negative in both": HEAD_FIRST | {UNKNOWN: "NA"},
    "no negative": {BORN: "born_in", WORKS: "works_in"},
    "no negative, one relation in both": {BORN: "born_in", WORKS: "works_in", BIRTHPLACE: "born_in"},
    "symmetric": HEAD_FIRST | {WED: "spouse", WED_REVERSED: "spouse"},
}


def swapped(text):
    return text.replace("e1>", "e0>").replace("e2>", "e1>").replace("e0>", "e2>")


def with_e2_as_head(frame):
    return frame.replace("{h}", "{H}").replace("{t}", "{T}")


# `works_in(e2,e1)` is never a class.
E1_FIRST = {BORN: "born_in(e1,e2)", with_e2_as_head(BIRTHPLACE): "born_in(e2,e1)", WORKS: "works_in(e1,e2)", SAW: "NA"}
E2_FIRST = {with_e2_as_head(BORN): "born_in(e2,e1)", BIRTHPLACE: "born_in(e1,e2)", UNKNOWN: "NA"}
DIRECTED_SETS = {
    "e1 first": E1_FIRST,
    "e2 first": E2_FIRST,
    "e1 or e2 first": E1_FIRST | E2_FIRST,
    "a lone direction with e2 first": E1_FIRST | {EMPLOYS: "works_in(e1,e2)"},
    "no opposites": {BORN: "born_in(e1,e2)", EMPLOYS: "works_in(e1,e2)", SAW: "NA"},
    "directed, no negative": {frame: label for frame, label in E1_FIRST.items() if label != "NA"},
    "directed and plain": E1_FIRST | {WORKS: "works_in"},
}
SETS = PLAIN_SETS | DIRECTED_SETS
NETWORKS = {
    "auto": {"maps": 24, "epochs": 8, "learning_rate": 0.005},
    "pcnn": {"maps": 48},
    "zeng": {"maps": 48, "epochs": 12, "features": ("L1", "L2", "L3", "L4", "WF", "PF")},
}


def tagged(frame, person="Lena", town="Oslo", partner="Omar"):
    first, second = "<e1>{}</e1>".format, "<e2>{}</e2>".format
    return frame.format(h=first(person), t=second(town), p=second(partner), H=second(person), T=first(town))


def examples(frames, each=50):
    chance = random.Random(0)
    rows = [
        (tagged(frame, person, chance.choice(TOWNS), partner), label)
        for frame, label in frames.items()
        for person, partner in (chance.sample(PEOPLE, 2) for _ in range(each))
    ]
    return tuple(map(list, zip(*rows, strict=True)))


def in_bags(frames):
    """Each has two sentences that state its label, and one that states nothing."""
    rows, labels = examples(frames)
    bags = [(label, row // 2) for row, label in enumerate(labels)]
    mentions = [from_tags(row)._replace(bag=bag) for row, bag in zip(rows, bags, strict=True)]
    fillers = [from_tags(row) for row in examples({SAW: "NA"}, len(rows) // 2)[0]]
    return mentions + [row._replace(bag=bag) for row, bag in zip(fillers, bags[::2], strict=True)], labels + labels[::2]


@cache
def trained(name, network="auto", bags=None):
    """Without validation, whose folds would take most of the time. The command's test has it."""
    settings = NETWORKS[network] | {"dimensions": 32, "validation_fraction": 0}
    model = RelationClassifier(network, bags=bags, random_state=0, n_jobs=1, **settings)
    return model.fit(*(in_bags if bags else examples)(SETS[name]))


def triples(model, row):
    mention = from_tags(row)
    actual = model.extract(mention.text, [mention.head, mention.tail])
    return sorted((triple.head.text, triple.relation, triple.tail.text) for triple in actual)


def opposite(label):
    return label.translate(str.maketrans("12", "21"))


def check_directions(model, frames):
    """On names that no training row has."""
    classes = model.classes_.tolist()
    for frame, label in frames.items():
        row, relation = tagged(frame), label.partition("(")[0]
        assert model.predict([row]).tolist() == [label], row
        reversed_probabilities = dict(zip(classes, model.predict_proba([swapped(row)])[0], strict=True))
        if label == "spouse":
            assert reversed_probabilities[label] > 0.9
            assert triples(model, row) == [("Lena", "spouse", "Omar"), ("Omar", "spouse", "Lena")]
            continue
        assert triples(model, row) == ([] if label == "NA" else [("Lena", relation, "Oslo")]), row
        if right := next(
            (other for other in {opposite(label)} - {label} if other in classes), "NA" * ("NA" in classes)
        ):
            assert model.predict([swapped(row)]).tolist() == [right], row
        else:
            assert max(reversed_probabilities.values()) < 1 / len(classes) + 0.25, row


@pytest.mark.parametrize(
    ("name", "network"),
    [
        (name, network)
        if network == "auto" or name in ("one relation in both", "e1 or e2 first")
        else slow(name, network)
        for name in SETS
        for network in NETWORKS
    ],
)
def test_no_triple_is_reversed(name, network):
    check_directions(trained(name, network), SETS[name])


@pytest.mark.parametrize("bags", ["one", "average", "attention"])
@pytest.mark.parametrize("name", ["head first", "one relation in both", "e1 first"])
def test_no_triple_is_reversed_with_bags(name, bags):
    check_directions(trained(name, "auto", bags), SETS[name])


@pytest.mark.parametrize("bags", ["one", "average", "attention"])
def test_a_sentence_in_an_unseen_order_neither_makes_a_fact_nor_hides_one(bags):
    model = trained("head first", "auto", bags)
    fact, reverse = [tagged(BORN), tagged(UNKNOWN)], [swapped(tagged(BORN)), swapped(tagged(UNKNOWN))]
    assert model.predict(fact).tolist() == ["born_in"] * 2
    assert model.evidence(fact).tolist() == [1, 0]
    assert model.evidence(reverse).tolist() == [0, 1]


@pytest.mark.parametrize("bags", ["one", "average", "attention"])
def test_a_bag_joins_both_orders_of_a_directed_relation(bags):
    model, rows = trained("e1 first", "auto", bags), [tagged(BORN), tagged(BIRTHPLACE)]
    assert model.predict(rows + list(map(swapped, rows))).tolist() == ["born_in(e1,e2)"] * 2 + ["born_in(e2,e1)"] * 2


def test_training_bags_may_have_both_orders_of_a_directed_relation():
    frames = E1_FIRST | E2_FIRST
    model = clone(trained("e1 first", "auto", "attention")).fit(*in_bags(frames))
    assert not model.model_.task.directions.text_order
    check_directions(model, frames)


def test_held_out_rows_are_put_into_text_order_too():
    dev = examples({with_e2_as_head(BORN): "born_in(e2,e1)", BIRTHPLACE: "born_in(e1,e2)"}, each=5)
    model = clone(trained("e1 first")).fit(*examples(E1_FIRST), dev=dev)
    assert model.held_out_score_ == 1


SPANS = st.lists(st.integers(0, 5), min_size=2, max_size=2, unique=True).map(lambda edges: tuple(sorted(edges)))


@given(SPANS, SPANS)
def test_swapping_the_entities_swaps_opposite_labels_even_where_they_touch_or_nest(head, tail):
    rows = [Mention("张三生于北京", head, tail), Mention("张三生于北京", tail, head)]
    texts = marked_texts(rows)
    assert with_roles_swapped(texts[0]) == texts[1]
    assert are_tail_first(texts).tolist() == [tail < head, head < tail]
    forward, backward = trained("e2 first").predict_proba(rows)
    np.testing.assert_allclose(forward, backward if head == tail else backward[[0, 2, 1]], atol=1e-6)


def test_explanations_are_of_the_mention_as_given():
    model, row = trained("e1 first"), from_tags(tagged(BORN))
    forward, backward = model.explain([row, row._replace(head=row.tail, tail=row.head)], phrases=False)
    assert (forward.label, backward.label) == ("born_in(e1,e2)", "born_in(e2,e1)")
    np.testing.assert_allclose(list(forward), list(backward), atol=1e-4)
    [reasons] = model.explain([swapped(tagged(BORN))], phrases=False)
    assert [reasons.text[start:end] for start, end, _ in reasons] == ["Lena", "was", "born", "in", "Oslo", "."]
    assert trained("head first").explain([swapped(tagged(BORN))])[0].label == "NA"


@pytest.mark.parametrize(("name", "reverse"), [("head first", "NA"), ("e1 first", "born_in(e2,e1)")])
def test_the_command_line_and_the_server(name, reverse, convlet, tmp_path):
    rows, expected = [tagged(BORN), swapped(tagged(BORN))], [SETS[name][BORN], reverse]
    (tmp_path / "train.csv").write_text(delimited([("text", "relation"), *zip(*examples(SETS[name]), strict=True)]))
    (tmp_path / "new.csv").write_text(delimited([["text"], *zip(rows)]))
    assert (
        convlet(
            "train", "train.csv", "-o", "m.convlet", "--set", "maps=24", "--set", "dimensions=32", "--set", "epochs=12"
        )[0]
        == 0
    )
    header, *answers = table(convlet("predict", "m.convlet", "new.csv")[1])
    assert [answer[header.index("prediction")] for answer in answers] == expected
    with serving(tmp_path / "m.convlet") as server:
        assert [answer["label"] for answer in server.ask({"texts": rows})[1]["predictions"]] == expected


BOTH_WAYS = [
    way
    for row in (
        *map(tagged, (BORN, WORKS, BIRTHPLACE)),
        "<e1><e2>Oslo</e2> Lena</e1> was born",
        "<e1>Lena</e1><e2>Oslo</e2>",
    )
    for way in (row, swapped(row))
]
KEPT = ["head first", "e1 first", "directed, no negative"]


@pytest.mark.parametrize("name", KEPT)
def test_directions_survive_saving_pickling_and_compression(name, tmp_path):
    model = trained(name)
    model.save(tmp_path / "m")
    for same in load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert same.predict_proba(BOTH_WAYS).tolist() == model.predict_proba(BOTH_WAYS).tolist()
    check_directions(model.compress(model.model_.file_size() // 3), SETS[name])


@pytest.mark.parametrize(
    ("before", "after"),
    [("one relation in both", "head first"), ("head first", "tail first"), ("e1 first", "e1 or e2 first")],
)
def test_a_warm_start_adds_to_the_orders_that_a_model_knows(before, after):
    model = copy.copy(trained(before)).set_params(warm_start=True).fit(*examples(SETS[after]))
    check_directions(model, SETS[after])
    seen_before, seen_after = (each.model_.task.directions.seen for each in (trained(before), model))
    assert seen_after[seen_before].all()


@pytest.mark.parametrize("name", KEPT)
def test_torch_agrees(name):
    model = trained(name, "pcnn")
    module = model.to_torch()
    actual = module(*module.encode(BOTH_WAYS)).softmax(dim=1).detach()
    np.testing.assert_allclose(actual, model.predict_proba(BOTH_WAYS), atol=0.02)


@pytest.mark.parametrize(
    ("name", "network"), [("head first", "auto"), slow("e1 first", "auto"), slow("directed, no negative", "pcnn")]
)
def test_onnx_agrees(name, network, tmp_path):
    from predict_onnx import Exported

    model = trained(name, network)
    model.export(tmp_path / "m.onnx")
    exported = Exported(tmp_path / "m.onnx")
    np.testing.assert_allclose(exported.probabilities(BOTH_WAYS), model.predict_proba(BOTH_WAYS), atol=0.02)
    exported.swapped_labels = None  # A caller that does not swap the tags gets no relation, and not a reversed one.
    [probabilities] = exported.probabilities([swapped(tagged(BORN))])
    assert probabilities[exported.labels.index(SETS[name][BORN])] < 1 / len(exported.labels) + 0.01


def test_a_file_without_directions_reads_mentions_as_they_are_given():
    path = Path(__file__).parent / "fixtures/format-2-pcnn.convlet"
    model, saved = load(path), json.loads(path.with_suffix(".json").read_bytes())
    assert are_tail_first(marked_texts(saved["texts"])).any()
    np.testing.assert_allclose(model.predict_proba(saved["texts"]), saved["probabilities"], atol=1e-5)


@pytest.mark.parametrize("damage", [{"head_first": [True]}, {"symmetric": [0, 1, 2]}, {"text_order": "yes"}])
def test_damaged_directions_are_refused(damage, tmp_path):
    header, arrays = trained("head first").model_.to_stored()
    header["inputs"]["directions"] |= damage
    file.write(tmp_path / "m", header, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        load(tmp_path / "m")


def rows_for(texts, labels):
    return training_set(*dataset_and_config(texts, labels, "pcnn", "relation", {"vectors": "random"}))


def test_reversed_negatives_add_little_to_a_large_set_and_nothing_where_they_are_not_needed():
    rows = rows_for(*examples(SETS["both orders"], each=2000))
    assert 0 < rows.n_synthetic < 0.08 * (rows.is_train.sum() - rows.n_synthetic)
    assert [rows_for(*examples(SETS[name])).n_synthetic for name in ("head first", "e1 or e2 first")] == [0, 0]
    assert trained("both orders").model_.record.rows == 300


def test_a_row_is_not_reversed_into_a_negative_where_its_inverse_is_a_label():
    assert rows_for(*examples({BORN: "born_in", with_e2_as_head(BORN): "birthplace_of"})).n_synthetic == 0


def test_one_stray_row_does_not_make_a_relation_symmetric():
    texts, labels = examples(HEAD_FIRST)
    assert not rows_for([*texts, swapped(texts[0])], [*labels, labels[0]]).task.directions.symmetric.any()
