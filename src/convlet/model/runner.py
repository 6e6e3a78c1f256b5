"""Running a network's kernels over any number of texts, in chunks and threads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil
from typing import Any

import numpy as np

from convlet.errors import DataError
from convlet.kernels.jit import Step
from convlet.ngrams.scorer import NgramScorer, NgramWorkspace
from convlet.ops.fused.plan import Columns, plan
from convlet.support.arrays import round_up
from convlet.support.threads import map_in_threads, thread_count
from convlet.text.reader import Layout, Reader
from convlet.text.strings import check_texts
from convlet.text.tokeniser import capacity_for
from convlet.text.vocabulary import Vocabulary

# A chunk of short texts takes about half a millisecond, and its buffers stay in the core's cache.
_CHUNK_TEXTS = 512
_CHUNK_VALUES = 2**17
_CHUNK_CHARACTERS, _MAX_CHARACTERS = 2**15, 2**17
_EAGER_TEXTS, _EAGER_CHARACTERS = 96, 2**14  # Where every token has vectors of its own.
_SMALL_CHARACTERS = 8000  # Done sooner than another thread can be woken.

Finish = Callable[["Workspace"], Any]


@dataclass
class Runner:
    """Computes `vector`, plus the n-gram term, for each row: a text or, with pairs, two texts in turn.

    Attributes:
        if_empty: what a row gets in place of that if it has a text with no tokens.
        n_winners: for how many filters the winning windows are kept.
    """

    vocabulary: Vocabulary
    layout: Layout
    vector: Columns
    is_fused: bool = True
    ngrams: NgramScorer | None = None
    if_empty: np.ndarray | None = None
    n_winners: int = 0

    def __post_init__(self) -> None:
        self._per_row = self.layout.inputs_per_row
        self._max_characters = _MAX_CHARACTERS if self.is_fused else _EAGER_CHARACTERS
        fitting = 1 + _CHUNK_VALUES // sum(part.width for part in self.vector)
        usual = _CHUNK_TEXTS // self._per_row if self.is_fused else _EAGER_TEXTS  # A pair makes four texts of two.
        self._chunk_texts = round_up(min(usual, fitting), self._per_row)
        # N-grams have the ids after the words', and a sparse term has no rows for listed words.
        self.extends_ids = not (self.layout.ngram_sizes or (self.ngrams and self.ngrams.is_sparse))
        self._idle: list[Workspace] = []  # Popping and appending are atomic, so threads need no lock.

    def keeping_winners(self, n_filters: int) -> "Runner":
        return replace(self, n_winners=n_filters)

    def run(self, texts: Sequence[str], finish: Finish, n_jobs: int | None) -> Any:
        """Call `finish` with the workspace of each chunk, and concatenate what it returns, which may not be a view."""
        count = len(texts)
        try:
            if count <= self._chunk_texts and capacity_for(texts) <= _SMALL_CHARACTERS:
                return self._run_chunks(texts, finish)[0]
            threads = thread_count(n_jobs)
            # The same number of parts for each thread, so that none is left to finish alone.
            n_parts = round_up(ceil(count / self._chunk_texts), threads)
            size = round_up(ceil(count / n_parts), self._per_row)
            parts = map_in_threads(
                lambda at: self._run_chunks(texts[at : at + size], finish), range(0, count, size), threads
            )
            return _concatenated(list(chain.from_iterable(parts)))
        except (TypeError, DataError):  # Looking for the faulty text costs nothing until there is one.
            check_texts(texts)
            raise

    def _run_chunks(self, texts: Sequence[str], finish: Finish) -> list[Any]:
        """Return a result for each chunk. Short texts make one chunk, and long ones several."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self, self._chunk_texts, self._max_characters)
        results: list[Any] = []
        while True:
            count = workspace.reader.tokens.load(texts, _CHUNK_CHARACTERS) // self._per_row * self._per_row
            if count or not len(texts):
                results.append(finish(workspace.compute(count)))
            else:
                results.append(finish(self._compute_alone(texts[: (count := self._per_row)])))
            if count == len(texts):
                self._idle.append(workspace)
                return results
            texts = texts[count:]

    def _compute_alone(self, row: Sequence[str]) -> "Workspace":
        """Compute a row that is too long for the usual buffers."""
        check_texts(row)
        workspace = Workspace(self, len(row), capacity_for(row))
        return workspace.compute(workspace.reader.tokens.load(row))


def _concatenated(parts: Sequence[Any]) -> Any:
    """Join arrays or lists, or tuples of those field by field."""
    if isinstance(first := parts[0], tuple):
        fields = map(_concatenated, zip(*parts, strict=True))
        return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)
    if isinstance(first, list):
        return [row for part in parts for row in part]
    return None if first is None else np.concatenate(parts)


class Workspace:
    """One thread's buffers, with the kernels bound to them. Allocating and dispatching anew would double the time that
    one text takes. Nothing that an earlier chunk left in them is read.

    Attributes:
        outputs: the latest chunk's vectors, shape (rows, width), as a view of a buffer.
    """

    def __init__(self, runner: Runner, texts: int, characters: int) -> None:
        self.reader = Reader(runner.vocabulary, runner.layout, texts, characters, runner.extends_ids)
        self._winners = np.empty((2, texts, runner.n_winners), np.float32) if runner.n_winners else None
        self.outputs, self._steps = plan(runner.vector, self.reader.batch, self._winners)
        self.ngrams = NgramWorkspace(runner.ngrams, self.reader.tokens, self.outputs) if runner.ngrams else None
        self._steps += self.ngrams.steps if self.ngrams else []
        self._out, self._if_empty, self.texts_per_row = self.outputs, runner.if_empty, runner.layout.inputs_per_row
        self._other_plans: dict[Columns, tuple[np.ndarray, list[Step]]] = {}

    def compute(self, n_texts: int) -> "Workspace":
        """Compute the first so many texts that the reader has loaded."""
        rows, empty = n_texts // self.texts_per_row, self.reader.read(n_texts)
        for step in self._steps:
            step(rows)
        self.outputs = self._out[:rows]
        if empty and self._if_empty is not None:
            token_counts = np.diff(self.reader.tokens.offsets[: n_texts + 1]).reshape(rows, -1)
            self.outputs[~token_counts.all(axis=1)] = self._if_empty
        return self

    def copy_outputs(self) -> np.ndarray:
        return self.outputs.copy()

    def winners(self) -> np.ndarray:
        """Return the chunk's winning windows, as `Destination` describes them."""
        assert self._winners is not None
        return self._winners[:, : len(self.outputs)]

    def also_compute(self, vector: Columns) -> np.ndarray:
        """Return a view of another vector for each row, from the tokens that are already read."""
        if vector not in self._other_plans:
            self._other_plans[vector] = plan(vector, self.reader.batch)
        out, steps = self._other_plans[vector]
        for step in steps:
            step(len(self.outputs))
        return out[: len(self.outputs)]
