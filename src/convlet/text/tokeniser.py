"""Splitting texts into tokens, in any script."""

from collections.abc import Sequence

import numpy as np

from convlet.support.arrays import offsets_of
from convlet.support.jit import kernel
from convlet.text.alphabet import (
    CODE_BITS,
    COMPOSES,
    EXPANDS,
    KIND_MASK,
    LETTER,
    MARK,
    MAX_FOLD,
    SPACE,
    VALUE_SHIFT,
    Alphabet,
)
from convlet.text.keys import EMPTY_KEY, extend_key, find, key_of, key_table
from convlet.text.strings import code_points, lengths_of, strings_of

# A longer run of letters becomes several tokens. That bounds the work per token and loses nothing.
MAX_TOKEN = 40
MAX_LETTERS = MAX_TOKEN * MAX_FOLD


@kernel
def _compose(base: int, mark: int, compositions: np.ndarray) -> int:
    """The one character that `base` and `mark` make, or 0."""
    # Hangul's 11,172 syllables follow a formula (The Unicode Standard, section 3.12).
    if 0x1100 <= base < 0x1113 and 0x1161 <= mark < 0x1176:
        return 0xAC00 + ((base - 0x1100) * 21 + mark - 0x1161) * 28
    if 0xAC00 <= base < 0xD7A4 and (base - 0xAC00) % 28 == 0 and 0x11A8 <= mark < 0x11C3:
        return base + mark - 0x11A7
    pair = base << CODE_BITS | mark
    low, high = 0, len(compositions)
    while low < high:
        middle = (low + high) // 2
        if compositions[middle] >> CODE_BITS < pair:
            low = middle + 1
        else:
            high = middle
    if low < len(compositions) and compositions[low] >> CODE_BITS == pair:
        return compositions[low] - (pair << CODE_BITS)
    return 0


@kernel
def _fold(
    token: np.ndarray, characters: np.ndarray, expansions: np.ndarray, compositions: np.ndarray, letters: np.ndarray
) -> int:
    """Write the folded form of `token` to `letters` and return its length."""
    length = 0
    for code in token:
        entry = characters[code]
        value = entry >> VALUE_SHIFT
        if entry & EXPANDS:
            for letter in expansions[value]:
                if letter:
                    letters[length] = letter
                    length += 1
            continue
        composed = _compose(letters[length - 1], value, compositions) if entry & COMPOSES and length else 0
        if composed:
            letters[length - 1] = composed
        else:
            letters[length] = value
            length += 1
    return length


@kernel
def _scan(
    codes: np.ndarray,
    lengths: np.ndarray,
    characters: np.ndarray,
    expansions: np.ndarray,
    compositions: np.ndarray,
    words: np.ndarray,
    keys: np.ndarray,
    fields: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, int, int]:
    """Fill `keys`, `fields` and `offsets`, and return `count`, `unseen` and `empty`. See `Tokens`."""
    ids, starts, ends = fields[0], fields[1], fields[2]
    letters = ids[len(codes) :].view(np.uint32)
    count = position = empty = 0
    offsets[0] = 0
    for text, length in enumerate(lengths):
        end = position + length
        while position < end:
            start = position
            flags = characters[codes[np.uint64(position)]]
            position += 1
            kind = flags & KIND_MASK
            if kind in (SPACE, MARK):
                continue
            key = extend_key(EMPTY_KEY, flags >> VALUE_SHIFT)
            joins = LETTER if kind == LETTER else MARK
            limit = min(end, start + MAX_TOKEN)
            while position < limit:
                entry = characters[codes[np.uint64(position)]]
                if entry & KIND_MASK < joins:
                    break
                key = extend_key(key, entry >> VALUE_SHIFT)
                flags |= entry
                position += 1
            if flags & (EXPANDS | COMPOSES):
                key = key_of(letters, 0, _fold(codes[start:position], characters, expansions, compositions, letters))
            keys[count], starts[count], ends[count] = key, start, position
            count += 1
        offsets[text + 1] = count
        empty += offsets[text] == count
    # A loop of its own lets the processor overlap the cache misses of many look-ups.
    unseen = 0
    for token in range(count):
        word = find(words, keys[token])
        ids[token] = word if word >= 0 else ~unseen
        unseen += word < 0
    return count, unseen, empty


