"""Whether unlabelled traffic is still like the rows that a model was trained on.

A model keeps none of those rows. It does know its validation rows' share of off-topic texts, its classes' shares, and
that a word or a bigram which it lacks was in at most two different training texts.
"""

import math
import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.text.corpus import Corpus
from convlet.text.duplicates import find_duplicates
from convlet.text.keys import find_all, key_table, keys_of
from convlet.text.sequences import ngram_keys
from convlet.text.word_counts import MIN_SOURCES
from convlet.training.abstention import OFF_TOPIC_QUANTILE
from convlet.training.privacy import text_sources

MAX_ROWS, MIN_ROWS = 20_000, 100
_FALSE_ALARMS = 0.01  # For each test.
_OFF_TOPIC_TOLERANCE = 0.01  # The validation rows were scored before the last epochs, so their share is a little off.
_MIX_TOLERANCE = 0.15
_CLASS_TOLERANCE, _GROWTH_TOLERANCE = 0.2, 0.007  # Of one class's own share, and of all the rows.
_STANDARD_ERRORS, _DRAWS = 2.5, 300
_MIN_PHRASE_SHARE, _MIN_PHRASE_ROWS, _SHOWN = 0.005, 3, 10


class NewPhrase(NamedTuple):
    """`is_significant` says that so many rows would be very unlikely if the traffic were like the training rows."""

    text: str
    rows: int
    is_significant: bool


def _tail(count: Any, trials: Any, rate: float) -> np.ndarray:
    """Return the probability of at least `count` successes."""
    return special.bdtrc(np.asarray(count) - 1, trials, rate)


