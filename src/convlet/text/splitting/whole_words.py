"""Looking a word up in a table of whole words. One that is not there takes the entries of words that are spelled alike.

The first of these that the table has is used:

1. the word itself, or its shape if it is a number: 0000 for 1987;
2. another form of it: the commonest word with its longest prefix, if that leaves only a short ending;
3. the word that it is a typo of: the commonest that equals it once either or both have lost a letter;
4. its parts: the word with its longest prefix, and the longest word that it ends with, little of which may overlap.

That takes some tens of lookups for a word, so each rule makes them for a whole batch. The keys here are polynomial
hashes, which no model file holds: that of a deletion or a suffix follows from the prefixes' in one multiplication.
"""

from collections.abc import Sequence

import numpy as np

from convlet.kernels.jit import Step, bind, kernel, opaque, select
from convlet.support.arrays import offsets_of
from convlet.text.alphabet import FIRST_IDEOGRAPHIC
from convlet.text.boundaries import MAX_LETTERS
from convlet.text.keys import EMPTY_KEY, MULTIPLIER, factorise, find, find_each, key_table
from convlet.text.strings import code_points, lengths_of

MIN_STEM, MAX_ENDING = 4, 2
MIN_TYPO, TYPO_WORDS = 4, 20_000
MIN_PART = 3
_ZERO, _NINE = ord("0"), ord("9")
_NONE = -1

# The columns of a batch's results: a word's first and second row, and the size of its longest known prefix.
_FIRST, _SECOND, _STEM = range(3)


@kernel
def _extended(key: np.uint64, letter: int) -> np.uint64:
    return (key + np.uint64(letter)) * MULTIPLIER


@kernel
def _fill_prefix_keys(letters: np.ndarray, offsets: np.ndarray, keys: np.ndarray) -> None:
    """Write for each letter the key of its word up to there."""
    for word in range(len(offsets) - 1):
        key = EMPTY_KEY
        for position in range(offsets[word], offsets[word + 1]):
            keys[np.uint64(position)] = key = _extended(key, opaque(letters[np.uint64(position)]))


@kernel
def _fill_deletion_keys(prefixes: np.ndarray, keys: np.ndarray) -> None:
    """From the keys of a word's prefixes, write those of the word without each letter, and then its own."""
    whole, power = prefixes[-1], np.uint64(1)
    for position in range(len(prefixes) - 1, 0, -1):
        keys[np.uint64(position)] = whole + (prefixes[np.uint64(position - 1)] - prefixes[np.uint64(position)]) * power
        power = opaque(power * MULTIPLIER)
    keys[0], keys[len(prefixes)] = whole + (EMPTY_KEY - prefixes[0]) * power, whole


@kernel
def _fill_all_deletion_keys(prefixes: np.ndarray, offsets: np.ndarray, keys: np.ndarray) -> None:
    for word in range(len(offsets) - 1):
        _fill_deletion_keys(prefixes[offsets[word] : offsets[word + 1]], keys[offsets[word] + word :])


@kernel
def _word_row(value: int) -> int:
    """A value of the table of prefixes is twice a row, plus 1 if the prefix is that whole word."""
    return select(value & 1 != 0, np.int32(value >> 1), np.int32(_NONE))


@kernel
def _min_part(word: np.ndarray) -> int:
    return 1 if word[0] >= FIRST_IDEOGRAPHIC else MIN_PART


@kernel
def _by_prefix(word: np.ndarray, found: np.ndarray, table: np.ndarray, result: np.ndarray) -> bool:
    """Apply rules 1 and 2, given what was `found` for each prefix. Return whether they settle it."""
    result[_FIRST], result[_SECOND] = _word_row(found[-1]) if len(word) else _NONE, _NONE
    if result[_FIRST] != _NONE or not len(word):
        return True
    if _ZERO <= word[0] <= _NINE:
        key = EMPTY_KEY
        for letter in word:
            key = _extended(key, _ZERO if _ZERO <= letter <= _NINE else np.int64(letter))
        result[_FIRST] = _word_row(find(table, key))
        return True
    stem = 0
    for size in range(_min_part(word), len(word) + 1):
        stem = select(opaque(found[np.uint64(size - 1)]) >= 0, size, stem)
    result[_FIRST], result[_STEM] = found[stem - 1] >> 1 if stem else _NONE, stem
    return (word[0] < FIRST_IDEOGRAPHIC) & (stem >= max(MIN_STEM, len(word) - MAX_ENDING))


