"""Folding a token: its letter case, its compatibility forms and its combining marks, by an `Alphabet`'s tables."""

from typing import Any

import numpy as np

from convlet.kernels.jit import kernel
from convlet.text.alphabet import CODE_BITS, COMPOSES, EXPANDS, VALUE_SHIFT

Tables = tuple[np.ndarray, np.ndarray, np.ndarray]  # As `Alphabet.tables` gives them.


@kernel
def _compose(base: int, mark: int, compositions: np.ndarray) -> int:
    """Return the one character that `base` and `mark` make, or 0."""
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
def fold(token: np.ndarray, alphabet: Tables, letters: np.ndarray) -> int:
    """Write the folded form of `token` to `letters` and return its length."""
    characters, expansions, compositions = alphabet
    length = 0
    for code in token:
        entry: Any = characters[code]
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