def new_phrases(model: Model, texts: Sequence[str]) -> list[NewPhrase]:
    """Return the commonest words and bigrams that the model lacks. Copies of a text count once, as in training."""
    sources = text_sources(find_duplicates(texts))
    corpus, vocabulary = Corpus.from_texts(texts, model.vocabulary.alphabet), model.vocabulary
    words, keys = np.array(corpus.words, object), keys_of(corpus.words)
    is_word = np.array([word[0].isalpha() for word in corpus.words], bool)[corpus.ids]
    is_new = (find_all(vocabulary.table, keys) < 0)[corpus.ids]
    tokens, is_second = keys[corpus.ids], np.ones(len(corpus.ids), bool)
    is_second[corpus.offsets[:-1][np.diff(corpus.offsets) > 0]] = False
    kinds = [(tokens, is_word & is_new, 1)]
    if model.ngrams:
        bigrams = next(ngram_keys(tokens, corpus.offsets, [2]))
        is_known_word = is_word & ~is_new
        is_new_pair = (
            is_second
            & is_known_word
            & np.roll(is_known_word, 1)
            & (find_all(key_table(model.ngrams.keys), bigrams) < 0)
        )
        kinds.append((bigrams, is_new_pair, 2))

    found, source_of_token, n_sources = [], sources.repeat(np.diff(corpus.offsets)), len(np.unique(sources))
    for phrase_keys, is_candidate, size in kinds:
        positions = np.flatnonzero(is_candidate)
        _, firsts, inverse = np.unique(phrase_keys[positions], return_index=True, return_inverse=True)
        counts = np.bincount(np.unique(inverse * len(texts) + source_of_token[positions]) // len(texts))
        for phrase in np.flatnonzero(counts >= _MIN_PHRASE_ROWS):
            end = positions[firsts[phrase]] + 1
            found.append((" ".join(words[corpus.ids[end - size : end]]), int(counts[phrase])))
    found = sorted(found, key=lambda phrase: (-phrase[1], phrase[0]))[:_SHOWN]

    # Of all the texts with a phrase, nearly all would have to be in the traffic by chance. Any phrase could do so.
    n_phrases, share = len(vocabulary.words) + len(corpus.words), n_sources / (n_sources + max(model.record.rows, 1))
    can_tell = not model.record.is_compressed and len(vocabulary.words) < model.network.recipe.max_words

    def is_significant(count: int) -> bool:
        chance = n_phrases * _tail(count, count + MIN_SOURCES - 1, share)
        return bool(can_tell and count >= _MIN_PHRASE_SHARE * n_sources and chance < _FALSE_ALARMS)

    return [NewPhrase(text, count, is_significant(count)) for text, count in found]


def _off_topic(model: Model, typicality: np.ndarray) -> dict[str, Any]:
    if model.typicality.threshold is None or not len(model.calibration.points):
        return {"share": None, "expected": None, "alarm": False}
    share, expected = float(np.mean(typicality < model.typicality.threshold)), OFF_TOPIC_QUANTILE
    # The threshold is itself an estimate, from the validation rows.
    error = (expected * (1 - expected) * (1 / len(typicality) + 1 / model.calibration.points[-1, 2])) ** 0.5
    limit = expected + _OFF_TOPIC_TOLERANCE - special.ndtri(_FALSE_ALARMS) * error
    return {"share": share, "expected": expected, "alarm": bool(share > limit)}


def _growth(shares: np.ndarray, prior: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the share of the rows by which some classes have clearly grown, as those near to a new topic do."""
    limits = (1 + _CLASS_TOLERANCE) * prior + _STANDARD_ERRORS * np.sqrt(prior * (1 - prior) / n_rows)
    return (shares - limits).clip(0).sum(axis=-1)


def _class_mix(model: Model, probabilities: np.ndarray, n_rows: int) -> dict[str, Any]:
    """The distance is the share of the rows that would have to change class to restore the mix."""
    shares, prior = (each / each.sum() for each in (probabilities, model.class_prior))
    n_rows = math.ceil(1 / (1 / n_rows + 1 / max(model.record.rows, 1)))  # The prior is from a sample too.
    by_chance = np.random.default_rng(0).multinomial(n_rows, prior, _DRAWS) / n_rows
    distance = float(abs(shares - prior).sum() / 2)
    has_moved = distance > _MIX_TOLERANCE + abs(by_chance - prior).sum(axis=1).mean() / 2
    usual_growth = np.quantile(_growth(by_chance, prior, n_rows), 1 - _FALSE_ALARMS)
    has_grown = _growth(shares, prior, n_rows) > _GROWTH_TOLERANCE + usual_growth
    labels = model.task.classes.tolist()
    classes = [
        {"label": labels[index], "share": float(probabilities[index]), "expected": float(model.class_prior[index])}
        for index in np.argsort(-abs(probabilities - model.class_prior), kind="stable")[:_SHOWN]
    ]
    return {"distance": distance, "alarm": bool(has_moved or has_grown), "classes": classes}


def _sample(rows: Iterable[Any]) -> list[Any]:
    """Reservoir sampling keeps the memory bounded."""
    sample, chance = list[Any](), random.Random(0)
    for seen, row in enumerate(rows):
        if seen < MAX_ROWS:
            sample.append(row)
        elif (slot := int(chance.random() * (seen + 1))) < MAX_ROWS:
            sample[slot] = row
    return sample


def drift(model: Model, traffic: Iterable[Any], answerer: Answerer, n_jobs: int | None) -> dict[str, Any]:
    """Return the figures, and a verdict: "drift", "stable", or "too few rows". Rows without text are left out."""
    rows, parts, sums = _sample(traffic), [], np.zeros(len(model.task.classes))
    for start in range(0, len(rows), answerer.batch_rows):
        prediction = model.run(rows[start : start + answerer.batch_rows], n_jobs, typicality=True)
        has_text = ~np.isin(np.arange(len(prediction.logits)), prediction.empty_rows)
        sums += model.task.probabilities(prediction.logits[has_text]).sum(axis=0)
        is_answered = np.isin(np.arange(len(has_text)), answerer.decisions(prediction).rows)
        assert prediction.typicality is not None
        parts.append(np.stack([prediction.typicality, is_answered])[:, has_text])
    typicality, is_answered = np.hstack([np.empty((2, 0)), *parts])
    figures: dict[str, Any] = {
        "verdict": "too few rows",
        "reasons": [],
        "rows": len(typicality),
        "empty": len(rows) - len(typicality),
    }
    if not len(typicality):
        return figures
    phrases = new_phrases(model, list(model.parse(rows).texts))
    figures |= {
        "abstained": None if answerer.shortfall or not model.task.has_labels else float(1 - is_answered.mean()),
        "off_topic": _off_topic(model, typicality),
        "class_mix": _class_mix(model, sums / len(typicality), len(typicality)),
        "new_phrases": {
            "alarm": any(each.is_significant for each in phrases),
            "phrases": [each._asdict() for each in phrases],
        },
    }
    if min(len(typicality), model.record.rows) >= MIN_ROWS:
        figures["reasons"] = [name for name in ("off_topic", "class_mix", "new_phrases") if figures[name]["alarm"]]
        figures["verdict"] = "drift" if figures["reasons"] else "stable"
    return figures
