"""The operations on sequences for the CPU, where a batch is flat rows with offsets and has no padding.

Training and prediction differ only in how they run a primitive and multiply by a layer.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import accumulate
from operator import add
from typing import Any, NamedTuple

import numpy as np

from convlet.ops.dense import DenseOps, activated
from convlet.ops.entities import distances, regions_of
from convlet.ops.flat.primitives import Result, convolution, pooling
from convlet.ops.flat.primitives.k_max import k_max
from convlet.ops.interface import Filters, Pool, dynamic_k, windows_of
from convlet.support.arrays import offsets_of, ragged_ranges


class Ragged(NamedTuple):
    """A sequence without padding, in which text i has the tokens `offsets[i]:offsets[i + 1]`.

    Token t is `rows[ids[t]]`, or `rows[t]` without `ids`. Word vectors have a row for each distinct word, so a layer on
    them is computed once per word and not per token.
    """

    rows: Any
    offsets: np.ndarray
    ids: np.ndarray | None = None

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def token_ids(self) -> np.ndarray:
        return np.arange(self.offsets[-1], dtype=np.int32) if self.ids is None else self.ids


class FlatOps(DenseOps):
    """The operations on one flat batch. `depths`, of shape (tokens,), is needed only for trees."""

    def __init__(
        self, library: Any, weights: Mapping[str, Any], offsets: np.ndarray, depths: np.ndarray, row_features: Any
    ) -> None:
        super().__init__(library, weights, row_features)
        self._offsets, self._depths = offsets, depths

    @abstractmethod
    def _run(self, primitive: Callable[..., Result], *arrays: Any, **options: Any) -> Any:
        """Return a primitive's result, recording its backward function if this back end trains."""

    @abstractmethod
    def _scan(self, inputs: Any, name: str, **options: Any) -> Any:
        """Return the result of the primitive `scan` with the weights of a recurrent layer."""

    def _tokens(self, words: Ragged) -> Any:
        """Return one row for each token."""
        return words.rows if words.ids is None else self._run(convolution.gather, words.rows, ids=words.ids)

    def _zero_padded(self, words: Ragged, width: int, border: str) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return the ids with -1 as padding round each text, then the offsets and ids of the windows to keep."""
        lengths = words.lengths
        offsets = offsets_of(windows_of(lengths, width, "wide")[1])
        padded_ids = np.full(offsets[-1] + width - 1, -1, np.int32)
        padded_ids[ragged_ranges(offsets[:-1] + (width - 1), lengths)[0]] = words.token_ids
        if border == "wide":
            return padded_ids, offsets, None
        first, counts = windows_of(lengths, width, border)
        ids, offsets = ragged_ranges(offsets[:-1] + first, counts)
        return padded_ids, offsets, ids.astype(np.int32)

    def activate(self, values: Any, activation: str) -> Any:
        if isinstance(values, Ragged):
            return values._replace(rows=activated(self._library, values.rows, activation))
        return activated(self._library, values, activation)

    def _products(self, parts: tuple[Ragged, ...], name: str, biased: bool) -> list[Any]:
        """Apply a layer to each token's concatenated parts, and return one term for the rows of each part."""
        firsts = accumulate((part.rows.shape[1] for part in parts), initial=0)
        return [self._product(part.rows, name, at, biased and not at) for part, at in zip(parts, firsts, strict=False)]

    def conv(self, words: Ragged, name: str, filters: Filters, border: str, *more: Ragged) -> list[Ragged]:
        responses, biases = self._products((words, *more), name, biased=False), self._weights[f"{name}.bias"]
        token_ids = np.stack([np.append(part.token_ids, np.int32(-1)) for part in (words, *more)])
        banks = []
        for first, columns in filters.banks():
            padded_ids, offsets, ids = self._zero_padded(words._replace(ids=None), len(columns), border)
            part_ids = token_ids.take(padded_ids, axis=1)
            sums = self._run(convolution.window_sums, *responses, ids=part_ids, columns=columns, size=filters.maps)
            sums += biases[first : first + filters.maps]
            banks.append(Ragged(sums, offsets, ids))
        return banks

    def row_conv(self, maps: Ragged, name: str, width: int, border: str) -> Ragged:
        padded_ids, offsets, ids = self._zero_padded(maps, width, border)
        tokens = self._run(convolution.gather, maps.rows, ids=padded_ids)
        convolved = self._run(convolution.row_conv, tokens, self._weights[f"{name}.weight"], width=width)
        return Ragged(convolved, offsets, ids)

    def fold(self, maps: Ragged) -> Ragged:
        return maps._replace(rows=self._run(convolution.fold, maps.rows))

    def bias(self, maps: Ragged, name: str) -> Ragged:
        return maps._replace(rows=maps.rows + self._weights[f"{name}.bias"])

    def project(self, name: str, *parts: Ragged) -> Ragged:
        terms = (part._replace(rows=rows) for part, rows in zip(parts, self._products(parts, name, True), strict=True))
        return Ragged(reduce(add, map(self._tokens, terms)), parts[0].offsets)

    def scan(self, words: Ragged, name: str, reverse: bool = False, shifted: bool = False) -> Ragged:
        inputs = self._product(words.rows, f"{name}.input")
        states = self._scan(inputs, name, ids=words.token_ids, offsets=words.offsets, reverse=reverse, shifted=shifted)
        return Ragged(states, words.offsets)

    def kmax(self, maps: Ragged, top: int, layer: int = 1, layers: int = 1) -> Ragged:
        out_offsets = offsets_of(np.minimum(dynamic_k(np.diff(self._offsets), top, layer, layers), maps.lengths))
        return Ragged(self._run(k_max, self._tokens(maps), offsets=maps.offsets, out_offsets=out_offsets), out_offsets)

    def _reduce(self, maps: Ragged, reduction: Pool, offsets: np.ndarray) -> Any:
        """Pool the segments of tokens that `offsets` marks off."""
        segments = {"ids": maps.token_ids, "offsets": offsets}
        if reduction == "max":
            return self._run(pooling.segment_max, maps.rows, **segments)
        return self._run(pooling.segment_sum, maps.rows, **segments, average=reduction == "average")

    def local(self, maps: Ragged, reduction: Pool, size: int) -> Ragged:
        counts = -(-maps.lengths // size)
        run_indices, offsets = ragged_ranges(np.zeros_like(counts), counts)
        starts = maps.offsets[:-1].repeat(counts) + size * run_indices
        return Ragged(self._reduce(maps, reduction, np.append(starts, maps.offsets[-1])), offsets)

    def pool(self, maps: Ragged, reduction: Pool, segments: int = 1) -> Any:
        if segments == 1:
            return self._reduce(maps, reduction, maps.offsets)
        starts = maps.offsets[:-1, None] - (-maps.lengths[:, None] * np.arange(segments)) // segments
        return self._reduce(maps, reduction, np.append(starts, maps.offsets[-1])).reshape(len(starts), -1)

    def average(self, words: Ragged) -> Any:
        return self.pool(words, "average")

    def p_norm(self, maps: Ragged, power: float) -> Any:
        return self._run(pooling.p_norm, self._tokens(maps), offsets=maps.offsets, power=power)

    def _take(self, maps: Ragged, positions: np.ndarray) -> Any:
        """Concatenate each text's tokens at `positions`, of shape (texts, count), with zeros for those outside it."""
        inside = (positions >= 0) & (positions < maps.lengths[:, None])
        ids = np.append(maps.token_ids, np.int32(-1))[np.where(inside, maps.offsets[:-1, None] + positions, -1)]
        return self._run(convolution.gather, maps.rows, ids=ids.ravel()).reshape(len(ids), -1)

    def flatten(self, maps: Ragged, tokens: int) -> Any:
        return self._take(maps, np.arange(tokens))

    def last(self, states: Ragged) -> Any:
        return self._take(states, states.lengths[:, None] - 1)

    def tree(self, words: Ragged, compose: Callable[[Any], Any]) -> Any:
        return self._roots(self._tokens(words), self._depths, words.offsets, compose)

    def _entity_spans(self) -> np.ndarray:
        return np.asarray(self._integer_features(slice(4)))

    def distances(self, name: str, entity: int) -> Ragged:
        table, lengths = self._weights[name], np.diff(self._offsets)
        spans = self._entity_spans()[:, 2 * entity : 2 * entity + 2] + self._offsets[:-1, None]
        start, end = spans.repeat(lengths, axis=0).T
        ids = distances(np.arange(len(start)), start, end, len(table) // 2)
        return Ragged(table, self._offsets, ids.astype(np.int32))

    def regions(self, maps: Ragged, reduction: Pool, *names: str) -> Any:
        starts, ends = regions_of(np, names, self._entity_spans(), maps.lengths[:, None])
        tokens, offsets = ragged_ranges((starts + maps.offsets[:-1, None]).ravel(), (ends - starts).ravel())
        regions = Ragged(maps.rows, offsets, maps.token_ids[tokens])
        return self._reduce(regions, reduction, offsets).reshape(len(starts), -1)
