"""Reading the vectors that `convlet vectors distil` writes: a zip archive or a folder, with a file for each word list.

`docs/model-file.md` describes the files.
"""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from convlet.errors import DataError, ModelFileError
from convlet.kernels.product_quantisation import CENTROIDS, decoded
from convlet.support.arrays import Arrays, checked, first_occurrences, pack_strings, require, unpack_strings
from convlet.text.keys import keys_of
from convlet.text.piece_table import PieceTable
from convlet.text.splitting import Splitting
from convlet.vectors.entries import WORD_NORM, Entry

INDEX, SUFFIX = "index", ".safetensors"
OWN_TEXTS = "texts"  # The list that came from a user's texts. It is used whatever the language.
STEPS_PER_DECADE = 25  # A word's rarity is one byte: minus the logarithm of its frequency, times this.
MEDIAN_NORM = 80  # Its norm is one byte too.
MAX_FILE_BYTES = 2**30
_HALVING_FREQUENCY = 1e-2  # A word this common has its norm halved, as in SIF (Arora, Liang and Ma 2017).
_FULL_NORM = 1.4 * MEDIAN_NORM


class WordList(NamedTuple):
    """Words from the commonest. All arrays are uint8: `codes` of shape (words, parts), and the others (words,)."""

    names: list[str]
    codes: np.ndarray
    norms: np.ndarray
    rarities: np.ndarray

    def select(self, rows: np.ndarray) -> "WordList":
        return WordList([self.names[row] for row in rows.tolist()], *(array[rows] for array in self[1:]))

    def strengths(self) -> np.ndarray:
        """Return the `PieceTable.strengths`, which are squares of the norms that the words are to have."""
        frequencies = 10 ** (self.rarities / -STEPS_PER_DECADE)
        norms = self.norms.clip(1) / _FULL_NORM / (1 + frequencies / _HALVING_FREQUENCY)
        return np.square(norms).astype(np.float32)


class Profile(NamedTuple):
    """A language's commonest tokens, by which it is recognised. In an unspaced script they are single letters."""

    keys: np.ndarray
    rarities: np.ndarray


def _root(path: Path) -> Path | zipfile.Path:
    return path if path.is_dir() else zipfile.Path(path)


def is_distilled(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile):
        return (path.is_dir() or path.is_file()) and (_root(path) / (INDEX + SUFFIX)).exists()
    return False


class DistilledVectors:
    """A list's file is read only when it is needed.

    Attributes:
        lists: the names of the lists, which are languages' codes and perhaps `OWN_TEXTS`.
        simplified: Traditional Chinese characters' Simplified forms, as a table for `str.translate`.
    """

    def __init__(self, path: Path) -> None:
        self._path, self.word_list, self.table = path, lru_cache(8)(self._word_list), lru_cache(2)(self._table)
        with self._reading(INDEX) as arrays:
            self._codebook = checked(arrays, "codebook", np.int8, None, CENTROIDS, None)
            self.lists = unpack_strings(arrays, "lists")
            require(self.lists and all(map(str.isalpha, self.lists)), "its lists' names are not valid")
            self.simplified = {ord(old): new for old, new in map(tuple, unpack_strings(arrays, "simplified"))}
            self.profiles = {}
            for name in self.lists:
                keys = checked(arrays, f"{name}/keys", np.uint64, None)
                self.profiles[name] = Profile(keys, checked(arrays, f"{name}/rarities", np.uint8, len(keys)))

    @contextmanager
    def _reading(self, name: str) -> Iterator[Arrays]:
        try:
            with (_root(self._path) / (name + SUFFIX)).open("rb") as stream:
                require(len(data := stream.read(MAX_FILE_BYTES + 1)) <= MAX_FILE_BYTES, "a file in it is over 1 GB")
            yield safetensors.numpy.load(data)
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error, SafetensorError, ModelFileError) as error:
            raise DataError(f"The vectors {self._path} are damaged: {error}. Copy or distil them again.") from None

    def _word_list(self, name: str) -> WordList:
        with self._reading(name) as arrays:
            require(names := unpack_strings(arrays, "names"), "a list is empty")
            codes = checked(arrays, "codes", np.uint8, len(names), len(self._codebook))
            return WordList(names, codes, *(checked(arrays, key, np.uint8, len(names)) for key in WordList._fields[2:]))

    def variants(self, lists: Collection[str]) -> dict[int, str]:
        """Return the characters that a model with these lists folds, beyond those that every model does."""
        return self.simplified if "zh" in lists or OWN_TEXTS in lists else {}

    def _table(self, lists: tuple[str, ...], english_words: frozenset[str] = frozenset()) -> PieceTable:
        """Return these lists' words and some of the English list's. A word in several counts where it is commonest."""
        parts, variants = list(map(self.word_list, lists)), self.variants(lists)
        if english_words and "en" in self.lists:
            english = self.word_list("en")
            parts.append(english.select(np.flatnonzero([name in english_words for name in english.names])))
        names, *arrays = zip(*parts, strict=True)
        words = WordList([name.translate(variants) for name in chain(*names)], *map(np.concatenate, arrays))
        order = words.rarities.argsort(kind="stable")
        words = words.select(order[np.unique(first_occurrences(keys_of(words.names)[order]))])
        return PieceTable(
            {
                "names": pack_strings(words.names),
                "codes": words.codes,
                "codebook": self._codebook,
                "strengths": words.strengths(),
                "norm": np.array([WORD_NORM], np.float32),
                "splitting": np.array([Splitting.WHOLE_WORDS], np.uint8),
            }
        )

    def list_with(self, word: str) -> str | None:
        """Return the list in which a folded word is commonest."""
        lists = ((name, self.word_list(name)) for name in self.lists)
        rarities = {name: words.rarities[words.names.index(word)] for name, words in lists if word in words.names}
        return min(rarities, key=rarities.__getitem__, default=None)

    def entries(self, name: str | None = None) -> Iterator[Entry]:
        """Yield the words of one list, by default the first."""
        words = self.word_list(name or self.lists[0])
        vectors = decoded(words.codes, self._codebook, WORD_NORM).dequantised()
        return (Entry(word, partial(vectors.__getitem__, row)) for row, word in enumerate(words.names))
