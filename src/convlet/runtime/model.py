"""A trained model, ready to predict. It never changes, so threads can share it."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from convlet.errors import ModelFileError
from convlet.networks import network_named
from convlet.networks.recipe import Recipe, checked_settings
from convlet.ops.tables import TableOps
from convlet.runtime import file
from convlet.runtime.ngram_term import NgramTerm
from convlet.runtime.runner import Reader, Runner
from convlet.support.arrays import checked, require, unpack_strings
from convlet.support.threads import thread_count
from convlet.tasks import task_from_json
from convlet.text.alphabet import Alphabet
from convlet.text.keys import key_table, keys_of
from convlet.text.pieces import Pieces


class Model:
    """Built from the header and arrays of a model file, whether they were just trained (`fresh`) or read.

    Attributes:
        header: `model`, `recipe` and `task`, which prediction needs, and `training`, which is only a record.
    """

    def __init__(
        self, header: dict[str, Any], arrays: dict[str, np.ndarray], fresh: bool = False, n_jobs: int | None = None
    ) -> None:
        self.header, self.arrays = header, arrays
        require(isinstance(header["training"], dict), "its training record is not an object")
        self.task = task_from_json(header["task"])
        self.alphabet = Alphabet.from_arrays(arrays)
        self.words = unpack_strings(arrays, "vocabulary")
        recipe, classes = Recipe(**checked_settings(header["recipe"])), len(self.task.classes)
        self.network = network_named(header["model"])(recipe, len(self.words), classes)
        self.pieces = Pieces(arrays) if recipe.vectors != "random" else None
        reader = Reader(self.alphabet, key_table(keys_of(self.words)), self.pieces)
        ngrams = NgramTerm(arrays, classes) if recipe.ngrams else None
        empty_scores = self.task.scores_for(checked(arrays, "class_shares", np.float64, classes))
        ops = TableOps(self.network.parameters(), arrays, self.pieces, fresh, thread_count(n_jobs))
        sentence = self.network.encode(ops)
        self._embedder = Runner(reader, sentence)
        self._scorer = Runner(reader, self.network.classify(ops, sentence), ngrams, empty_scores)

    @staticmethod
    def load(path: str | PathLike[str], n_jobs: int | None = None) -> "Model":
        path = Path(path).expanduser()
        header, arrays = file.read(path)
        try:
            return Model(header, arrays, n_jobs=n_jobs)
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
        return self._scorer.run(texts, np.ndarray.copy, n_jobs)

    def probabilities(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        return self._scorer.run(texts, self.task.probabilities, n_jobs)

    def predict(self, texts: Any, n_jobs: int | None = None) -> Any:
        return self._scorer.run(texts, self.task.answers, n_jobs)

    def label_lists(self, texts: Any, n_jobs: int | None = None) -> list[list[Any]]:
        return self._scorer.run(texts, self.task.label_lists, n_jobs)

    def embed(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        """The vectors that the output layer sees, shape (texts, features)."""
        return self._embedder.run(texts, np.ndarray.copy, n_jobs)
