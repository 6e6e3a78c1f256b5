"""Running a network's kernels over any number of texts, in chunks and threads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convlet.ops.tables import Batch, Columns, plan
from convlet.runtime.ngram_term import NgramTerm
from convlet.support.arrays import cut_by_cost
from convlet.support.threads import map_in_threads, thread_count
from convlet.text.alphabet import Alphabet
from convlet.text.pieces import Mixtures, Pieces
from convlet.text.strings import MAX_TEXT_LENGTH, as_list, check_texts, lengths_of
from convlet.text.tokeniser import Tokens

# Work is measured in characters. A chunk takes about half a millisecond, and its buffers stay in the core's cache.
_CHUNK_COST = 32_000
_TEXT_COST = 64
_FEW_TEXTS = 32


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
        self._text_cost = _TEXT_COST + sum(part.width for part in vector) // 8
        self._idle: list[_Workspace] = []  # Popping and appending are atomic, so threads need no lock.

    def run(self, texts: Any, finish: Callable[[np.ndarray], Any], n_jobs: int | None) -> Any:
        """`finish` gets a view of some texts' vectors, which it must not keep. Its results are joined in order."""
        if type(texts) is not list:
            texts = as_list(texts, "texts")
        try:
            if len(texts) <= _FEW_TEXTS and (characters := sum(map(len, texts))) <= _CHUNK_COST:
                return self._run_chunk(texts, characters, finish)
            lengths = lengths_of(texts)
            if lengths.max() > MAX_TEXT_LENGTH:
                check_texts(texts)
            threads, total = thread_count(n_jobs), int(lengths.sum()) + len(texts) * self._text_cost
            # A whole number of chunks for each thread, so that none is left to finish alone.
            chunks = 1 if total < _CHUNK_COST // 4 else threads * -(-total // (threads * _CHUNK_COST))
            parts = map_in_threads(
                lambda part: self._run_chunk(texts[part], int(lengths[part].sum()), finish),
                cut_by_cost(lengths + self._text_cost, -(-total // chunks)),
                threads,
            )
        except TypeError:  # Looking for what is not a string costs nothing until there is one.
            check_texts(texts)
            raise
        return [row for part in parts for row in part] if isinstance(parts[0], list) else np.concatenate(parts)

    def _run_chunk(self, texts: list[str], characters: int, finish: Callable[[np.ndarray], Any]) -> Any:
        # A chunk ends with the text that takes it over its cost, so only a very long text needs room of its own.
        if characters > 2 * _CHUNK_COST:
            return finish(_Workspace(self, len(texts), characters).compute(texts))
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self, _FEW_TEXTS + _CHUNK_COST // self._text_cost, 2 * _CHUNK_COST)
        result = finish(workspace.compute(texts))
        self._idle.append(workspace)
        return result


class _Workspace:
    """One thread's buffers, with the kernels bound to them. Allocating and dispatching anew would triple the time that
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

    def compute(self, texts: list[str]) -> np.ndarray:
        count = len(texts)
        unseen, empty = self._tokens.read(texts)
        if unseen and self._split:
            self._split(unseen)
        for step in self._steps:
            step(count)
        out = self._out[:count]
        if empty and self._if_empty is not None:
            out[np.diff(self._tokens.offsets[: count + 1]) == 0] = self._if_empty
        return out
