"""Match features say what the two texts of a pair have in common. Texts 2i and 2i + 1 are a pair.

None of them is learnt, so they are the same in training and in prediction.
"""

from typing import Any

import numpy as np

from convlet.kernels.jit import kernel, opaque
from convlet.text.keys import pair_key
from convlet.text.ngram_terms import START_KEY
from convlet.text.piece_table import Mixtures
from convlet.text.sequences import Sequences
from convlet.text.tokeniser import Tokens
from convlet.text.vocabulary import Vocabulary
from convlet.text.word_similarity import Buffers, Sources, buffers_for, compare_words

TEXTS_PER_PAIR = 4
MATCH_FEATURES = 36
_NGRAM_SIZES = 4  # From single words up.
_COMMON_WORDS = 2000  # Ranks past this say little, and an unseen word has none.
_IDF = (np.log(np.arange(_COMMON_WORDS + 1) + 2) / np.log(_COMMON_WORDS)).astype(np.float32)  # Estimated from ranks.

# The columns of a text's totals. The first count its unmatched n-grams of each size. A distance is an unmatched word's
# cosine distance from the nearest word of the other text, and in the next column from the nearest unmatched one.
_DISTANCE, _IDF_UNMATCHED, _IDF_DISTANCE, _LENGTH = 4, 6, 7, 9
_IDF_ALL, _UNMATCHED_NUMBERS, _MATCHED_NUMBERS = 10, 11, 12
_DIFFERENCED = [0, 1, 6, 7, 9, 10]  # The absolute differences of these features of the two texts are features too.

_ZERO, _NINE = ord("0"), ord("9")

Table = tuple[np.ndarray, np.ndarray, np.ndarray]
SequenceArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def _find_unmatched(keys: np.ndarray, first_length: int, table: Table, unmatched: np.ndarray) -> int:
    """Mark the keys that the other text lacks, where each matches at most one. Return how many the first text has.

    `table` is an open-addressing one: each slot's key, its count in each text, which is left zero, and each key's slot.
    """
    slot_keys, counts, slots = table
    mask = 255
    while mask < min(16 * len(keys), len(slot_keys) - 1):
        mask += mask + 1
    for token in range(len(keys)):
        slot, side = np.uint64(keys[token] >> np.uint64(32) & np.uint64(mask)), np.uint64(token >= first_length)
        while (counts[slot, 0] + counts[slot, 1] > 0) & (slot_keys[slot] != keys[token]):
            slot = slot + np.uint64(1) & np.uint64(mask)
        slot_keys[slot], slots[token] = keys[token], opaque(slot)
        counts[slot, side] += 1
    count = 0
    for token in range(len(keys) - 1, -1, -1):  # Backwards, since it is a word's last occurrences that are left over.
        slot, side = np.uint64(opaque(slots[np.uint64(token)])), np.uint64(token >= first_length)
        unmatched[np.uint64(token)] = is_extra = counts[slot, side] > counts[slot, side ^ np.uint64(1)]
        counts[slot, side] -= is_extra
        count += is_extra & (token < first_length)
    for slot in slots[: len(keys)]:
        counts[np.uint32(slot), 0] = counts[np.uint32(slot), 1] = 0
    return count


@kernel
def _count_unmatched(
    keys: np.ndarray, first_length: int, table: Table, ngrams: np.ndarray, unmatched: np.ndarray, totals: np.ndarray
) -> None:
    """Write the counts of one pair's unmatched n-grams to `totals`, and mark its unmatched words."""
    for token in range(len(keys)):
        ngrams[token] = keys[token]
    for size in range(_NGRAM_SIZES):
        for token in range(len(keys) - 1 if size else -1, -1, -1):
            is_first = (token == 0) | (token == first_length)
            shorter = START_KEY if is_first else ngrams[np.uint64(token - 1)]
            ngrams[np.uint64(token)] = pair_key(shorter, keys[np.uint64(token)])
        count = _find_unmatched(ngrams[: len(keys)], first_length, table, unmatched[min(size, 1)])
        totals[0, size], totals[1, size] = count, count + len(keys) - 2 * first_length


