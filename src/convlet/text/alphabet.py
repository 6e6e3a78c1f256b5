"""An alphabet says what class each character has and what it folds to.

These rules are all the cleaning that convlet does. They are derived from Python's Unicode data in `fit` and stored in
the model, so a model reads text the same way under any later Python.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain

import numpy as np

from convlet.support.arrays import Arrays, checked, pack_strings, require, unpack_strings
from convlet.text.keys import find_all, key_table, keys_of, prefix_keys

# A character has one of four classes. Spaces separate tokens, adjacent letters form one token, a single is a token
# by itself, and a mark joins whatever is before it.
SPACE, SINGLE, LETTER, MARK = range(4)
MAX_FOLD = 4

# An entry of the character table is `value << VALUE_SHIFT | flags | class`. The value is the folded character.
CLASS_MASK = 3
EXPANDS = 4  # The value is a row of the expansions instead.
COMPOSES = 8  # The character may merge with the one before it.
VALUE_SHIFT = 4
CODE_BITS = 21
FIRST_UNSPACED = 0x0E00  # No script before Thai is written without spaces.
FIRST_IDEOGRAPHIC = 0x2E80  # From here on, a single letter can be a word.
IS_WORD, IS_PREFIX = 1, 2

_CODE_POINTS = 0x110000
_UNSPACED = re.compile(
    "(CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|HALFWIDTH|HANGUL|BOPOMOFO|YI|THAI|LAO|KHMER|MYANMAR|TAI|NEW TAI|TANGUT)\\b"
)
_HANGUL_VOWELS_AND_FINALS = range(0x1161, 0x11C3)
_SKIN_TONES = range(0x1F3FB, 0x1F400)
_ZERO_WIDTH_SPACE = "\u200b"
# Keyboards and word processors swap these freely, and Unicode's own folding leaves them apart.
_LOOK_ALIKES = {"‘": "'", "’": "'", "“": '"', "”": '"', "İ": "i"}
# Forms that a language's writers treat as one letter. Capitals lose the Turkish dot and the Greek accents, Russians
# mostly write ё as е, Romanian has two encodings of its comma, and Arabic and Persian keyboards differ.
_VARIANTS = str.maketrans("ıάέήίόύώϊϋΐΰёѐѝşţأإآٱىیكۀة", "iαεηιουωιυιυееиșțااااييکهه")
# The marks that most writers of Hebrew and Arabic leave out, and the stroke that only stretches an Arabic word.
_OPTIONAL = re.compile("[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u0652\u0670]")
_DOTTED_I = "i\u0307i"  # What lower-casing makes of İ, as a composition.


def _fold(character: str) -> str:
    if unicodedata.category(character) == "Cf" or "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return ""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", character).casefold())
    if len(folded) > MAX_FOLD or " " in folded:
        return character
    if unicodedata.category(character) == "Nd":
        return str(unicodedata.decimal(character))
    return _OPTIONAL.sub("", _LOOK_ALIKES.get(character, folded).translate(_VARIANTS))


def _class_of(character: str, folded: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "Z" or category in ("Cc", "Cs") or character == _ZERO_WIDTH_SPACE:
        return SPACE
    if not folded or unicodedata.category(folded[0])[0] == "M":
        return MARK
    if ord(character) in _HANGUL_VOWELS_AND_FINALS or ord(character) in _SKIN_TONES:
        return MARK
    if category == "Nd" or (category[0] in "LN" and not _UNSPACED.match(unicodedata.name(character, "CJK"))):
        return LETTER
    return SINGLE


def is_unspaced(token: str) -> bool:
    """Return whether a token starts with a letter of a script whose words are not set apart by spaces."""
    return ord(token[0]) >= FIRST_UNSPACED and token[0].isalpha() and _class_of(token[0], token[0]) == SINGLE


def _compositions(character: str) -> Iterator[str]:
    """Yield each way to type `character` as a base and one mark, as the three characters base, mark, result."""
    parts = unicodedata.normalize("NFD", character)
    for index in range(1, len(parts)):
        base = unicodedata.normalize("NFC", parts[:index] + parts[index + 1 :])
        if len(base) == 1 and unicodedata.normalize("NFC", base + parts[index]) == character:
            yield base.translate(_VARIANTS) + parts[index] + character.translate(_VARIANTS)


def _run_length_encode(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.diff(classes, prepend=255)).astype(np.int32)
    return starts, classes[starts]


@dataclass(frozen=True, eq=False)
class Alphabet:
    """The rules for splitting and folding text.

    Attributes:
        run_starts, run_kinds: shape (n_runs,), the class of every code point, run-length encoded.
        folds: strings of a character and then what it folds to.
        compositions: sorted strings of a base, a mark and the character that they make.
        lexicon: the folded words of unspaced scripts. Adjacent tokens that spell one are joined, the longest first.
    """

    run_starts: np.ndarray
    run_kinds: np.ndarray
    folds: list[str]
    compositions: list[str]
    lexicon: Sequence[str] = field(default=(), repr=False)

    @staticmethod
    @cache
    def from_unicode() -> "Alphabet":
        classes = np.full(_CODE_POINTS, SINGLE, np.uint8)
        folds, compositions = [], {_DOTTED_I}
        # The gaps hold ideographs, Hangul syllables and unassigned characters: singles that fold to themselves.
        blocks = (0, 0x3400), (0xA000, 0xAC00), (0xD7B0, 0x20000), (0x2F800, 0x2FA20), (0xE0000, 0xE01F0)
        for character in map(chr, chain.from_iterable(range(*block) for block in blocks)):
            if unicodedata.category(character) in ("Cn", "Co"):
                continue
            folded = _fold(character)
            classes[ord(character)] = _class_of(character, folded)
            if folded != character:
                folds.append(character + folded)
            if (folded == character or ord(character) in _VARIANTS) and unicodedata.decomposition(character):
                compositions.update(_compositions(character))
        return Alphabet(*_run_length_encode(classes), folds, sorted(compositions))

    def splitting(self, tokens: str) -> "Alphabet":
        """Return these rules for the setting `tokens`: "characters" makes each a token, "spaces" splits only there."""
        old, new = {"words": (SPACE, SPACE), "characters": (LETTER, SINGLE), "spaces": (SINGLE, LETTER)}[tokens]
        classes = np.where(self.run_kinds == old, np.uint8(new), self.run_kinds)
        return self if old == new else replace(self, run_kinds=classes)

    def _classes(self) -> np.ndarray:
        """Return the class of every code point, shape (0x110000,)."""
        return np.repeat(self.run_kinds, np.diff(self.run_starts, append=_CODE_POINTS))

    def with_singles(self, characters: str) -> "Alphabet":
        """Return these rules with each of the characters a token by itself."""
        classes = self._classes()
        classes[list(map(ord, characters))] = SINGLE
        return Alphabet(*_run_length_encode(classes), self.folds, self.compositions, self.lexicon)

    def with_folds(self, variants: Mapping[int, str]) -> "Alphabet":
        """Return these rules with more characters folded, by a table for `str.translate`."""
        if not variants:
            return self
        folded = {chr(code): variant for code, variant in variants.items()}
        folded |= {fold[0]: fold[1:].translate(variants) for fold in self.folds}
        return replace(self, folds=[*map("".join, folded.items())])

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Alphabet":
        starts = checked(arrays, "alphabet/run_starts", np.int32, None)
        classes = checked(arrays, "alphabet/run_kinds", np.uint8, len(starts))
        folds, compositions = unpack_strings(arrays, "alphabet/folds"), unpack_strings(arrays, "alphabet/compositions")
        in_order = len(starts) and starts[0] == 0 and (np.diff(starts, append=_CODE_POINTS) > 0).all()
        require(in_order and classes.max() <= MARK, "its character classes are out of order")
        is_spaced = classes[starts.searchsorted(ord(" "), "right") - 1] == SPACE  # The tokeniser parts texts by one.
        require(is_spaced, "it takes a space for part of a token")
        require(all(1 <= len(fold) <= 1 + MAX_FOLD for fold in folds), "a character folds to too many others")
        require(all(len(rule) == 3 for rule in compositions), "a composition is not three characters long")
        return Alphabet(starts, classes, folds, sorted(compositions), unpack_strings(arrays, "alphabet/lexicon"))

    def to_arrays(self) -> Arrays:
        return {
            "alphabet/run_starts": self.run_starts,
            "alphabet/run_kinds": self.run_kinds,
            "alphabet/folds": pack_strings(self.folds),
            "alphabet/compositions": pack_strings(self.compositions),
            "alphabet/lexicon": pack_strings(self.lexicon),
        }

    @cached_property
    def lexicon_table(self) -> np.ndarray:
        """A key table that says of the lexicon's words and their prefixes which they are: `IS_WORD`, `IS_PREFIX`."""
        prefixes, words = prefix_keys([word[:-1] for word in self.lexicon], 2)[0], keys_of(self.lexicon)
        is_prefix = find_all(key_table(prefixes), words) >= 0
        kinds = np.append(np.full(len(prefixes), IS_PREFIX), IS_WORD + IS_PREFIX * is_prefix)
        return key_table(np.append(prefixes, words), kinds)

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the kernels' lookup tables.

        They are an entry for each code point, the zero-padded expansions of shape (n_expansions, `MAX_FOLD`), and the
        sorted compositions, each packed into one integer.
        """
        classes = self._classes()
        values = np.arange(_CODE_POINTS, dtype=np.uint32) << VALUE_SHIFT
        expansions: list[list[int]] = []
        for fold in self.folds:
            if len(fold) == 2:
                values[ord(fold[0])] = ord(fold[1]) << VALUE_SHIFT
            else:
                values[ord(fold[0])] = len(expansions) << VALUE_SHIFT | EXPANDS
                expansions.append([*map(ord, fold[1:].ljust(MAX_FOLD, "\0"))])
        marks = {rule[1] for rule in self.compositions}
        folding_to_marks = (fold[0] for fold in self.folds if fold[1:] in marks)
        values[[*map(ord, chain(marks, folding_to_marks)), *_HANGUL_VOWELS_AND_FINALS]] |= COMPOSES
        rules = [(ord(a) << CODE_BITS | ord(b)) << CODE_BITS | ord(c) for a, b, c in map(tuple, self.compositions)]
        return values | classes, np.array(expansions, np.uint32).reshape(-1, MAX_FOLD), np.array(rules, np.int64)
