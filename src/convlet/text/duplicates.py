"""Duplicates and near-duplicates among texts are found in time linear in their tokens."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.support.arrays import first_occurrences
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.text.keys import EMPTY_KEY, pair_key
from convlet.text.records import cell_text

_MAX_IDENTIFIER_COUNT = 10  # A number that is used more often may be what the label depends on.
_TOKENS_PER_MASK = 5
_MIN_SLOT_BITS, _MAX_SLOT_BITS = 16, 24  # Among a few short texts, one collision would make a copy.
# A bigram in more texts than this is boilerplate, such as a signature, and no sign of a copy.
_BOILERPLATE_TEXTS, _BOILERPLATE_FRACTION = 30, 0.05
# A text is a copy if it has this fraction of another's bigrams and they weigh as much as so many rare ones, or if it
# has all of them and they weigh half as much.
_MIN_CONTAINED, _MIN_RARE_BIGRAMS = 0.65, 3
_SHORT_TOKENS, _MAX_SHORT_CANDIDATES = 20, 4
_N_TEXTS, _FIRST_TEXT, _STAMP, _SHORT_TEXT = range(4)  # These are the columns of a bigram's slot.
_DIGIT = re.compile(r"\d")


class Duplicates(NamedTuple):
    """Three groupings of shape (n_texts,), each coarser than the last. Each gives a text the index of one in its group.

    Attributes:
        equal: texts with the same tokens.
        templates: texts that differ only in numbers, or in a few words that occur nowhere else.
        near: also texts that hold most of a shorter one, as a reply holds what it quotes.
    """

    equal: np.ndarray
    templates: np.ndarray
    near: np.ndarray


@kernel
def _hash_texts(
    ids: np.ndarray, offsets: np.ndarray, is_identifier: np.ndarray, is_unique: np.ndarray, out: np.ndarray
) -> None:
    """Hash each text's tokens into `out[0]`, and with its identifiers and unique words masked into `out[1]`."""
    for text in range(len(offsets) - 1):
        words = ids[offsets[text] : offsets[text + 1]]
        n_unique = 0
        for word in words:
            n_unique += is_unique[word] and not is_identifier[word]
        equal = template = EMPTY_KEY
        for word in words:
            is_masked = is_identifier[word] or (is_unique[word] and _TOKENS_PER_MASK * n_unique <= len(words))
            key = np.uint64(word + 1)
            equal = pair_key(equal, key)
            template = pair_key(template, np.uint64(0) if is_masked else key)
        out[0, text], out[1, text] = equal, template


class _Bigrams(NamedTuple):
    """A hash table of the bigrams of a corpus.

    Attributes:
        slots: shape (n_slots, 4). For each bigram: how many texts have it, the first of them, a stamp of the text
            being read, and one more than the latest short text of which it is the rarest.
        weights: a bigram's IDF by its number of texts, ending in the 0 of boilerplate.
    """

    ids: np.ndarray
    offsets: np.ndarray
    shift: np.uint64
    slots: np.ndarray
    weights: np.ndarray


@kernel
def _slot(bigrams: _Bigrams, token: int) -> int:
    """Return the slot of the bigram that ends at `token`."""
    key = pair_key(pair_key(EMPTY_KEY, np.uint64(bigrams.ids[token - 1])), np.uint64(bigrams.ids[token]))
    return np.int64(key >> bigrams.shift)  # type: ignore[return-value]


@kernel
def _weight(bigrams: _Bigrams, slot: int) -> float:
    return bigrams.weights[min(bigrams.slots[slot, _N_TEXTS], len(bigrams.weights) - 1)]


@kernel
def _count_texts(bigrams: _Bigrams, texts: np.ndarray) -> None:
    slots = bigrams.slots
    for text in texts:
        for token in range(bigrams.offsets[text] + 1, bigrams.offsets[text + 1]):
            slot = _slot(bigrams, token)
            if slots[slot, _N_TEXTS] == 0:
                slots[slot, _FIRST_TEXT] = text
            if slots[slot, _STAMP] != text + 1:
                slots[slot, _N_TEXTS] += 1
                slots[slot, _STAMP] = text + 1


@kernel
def _shared_weight(bigrams: _Bigrams, candidate: int, stamp: int, min_weight: float) -> float:
    """Return the weight that the candidate shares with the stamped text, or 0 if that does not make it a copy."""
    shared, total, has_all = 0.0, 0.0, True
    for token in range(bigrams.offsets[candidate] + 1, bigrams.offsets[candidate + 1]):
        slot = _slot(bigrams, token)
        is_shared = bigrams.slots[slot, _STAMP] == stamp
        shared += _weight(bigrams, slot) * is_shared
        total += _weight(bigrams, slot)
        has_all &= is_shared
    return shared if shared >= (min_weight / 2 if has_all else max(min_weight, _MIN_CONTAINED * total)) else 0.0


