"""Running a network's kernels over any number of texts, in chunks and threads."""

from collections.abc import Callable
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.ops.tables import Batch, Columns, plan
from convlet.runtime.ngram_term import NgramTerm
from convlet.support.arrays import round_up
from convlet.support.threads import map_in_threads, thread_count
from convlet.text.alphabet import Alphabet
from convlet.text.pieces import Mixtures, Pieces
from convlet.text.strings import as_list, check_texts, lengths_of
from convlet.text.tokeniser import Tokens

# A chunk of short texts takes about half a millisecond, and its buffers stay in the core's cache.
_CHUNK_TEXTS = 320
_CHUNK_VALUES = 2**18
_CHUNK_CHARACTERS = 2**17
_SMALL_CHARACTERS = 8000  # Done sooner than another thread can be woken.

Finish = Callable[[np.ndarray], Any]


class Reader(NamedTuple):
    alphabet: Alphabet
    words: np.ndarray  # A key table.
    pieces: Pieces | None


class Runner:
    """Computes `vector`, plus the n-gram term. A text with no tokens gets `if_empty`, where that is given."""

    def __init__(
        self, reader: Reader, vector: Columns, ngrams: NgramTerm | None = None, if_empty: np.ndarray | None = None
    ) -> None:
        self.reader, self.vector, self.ngrams, self.if_empty = reader, vector, ngrams, if_empty
        self._chunk_texts = min(_CHUNK_TEXTS, 1 + _CHUNK_VALUES // sum(part.width for part in vector))
        self._idle: list[_Workspace] = []  # Popping and appending are atomic, so threads need no lock.

    def run(self, texts: Any, finish: Finish, n_jobs: int | None) -> Any:
        """`finish` gets a view of some texts' vectors, which it must not keep. Its results are joined in order."""
        if type(texts) is not list:
            texts = as_list(texts, "texts")
        count = len(texts)
        try:
            if count <= self._chunk_texts and sum(map(len, texts)) <= _SMALL_CHARACTERS:
                return self._run_chunk(texts, finish)
            threads = thread_count(n_jobs)
            # A whole number of chunks for each thread, so that none is left to finish alone.
            chunks = round_up(ceil(count / self._chunk_texts), threads)
            size = ceil(count / chunks)
            starts = range(0, count, size)
            return _joined(map_in_threads(lambda at: self._run_any(texts[at : at + size], finish), starts, threads))
        except (TypeError, DataError):  # Looking for the faulty text costs nothing until there is one.
            check_texts(texts)
            raise

    def _run_any(self, texts: list[str], finish: Finish) -> Any:
        lengths = lengths_of(texts)
        characters = int(lengths.sum())
        if characters <= _CHUNK_CHARACTERS:
            return self._run_chunk(texts, finish, lengths)
        if len(texts) > 1:
            half = len(texts) // 2
            return _joined([self._run_any(texts[:half], finish), self._run_any(texts[half:], finish)])
        check_texts(texts)
        return finish(_Workspace(self, 1, characters).compute(texts, lengths))

    def _run_chunk(self, texts: list[str], finish: Finish, lengths: np.ndarray | None = None) -> Any:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self, self._chunk_texts, _CHUNK_CHARACTERS)
        result = finish(workspace.compute(texts, lengths))
        self._idle.append(workspace)
        return result


def _joined(parts: list[Any]) -> Any:
    return [row for part in parts for row in part] if isinstance(parts[0], list) else np.concatenate(parts)


class _Workspace:
    """One thread's buffers, with the kernels bound to them. Allocating and dispatching anew would double the time that
    one text takes. Nothing that an earlier batch left in them is read."""

    def __init__(self, runner: Runner, texts: int, characters: int) -> None:
        alphabet, words, pieces = runner.reader
        self._tokens = tokens = Tokens(alphabet, words, texts, characters)
        mixtures = Mixtures.with_room(characters, len(tokens.letters) if pieces else 0)
        self._split = pieces.splitter(tokens.letters, tokens.letter_offsets, mixtures) if pieces else None
        self._out, self._steps = plan(runner.vector, Batch(tokens.ids, tokens.offsets, *mixtures))
        if runner.ngrams:
            self._steps.append(runner.ngrams.step(tokens, self._out))
        self._if_empty = runner.if_empty

    def compute(self, texts: list[str], lengths: np.ndarray | None) -> np.ndarray:
        count = len(texts)
        unseen, empty = self._tokens.read(texts, lengths)
        if unseen and self._split:
            self._split(unseen)
        for step in self._steps:
            step(count)
        out = self._out[:count]
        if empty and self._if_empty is not None:
            out[np.diff(self._tokens.offsets[: count + 1]) == 0] = self._if_empty
        return out
