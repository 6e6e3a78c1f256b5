"""Data that need not fit in memory. The limits are lowered, so that a few rows go the way that millions would."""

import json
import mmap
import random
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL, delimited, quick, reviews
from containers import put
from hypothesis import given
from hypothesis import strategies as st

from convlet import load, metrics
from convlet.support import spool
from convlet.text import corpus, stored
from convlet.text.alphabet import Alphabet
from convlet.text.word_counts import RARE_WORD
from convlet.training import ngram_learner


@pytest.fixture
def little_memory(monkeypatch):
    def lower():
        monkeypatch.setattr(spool, "MAX_BYTES", 500)
        monkeypatch.setattr(stored, "_PAGE_BYTES", 300)

    return lower


@given(st.lists(st.text(st.characters(), max_size=40)), st.slices(30))
def test_stored_texts_are_as_a_list(texts, part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "MAX_BYTES", 20)
        patch.setattr(stored, "_PAGE_BYTES", 200)
        kept = stored.StoredTexts(texts)
        assert (len(kept), list(kept), kept[part]) == (len(texts), texts, texts[part])
        assert list(stored.stored(texts)) == texts
        assert [kept[index] for index in range(-len(texts), len(texts))] == texts * 2


@pytest.mark.parametrize("options", [(), ("--dev", "dev.csv"), ("--model", "ngrams"), ("--from", "old")])
def test_a_file_that_goes_to_the_disk_trains_the_same_model(convlet, little_memory, monkeypatch, options):
    rows = [
        ("text", "label"),
        *zip(*reviews(300), strict=True),
        ("no label", ""),
        ("", "pos"),
        ("好 \U0001f44d", "pos"),
    ]
    put(Path("a.csv"), delimited(rows))
    put(Path("dev.csv"), delimited(rows[:40]))
    convlet("train", "a.csv", "-o", "old", *SMALL, "--set", "epochs=1")
    arguments = "train", "a.csv", *(SMALL[:4] if "ngrams" in options else SMALL), "--set", "epochs=3", *options
    in_memory = convlet(*arguments, "-o", "one")[2]
    corpora, from_texts = [], corpus.Corpus.from_texts
    monkeypatch.setattr(
        corpus.Corpus, "from_texts", lambda *args: corpora.append((args[0], from_texts(*args))) or corpora[-1][1]
    )
    little_memory()
    assert convlet(*arguments, "-o", "two")[2].partition("Saved")[0] == in_memory.partition("Saved")[0]
    assert Path("one").read_bytes() == Path("two").read_bytes()
    assert isinstance(corpora[0][0], stored.StoredTexts)
    assert isinstance(corpora[0][1].ids.base.obj, mmap.mmap)


def test_the_vocabulary_is_bounded_and_keeps_a_common_word_that_comes_late(monkeypatch):
    monkeypatch.setattr(corpus, "MAX_WORDS", 100)
    monkeypatch.setattr(corpus, "_CHUNK_CHARACTERS", 200)
    texts = [f"{'early' if row < 1500 else 'late'} id{row}" for row in range(2000)]
    tokenised = corpus.Corpus.from_texts(texts, Alphabet.from_unicode())
    assert (tokenised.words[:2], tokenised.words[-1]) == (["early", "late"], RARE_WORD)
    assert len(tokenised.words) <= 101
    for word, original in zip(tokenised.ids, " ".join(texts).split(), strict=True):
        assert tokenised.words[word] == original or (tokenised.words[word] == RARE_WORD and original.startswith("id"))
    assert quick(max_words=10).fit(texts, [text[0] for text in texts]).predict(["late id7"]).tolist() == ["l"]


