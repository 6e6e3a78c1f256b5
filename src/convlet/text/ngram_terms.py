"""The terms of the n-gram model are words, word bigrams, and the character n-grams inside a word.

A record also has column terms: a word together with its column, in every column but the main one.
"""

from collections.abc import Sequence

import numpy as np

from convlet.kernels.jit import kernel, opaque, prefetch, select
from convlet.text.alphabet import FIRST_IDEOGRAPHIC
from convlet.text.keys import EMPTY_KEY, MULTIPLIER, extend_key, pair_key
from convlet.text.strings import code_points, lengths_of

# Character n-grams start from a key of their own, so that "ion" in a word and "ion" the word differ.
_CHAR_NGRAM_KEY = np.uint64(0x13198A2E03707344)
START_KEY = np.uint64(0xA4093822299F31D0)  # It makes a bigram with a text's first word.
CHAR_NGRAMS_PER_LETTER = 4
FIRST_MARKER, FIRST_BIN = 0xF0000, 0x100000  # The code points that stand for a record's columns, and for numbers.
NO_KEY = np.uint64(0)
_INVERSE_MULTIPLIER = np.uint64(pow(int(MULTIPLIER), -1, 2**64))
PREFETCH_DISTANCE = 64  # Terms.
_BOUNDARY = ord(" ")
_FIRST_SYLLABIC, _LAST_SYLLABIC = 0x0900, 0x17FF  # From Devanagari to Khmer.
_SUBLINEAR_TF = (1 + np.log(np.arange(32).clip(1))).astype(np.float32)

Tally = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def char_ngram_keys(word: np.ndarray, keys: np.ndarray) -> int:
    """Write the keys of the character 3- to 5-grams of `word`, with a space at each end. Return their number.

    Where a letter says more, shorter ones count too: 2-grams in the syllabic scripts of South Asia, South-East Asia and
    Ethiopia, and single characters in Chinese, Japanese and Korean.
    """
    size = len(word) * (len(word) > 1)  # A one-letter word's only n-gram would repeat the word.
    count = np.uint64(0)
    # These are the keys of the n-grams of each size that end at the previous letter.
    one = extend_key(_CHAR_NGRAM_KEY, _BOUNDARY)
    two = three = four = _CHAR_NGRAM_KEY
    for position in range(size + (size > 0)):
        letter = word[position] if position < size else _BOUNDARY
        five, four, three = extend_key(four, letter), extend_key(three, letter), extend_key(two, letter)
        two, one = extend_key(one, letter), extend_key(_CHAR_NGRAM_KEY, letter)
        keys[count], keys[count + np.uint64(1)], keys[count + np.uint64(2)] = three, four, five
        count += np.uint64(opaque(min(position, 3)))
    if len(word) and word[0] >= FIRST_IDEOGRAPHIC:
        for letter in word:
            keys[count] = extend_key(_CHAR_NGRAM_KEY, letter)
            count += np.uint64(1)
    elif size and _FIRST_SYLLABIC <= word[0] <= _LAST_SYLLABIC:
        for position in range(size + 1):
            first = extend_key(_CHAR_NGRAM_KEY, word[position - 1] if position else _BOUNDARY)
            keys[count] = extend_key(first, word[position] if position < size else _BOUNDARY)
            count += np.uint64(1)
    return np.int64(count)  # type: ignore[return-value]


@kernel
def _all_char_ngram_keys(letters: np.ndarray, lengths: np.ndarray, keys: np.ndarray, offsets: np.ndarray) -> None:
    start = offsets[0] = 0
    for word, length in enumerate(lengths):
        offsets[word + 1] = offsets[word] + char_ngram_keys(letters[start : start + length], keys[offsets[word] :])
        start += length


