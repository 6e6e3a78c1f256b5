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

# The columns of a batch's progress. By word: its two rows, and the size of its longest known prefix. Then a list of the
# words that no rule has settled yet, with where each one's keys end.
_FIRST, _SECOND, _STEM, _PENDING, _KEYS_END = range(5)


@kernel
def _extended(key: np.uint64, letter: int) -> np.uint64:
    return (key + np.uint64(letter)) * MULTIPLIER


@kernel
def _fill_prefix_keys(letters: np.ndarray, offsets: np.ndarray, keys: np.ndarray, n_words: int) -> None:
    """Write for each letter the key of its word up to there."""
    for word in range(n_words):
        key = EMPTY_KEY
        for position in range(offsets[word], offsets[word + 1]):
            keys[np.uint64(position)] = key = _extended(key, opaque(letters[np.uint64(position)]))


@kernel
def _append_deletion_keys(prefixes: np.ndarray, start: int, end: int, keys: np.ndarray, count: int) -> int:
    """From the keys of a word's prefixes, append those of the word without each letter, and then its own."""
    whole, power = prefixes[np.uint64(end - 1)], np.uint64(1)
    for position in range(end - 1, start - 1, -1):
        before = prefixes[np.uint64(position - 1)] if position > start else EMPTY_KEY
        keys[np.uint64(count + position - start)] = whole + (before - prefixes[np.uint64(position)]) * power
        power = opaque(power * MULTIPLIER)
    keys[np.uint64(count + end - start)] = whole
    return count + end - start + 1


@kernel
def _fill_keys(letters: np.ndarray, offsets: np.ndarray, prefixes: np.ndarray, deletions: np.ndarray) -> None:
    _fill_prefix_keys(letters, offsets, prefixes, len(offsets) - 1)
    for word in range(len(offsets) - 1):
        _append_deletion_keys(prefixes, offsets[word], offsets[word + 1], deletions, offsets[word] + word)


@kernel
def _word_row(value: int) -> int:
    """A value of the table of prefixes is twice a row, plus 1 if the prefix is that whole word."""
    return select(value & 1 != 0, np.int32(value >> 1), np.int32(_NONE))


@kernel
def _by_prefix(letters: np.ndarray, start: int, end: int, found: np.ndarray, table: np.ndarray) -> tuple[int, int]:
    """Apply rules 1 and 2, given what was `found` for each prefix.

    Return a row and, unless that settles it, the size of the longest known prefix. Otherwise the size is -1.
    """
    if start == end:
        return _NONE, -1
    if _word_row(found[end - 1]) != _NONE:
        return _word_row(found[end - 1]), -1
    if _ZERO <= letters[start] <= _NINE:
        key = EMPTY_KEY
        for position in range(start, end):
            letter = int(opaque(letters[np.uint64(position)]))
            key = _extended(key, _ZERO if _ZERO <= letter <= _NINE else letter)
        return _word_row(find(table, key)), -1
    stem, is_ideographic = 0, letters[start] >= FIRST_IDEOGRAPHIC
    for size in range(1 if is_ideographic else MIN_PART, end - start + 1):
        stem = select(opaque(found[np.uint64(start + size - 1)]) >= 0, size, stem)
    is_settled = (not is_ideographic) & (stem >= MIN_STEM) & (stem >= end - start - MAX_ENDING)
    return found[start + stem - 1] >> 1 if stem else _NONE, -1 if is_settled else stem


