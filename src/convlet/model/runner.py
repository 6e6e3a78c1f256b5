"""Running a network's kernels over any number of texts, in chunks and threads."""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.ngrams.scorer import NgramTerm
from convlet.ops.fused.tables import Columns, plan
from convlet.support.arrays import round_up
from convlet.support.threads import map_in_threads, thread_count
from convlet.text.reader import Buffers, Reader
from convlet.text.strings import Joined, as_list, check_texts, lengths_of

# A chunk of short texts takes about half a millisecond, and its buffers stay in the core's cache.
_CHUNK_TEXTS = 320
_CHUNK_VALUES = 2**18
_CHUNK_CHARACTERS = 2**17
_EAGER_TEXTS, _EAGER_CHARACTERS = 96, 2**14  # Where every token has vectors of its own.
_SMALL_CHARACTERS = 8000  # Done sooner than another thread can be woken.

Finish = Callable[[np.ndarray], Any]


class Runner:
    """Computes `vector`, plus the n-gram term, for each row: a text or, with pairs, two texts in turn.

    A row with a text that has no tokens gets `if_empty`, where that is given.
    """

    def __init__(
        self,
        reader: Reader,
        vector: Columns,
        fused: bool,
        ngrams: NgramTerm | None = None,
        if_empty: np.ndarray | None = None,
    ) -> None:
        self.reader, self.vector, self.ngrams, self.if_empty = reader, vector, ngrams, if_empty
        texts, self._chunk_characters = (
            (_CHUNK_TEXTS, _CHUNK_CHARACTERS) if fused else (_EAGER_TEXTS, _EAGER_CHARACTERS)
        )
        self.per_row = reader.layout.inputs_per_row
        self._chunk_texts = round_up(min(texts, 1 + _CHUNK_VALUES // sum(part.width for part in vector)), self.per_row)
        self._idle: list[_Workspace] = []  # Popping and appending are atomic, so threads need no lock.

    def run(self, texts: Any, finish: Finish, n_jobs: int | None) -> Any:
        """`finish` gets a view of some texts' vectors, which it must not keep. Its results are joined in order."""
        if type(texts) is not list and type(texts) is not Joined:
            texts = as_list(texts, "texts")
        count = len(texts)
        try:
            if count <= self._chunk_texts and sum(map(len, texts)) <= _SMALL_CHARACTERS:
                return self._run_chunk(texts, finish)
            threads = thread_count(n_jobs)
            # A whole number of chunks for each thread, so that none is left to finish alone.
            chunks = round_up(ceil(count / self._chunk_texts), threads)
            size = round_up(ceil(count / chunks), self.per_row)
            starts = range(0, count, size)
            return _joined(map_in_threads(lambda at: self._run_any(texts[at : at + size], finish), starts, threads))
        except (TypeError, DataError):  # Looking for the faulty text costs nothing until there is one.
            check_texts(texts)
            raise

    def _run_any(self, texts: list[str], finish: Finish) -> Any:
        lengths = lengths_of(texts)
        characters = int(lengths.sum())
        if characters <= self._chunk_characters:
            return self._run_chunk(texts, finish, lengths)
        if len(texts) > self.per_row:
            half = round_up(len(texts) // 2, self.per_row)
            return _joined([self._run_any(texts[:half], finish), self._run_any(texts[half:], finish)])
        check_texts(texts)
        return finish(_Workspace(self, self.per_row, characters).compute(texts, lengths))

    def _run_chunk(self, texts: list[str], finish: Finish, lengths: np.ndarray | None = None) -> Any:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self, self._chunk_texts, self._chunk_characters)
        result = finish(workspace.compute(texts, lengths))
        self._idle.append(workspace)
        return result


def _joined(parts: list[Any]) -> Any:
    return [row for part in parts for row in part] if isinstance(parts[0], list) else np.concatenate(parts)


class _Workspace:
    """One thread's buffers, with the kernels bound to them. Allocating and dispatching anew would double the time that
    one text takes. Nothing that an earlier batch left in them is read."""

    def __init__(self, runner: Runner, texts: int, characters: int) -> None:
        self._buffers = Buffers(runner.reader, texts, characters)
        self._out, self._steps = plan(runner.vector, self._buffers.batch)
        if runner.ngrams:
            self._steps += runner.ngrams.steps(self._buffers.tokens, self._out)
        self._if_empty, self._per_row = runner.if_empty, runner.per_row

    def compute(self, texts: list[str], lengths: np.ndarray | None) -> np.ndarray:
        rows, empty = len(texts) // self._per_row, self._buffers.read(texts, lengths)
        for step in self._steps:
            step(rows)
        out = self._out[:rows]
        if empty and self._if_empty is not None:
            out[~np.diff(self._buffers.tokens.offsets[: len(texts) + 1]).reshape(rows, -1).all(axis=1)] = self._if_empty
        return out
