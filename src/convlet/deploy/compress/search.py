"""A model in a given number of bytes: with fewer dimensions, words, pieces and n-grams, rounded, and packed."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from convlet.deploy.compress.projection import Projection
from convlet.deploy.compress.pruning import NgramRanking, with_fewer_pieces, with_fewer_words
from convlet.deploy.compress.recalibration import Dev, recalibrated
from convlet.deploy.compress.rounding import rounded
from convlet.errors import SettingError
from convlet.model import Model
from convlet.model.attribution import fused_textcnn
from convlet.model.typicality import Typicality
from convlet.tasks.abstention import Calibration
from convlet.training.synthetic_texts import synthetic_texts

_NETWORK_FRACTION, _PIECE_FRACTION, _NGRAM_FRACTION = 0.4, 0.2, 0.4
_COARSEST_STEP = 0.3  # Of the root mean square of a row. That takes about four bits, and adds 1% of noise.
_VECTOR_BYTES, _WEIGHT_BYTES, _NAME_BYTES = 0.5, 0.9, 7  # Once packed.
_WORDS_GO_UNDER, _MIN_DIMENSIONS = 32, 8
_CLOSE_ENOUGH, _MAX_TRIES = 0.96, 12


class _Shrinker:
    def __init__(self, model: Model, dev: Dev | None) -> None:
        # What was measured on the whole model does not hold for a smaller one.
        model = model.with_record(is_compressed=True, validation_score=None, learning_curve=(), distillation=None)
        self._model = replace(
            model, calibration=Calibration.lacking("compressed"), typicality=Typicality(), is_packed=True
        )
        self._dev, self._projection = dev, Projection(self._model) if fused_textcnn(model.network) else None
        self._ngrams = NgramRanking(model.ngrams, model.vocabulary.words) if model.ngrams else None

    def at(self, budget: float) -> Model:
        """Return a model of very roughly `budget` bytes. A greater budget gives a larger one."""
        model, network_bytes = self._model, _NETWORK_FRACTION * budget
        dimensions = full = model.network.recipe.dimensions
        # Both are for one dimension.
        word_bytes = _VECTOR_BYTES * len(model.weights.embeddings)
        dense_bytes = _WEIGHT_BYTES * sum(array.size for array in model.weights.dense.values()) / full
        affordable = network_bytes / (word_bytes * model.vocabulary.size + dense_bytes)
        if self._projection and affordable < full:
            target = max(affordable, min(_WORDS_GO_UNDER, network_bytes / (2 * dense_bytes)), _MIN_DIMENSIONS)
            model = self._projection.model(min(full, int(target)))
            dimensions = model.network.recipe.dimensions
        words = max(
            1, int(max(network_bytes - dense_bytes * dimensions, network_bytes / 4) / (word_bytes * dimensions))
        )
        pieces = int(_PIECE_FRACTION * budget / (_VECTOR_BYTES * dimensions + _NAME_BYTES))
        model = with_fewer_pieces(with_fewer_words(model, words), pieces)
        model = replace(model, ngrams=self._ngrams.pruned(words, _NGRAM_FRACTION * budget) if self._ngrams else None)
        model = rounded(model, max(_COARSEST_STEP / max(1, affordable / full) ** 2, 0.02)).with_step_sizes()
        return model if self._dev is None else recalibrated(model, self._dev)


def compressed(model: Model, size: Any, dev: Dev | None = None) -> Model:
    """Return the best model that was found of at most `size` bytes. If packing alone is enough, nothing is lost.

    Otherwise it has a held-out score and can keep a precision only if `dev` is given, to measure them again.
    """
    if not (isinstance(size, Real) and 0 < float(size) < math.inf):
        raise SettingError(f"The size is {size!r}. Give a number of bytes above 0.")
    size = float(size)
    if model.file_size() <= size:
        return model
    if model.file_size() <= 2 * size and (packed := replace(model, is_packed=True)).file_size() <= size:
        return packed
    shrinker, budget, best, under, over = _Shrinker(model, dev), size, None, 0.0, math.inf
    for _ in range(_MAX_TRIES):
        actual = (candidate := shrinker.at(budget)).file_size()
        if actual <= size:
            best, under = candidate, budget
            if actual > _CLOSE_ENOUGH * size:
                break
        else:
            over = budget
        budget = (
            (under + over) / 2 if under and over < math.inf else budget * (0.98 * size / actual) ** (1.5 if best else 3)
        )
    if best is None:
        smallest = shrinker.at(1).file_size()
        raise SettingError(
            f"This model cannot go under about {smallest:,} bytes. Ask for more, or train a smaller one."
        )
    return best


def estimated_loss(original: Model, small: Model) -> float | None:
    """Estimate the loss of accuracy without data, as how much less the original believes the small model's answers
    than its own, on synthetic texts."""
    if original.inputs.kind != "text":
        return None
    random, rates = np.random.default_rng(0), 1 / (np.arange(len(original.vocabulary.words)) + 10)
    words = random.choice(np.array(original.vocabulary.words, object), (500, 12), p=rates / rates.sum())
    texts = original.inputs.of_texts(synthetic_texts(original, list(map(" ".join, words)), random, 1))
    task, before, after = original.task, original.logits(texts), small.logits(texts)
    beliefs = [task.likelihood(before, task.predicted_mask(logits)) for logits in (before, after)]
    return max(0.0, float(np.mean(beliefs[0] - beliefs[1])))
