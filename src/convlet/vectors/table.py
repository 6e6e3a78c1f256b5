"""From a source's entries to a table of pieces that a model can keep."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.kernels.quantisation import quantise
from convlet.support.arrays import pack_strings
from convlet.text.alphabet import Alphabet
from convlet.text.piece_table import WORD_START, PieceTable
from convlet.text.pieces import Pieces
from convlet.text.tokeniser import tokenise

WORD_NORM = 5.0
# Besides the training words, a model keeps this many of a source's first entries, for words that it has not seen.
SPARE_ENTRIES = 40_000
_CHUNK_ENTRIES = 2000


class Entry(NamedTuple):
    """`vector` is a function, because parsing the numbers of a large file is most of the cost of reading it."""

    word: str
    vector: Callable[[], np.ndarray]
    continues: bool = False  # It is a piece from inside a word.


def table_of(names: Iterable[str], vectors: np.ndarray, strengths: np.ndarray, merges: bool) -> PieceTable:
    """Only the directions of `vectors` are kept."""
    values, scales = quantise(vectors)
    return PieceTable(
        {
            "names": pack_strings(names),
            "vectors": values,
            "scales": scales * WORD_NORM / np.linalg.norm(vectors, axis=1).clip(1e-20),
            "strengths": strengths.astype(np.float32),
            "norm": np.array([WORD_NORM], np.float32),
            "merges": np.array([merges], np.uint8),
        }
    )


def in_chunks(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    stream = iter(entries)
    return iter(lambda: list(islice(stream, _CHUNK_ENTRIES)), [])


def _named(entries: Iterable[Entry], alphabet: Alphabet) -> Iterator[tuple[str, Entry]]:
    """Each entry that can be a token or a piece of one, with its folded name."""
    for chunk in in_chunks(entries):
        for entry, tokens in zip(chunk, tokenise([entry.word for entry in chunk], alphabet), strict=True):
            if len(tokens) == 1 or not (entry.word or entry.continues):
                yield ("" if entry.continues else WORD_START) + (tokens[0][0] if tokens else ""), entry


def table_from(entries: Iterable[Entry], words: Collection[str], alphabet: Alphabet, name: str) -> PieceTable:
    """Keep what `words` need and the first `SPARE_ENTRIES` more. Memory does not grow with a source of whole words.

    Of several entries that fold to one token, the one that is spelled as folded wins, and otherwise the first.
    """
    wanted, chosen, exact = {WORD_START + word for word in words}, dict[str, np.ndarray](), set[str]()
    has_pieces = False
    for folded, entry in _named(entries, alphabet):
        has_pieces |= entry.continues
        is_exact = folded.removeprefix(WORD_START) == entry.word
        if folded in chosen:
            if folded in exact or not is_exact:
                continue
        elif not (has_pieces or len(chosen) < SPARE_ENTRIES or folded in wanted):
            continue
        if (vector := entry.vector()).any():
            chosen[folded] = vector
            exact.update([folded] * is_exact)
    if not chosen:
        raise DataError(f"{name} has no vector for any single token. Check that it holds word vectors.")
    names, vectors = list(chosen), np.stack(list(chosen.values()))
    lengths = np.linalg.norm(vectors.astype(np.float64), axis=1)
    vectors /= lengths[:, None]
    strengths = lengths / np.median(lengths)
    table = table_of(names, vectors, strengths, merges=False)
    if not has_pieces or len(names) <= SPARE_ENTRIES:
        return table
    used = Pieces([table]).split(list(words))
    kept = np.union1d(used.pieces[: used.offsets[-1]], np.arange(SPARE_ENTRIES))
    return table_of([names[row] for row in kept], vectors[kept], strengths[kept], merges=False)
