"""A trained model, ready to predict. It never changes, so threads can share it."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from convlet.errors import ModelFileError
from convlet.networks import network_named
from convlet.networks.recipe import Recipe, checked_settings
from convlet.ops.tables import Batch, TableOps
from convlet.runtime import file
from convlet.runtime.ngram_term import NgramTerm
from convlet.support.arrays import checked, cut_by_cost, unpack_strings
from convlet.support.threads import map_in_threads, thread_count
from convlet.tasks import task_from_json
from convlet.text.alphabet import Alphabet
from convlet.text.keys import key_table, keys_of
from convlet.text.pieces import Mixtures, Pieces
from convlet.text.strings import MAX_TEXT_LENGTH, as_list, check_texts, lengths_of
from convlet.text.tokeniser import Tokens

# Work is measured in characters. A chunk takes about a millisecond, and its buffers stay in the processor's cache.
_CHUNK_COST = 48_000
_TEXT_COST = 40
_FEW_TEXTS = 64
_NO_MIXTURES = tuple(Mixtures.of_nothing(0))


class Model:
    """Built from the header and arrays of a model file, whether they were just trained (`fresh`) or read.

    Attributes:
        header: `model`, `recipe` and `task`, which prediction needs, and `training`, which is only a record.
    """

    def __init__(self, header: dict[str, Any], arrays: dict[str, np.ndarray], fresh: bool = False) -> None:
        self.header, self.arrays = header, arrays
        self.task = task_from_json(header["task"])
        self.alphabet = Alphabet.from_arrays(arrays)
        self.words = unpack_strings(arrays, "vocabulary")
        recipe, classes = Recipe(**checked_settings(header["recipe"])), len(self.task.classes)
        self.network = network_named(header["model"])(recipe, len(self.words), classes)
        self.pieces = Pieces(arrays) if recipe.vectors != "random" else None
        self._word_table = key_table(keys_of(self.words))
        self._ngrams = NgramTerm(arrays, classes) if recipe.ngrams else None
        self._empty_scores = self.task.scores_for(checked(arrays, "class_shares", np.float64, classes))
        ops = TableOps(self.network.parameters(), arrays, self.pieces, fresh)
        self._sentence = self.network.encode(ops)
        self._output = self.network.classify(ops, self._sentence)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Model":
        path = Path(path).expanduser()
        header, arrays = file.read(path)
        try:
            return Model(header, arrays)
        except ModelFileError as error:
            raise file.damaged(path, error) from None
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise file.damaged(path, f"its header is not valid ({type(error).__name__}: {error})") from None

    def save(self, path: str | PathLike[str]) -> None:
        file.write(Path(path).expanduser(), self.header, self.arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.header, self.arrays)

    def scores(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        """Logits, shape (texts, classes)."""
        return self._map(self._score, texts, n_jobs)

    def probabilities(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        return self._map(lambda tokens: self.task.probabilities(self._score(tokens)), texts, n_jobs)

    def predict(self, texts: Any, n_jobs: int | None = None) -> Any:
        return self._map(self._answer, texts, n_jobs)

    def label_lists(self, texts: Any, n_jobs: int | None = None) -> list[list[Any]]:
        return self._map(lambda tokens: self.task.label_lists(self._score(tokens)), texts, n_jobs)

    def embed(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        """The vectors that the output layer sees, shape (texts, features)."""
        return self._map(lambda tokens: self._sentence.compute(self._batch(tokens)), texts, n_jobs)

    def _batch(self, tokens: Tokens) -> Batch:
        if not tokens.unseen:
            return tokens.ids, tokens.offsets, *_NO_MIXTURES  # type: ignore[return-value]
        mixtures = self.pieces.mix(*tokens.spell_unseen()) if self.pieces else Mixtures.of_nothing(tokens.unseen)
        return tokens.ids, tokens.offsets, *mixtures

    def _score(self, tokens: Tokens) -> np.ndarray:
        scores = self._output.compute(self._batch(tokens))
        if self._ngrams:
            self._ngrams.add_to(scores, tokens)
        if tokens.empty:
            scores[tokens.offsets[1:] == tokens.offsets[:-1]] = self._empty_scores
        return scores

    def _answer(self, tokens: Tokens) -> Any:
        return self.task.answers(self._score(tokens))

    def _map(self, compute: Callable[[Tokens], Any], texts: Any, n_jobs: int | None) -> Any:
        """Tokenise and compute chunk by chunk, so that memory does not grow with the batch."""
        if type(texts) is not list:
            texts = as_list(texts, "texts")
        try:
            if len(texts) <= _FEW_TEXTS and sum(sizes := list(map(len, texts))) <= _CHUNK_COST:
                return compute(Tokens(texts, np.array(sizes, np.int64), self.alphabet, self._word_table))
            lengths = lengths_of(texts)
            if lengths.max() > MAX_TEXT_LENGTH:
                check_texts(texts)
            threads = thread_count(n_jobs)
            costs = lengths + (_TEXT_COST + len(self.task.classes) // 4)
            # A whole number of chunks for each thread, so that none is left to finish alone.
            total = int(costs.sum())
            chunks = 1 if total < _CHUNK_COST // 4 else threads * -(-total // (threads * _CHUNK_COST))
            parts = map_in_threads(
                lambda part: compute(Tokens(texts[part], lengths[part], self.alphabet, self._word_table)),
                cut_by_cost(costs, -(-total // chunks)),
                threads,
            )
        except TypeError:  # Looking for what is not a string costs nothing until there is one.
            check_texts(texts)
            raise
        return [row for part in parts for row in part] if isinstance(parts[0], list) else np.concatenate(parts)
