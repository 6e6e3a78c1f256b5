"""Duplicates of a text stay on one side of every split."""

import random

import numpy as np
import pytest
from conftest import quick, tickets
from hypothesis import given
from hypothesis import strategies as st

from convlet import Mention, PairClassifier, RelationClassifier
from convlet.analysis.audit import _folds
from convlet.tasks import Targets
from convlet.text.alphabet import Alphabet
from convlet.text.duplicates import find_duplicates
from convlet.text.tokeniser import tokenise
from convlet.training.splits import few_of_each, row_groups, validation_mask

WORDS = [a + b + c for a in "bdfgklmnprst" for b in ("a", "e", "io", "u") for c in ("l", "mp", "nt", "rk", "st")]
FOOTER = "This message is confidential and meant only for the person named above so delete it if that is not you"


def noise(count, seed=0, lengths=(5, 20)):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(*lengths))) for _ in range(count)]


COPIES = {
    "spacing and case": lambda text, rng: f" {text.upper()}  ",
    "a reference": lambda text, rng: f"{text} Ref {rng.randrange(10**6)}",
    "a reply": lambda text, rng: f"{noise(1, rng.random())[0]}\n> {text}",
    "a greeting and a footer": lambda text, rng: f"Hello {rng.choice(WORDS)}, {text} {FOOTER}",
}


def copied(form, count=200):
    rng = random.Random(0)
    return [copy for text in noise(count) for copy in (text, COPIES[form](text, rng), COPIES[form](text, rng))]


@pytest.mark.parametrize("form", COPIES)
def test_copies_share_a_group_and_other_texts_do_not(form):
    groups = find_duplicates(copied(form)).near.reshape(-1, 3)
    assert (groups == groups[:, :1]).all(axis=1).mean() >= 0.98
    assert len(set(groups[:, 0])) == 200


def test_a_footer_that_many_texts_share_does_not_join_them():
    footers = [FOOTER, *noise(3, seed=1, lengths=(60, 60))]
    texts = [f"{text} {footers[row % 4]}" for row, text in enumerate(noise(400))]
    assert len(set(find_duplicates(texts).near)) == 400


def test_a_number_that_many_texts_use_is_not_masked():
    assert len(set(find_duplicates([f"error {code}" for code in (404, 500) * 20]).near)) == 2
    assert len(set(find_duplicates([f"order {number}" for number in range(40)]).near)) == 1


@given(st.lists(st.text("abAB 1.", max_size=12), min_size=1, max_size=30))
def test_equal_texts_are_those_with_equal_tokens_and_each_grouping_is_coarser(texts):
    tokens = [[word for word, _, _ in text_tokens] for text_tokens in tokenise(texts, Alphabet.from_unicode())]
    equal, templates, near = find_duplicates(texts)
    assert equal.tolist() == [tokens.index(text_tokens) for text_tokens in tokens]
    for finer, coarser in (equal, templates), (templates, near), (near, near):
        assert (coarser[finer] == coarser).all()


@pytest.mark.parametrize("form", COPIES)
def test_labels_that_can_only_be_memorised_get_no_score_and_no_precision(form):
    labels = np.repeat(np.random.default_rng(0).choice(["a", "b"], 400), 3)
    model = quick(epochs=8).fit(copied(form, 400), labels)
    assert model.held_out_score_ < 0.72
    with pytest.warns(UserWarning, match="No label can be given"):
        assert set(model.predict(noise(50, seed=5), precision=0.8)) == {None}


def test_the_validation_rows_and_an_audits_folds_keep_copies_together():
    dataset, config = quick()._checked(copied("a reference"), np.repeat(["a", "b"] * 100, 3), None, None)
    is_validation = np.isin(np.arange(600), dataset.split(config.validation_fraction, 0)[1]).reshape(-1, 3)
    folds = _folds(dataset, 5, 0).reshape(-1, 3)
    assert ((is_validation == is_validation[:, :1]).all(), is_validation.sum()) == (True, 60)
    assert ((folds == folds[:, :1]).all(), np.bincount(folds[:, 0]).tolist()) == (True, [40] * 5)


@pytest.mark.parametrize("seed", range(20))
def test_a_huge_group_stays_in_training(seed):
    groups = np.append(np.zeros(2000, int), np.arange(2000, 2100))
    is_validation = validation_mask(
        groups, Targets(np.arange(2100) % 2, np.arange(2101)), 0.2, np.random.default_rng(seed)
    )
    assert (is_validation[:2000].sum(), is_validation.sum()) == (0, 20)


def test_texts_that_all_hold_one_short_text_can_still_be_split():
    duplicates = find_duplicates(noise(50))._replace(near=np.zeros(50, int))
    assert len(set(row_groups(duplicates, "text", []))) == 50


def test_a_few_rows_of_each_group_count():
    assert few_of_each(np.array([0] * 8 + [8, 0, 8])).tolist() == [0, 1, 2, 3, 4, 8, 10]


def test_a_users_validation_rows_that_are_in_training_support_no_precision():
    rows = tickets("train")
    with pytest.warns(UserWarning, match="No label can be given"):
        assert set(quick().fit(*rows, dev=rows).predict(rows[0], precision=0.8)) == {None}


def test_pairs_in_either_order_and_a_sentences_mentions_share_a_group():
    first, second, third = noise(3)
    pairs = [(first, second), (second.upper(), first), (first, third)]
    assert PairClassifier()._checked(pairs, list("aab"), None, None)[0].groups.tolist() == [0, 0, 2]
    mentions = [
        Mention(text, (0, 3), (4, 7), bag) for text, bag in zip([first, first, *noise(6, 1)], "abbcdefg", strict=True)
    ]
    dataset, _ = RelationClassifier()._checked(mentions, list("ab" * 4), None, None)
    assert dataset.groups.tolist() == [0, 0, 0, 3, 4, 5, 6, 7]