@kernel
def _look_up_all(
    prefix_table: np.ndarray,
    typo_table: np.ndarray,
    prefixes: np.ndarray,
    keys: np.ndarray,
    found: np.ndarray,
    progress: np.ndarray,
    letters: np.ndarray,
    letter_offsets: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    n_words: int,
) -> None:
    """`keys` takes what the next rule looks up, for the words that are still pending."""
    _fill_prefix_keys(letters, letter_offsets, prefixes, n_words)
    find_each(prefix_table, prefixes[: letter_offsets[n_words]], found)
    n_pending = n_keys = 0
    for word in range(n_words):
        start, end = letter_offsets[word], letter_offsets[word + 1]
        progress[word, _FIRST], stem = _by_prefix(letters, start, end, found, prefix_table)
        progress[word, _SECOND], progress[word, _STEM] = _NONE, stem
        if stem >= 0:
            progress[n_pending, _PENDING] = word
            n_pending, n_keys = n_pending + 1, _append_deletion_keys(prefixes, start, end, keys, n_keys)

    find_each(typo_table, keys[:n_keys], found)
    n_left = n_read = n_keys = 0
    for index in range(n_pending):
        word, commonest = progress[index, _PENDING], np.uint32(_NONE)
        start, end = letter_offsets[word], letter_offsets[word + 1]
        for position in range(n_read, n_read + end - start + 1):
            commonest = min(commonest, np.uint32(opaque(found[np.uint64(position)])))
        n_read, is_ideographic = n_read + end - start + 1, letters[start] >= FIRST_IDEOGRAPHIC
        if (commonest != np.uint32(_NONE)) & (end - start >= MIN_TYPO) & (not is_ideographic):
            progress[word, _FIRST] = commonest
            continue
        min_size, power = 1 if is_ideographic else MIN_PART, np.uint64(1)
        for size in range(1, end - start - max(0, progress[word, _STEM] - min_size)):
            power = opaque(power * MULTIPLIER)
            keys[np.uint64(n_keys)] = prefixes[end - 1] + (EMPTY_KEY - prefixes[np.uint64(end - size - 1)]) * power
            n_keys += size >= min_size
        progress[n_left, _PENDING], progress[n_left, _KEYS_END] = word, n_keys
        n_left += 1

    find_each(prefix_table, keys[:n_keys], found)
    n_read = 0
    for index in range(n_left):
        longest = np.int32(_NONE)
        for position in range(n_read, progress[index, _KEYS_END]):
            row = _word_row(opaque(found[np.uint64(position)]))
            longest = select(row != _NONE, row, longest)
        progress[np.uint64(progress[index, _PENDING]), _SECOND], n_read = longest, progress[index, _KEYS_END]

    count = np.uint64(0)
    for word in range(n_words):
        for column in range(_FIRST, _SECOND + 1):
            rows[count] = opaque(progress[word, column])
            count += np.uint64(progress[word, column] != _NONE)
        offsets[word + 1] = count


def _table_of(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of equal keys, the first counts. The others are dropped first, for a smaller table."""
    firsts = factorise(keys)[0]
    return key_table(keys[firsts], values[firsts])


class WholeWords:
    """The names are distinct, and the commonest come first."""

    def __init__(self, names: Sequence[str]) -> None:
        rows = np.flatnonzero(lengths := lengths_of(names))
        letters, lengths, offsets = code_points(names), lengths[rows], offsets_of(lengths[rows])
        prefixes, keys = np.empty(len(letters), np.uint64), np.empty(len(letters) + len(rows), np.uint64)
        _fill_keys(letters, offsets, prefixes, keys)
        is_long = np.arange(len(letters)) - offsets[:-1].repeat(lengths) >= MIN_PART - 1
        values = np.append(2 * rows + 1, 2 * rows.repeat(lengths)[is_long])
        self._prefixes = _table_of(np.append(prefixes[offsets[1:] - 1], prefixes[is_long]), values)

        is_kept = ((rows < TYPO_WORDS) & (lengths >= MIN_TYPO) & (lengths <= MAX_LETTERS)).repeat(lengths + 1)
        is_kept[offsets[1:] + np.arange(len(rows))] = True
        self._typos = _table_of(keys[is_kept], rows.repeat(lengths + 1)[is_kept])

    def step(self, *buffers: np.ndarray) -> Step:
        n_words, n_keys = len(buffers[1]), len(buffers[0]) + len(buffers[1])
        lookups = *np.empty((2, n_keys), np.uint64), np.empty(n_keys, np.int32)
        progress = np.empty((n_words, _KEYS_END + 1), np.int64)
        return bind(_look_up_all, self._prefixes, self._typos, *lookups, progress, *buffers)
