"""Cutting a batch into one shard per thread, each with its own numbering of its distinct words."""

from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.support.arrays import ragged_ranges, select_ragged
from convlet.text.corpus import Corpus

_NO_DEPTHS = np.empty(0, np.int32)


class Shard(NamedTuple):
    rows: np.ndarray  # Rows of the corpus.
    words: np.ndarray  # The distinct words, by their corpus ids.
    ids: np.ndarray  # Tokens, as indices into `words`.
    offsets: np.ndarray
    depths: np.ndarray
    row_features: np.ndarray | None
    bags: np.ndarray | None  # The offsets of each row's texts.


class ShardedBatch(NamedTuple):
    shards: list[Shard]
    words: np.ndarray  # The distinct words of all shards.
    indices: np.ndarray  # (words, shards): where a shard has that word, or -1.


@kernel
def _gather(
    corpus_ids: np.ndarray,
    corpus_offsets: np.ndarray,
    rows: np.ndarray,
    shard: int,
    slots: np.ndarray,
    batch_words: np.ndarray,
    indices: np.ndarray,
    n_known: int,
    words: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, int, int]:
    """Fill one shard and extend the batch's `n_known` words. `slots` maps a corpus id to its index in the batch."""
    distinct = tokens = offsets[0] = 0
    for index, row in enumerate(rows):
        for word in corpus_ids[corpus_offsets[row] : corpus_offsets[row + 1]]:
            slot = slots[word]
            if slot >= n_known or batch_words[slot] != word:  # Left over from an earlier batch.
                slot = slots[word] = n_known
                batch_words[slot] = word
                indices[slot][:] = -1
                n_known += 1
            if indices[slot, shard] < 0:
                indices[slot, shard] = distinct
                words[distinct] = word
                distinct += 1
            ids[tokens] = indices[slot, shard]
            tokens += 1
        offsets[index + 1] = tokens
    return n_known, distinct, tokens


class Sharder:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus, self._lengths = corpus, corpus.lengths
        self._slots = np.zeros(corpus.size, np.int64)

    def cut(self, rows: np.ndarray, count: int) -> ShardedBatch:
        corpus, lengths = self._corpus, self._lengths[rows]
        capacity = int(lengths.sum())
        if count > 1:  # Dealing the texts out in order of length gives the shards about equal work.
            rows = rows[lengths.argsort(kind="stable")]
        batch_words, indices = np.empty(capacity, np.int64), np.empty((capacity, count), np.int64)
        shards, n_known = [], 0
        for shard in range(count):
            part = rows[shard::count].copy()
            inputs, bags = part, None
            if corpus.bags is not None:
                inputs, bags = ragged_ranges(corpus.bags[part], corpus.bags[part + 1] - corpus.bags[part])
            texts = inputs if corpus.per_row == 1 else (corpus.per_row * part[:, None] + range(corpus.per_row)).ravel()
            words, ids, offsets = (
                np.empty(capacity, np.int64),
                np.empty(capacity, np.int32),
                np.empty(len(texts) + 1, np.int64),
            )
            n_known, distinct, tokens = _gather(
                corpus.ids,
                corpus.offsets,
                texts,
                shard,
                self._slots,
                batch_words,
                indices,
                n_known,
                words,
                ids,
                offsets,
            )
            depths = _NO_DEPTHS if corpus.depths is None else select_ragged(corpus.depths, corpus.offsets, texts)[0]
            row_features = None if corpus.row_features is None else corpus.row_features[inputs]
            shards.append(Shard(part, words[:distinct], ids[:tokens], offsets, depths, row_features, bags))
        return ShardedBatch(shards, batch_words[:n_known], indices[:n_known])
