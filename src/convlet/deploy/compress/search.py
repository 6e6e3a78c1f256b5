"""A model in a given number of bytes: with fewer dimensions, words, pieces and n-grams, rounded, and packed."""

import copy
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from convlet.deploy.compress.projection import Projection
from convlet.deploy.compress.pruning import NgramRanking, fewer_pieces, fewer_words
from convlet.deploy.compress.recalibration import recalibrated
from convlet.errors import SettingError
from convlet.explaining.exact import is_exact
from convlet.model import Model, file
from convlet.tasks import MultiLabel
from convlet.tasks.abstention import Calibration
from convlet.training.rehearsal import made_up_texts

_NETWORK_SHARE, _PIECE_SHARE, _NGRAM_SHARE = 0.4, 0.2, 0.4
_COARSEST_STEP = 0.3  # Of the root mean square of a row. That takes about four bits, and adds 1% of noise.
_VECTOR_BYTES, _WEIGHT_BYTES, _NAME_BYTES = 0.5, 0.9, 7  # Once packed.
_WORDS_GO_UNDER, _FEWEST_DIMENSIONS = 32, 8
_CLOSE_ENOUGH, _MOST_TRIES = 0.96, 12
_MEASURES = "held_out", "curve", "teaching"

Dev = tuple[Sequence[Any], Sequence[Sequence[Any]]]  # Rows, and a list of each one's labels.


def _short_floats(values: np.ndarray) -> np.ndarray:
    """To five bits."""
    return ((np.ascontiguousarray(values).view(np.uint32) + np.uint32(2**17)) & np.uint32(0xFFFC0000)).view(np.float32)


def _rounded(model: Model, arrays: dict[str, np.ndarray], step: float) -> dict[str, np.ndarray]:
    """Numbers keep their types but take few values, which is what packing gains from."""
    out, dense = dict(arrays), model.network.parameters()
    for name, array in arrays.items():
        scales = name.replace("vectors", "scales") if name.endswith("/vectors") else f"{name}.scales"
        if scales in arrays:
            units = np.maximum(1, step * np.sqrt(np.square(array, dtype=np.float32).mean(axis=1, keepdims=True)))
            out[name], out[scales] = np.rint(array / units).astype(np.int8), _short_floats(arrays[scales] * units[:, 0])
        elif name in dense and array.ndim == 2 and array.any():
            unit = np.float32(2 ** math.floor(math.log2(step * 0.7 * np.sqrt(np.square(array).mean()))))
            out[name] = np.rint(array / unit) * unit + np.float32(0)
        elif name.endswith(("/strengths", "/factors")):
            out[name] = _short_floats(array)
        elif name == "ngrams/weights":
            gap = max(1, round(16 * step))
            out[name] = (np.rint(array / gap) * gap).clip(-127, 127).astype(np.int8)
    return out


class _Shrinker:
    def __init__(self, model: Model, dev: Dev | None) -> None:
        self._dev = dev
        self._model, self._projection = model, Projection(model) if is_exact(model) else None
        self._ngrams = NgramRanking(model) if model.ngrams else None

    def at(self, budget: float) -> Model:
        """One of very roughly `budget` bytes. A greater budget gives a larger one."""
        model, header, arrays = self._model, copy.deepcopy(self._model.header), dict(self._model.arrays)
        # What was measured on the whole model does not hold for this one.
        header |= {"calibration": Calibration.lacking("compressed").to_json(), "typicality": None}
        record = {key: value for key, value in header["training"].items() if key not in _MEASURES}
        header["training"] = record | {"compressed": True}
        arrays.pop("typicality/centroids", None)
        parameters, full, room = (
            model.network.parameters().values(),
            model.network.recipe.dimensions,
            _NETWORK_SHARE * budget,
        )
        per_word = _VECTOR_BYTES * sum(parameter.per_word for parameter in parameters)
        dense = (
            _WEIGHT_BYTES * sum(math.prod(parameter.shape) for parameter in parameters if not parameter.per_word) / full
        )
        possible, dimensions = room / (per_word * model.network.words + dense), full
        if self._projection and possible < full:
            wanted = max(possible, min(_WORDS_GO_UNDER, room / (2 * dense)), _FEWEST_DIMENSIONS)
            changed, dimensions = self._projection.arrays(min(full, int(wanted)))
            arrays, header["recipe"]["dimensions"] = arrays | changed, dimensions
        words = max(1, int(max(room - dense * dimensions, room / 4) / (per_word * dimensions)))
        arrays |= fewer_words(model, arrays, words)
        arrays |= fewer_pieces(model, arrays, int(_PIECE_SHARE * budget / (_VECTOR_BYTES * dimensions + _NAME_BYTES)))
        arrays |= self._ngrams.arrays(words, _NGRAM_SHARE * budget) if self._ngrams else {}
        step = _COARSEST_STEP / max(1, possible / full) ** 2
        small = Model(header | {"packed": True}, _rounded(model, arrays, max(step, 0.02)), fresh=True)
        return small if self._dev is None else recalibrated(small, *self._dev)


def compressed(model: Model, size: Any, dev: Dev | None = None) -> Model:
    """The best that was found of at most `size` bytes. If packing alone is enough, nothing is lost.

    Otherwise it has a held-out score and can keep a precision only if `dev` is given, to measure them again.
    """
    if not (isinstance(size, Real) and 0 < float(size) < math.inf):
        raise SettingError(f"The size is {size!r}. Give a number of bytes above 0.")
    size = float(size)
    if model.file_size() <= size:
        return model
    packed = model.header | {"packed": True}
    if model.file_size() <= 2 * size and len(file.contents(packed, model.arrays)) <= size:
        return Model(packed, model.arrays)
    shrinker, budget, best, under, over = _Shrinker(model, dev), size, None, 0.0, math.inf
    for _ in range(_MOST_TRIES):
        found = (candidate := shrinker.at(budget)).file_size()
        if found <= size:
            best, under = candidate, budget
            if found > _CLOSE_ENOUGH * size:
                break
        else:
            over = budget
        budget = (
            (under + over) / 2 if under and over < math.inf else budget * (0.98 * size / found) ** (1.5 if best else 3)
        )
    if best is None:
        least = shrinker.at(1).file_size()
        raise SettingError(f"This model cannot go under about {least:,} bytes. Ask for more, or train a smaller one.")
    return best


def estimated_loss(original: Model, small: Model) -> float | None:
    """Of accuracy, without data: how much less the original believes the small one's answers than its own, on texts
    that are made up from its words."""
    if original.inputs.kind != "text":
        return None
    random, rates = np.random.default_rng(0), 1 / (np.arange(len(original.words)) + 10)
    words = random.choice(np.array(original.words, object), (500, 12), p=rates / rates.sum())
    texts = made_up_texts(original, list(map(" ".join, words)), random, 1)
    task, (before, after) = original.task, (model.scores(texts) for model in (original, small))
    shares = task.probabilities(before)
    if isinstance(task, MultiLabel):
        right = [np.where(task.chosen(scores), shares, 1 - shares).prod(axis=1) for scores in (before, after)]
    else:
        right = [shares[np.arange(len(texts)), scores.argmax(axis=1)] for scores in (before, after)]
    return max(0.0, float(np.mean(right[0] - right[1])))
