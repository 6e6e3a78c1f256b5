"""The terms of the n-gram model: words, pairs of words, and the runs of letters inside a word."""

from collections.abc import Sequence

import numpy as np

from convlet.kernels.jit import either, kernel, opaque
from convlet.text.keys import extend_key, pair_key
from convlet.text.strings import code_points, lengths_of

# Runs of letters start from a key of their own, so that "ion" in a word and "ion" the word differ.
_RUN_KEY = np.uint64(0x13198A2E03707344)
START_KEY = np.uint64(0xA4093822299F31D0)  # Stands before a text's first word, to make a pair with it.
CHAR_NGRAMS_PER_LETTER = 3
_EDGE = ord(" ")
_DAMPED = (1 + np.log(np.arange(32).clip(1))).astype(np.float32)


@kernel
def char_ngram_keys(word: np.ndarray, keys: np.ndarray) -> int:
    """Write the key of each run of 3 to 5 letters in `word` with a space at each end. Return their number."""
    size = len(word) * (len(word) > 1)  # A one-letter word's only run would repeat the word.
    count, before, two = np.uint64(0), extend_key(_RUN_KEY, _EDGE), _RUN_KEY
    three = four = _RUN_KEY  # Those that end at the letter before.
    for position in range(size + (size > 0)):
        letter = word[position] if position < size else _EDGE
        five, four, three = extend_key(four, letter), extend_key(three, letter), extend_key(two, letter)
        two, before = extend_key(before, letter), extend_key(_RUN_KEY, letter)
        keys[count], keys[count + np.uint64(1)], keys[count + np.uint64(2)] = three, four, five
        count += np.uint64(opaque(min(position, CHAR_NGRAMS_PER_LETTER)))
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _all_char_ngram_keys(letters: np.ndarray, lengths: np.ndarray, keys: np.ndarray, offsets: np.ndarray) -> None:
    start = offsets[0] = 0
    for word, length in enumerate(lengths):
        offsets[word + 1] = offsets[word] + char_ngram_keys(letters[start : start + length], keys[offsets[word] :])
        start += length


def char_ngrams_of(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The keys of each word's runs, end to end, and their offsets."""
    letters = code_points(words)
    keys, offsets = np.empty(len(letters) * CHAR_NGRAMS_PER_LETTER, np.uint64), np.empty(len(words) + 1, np.int64)
    _all_char_ngram_keys(letters, lengths_of(words), keys, offsets)
    return keys[: offsets[-1]], offsets


@kernel
def extend_ngrams(shorter: np.ndarray, keys: np.ndarray, offsets: np.ndarray, longer: np.ndarray) -> None:
    """From the keys of the n-grams that end at each token, and of the tokens, to those of n-grams one word longer."""
    for token in range(1, offsets[-1]):
        longer[token] = pair_key(shorter[np.uint64(token - 1)], keys[token])
    for first in offsets[:-1]:
        if first < offsets[-1]:
            longer[first] = pair_key(START_KEY, keys[first])


@kernel
def count_terms(
    ids: np.ndarray, pairs: np.ndarray, words: int, tally: np.ndarray, terms: np.ndarray, amounts: np.ndarray
) -> int:
    """Write one text's distinct known words and pairs to `terms`, and their damped counts. Return their number.

    The first `words` words are terms, by their ids. A pair's term is `words` plus its number in `pairs`, which has -1
    for an unknown one. `tally` has a zero for each term and one more, and is left so. `terms` needs two items a token.
    """
    found, none = np.uint64(0), len(tally) - 1
    tally[none] = 1
    for token in range(len(ids)):
        word, pair = np.int64(ids[token]), np.int64(pairs[token])
        for term, is_known in (word, np.uint64(word) < np.uint64(words)), (words + pair, pair >= 0):
            slot = np.uint64(either(is_known, term, none))
            terms[found] = slot
            found += np.uint64(tally[slot] == 0)
            tally[slot] += 1
    for place in range(found):
        count = opaque(tally[np.uint32(terms[place])])
        amounts[place] = _DAMPED[np.uint32(count)] if count < len(_DAMPED) else 1 + np.log(count)
        tally[np.uint32(terms[place])] = 0
    return np.int64(found)  # type: ignore[return-value]
