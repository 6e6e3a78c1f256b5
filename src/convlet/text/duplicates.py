"""Finding the texts that are copies of one another, in time linear in their tokens."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import kernel
from convlet.support.arrays import first_occurrences
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.text.keys import EMPTY_KEY, pair_key

_MOST_USES_OF_A_CODE = 10  # A number that is used more often may be what the label depends on.
_TOKENS_PER_BLANK = 5
_FEWEST_SLOT_BITS, _MOST_SLOT_BITS = 16, 24  # Among a few short texts, one collision would make a copy.
# A bigram in more texts than this is boilerplate, such as a signature, and no sign of a copy.
_BOILERPLATE_TEXTS, _BOILERPLATE_SHARE = 30, 0.05
# A text is a copy if it has this share of another's bigrams and they weigh as much as so many rare ones, or if it has
# all of them and they weigh half as much.
_LEAST_CONTAINED, _LEAST_RARE_BIGRAMS = 0.65, 3
_SHORT_TOKENS, _MOST_SHORT_CANDIDATES = 20, 4
_TEXTS, _FIRST, _MARK, _SHORT = range(4)  # The columns of a bigram's slot.
_DIGIT = re.compile(r"\d")


class Duplicates(NamedTuple):
    """Three groupings, each coarser than the one before. Each gives every text the index of one in its group.

    Attributes:
        equal: the same tokens.
        templates: the same but for numbers, or for a few words that occur nowhere else.
        near: also texts that hold most of a shorter one, as a reply holds what it quotes.
    """

    equal: np.ndarray
    templates: np.ndarray
    near: np.ndarray


@kernel
def _sign(ids: np.ndarray, offsets: np.ndarray, is_code: np.ndarray, is_unique: np.ndarray, out: np.ndarray) -> None:
    """Hash each text's tokens into `out[0]`, and with its codes and unique words blanked into `out[1]`."""
    for text in range(len(offsets) - 1):
        own, unique = ids[offsets[text] : offsets[text + 1]], 0
        for word in own:
            unique += is_unique[word] and not is_code[word]
        equal = template = EMPTY_KEY
        for word in own:
            is_blank = is_code[word] or (is_unique[word] and _TOKENS_PER_BLANK * unique <= len(own))
            key = np.uint64(word + 1)
            equal, template = pair_key(equal, key), pair_key(template, np.uint64(0) if is_blank else key)
        out[0, text], out[1, text] = equal, template


class _Bigrams(NamedTuple):
    """A hash table of the bigrams of a corpus.

    Attributes:
        slots: shape (slots, 4). For each bigram: how many texts have it, the first of them, a mark of the text being
            read, and one more than the latest short text of which it is the rarest.
        weights: a bigram's IDF by its number of texts, ending in the 0 of boilerplate.
    """

    ids: np.ndarray
    offsets: np.ndarray
    shift: np.uint64
    slots: np.ndarray
    weights: np.ndarray


@kernel
def _slot(table: _Bigrams, token: int) -> int:
    """The slot of the bigram that ends at `token`."""
    key = pair_key(pair_key(EMPTY_KEY, np.uint64(table.ids[token - 1])), np.uint64(table.ids[token]))
    return np.int64(key >> table.shift)  # type: ignore[return-value]


@kernel
def _weight(table: _Bigrams, slot: int) -> float:
    return table.weights[min(table.slots[slot, _TEXTS], len(table.weights) - 1)]


@kernel
def _count(table: _Bigrams, texts: np.ndarray) -> None:
    slots = table.slots
    for text in texts:
        for token in range(table.offsets[text] + 1, table.offsets[text + 1]):
            slot = _slot(table, token)
            if slots[slot, _TEXTS] == 0:
                slots[slot, _FIRST] = text
            if slots[slot, _MARK] != text + 1:
                slots[slot, _TEXTS] += 1
                slots[slot, _MARK] = text + 1