def char_ngrams_of(words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of each word's character n-grams, end to end, and their offsets."""
    letters = code_points(words)
    keys = np.empty(len(letters) * CHAR_NGRAMS_PER_LETTER, np.uint64)
    offsets = np.empty(len(words) + 1, np.int64)
    _all_char_ngram_keys(letters, lengths_of(words), keys, offsets)
    return keys[: offsets[-1]], offsets


@kernel
def extend_ngrams(shorter: np.ndarray, keys: np.ndarray, offsets: np.ndarray, longer: np.ndarray) -> None:
    """Extend by one word the n-gram that ends at each token. `shorter`, `keys` and `longer` have shape (n_tokens,)."""
    for token in range(1, offsets[-1]):
        longer[token] = pair_key(shorter[np.uint64(token - 1)], keys[token])
    for first in offsets[:-1]:
        if first < offsets[-1]:
            longer[first] = pair_key(START_KEY, keys[first])


@kernel
def column_keys(keys: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Write the key of each token's column term, or `NO_KEY`. `keys` and `out` have the shape (n_tokens,)."""
    for text in range(len(offsets) - 1):
        marker = NO_KEY
        for token in range(np.uint64(offsets[text]), np.uint64(offsets[text + 1])):
            code = opaque(keys[token] * _INVERSE_MULTIPLIER ^ EMPTY_KEY)  # That of a token of one character.
            is_reserved = code - np.uint64(FIRST_MARKER) < np.uint64(2 * (FIRST_BIN - FIRST_MARKER))
            marker = select(is_reserved, keys[token], marker)
            has_term = (marker != NO_KEY) & (not is_reserved)
            out[token] = select(has_term, pair_key(~marker, keys[token]), NO_KEY)


@kernel
def _sublinear_tf(count: int) -> np.float32:
    return _SUBLINEAR_TF[np.uint32(count)] if count < len(_SUBLINEAR_TF) else np.float32(1 + np.log(count))


@kernel
def _list_occurrences(
    ids: np.ndarray,
    offsets: np.ndarray,
    matches: np.ndarray,
    has_columns: bool,
    first_key: int,
    out: np.ndarray,
    ends: np.ndarray,
) -> None:
    """List the words, bigrams and column terms that have weights, and write where each text's end."""
    size, in_columns = np.uint64(0), matches[offsets[-1] :]
    for text in range(len(offsets) - 1):
        start, end = np.uint64(offsets[text]), np.uint64(offsets[text + 1])
        for token in range(start, end):
            out[size] = word = opaque(ids[token])
            size += np.uint64(np.uint32(word) < first_key)
            out[size] = first_key + matches[token]
            size += np.uint64(matches[token] >= 0)
        for token in range(start, end if has_columns else start):
            out[size] = first_key + in_columns[token]
            size += np.uint64(opaque(in_columns[token]) >= 0)
        ends[text] = size


@kernel
def count_terms(
    ids: np.ndarray,
    offsets: np.ndarray,
    matches: np.ndarray,
    match_offsets: np.ndarray,
    has_columns: bool,
    n_words: int,
    first_key: int,
    tally: Tally,
    term_offsets: np.ndarray,
) -> None:
    """List each text's distinct terms with their sublinear TF, in `tally` from `term_offsets[text]` on.

    The ids below `n_words` are terms, and so is `first_key` plus each of `matches` that is not -1. That array has each
    token's bigram, then each one's column term if the texts are records, and then the texts' character n-grams from
    `match_offsets[text]` on. Those last, and any other ids below `first_key`, are listed once for each occurrence.
    """
    counts, occurrences, terms, frequencies = tally
    # These are separate passes so that no counter's address depends on an earlier count, which would stall each load.
    _list_occurrences(ids, offsets, matches, has_columns, first_key, occurrences, term_offsets[1:])
    size = start = np.uint64(0)
    for text in range(len(offsets) - 1):
        end = np.uint64(term_offsets[text + 1])
        for index in range(start, end):
            prefetch(np.int64(counts.ctypes.data) + 4 * occurrences[index + np.uint64(PREFETCH_DISTANCE)])
            counts[np.uint32(opaque(occurrences[index]))] += 1
        for index in range(start, end):
            term = np.uint32(opaque(occurrences[index]))
            count = select(np.uint64(term - n_words) < np.uint64(first_key - n_words), np.int32(1), counts[term])
            terms[size], frequencies[size], counts[term] = term, _sublinear_tf(count), 0
            size += np.uint64(count > 0)
        for index in range(np.uint64(match_offsets[text]), np.uint64(match_offsets[text + 1])):
            terms[size], frequencies[size] = first_key + matches[index], 1
            size += np.uint64(opaque(matches[index]) >= 0)
        term_offsets[text + 1], start = size, end
    term_offsets[0] = 0


def empty_tally(n_terms: int, capacity: int) -> Tally:
    """Return buffers for `count_terms`: a counter for each term, the occurrences, and the listed terms and their TF."""
    size = capacity + PREFETCH_DISTANCE
    return np.zeros(n_terms, np.int32), np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
