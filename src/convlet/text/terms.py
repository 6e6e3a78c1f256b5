"""The terms of the n-gram model: words, pairs of words, and the runs of letters inside a word."""

from collections.abc import Sequence

import numpy as np

from convlet.support.jit import kernel
from convlet.text.keys import expect, extend_key, find, first_slot, pair_key
from convlet.text.strings import code_points, lengths_of

# Runs of letters start from a key of their own, so that "ion" in a word and "ion" the word differ.
_RUN_KEY = np.uint64(0x13198A2E03707344)
START_KEY = np.uint64(0xA4093822299F31D0)  # Stands before a text's first word, to make a pair with it.
SHORTEST_RUN, LONGEST_RUN = 3, 5
RUNS_PER_LETTER = LONGEST_RUN - SHORTEST_RUN + 1
_EDGE = ord(" ")


@kernel
def run_keys(word: np.ndarray, keys: np.ndarray) -> int:
    """Write the key of each run of letters in `word`, with a space at each end of it. Return their number."""
    count = 0
    if len(word) > 1:  # A one-letter word's only run would repeat the word.
        for start in range(-1, len(word)):
            key = _RUN_KEY
            for position in range(start, min(start + LONGEST_RUN, len(word) + 1)):
                key = extend_key(key, word[position] if 0 <= position < len(word) else _EDGE)
                if position - start + 1 >= SHORTEST_RUN:
                    keys[count] = key
                    count += 1
    return count


@kernel
def _all_run_keys(letters: np.ndarray, lengths: np.ndarray, keys: np.ndarray, offsets: np.ndarray) -> None:
    start = offsets[0] = 0
    for word, length in enumerate(lengths):
        offsets[word + 1] = offsets[word] + run_keys(letters[start : start + length], keys[offsets[word] :])
        start += length


def runs_of(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The keys of each word's runs, end to end, and their offsets."""
    letters = code_points(words)
    keys, offsets = np.empty(len(letters) * RUNS_PER_LETTER, np.uint64), np.empty(len(words) + 1, np.int64)
    _all_run_keys(letters, lengths_of(words), keys, offsets)
    return keys[: offsets[-1]], offsets


@kernel
def count_terms(
    ids: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
    words: int,
    slots: np.ndarray,
    terms: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Write one text's distinct known words and pairs to `terms`, with their `counts`. Return their number.

    The first `words` words are terms, by their ids. A pair's term is `words` plus its place in `table`. `terms` and
    `counts` need two items per token, and `slots` sixteen.
    """
    previous = START_KEY
    for token in range(len(ids)):
        expect(table, pair_key(previous, keys[token]))
        previous = keys[token]
    found = 0
    previous = START_KEY
    for token in range(len(ids)):
        terms[found] = ids[token]
        found += 0 <= ids[token] < words
        pair = find(table, pair_key(previous, keys[token]))
        terms[found] = words + pair
        found += pair >= 0
        previous = keys[token]
    size = 1
    while size < 4 * found:
        size *= 2
    slots[:size] = -1
    distinct = 0
    for index in range(found):
        term = terms[index]
        slot = first_slot(extend_key(START_KEY, term), size - 1)
        while slots[slot] >= 0 and terms[slots[slot]] != term:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot] = distinct
            terms[distinct], counts[distinct] = term, 1
            distinct += 1
        else:
            counts[slots[slot]] += 1
    return distinct


@kernel
def damped(count: int) -> np.float32:
    """How much a term counts when it occurs `count` times."""
    return np.float32(1) if count == 1 else np.float32(1 + np.log(count))