@kernel
def _link(
    bigrams: _Bigrams, texts: np.ndarray, min_weight: float, votes: np.ndarray, previous: np.ndarray, groups: np.ndarray
) -> None:
    """Put each text in the group of the shorter one that it copies most.

    One candidate is the text that was first to have most of its bigrams. A short text is first in few, so it is put in
    a linked list under its rarest bigram, with `previous` as the links. `texts` start from the shortest, so the work on
    each is linear in its length. `votes` is left zero.
    """
    slots = bigrams.slots
    for text in texts:
        start, end = bigrams.offsets[text] + 1, bigrams.offsets[text + 1]
        most_voted, rarest = text, -1
        for token in range(start, end):
            slot = _slot(bigrams, token)
            first = slots[slot, _FIRST_TEXT]
            slots[slot, _STAMP] = ~text
            if first != text:
                votes[first] += _weight(bigrams, slot)
                most_voted = first if votes[first] > votes[most_voted] else most_voted
            if slots[slot, _N_TEXTS] > 1 and (rarest < 0 or slots[slot, _N_TEXTS] < slots[rarest, _N_TEXTS]):
                rarest = slot
        best = _shared_weight(bigrams, most_voted, ~text, min_weight) if most_voted != text else 0.0
        original = most_voted if best else text
        for token in range(start, end):
            slot = _slot(bigrams, token)
            votes[slots[slot, _FIRST_TEXT]] = 0
            candidate = slots[slot, _SHORT_TEXT] - 1
            for _ in range(_MAX_SHORT_CANDIDATES):
                if candidate < 0:
                    break
                shared = _shared_weight(bigrams, candidate, ~text, min_weight)
                if shared > best:
                    best, original = shared, candidate
                candidate = previous[candidate] - 1
        groups[text] = groups[original]
        if rarest >= 0 and end - start < _SHORT_TOKENS:
            previous[text] = slots[rarest, _SHORT_TEXT]
            slots[rarest, _SHORT_TEXT] = text + 1


def _near_groups(corpus: Corpus, templates: np.ndarray) -> np.ndarray:
    groups, lengths = np.arange(len(templates)), np.diff(corpus.offsets)
    texts = np.flatnonzero(templates == groups)
    texts = texts[np.argsort(lengths[texts], kind="stable")]
    bits = min(max(int(8 * lengths[texts].sum()).bit_length(), _MIN_SLOT_BITS), _MAX_SLOT_BITS)
    counts = np.arange(max(_BOILERPLATE_TEXTS, int(_BOILERPLATE_FRACTION * len(texts))) + 1).clip(1)
    weights = np.append(np.log((len(texts) + 1) / counts).clip(0), 0).astype(np.float32)
    bigrams = _Bigrams(corpus.ids, corpus.offsets, np.uint64(64 - bits), np.zeros((2**bits, 4), np.int32), weights)
    _count_texts(bigrams, texts)
    votes, previous = np.zeros(len(groups), np.float32), np.zeros(len(groups), np.int32)
    _link(bigrams, texts, max(_MIN_RARE_BIGRAMS * float(weights[2]), 1.0), votes, previous, groups)
    return groups[templates]


def find_duplicates(texts: Sequence[str]) -> Duplicates:
    corpus = Corpus.from_texts(texts, Alphabet.from_unicode())
    word_counts = corpus.counts()
    hashes = np.empty((2, len(texts)), np.uint64)
    has_digit = np.fromiter((_DIGIT.search(word) is not None for word in corpus.words), bool, len(corpus.words))
    _hash_texts(
        corpus.ids, corpus.offsets, has_digit & (word_counts <= _MAX_IDENTIFIER_COUNT), word_counts == 1, hashes
    )
    equal, templates = map(first_occurrences, hashes)
    return Duplicates(equal, templates, _near_groups(corpus, templates))


def duplicate_key(row: Any) -> Hashable:
    """Return a key that is equal for inputs that a model cannot tell apart, as it ignores case and spacing."""
    if isinstance(row, str):
        return " ".join(row.casefold().split())
    if isinstance(row, dict):
        return tuple(duplicate_key(cell_text(cell) or "") for cell in row.values())
    return (duplicate_key(row[0]), *map(tuple, row[1:3])) if len(row) > 2 else tuple(map(duplicate_key, row))