@kernel
def _add_totals(
    word: int, n_words: int, is_unmatched: bool, is_number: bool, distances: Any, totals: np.ndarray
) -> None:
    idf = _IDF[np.uint32(min(word, _COMMON_WORDS) if 0 <= word < n_words else _COMMON_WORDS)]
    totals[_IDF_ALL] += idf
    if is_unmatched:
        totals[_IDF_UNMATCHED] += idf
        for column in range(2):
            totals[_DISTANCE + column] += distances[column]
            totals[_IDF_DISTANCE + column] += idf * distances[column]
    if is_number:
        totals[_UNMATCHED_NUMBERS if is_unmatched else _MATCHED_NUMBERS] += 1


@kernel
def _match(
    texts: SequenceArrays,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    numbers: np.ndarray,
    sources: Sources,
    table: Table,
    ngrams: np.ndarray,
    unmatched: np.ndarray,
    distances: np.ndarray,
    buffers: Buffers,
    out: SequenceArrays,
    totals: np.ndarray,
    cosines: np.ndarray,
) -> None:
    (ids, keys, depths, offsets), size, n_words = texts, np.uint64(0), len(sources[0][0])
    for pair in range(len(cosines)):
        start, middle, end = offsets[2 * pair], offsets[2 * pair + 1], offsets[2 * pair + 2]
        _count_unmatched(keys[start:end], middle - start, table, ngrams, unmatched, totals[pair])
        compare_words(ids[start:end], middle - start, unmatched[0], sources, buffers, distances, cosines[pair])
        for text in range(TEXTS_PER_PAIR):
            side, is_whole = text % 2, text < 2
            first, last = np.uint64(offsets[2 * pair + side]), np.uint64(offsets[2 * pair + side + 1])
            totals[pair, side, _LENGTH] = last - first
            for token in range(first, last):
                word, index = ids[token], token - np.uint64(start)
                out[0][size], out[1][size], out[2][size] = word, keys[token], depths[token]
                size += np.uint64(is_whole | unmatched[0, index])
                if is_whole:
                    is_number = numbers[word] if word >= 0 else _ZERO <= letters[letter_offsets[~word]] <= _NINE
                    _add_totals(word, n_words, unmatched[0, index], is_number, distances[:, index], totals[pair, side])
            out[3][TEXTS_PER_PAIR * pair + text + 1] = size


class Matcher:
    """One thread's buffers for matching the pairs in `tokens`, whose unseen words are in `mixtures`."""

    def __init__(self, vocabulary: Vocabulary, tokens: Tokens, mixtures: Mixtures) -> None:
        words, size = vocabulary.pretrained, tokens.capacity
        pieces = (vocabulary.pieces.vectors, vocabulary.pieces.scales) if vocabulary.pieces else words[:]
        n_slots = 256 << (size // 128).bit_length()
        table = np.empty(n_slots, np.uint64), np.zeros((n_slots, 2), np.int32), np.empty(size, np.int32)
        by_token = np.empty(size, np.uint64), np.empty((2, size), bool), np.empty((2, size), np.float32)
        known = tokens.letters, tokens.letter_offsets, vocabulary.is_number, (words[:], pieces, mixtures[:])
        self._arguments = *known, table, *by_token, buffers_for(words.values.shape[1])

    def match(self, texts: Sequences, out: Sequences) -> np.ndarray:
        """Write four texts for each pair to `out`: its own two, and the words of each that the other lacks.

        Return the features, shape (n_pairs, `MATCH_FEATURES`). Each is of about unit size.
        """
        n_pairs = len(texts.offsets) // 2
        totals, cosines = np.zeros((n_pairs, 2, _MATCHED_NUMBERS + 1), np.float32), np.empty((n_pairs, 2), np.float32)
        _match(texts[:], *self._arguments, out[:], totals, cosines)
        fractions = (
            totals[..., :_IDF_UNMATCHED] / np.maximum(totals[..., _LENGTH, None], 1),
            totals[..., _IDF_UNMATCHED:_LENGTH] / np.maximum(totals[..., _IDF_ALL, None], 1e-6),
        )
        logs = np.log1p(totals[..., [_LENGTH, 0, _IDF_DISTANCE, _UNMATCHED_NUMBERS, _MATCHED_NUMBERS]])
        logs[..., 0] -= 2.5
        by_text = np.concatenate([*(3 * fraction - 1 for fraction in fractions), logs], axis=2)
        first, second = by_text[:, 0], by_text[:, 1]
        return np.hstack([first, second, 2 * abs(first - second)[:, _DIFFERENCED], 3 * cosines - 1.5])