@kernel
def _shared_weight(table: _Bigrams, candidate: int, mark: int, least: float) -> float:
    """The weight of the candidate's bigrams that have the mark, or 0 if that does not make the marked text a copy."""
    shared, total, has_all = 0.0, 0.0, True
    for token in range(table.offsets[candidate] + 1, table.offsets[candidate + 1]):
        slot = _slot(table, token)
        is_shared = table.slots[slot, _MARK] == mark
        shared += _weight(table, slot) * is_shared
        total += _weight(table, slot)
        has_all &= is_shared
    return shared if shared >= (least / 2 if has_all else max(least, _LEAST_CONTAINED * total)) else 0.0


@kernel
def _link(
    table: _Bigrams, texts: np.ndarray, least: float, votes: np.ndarray, earlier: np.ndarray, groups: np.ndarray
) -> None:
    """Put each text in the group of the shorter one that it copies most.

    One candidate is the text that was first to have most of its bigrams. A short text is first in few, so it is listed
    under its rarest bigram, with `earlier` as the links. `texts` come from the shortest, so the work on each is linear
    in its length. `votes` is left zero.
    """
    slots = table.slots
    for text in texts:
        start, end, voted, rarest = table.offsets[text] + 1, table.offsets[text + 1], text, -1
        for token in range(start, end):
            slot = _slot(table, token)
            first, slots[slot, _MARK] = slots[slot, _FIRST], ~text
            if first != text:
                votes[first] += _weight(table, slot)
                voted = first if votes[first] > votes[voted] else voted
            if slots[slot, _TEXTS] > 1 and (rarest < 0 or slots[slot, _TEXTS] < slots[rarest, _TEXTS]):
                rarest = slot
        best = _shared_weight(table, voted, ~text, least) if voted != text else 0.0
        original = voted if best else text
        for token in range(start, end):
            slot = _slot(table, token)
            votes[slots[slot, _FIRST]], candidate = 0, slots[slot, _SHORT] - 1
            for _ in range(_MOST_SHORT_CANDIDATES):
                if candidate < 0:
                    break
                shared = _shared_weight(table, candidate, ~text, least)
                if shared > best:
                    best, original = shared, candidate
                candidate = earlier[candidate] - 1
        groups[text] = groups[original]
        if rarest >= 0 and end - start < _SHORT_TOKENS:
            earlier[text], slots[rarest, _SHORT] = slots[rarest, _SHORT], text + 1


def _near_groups(corpus: Corpus, templates: np.ndarray) -> np.ndarray:
    groups, lengths = np.arange(len(templates)), np.diff(corpus.offsets)
    texts = np.flatnonzero(templates == groups)
    texts = texts[np.argsort(lengths[texts], kind="stable")]
    bits = min(max(int(8 * lengths[texts].sum()).bit_length(), _FEWEST_SLOT_BITS), _MOST_SLOT_BITS)
    counts = np.arange(max(_BOILERPLATE_TEXTS, int(_BOILERPLATE_SHARE * len(texts))) + 1).clip(1)
    weights = np.append(np.log((len(texts) + 1) / counts).clip(0), 0).astype(np.float32)
    table = _Bigrams(corpus.ids, corpus.offsets, np.uint64(64 - bits), np.zeros((2**bits, 4), np.int32), weights)
    _count(table, texts)
    votes, earlier = np.zeros(len(groups), np.float32), np.zeros(len(groups), np.int32)
    _link(table, texts, max(_LEAST_RARE_BIGRAMS * float(weights[2]), 1.0), votes, earlier, groups)
    return groups[templates]


def find_duplicates(texts: Sequence[str]) -> Duplicates:
    corpus = Corpus.from_texts(texts, Alphabet.from_unicode())
    uses, signatures = corpus.counts(), np.empty((2, len(texts)), np.uint64)
    has_digit = np.fromiter((_DIGIT.search(word) is not None for word in corpus.words), bool, len(corpus.words))
    _sign(corpus.ids, corpus.offsets, has_digit & (uses <= _MOST_USES_OF_A_CODE), uses == 1, signatures)
    equal, templates = map(first_occurrences, signatures)
    return Duplicates(equal, templates, _near_groups(corpus, templates))