@kernel
def _spell(
    codes: np.ndarray,
    fields: np.ndarray,
    chosen: np.ndarray,
    characters: np.ndarray,
    expansions: np.ndarray,
    compositions: np.ndarray,
    letters: np.ndarray,
    offsets: np.ndarray,
) -> None:
    offsets[0] = 0
    for index, token in enumerate(chosen):
        original = codes[fields[1, token] : fields[2, token]]
        length = _fold(original, characters, expansions, compositions, letters[offsets[index] :])
        offsets[index + 1] = offsets[index] + length


class Tokens:
    """A batch of texts as flat arrays. Text i owns tokens `offsets[i]:offsets[i + 1]`.

    The arrays have room for one token per character, so only their first `count` items mean anything.

    Attributes:
        codes: the characters of all texts, end to end.
        keys: the key of each folded token.
        fields: three rows, which are each token's id, and its start and end in `codes`.
        ids: a token's place in the word table. The k-th token that is not in it has the id `~k`.
        unseen: how many tokens are not in the word table.
        empty: how many texts have no token.
    """

    __slots__ = ("_tables", "_unseen_letters", "codes", "count", "empty", "fields", "ids", "keys", "offsets", "unseen")

    def __init__(self, texts: Sequence[str], lengths: np.ndarray, alphabet: Alphabet, words: np.ndarray) -> None:
        self.codes = codes = code_points(texts)
        self.keys = keys = np.empty(len(codes), np.uint64)
        self.fields = fields = np.empty((3, len(codes) + MAX_LETTERS), np.int32)
        self.offsets = offsets = np.empty(len(texts) + 1, np.int64)
        self.ids = fields[0]
        self._tables = characters, expansions, compositions = alphabet.tables
        self._unseen_letters: tuple[np.ndarray, np.ndarray] | None = None
        self.count, self.unseen, self.empty = _scan(
            codes, lengths, characters, expansions, compositions, words, keys, fields, offsets
        )

    def spell(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The folded letters of distinct chosen tokens, flat, and their offsets."""
        letters = np.empty(min(len(chosen) * MAX_LETTERS, len(self.codes) * MAX_FOLD), np.uint32)
        offsets = np.empty(len(chosen) + 1, np.int64)
        _spell(self.codes, self.fields, chosen, *self._tables, letters, offsets)
        return letters, offsets

    def spell_unseen(self) -> tuple[np.ndarray, np.ndarray]:
        if self._unseen_letters is None:
            self._unseen_letters = self.spell((self.ids[: self.count] < 0).nonzero()[0])
        return self._unseen_letters


def scan(texts: Sequence[str], alphabet: Alphabet) -> Tokens:
    """Tokenise without a word table."""
    return Tokens(texts, lengths_of(texts), alphabet, key_table(np.empty(0, np.uint64)))


def tokenise(texts: Sequence[str], alphabet: Alphabet) -> list[list[tuple[str, int, int]]]:
    """For each text, its tokens as (folded token, start, end), with spans in the original text."""
    tokens = scan(texts, alphabet)
    words = strings_of(*tokens.spell_unseen())
    starts, ends = tokens.fields[1:, : len(words)].tolist()
    origins, offsets = offsets_of(lengths_of(texts)).tolist(), tokens.offsets.tolist()
    return [
        [(words[token], starts[token] - origin, ends[token] - origin) for token in range(first, last)]
        for origin, first, last in zip(origins, offsets, offsets[1:], strict=False)
    ]
