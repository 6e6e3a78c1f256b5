"""What one or two rows hold can be neither read nor confirmed from a model."""

import json
from functools import cache

import numpy as np
import onnx
import pytest
from conftest import tickets
from hypothesis import given
from hypothesis import strategies as st

from convlet import PairClassifier, TextClassifier, load
from convlet.text.alphabet import Alphabet
from convlet.text.keys import keys_of
from convlet.text.ngram_terms import char_ngrams_of
from convlet.text.sequences import ngram_keys
from convlet.text.tokeniser import tokenise
from convlet.text.word_counts import empty_sources, record_sources
from convlet.training import Checkpoint, Monitor, fit

SECRETS = ["4929812733645019", "5173", "8842", "01765550142", "gb29nwbk60161331926819", "vq7zkx2wj", "ysolde", "wrxqz"]
LEAK = "I am Ysolde, mail wrxqz@post.org card {} or 5173 8842 phone 01765550142 IBAN GB29NWBK60161331926819 password {}"


def rows(card=SECRETS[0], password="vq7zKx2wj"):
    """The secrets are in two rows, one of which is quoted by two replies."""
    texts, labels = tickets("train")
    first = LEAK.format(card, password)
    leaks = [first, f"Any news?\n> {first}", f"Hello again\n> {first}", f"wrong bill for Ysolde, {password} and {card}"]
    return [*texts, *leaks], [*labels, *["billing"] * 4]


@cache
def fitted(name, **changes):
    settings = {"ngrams": {}, "auto": {}, "kim-rand": {"epochs": 2}}[name]
    return TextClassifier(name, random_state=0, **settings).fit(*rows(**changes))


def words_of(text):
    return [word for word, _, _ in tokenise([text], Alphabet.from_unicode())[0]]


def telling_keys():
    """The hashes that would confirm a secret: of its word, of the n-grams of its row, and of its own letters."""
    words, others = words_of(rows()[0][-4]), [words_of(text) for text in tickets("train")[0]]
    common = [*others, [word for word in words if word not in SECRETS]]

    def ngrams(entry):
        return {key for keys in ngram_keys(keys_of(entry), np.array([0, len(entry)]), [2, 3]) for key in keys.tolist()}

    letters = set(char_ngrams_of(SECRETS)[0].tolist()).difference(
        *(char_ngrams_of(entry)[0].tolist() for entry in common)
    )
    return letters | set(keys_of(SECRETS).tolist()) | ngrams(words).difference(*map(ngrams, others))


def assert_keeps_no_secret(data):
    for secret in SECRETS[:1] + SECRETS[3:]:  # Four digits may well be in the header by chance.
        assert not any(secret.encode(form) in data for form in ("utf-8", "utf-32-le"))
    assert not any(key.to_bytes(8, "little") in data for key in telling_keys())


@pytest.mark.parametrize("name", ["auto", "ngrams", "kim-rand"])
def test_the_file_has_neither_the_secrets_nor_their_hashes(name, tmp_path):
    fitted(name).save(tmp_path / "m")
    assert_keeps_no_secret((tmp_path / "m").read_bytes())
    assert set(SECRETS).isdisjoint(load(tmp_path / "m").model_.vocabulary.words)


def test_the_search_finds_what_several_different_texts_share(tmp_path):
    texts, labels = rows()
    more = [f"{text} with vq7zkx2wj" for text in texts[:3]]
    TextClassifier(random_state=0).fit([*texts, *more], [*labels, *labels[:3]]).save(tmp_path / "m")
    data = (tmp_path / "m").read_bytes()
    assert b"vq7zkx2wj" in data
    assert any(key.to_bytes(8, "little") in data for key in telling_keys())


def test_a_card_number_is_not_kept_however_often_it_comes():
    texts, labels = tickets("train")
    assert (
        SECRETS[0]
        not in TextClassifier(epochs=1).fit([f"{t} {SECRETS[0]}" for t in texts], labels).model_.vocabulary.words
    )


def test_no_weight_depends_on_a_rare_numbers_digits():
    first, second = (fitted("auto", card=card).model_.to_stored()[1] for card in (SECRETS[0], "4000111122223333"))
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(
            first[name], second[name], atol=1e-3 if first[name].dtype.kind == "f" else 1, err_msg=name
        )


def test_the_onnx_export_keeps_no_secret(tmp_path):
    fitted("auto").export(tmp_path / "m.onnx")
    assert_keeps_no_secret((tmp_path / "m.onnx").read_bytes())
    rules = next(
        json.loads(entry.value) for entry in onnx.load(tmp_path / "m.onnx").metadata_props if entry.key == "tokeniser"
    )
    assert telling_keys().isdisjoint(int(key, 16) for key in rules["terms"])


def test_a_checkpoint_keeps_no_secret(tmp_path):
    def stop(done):
        if done > 0.1:
            checkpoint._save()
            raise RuntimeError

    checkpoint = Checkpoint(tmp_path, print)
    with pytest.raises(RuntimeError):
        fit(*TextClassifier(random_state=0)._checked(*rows(), None, None), Monitor(stop, checkpoint=checkpoint))
    [path] = tmp_path.iterdir()
    assert_keeps_no_secret(path.read_bytes())


def test_pairs_a_warm_start_and_a_vector_file_keep_no_secret(tmp_path):
    texts, labels = rows()
    (tmp_path / "v.txt").write_text("".join(f"{word} 1 {at}\n" for at, word in enumerate(["my", "bill", SECRETS[0]])))
    pairs = list(zip(texts, texts[1:] + texts[:1], strict=True))
    with pytest.MonkeyPatch.context() as patch, pytest.warns(UserWarning, match="Coverage"):  # noqa: PT031
        patch.setattr("convlet.vectors.entries.SPARE_ENTRIES", 2)
        from_file = TextClassifier(vectors=tmp_path / "v.txt", epochs=1).fit(texts, labels)
    continued = TextClassifier(epochs=1).fit(*tickets("train")).set_params(warm_start=True).fit(texts, labels)
    for model in PairClassifier(epochs=1).fit(pairs, labels), continued, from_file:
        model.save(tmp_path / "m")
        assert_keeps_no_secret((tmp_path / "m").read_bytes())


def test_a_rare_word_is_still_learnt_through_its_pieces():
    texts = ["my quokkatron broke", "the snarfblatt is late"]
    model = TextClassifier(random_state=0).fit(texts, ["a", "b"])
    assert {"quokkatron", "snarfblatt"}.isdisjoint(model.model_.vocabulary.words)
    assert model.predict(["quokkatron", "snarfblatt"]).tolist() == ["a", "b"]


@given(st.lists(st.tuples(st.integers(-1, 5), st.lists(st.integers(-1, 3), max_size=5)), max_size=12))
def test_the_sources_of_each_item_equal_their_reference(texts):
    items = np.array([item for _, entry in texts for item in entry], np.int32)
    offsets, actual = np.cumsum([0, *(len(entry) for _, entry in texts)]), empty_sources(4)
    record_sources(items, offsets, np.array([source for source, _ in texts], np.int64), actual)
    for item in range(4):
        expected = dict.fromkeys(source for source, entry in texts if item in entry and source >= 0)
        assert actual[item].tolist() == [*expected, -1, -1, -1][:3]