def test_the_ngram_term_learns_from_a_sample_that_keeps_rare_classes(monkeypatch):
    monkeypatch.setattr(ngram_learner, "MAX_ROWS", 300)
    texts, labels = reviews(3000)
    samples, sample = [], ngram_learner._sample
    monkeypatch.setattr(ngram_learner, "_sample", lambda *args: samples.append(sample(*args)) or samples[-1])
    model = quick(epochs=2, validation_fraction=0.02).fit([*texts, *["a zebra"] * 5], [*labels, *["rare"] * 5])
    chosen, weights = samples[0]
    assert 300 < len(chosen) < 450
    assert chosen[-5:].tolist() == list(range(3000, 3005))
    assert weights[-5:].sum() / weights.sum() == pytest.approx(5 / 3005, rel=0.2)
    assert model.score(*reviews(300, seed=1)) > 0.95


@pytest.mark.parametrize("multi_label", [False, True])
def test_evaluating_in_parts_gives_the_figures_of_the_whole(convlet, monkeypatch, multi_label):
    rng = random.Random(0)
    texts, labels = reviews(900, seed=2)
    labels = [rng.choice(["odd", "pos", ""]) if rng.random() < 0.2 else label for label in labels[:-3]] + [""] * 3
    model = quick().fit(reviews(300)[0], [[label] for label in reviews(300)[1]] if multi_label else reviews(300)[1])
    model.save("m")
    put(Path("a.csv"), delimited([("text", "label"), *zip(texts, labels, strict=True)]))
    whole = convlet("evaluate", "m", "a.csv", "--json", "--report", "a.html")
    monkeypatch.setattr("convlet.data.read.source.BLOCK_CHARACTERS", 20)
    parts = convlet("evaluate", "m", "a.csv", "--json")
    assert whole[2].startswith(parts[2])
    figures, other = (json.loads(out) for _, out, _ in (parts, whole))
    assert figures.pop("unseen_labels") == other.pop("unseen_labels") == {"odd": Counter(labels)["odd"]}
    assert figures == pytest.approx(other)
    kept = [(text, [label] * bool(label)) for text, label in zip(texts, labels, strict=True) if label or multi_label]
    expected = metrics.evaluate([true for _, true in kept], model.model_.label_lists([text for text, _ in kept]))
    assert figures["rows"] == len(kept)
    assert (figures["accuracy"], figures["macro_f1"]) == (expected.accuracy, expected.macro_f1)


def test_scores_in_parts_agree_with_the_whole(monkeypatch):
    monkeypatch.setattr("convlet.metrics.regression.MAX_RANKED", 3000)
    rng, agreement = np.random.default_rng(0), metrics.RunningRegressionScores()
    true = 1e9 + np.sort(rng.normal(size=20_000))
    predicted = true + rng.normal(size=len(true))
    for part in np.array_split(np.arange(len(true)), 17):
        agreement.add(true[part], predicted[part])
    assert agreement.figures() == {
        "rows": 20_000,
        "pearson": pytest.approx(metrics.pearson(true, predicted)),
        "spearman": pytest.approx(metrics.spearman(true, predicted), abs=0.03),
        "mean_squared_error": pytest.approx(((true - predicted) ** 2).mean()),
        "rmse": pytest.approx(((true - predicted) ** 2).mean() ** 0.5),
        "mae": pytest.approx(abs(true - predicted).mean()),
    }


@pytest.mark.parametrize("command", [("predict", "-o", "out.csv"), ("embed", "-o", "out.npy"), ("evaluate",)])
def test_memory_is_flat_when_each_row_has_a_new_word(convlet, monkeypatch, command):
    quick().fit(*reviews(100)).save("m")
    monkeypatch.setattr("convlet.data.read.source.BLOCK_CHARACTERS", 2**13)
    monkeypatch.setattr("convlet.data.read.source._DETECTED_BYTES", 2**13)
    model, peaks = load("m").model_, []
    monkeypatch.setattr("convlet.model.Model.load", lambda *_: model)
    for rows in 5000, 5000, 50_000:
        put(Path("a.csv"), "text,label\n" + "".join(f"a good w{row},pos\n" for row in range(rows)))
        tracemalloc.start()
        assert convlet(command[0], "m", "a.csv", *command[1:], "--threads", 1)[0] == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
