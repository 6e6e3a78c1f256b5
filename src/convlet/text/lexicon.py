"""Joining adjacent tokens into the longest words of a lexicon, for scripts that are written without spaces."""

import numpy as np

from convlet.kernels.jit import kernel, select
from convlet.text.alphabet import EXPANDS, IS_PREFIX, IS_WORD, VALUE_SHIFT
from convlet.text.boundaries import MAX_TOKEN
from convlet.text.folding import Tables, fold
from convlet.text.keys import extend_key, find_each

Buffers = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def buffers_for(n_tokens: int) -> Buffers:
    return np.empty(n_tokens, np.uint64), *np.empty((3, n_tokens), np.int32)  # type: ignore[return-value]


@kernel
def join_words(
    lexicon: np.ndarray,
    buffers: Buffers,
    alphabet: Tables,
    codes: np.ndarray,
    entries: np.ndarray,
    letters: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    keys: np.ndarray,
) -> int:
    """Join the tokens that have these `keys`, in place, and return how many are left.

    A candidate word starts at every token. All grow by one token in each round, so that their lookups go together.
    """
    candidates, firsts, found, sizes = buffers
    for token in range(len(keys)):
        candidates[token], firsts[token], sizes[token] = keys[token], token, 1
    n_candidates, size = len(keys), 1
    while n_candidates:
        count = np.uint64(0)
        for index in range(n_candidates):
            first, key = np.uint32(firsts[index]), candidates[index]
            token = min(int(first) + size, len(keys) - 1)
            start, end = starts[np.uint64(token)], ends[np.uint64(token)]
            entry = entries[np.uint32(start)]
            is_adjacent = (first + size < len(keys)) & (start == ends[np.uint64(first + size - 1)])
            if is_adjacent & ((end - start > 1) | (entry & EXPANDS != 0)):
                for letter in letters[: fold(codes[start:end], alphabet, letters)]:
                    key = extend_key(key, letter)
            else:
                key = extend_key(key, entry >> VALUE_SHIFT)
            candidates[count], firsts[count] = key, first
            count += np.uint64(is_adjacent & (end - starts[first] <= MAX_TOKEN))
        find_each(lexicon, candidates[:count], found)
        n_candidates, size = 0, size + 1
        for index in range(np.int64(count)):
            first, key, kind = np.uint32(firsts[index]), candidates[index], max(found[index], 0)
            sizes[first] = select(kind & IS_WORD != 0, np.int32(size), sizes[first])
            keys[first] = select(kind & IS_WORD != 0, key, keys[first])
            candidates[np.uint64(n_candidates)], firsts[np.uint64(n_candidates)] = key, first
            n_candidates += kind & IS_PREFIX != 0
    n_words = first_token = np.uint64(0)
    while first_token < np.uint64(len(keys)):
        following = first_token + np.uint64(sizes[first_token])
        keys[n_words], starts[n_words] = keys[first_token], starts[first_token]
        ends[n_words] = ends[following - np.uint64(1)]
        n_words, first_token = n_words + np.uint64(1), following
    return np.int64(n_words)  # type: ignore[return-value]