@kernel
def _look_up_all(
    prefix_table: np.ndarray,
    typo_table: np.ndarray,
    prefixes: np.ndarray,
    keys: np.ndarray,
    found: np.ndarray,
    pending: np.ndarray,
    results: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    n_words: int,
) -> None:
    """`pending` holds the words that no rule has settled yet, and `keys` what the next rule looks up for them."""
    _fill_prefix_keys(letters, letter_offsets[: n_words + 1], prefixes)
    find_each(prefix_table, prefixes[: letter_offsets[n_words]], found)
    n_pending = n_keys = 0
    for index in range(n_words):
        word = slice(letter_offsets[index], letter_offsets[index + 1])
        if not _by_prefix(letters[word], found[word], prefix_table, results[index]):
            _fill_deletion_keys(prefixes[word], keys[n_keys:])
            pending[n_pending] = index
            n_pending, n_keys = n_pending + 1, n_keys + word.stop - word.start + 1

    find_each(typo_table, keys[:n_keys], found)
    n_left = n_found = n_keys = 0
    for index in pending[:n_pending]:
        start, end, commonest = letter_offsets[index], letter_offsets[index + 1], np.uint32(_NONE)
        for row in found[n_found : n_found + end - start + 1]:
            commonest = min(commonest, np.uint32(opaque(row)))
        n_found += end - start + 1
        if (commonest != np.uint32(_NONE)) & (end - start >= MIN_TYPO) & (letters[start] < FIRST_IDEOGRAPHIC):
            results[index, _FIRST] = commonest
            continue
        min_size, power = _min_part(letters[start:end]), np.uint64(1)
        for size in range(1, min(end - start, end - start - results[index, _STEM] + min_size)):
            power = opaque(power * MULTIPLIER)
            keys[np.uint64(n_keys)] = prefixes[end - 1] + (EMPTY_KEY - prefixes[np.uint64(end - size - 1)]) * power
            n_keys += size >= min_size
        pending[n_left], results[index, _STEM] = index, n_keys  # From here on, where its suffixes' keys end.
        n_left += 1

    find_each(prefix_table, keys[:n_keys], found)
    n_found = 0
    for index in pending[:n_left]:
        longest = np.int32(_NONE)
        for value in found[n_found : results[index, _STEM]]:
            longest = select(_word_row(opaque(value)) != _NONE, np.int32(value >> 1), longest)
        results[index, _SECOND], n_found = longest, results[index, _STEM]

    count = np.uint64(0)
    for index in range(n_words):
        for row in results[index, _FIRST], results[index, _SECOND]:
            rows[count] = row
            count += np.uint64(row != _NONE)
        offsets[index + 1] = count


def _table_of(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of equal keys, the first counts. The others are dropped first, for a smaller table."""
    firsts = factorise(keys)[0]
    return key_table(keys[firsts], values[firsts])


class WholeWords:
    """The names are distinct, and the commonest come first."""

    def __init__(self, names: Sequence[str]) -> None:
        rows = np.flatnonzero(lengths := lengths_of(names))
        letters, lengths, offsets = code_points(names), lengths[rows], offsets_of(lengths[rows])
        _fill_prefix_keys(letters, offsets, prefixes := np.empty(len(letters), np.uint64))
        is_long = np.arange(len(letters)) - offsets[:-1].repeat(lengths) >= MIN_PART - 1
        values = np.append(2 * rows + 1, 2 * rows.repeat(lengths)[is_long])
        self._prefixes = _table_of(np.append(prefixes[offsets[1:] - 1], prefixes[is_long]), values)

        _fill_all_deletion_keys(prefixes, offsets, keys := np.empty(len(letters) + len(rows), np.uint64))
        is_kept = ((rows < TYPO_WORDS) & (lengths >= MIN_TYPO) & (lengths <= MAX_LETTERS)).repeat(lengths + 1)
        is_kept[offsets[1:] + np.arange(len(rows))] = True
        self._typos = _table_of(keys[is_kept], rows.repeat(lengths + 1)[is_kept])

    def step(self, *buffers: np.ndarray) -> Step:
        n_words, n_keys = len(buffers[1]), len(buffers[0]) + len(buffers[1])
        lookups = *np.empty((2, n_keys), np.uint64), np.empty(n_keys, np.int32)
        progress = np.empty(n_words, np.int64), np.empty((n_words, 3), np.int64)
        return bind(_look_up_all, self._prefixes, self._typos, *lookups, *progress, *buffers)
