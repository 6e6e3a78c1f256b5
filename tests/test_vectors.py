import gzip
import json
import os
import random
import tracemalloc
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import BAD, GOOD, THINGS, reviews
from safetensors.numpy import save_file

from convlet import ConvletWarning, DataError, SettingError, TextClassifier, load
from convlet.text.alphabet import Alphabet
from convlet.text.pieces import Pieces
from convlet.vectors import entries, learning
from convlet.vectors.files import file_entries
from convlet.vectors.hub import hub_entries
from convlet.vectors.skip_gram import NEGATIVES, learn_windows
from convlet.vectors.sources import sources_of

pytestmark = pytest.mark.usefixtures("without_folds")

TOY = {"the": [0.5, -1.0], "déçu": [2.0, 0.25], "7": [-3.0, 1.5]}
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in TOY.items())


def binary(separator):
    return b"3 2\n" + b"".join(f"{word} ".encode() + np.float32(row).tobytes() + separator for word, row in TOY.items())


@pytest.fixture
def read(tmp_path):
    def read_(content):
        (tmp_path / "v").write_bytes(content.encode() if isinstance(content, str) else content)
        return {entry.word: entry.vector().tolist() for entry in file_entries(tmp_path / "v")}

    return read_


FORMS = {
    "glove": GLOVE,
    "word2vec": f"3 2\n{GLOVE}",
    "fasttext": f"3 2\n{GLOVE}".replace("\n", " \n"),
    "windows": f"3 2\n{GLOVE}".replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs": GLOVE.replace(" ", "\t"),
    "wide": GLOVE.replace(" ", "  "),
    "blank lines": f"\n3 2\n\n{GLOVE}\n",
    "no last ending": f"3 2\n{GLOVE}".strip(),
    "binary": binary(b""),
    "binary with line feeds": binary(b"\n"),
    "gzip": gzip.compress(binary(b"")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(read, form):
    assert read(FORMS[form]) == TOY


def test_the_last_fields_are_numbers_and_the_rest_is_the_word(read):
    vectors = read("3 2\n. . . 0.1 0.2\nnew york 0.3 0.4\na\xa0b 0.5 0.6\n")
    assert list(vectors) == [". . .", "new york", "a\xa0b"]
    np.testing.assert_allclose(list(vectors.values()), [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]], rtol=1e-6)


def test_a_header_that_claims_too_much_is_a_warning(read):
    with pytest.warns(ConvletWarning, match="3,000,000 words, but it holds 3"):
        assert read(f"3000000 2\n{GLOVE}") == TOY


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"4 2\n{GLOVE}bad nan 1\n", "line 5: a value is NaN"),
        (f"{GLOVE}bad 1e99 1\n", "line 4: a value is NaN or infinite"),
        (f"{GLOVE}short 1\n", "line 4: this is not a word and 2 numbers"),
        (f"{GLOVE}0.5 1\n", "line 4: this is not a word and 2 numbers"),
        (f"{GLOVE}long 0.1 0.2 0.3\n", "line 4: this is not a word and 2 numbers"),
        (binary(b"")[:-1], "cut short or damaged at word 3"),
        (gzip.compress(GLOVE.encode())[:-9], "truncated gzip"),
        (GLOVE.encode("utf-16"), "Save it as UTF-8"),
        (b"PK\x03\x04", "zip archive"),
        ("text,label\ngood,pos\n", "does not start as word vectors do"),
        ("", "does not start as word vectors do"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_a_malformed_file_is_refused_with_the_reason(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_large_file_is_streamed_and_its_late_words_are_found(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "SPARE_ENTRIES", 100)
    numbers = " 0.12345" * 99
    (tmp_path / "v").write_text(
        "Paris 1" + numbers + "".join(f"\nw{row} 0{numbers}" for row in range(60_000)) + f"\nparis -1{numbers}"
    )
    alphabet = Alphabet.from_unicode()
    Pieces([sources_of("default")[0].table([], alphabet)]).split(["warm"])
    tracemalloc.start()
    pieces = Pieces([sources_of(str(tmp_path / "v"))[0].table(["w59999", "paris"], alphabet)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "v").stat().st_size / 4
    late, dropped, paris = pieces.vectors_of(["w59999", "w5000", "paris"])
    assert (late.any(), dropped.any(), paris[0] < 0) == (True, False, True)


def meanings():
    """Return vectors in which praise and blame point opposite ways. "stellar" and "dire" are in no training text."""
    rng = np.random.default_rng(0)
    signs = dict.fromkeys([*GOOD, "stellar"], 1) | dict.fromkeys([*BAD, "dire"], -1)
    words = [*signs, *THINGS, "was", "not", "the"]
    return {word: (rng.normal(0, 0.3, 10) + signs.get(word, 0)).astype(np.float32) for word in words}


def as_file(folder):
    (folder / "a+b.vec").write_text("".join(f"{word} {' '.join(map(str, row))}\n" for word, row in meanings().items()))
    return folder / "a+b.vec"


def as_spacy(folder):
    pipeline = pytest.importorskip("spacy").blank("en")
    for word, vector in meanings().items():
        pipeline.vocab.set_vector(word.title(), vector)
    pipeline.to_disk(folder / "pipeline")
    return folder / "pipeline"


def as_hugging_face(folder):
    rows = {"[UNK]": np.zeros(10, "f"), "a": np.ones(10, "f"), "##ly": np.full(10, 0.01, "f")} | meanings()
    (folder / "bert").mkdir()
    vocabulary = {name: row for row, name in enumerate(rows)}
    (folder / "bert/tokenizer.json").write_text(json.dumps({"model": {"type": "WordPiece", "vocab": vocabulary}}))
    save_file({"bert.embeddings.word_embeddings.weight": np.stack([*rows.values()])}, folder / "bert/model.safetensors")
    return folder / "bert"


@pytest.mark.parametrize("source", [as_file, as_spacy, as_hugging_face])
def test_a_model_keeps_what_it_needs_of_any_source_even_for_unseen_words(source, tmp_path):
    path = source(tmp_path)
    TextClassifier("kim-static", vectors=path, random_state=0).fit(*reviews(400)).save(tmp_path / "m")
    path.rename(tmp_path / "gone")
    model = load(tmp_path / "m")
    assert tmp_path.name.encode() not in (tmp_path / "m").read_bytes()
    texts = ["the film was stellar", "the film was dire", "the film was not dire"]
    assert model.predict(texts).tolist() == ["pos", "neg", "pos"]
    assert model.model_.vocabulary.pieces.vectors_of(["direly"]).any() == (source is as_hugging_face)


@pytest.mark.parametrize(("name", "dimensions"), [("auto", 138), ("dcnn", 138), ("rntn", 32)])
def test_sources_are_joined_and_reduced_to_what_a_network_can_take(name, dimensions, tmp_path):
    model = TextClassifier(name, vectors=["default", as_file(tmp_path)], random_state=0).fit(*reviews(400))
    assert model.model_.network.recipe.dimensions == dimensions
    assert model.score(*reviews(100, seed=1)) > 0.9
    module, texts = model.to_torch(), ["the film was stellar", "zxq dire"]
    scores = (
        model.transform(texts) @ model.model_.weights.dense["output.weight"].T
        + model.model_.weights.dense["output.bias"]
    )
    np.testing.assert_allclose(module(*module.encode(texts)).detach(), scores, atol=0.05)


@pytest.mark.parametrize(("folder", "name"), [(".", "embeddings"), ("0_StaticEmbedding", "embedding.weight")])
def test_a_static_model_is_read_with_its_mapping_and_weights_and_is_not_centred(tmp_path, folder, name):
    (tmp_path / folder).mkdir(exist_ok=True)
    vocabulary = {"cat": 0, "dog": 1, "##s": 2}
    (tmp_path / folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    arrays = {"mapping": np.array([1, 0, 1], np.int32), "weights": np.array([2, 1, 0.5], np.float16)}
    save_file({name: np.array([[1, 2], [3, 8]], np.int8), **arrays}, tmp_path / folder / "model.safetensors")
    assert [entry.vector().tolist() for entry in hub_entries(str(tmp_path))] == [[6, 16], [1, 2], [1.5, 4]]


@pytest.mark.parametrize(
    "vocabulary",
    [{"café": 0, "##s": 1, "a": 2}, {"ĠcafÃ©": 0, "s": 1, "Ġa": 2}, [["▁café", -1], ["s", -2], ["▁a", -3]]],
    ids=["WordPiece", "bytes", "SentencePiece"],
)
def test_each_tokenisers_markers_give_the_same_pieces(vocabulary, tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    save_file({"wte.weight": np.eye(3, dtype="f")}, tmp_path / "model.safetensors")
    assert sources_of(str(tmp_path))[0].table([], Alphabet.from_unicode()).names == ["▁café", "s", "▁a"]


@pytest.mark.parametrize("unknown", ["zero", "random"])
def test_a_word_that_the_source_lacks_starts_at_zero_or_at_random(unknown, tmp_path):
    model = TextClassifier("kim-static", vectors=as_file(tmp_path), unknown=unknown, epochs=1).fit(*reviews(50)).model_
    vectors = model.weights.embeddings["words"].dequantised()
    known = np.isin(model.vocabulary.words, list(meanings()))
    assert vectors[~known].std() == pytest.approx(vectors[known].std() * (unknown == "random"), rel=0.2)


def test_coverage_is_reported_and_none_is_a_warning(convlet, tmp_path):
    Path("a.csv").write_text("text,label\ngood good good zork,p\nbad,n\n")
    _, _, messages = convlet("train", "a.csv", "-o", "m", "--vectors", as_file(tmp_path))
    assert "66.7% of the words, 80.0% of the tokens" in messages
    Path("v").write_text(GLOVE)
    status, _, messages = convlet("train", "a.csv", "-o", "m", "--vectors", "v", "--vectors", "default")
    assert (status, "Warning: Coverage of the vectors 'v': 0.0% of the words" in messages) == (0, True)
    assert "would be overwritten" in convlet("train", "a.csv", "-o", "v", "--vectors", "v")[2]


@pytest.mark.parametrize(
    "name", ["glove.6B.50d.txt", "my-vectors.bin", "/data/vectors", "./a-b", "tests/vectors", "Default"]
)
def test_a_mistyped_path_is_never_sent_to_the_hub(name, monkeypatch):
    monkeypatch.chdir(Path(__file__).parent.parent)
    with pytest.raises(SettingError, match="There are no vectors"):
        sources_of(name)


def test_a_missing_spacy_model_says_how_to_get_it():
    pytest.importorskip("spacy")
    with pytest.raises(DataError, match="spacy download xx_core_web_md"):
        next(sources_of("xx_core_web_md")[0].entries())


@pytest.mark.skipif(not os.environ.get("CONVLET_DOWNLOADS"), reason="downloads a model: set CONVLET_DOWNLOADS=1")
@pytest.mark.parametrize(
    ("name", "word", "near"), [("bert-base-chinese", "猫", "狗"), ("distilbert/distilgpt2", "cat", "dog")]
)
def test_a_real_hugging_face_table(convlet, name, word, near):
    assert near in json.loads(convlet("vectors", "similar", name, word, "--top", "20", "--json")[1])["neighbours"]


def test_ppmi_equals_a_plain_count(monkeypatch):
    monkeypatch.setattr(learning, "_CHUNK_TOKENS", 7)
    texts = reviews(30)[0]
    learner = learning.VectorLearner(texts, "words", 1, 4, 2, 0)
    rows = [text.split() for text in texts]
    pairs = Counter(
        (row[i], row[j]) for row in rows for i in range(len(row)) for j in range(len(row)) if 0 < abs(i - j) <= 2
    )
    counts = np.array([[pairs[word, other] for other in learner.words] for word in learner.words])
    contexts = counts.sum(axis=0) ** 0.75 / (counts.sum(axis=0) ** 0.75).sum()
    expected = np.log((counts / counts.sum(axis=1, keepdims=True) / contexts).clip(1))
    np.testing.assert_allclose(learner.ppmi().toarray(), expected, atol=1e-5)


def test_skip_gram_steps_follow_autograd():
    rng = np.random.default_rng(0)
    ids = np.array([0, 1, 2, 3, 1])
    text_indices = np.array([0, 0, 0, 1, 1])
    window_sizes = np.array([1, 1, 2, 2, 1])
    noise, tables = np.array([4, 5, 1, 6, 7, 8, 9]), rng.normal(size=(2, 10, 6)).astype(np.float32)
    expected, drawn = torch.tensor(tables), cycle(np.roll(noise, -1))
    for centre, other in (0, 1), (1, 0), (1, 2), (2, 0), (2, 1), (3, 4), (4, 3):
        negatives = [word for word in islice(drawn, NEGATIVES) if word != ids[centre]]
        vectors, contexts = expected.requires_grad_()
        logits = torch.cat([contexts[[ids[centre]]], -contexts[negatives]]) @ vectors[ids[other]]
        expected = (expected + 0.1 * torch.autograd.grad(logits.sigmoid().log().sum(), expected)[0]).detach()
    learn_windows(ids, text_indices, window_sizes, noise, 0, 0.1, *tables, np.empty(6, np.float32))
    np.testing.assert_allclose(tables, expected, atol=1e-5)


def test_word2vec_follows_its_seed_on_one_thread():
    first, again, other = (
        learning.VectorLearner(reviews(50)[0], "words", 1, 4, 2, seed).by_word2vec(2, 1) for seed in (0, 0, 1)
    )
    assert (np.array_equal(first, again), np.array_equal(first, other)) == (True, False)


@pytest.mark.parametrize("method", ["ppmi", "word2vec"])
def test_vectors_learnt_from_raw_text_put_like_words_together_and_train_a_model(convlet, method):
    rng = random.Random(0)
    lines = [
        f"{frame.format(rng.choice(words))}\n"
        for frame, words in [("we loved it , so {} !", GOOD), ("the {} was late", THINGS), ("ugh {} again", BAD)] * 900
    ]
    Path("raw.txt").write_text("".join(lines))
    options = "--method", method, "--dimensions", 12, "--threads", 1
    assert convlet("vectors", "train", "raw.txt", "-o", "v", *options)[0] == 0
    neighbours = json.loads(convlet("vectors", "similar", "v", "GOOD", "--top", 10, "--json")[1])["neighbours"]
    assert set(neighbours) > set(GOOD[1:])
    assert TextClassifier(vectors="v", random_state=0).fit(*reviews(300)).score(*reviews(100, seed=1)) > 0.95


def test_similar_shows_a_model_before_and_after_fine_tuning(convlet):
    for name in "kim-static", "kim-non-static", "kim-rand":
        TextClassifier(name, random_state=0).fit(*reviews(300)).save(name)
    static, tuned, from_random = (
        json.loads(convlet("vectors", "similar", f"kim-{name}", "Good", "--json")[1])
        for name in ("static", "non-static", "rand")
    )
    assert static["before"] == tuned["before"] != tuned["after"]
    assert static["after"]["great"] == pytest.approx(static["before"]["great"], abs=0.005)
    assert list(from_random) == ["after"]
    assert convlet("vectors", "similar", "kim-static", "good")[1].split()[:2] == ["before", "after"]
    assert convlet("vectors", "similar", "kim-rand", "zork")[0] == 2
