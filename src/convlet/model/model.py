"""A trained model, ready to predict. It never changes, so threads can share it."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from convlet.errors import ModelFileError
from convlet.kernels.matmul import Layer
from convlet.model import file
from convlet.model.orientation import Orientation
from convlet.model.runner import Finish, Runner
from convlet.model.typicality import Typicality
from convlet.networks import Network, Pair, build
from convlet.networks.recipe import Recipe, checked_settings
from convlet.ngrams.scorer import NgramTerm
from convlet.ops.flat.eager import Constants
from convlet.ops.fused.piecewise_tables import PiecewiseTableOps
from convlet.ops.fused.tables import Columns, TableOps
from convlet.support.arrays import checked, require, unpack_strings
from convlet.support.threads import thread_count
from convlet.tasks import task_from_json
from convlet.tasks.abstention import Calibration
from convlet.tasks.bags import Verdicts, number_bags
from convlet.text.alphabet import Alphabet
from convlet.text.hypernyms import Hypernyms
from convlet.text.inputs import KINDS, Inputs
from convlet.text.mentions import bags_of, mention_rows
from convlet.text.pieces import Pieces
from convlet.text.reader import Layout, Reader


def _sentence(network: Network, ops: TableOps) -> Columns:
    if network.is_fused:
        return network.encode(ops)  # type: ignore[arg-type]
    constants = Constants(network.parameters(), ops)
    if isinstance(network, Pair):
        texts = _sentence(network.encoder, ops)
        return constants.columns(network.compare, network.size, texts, network.layout.texts_per_row)
    return constants.columns(network.encode, network.size)


def _with_attention(ops: TableOps) -> Layer:
    """The output layer, followed by how much each relation attends to a sentence."""
    weights, biases = ops.weights("output.weight"), ops.weights("output.bias")
    return Layer.of(np.vstack([weights, weights * ops.weights("attention")]), np.append(biases, 0 * biases))


class Model:
    """Built from the header and arrays of a model file, whether they were just trained (`fresh`) or read.

    Attributes:
        header: `model`, `recipe`, `task`, `inputs`, `calibration`, `typicality`, and `training`, which is a record.
        negative: the place of the class that means no relation, if there is one.
        format: the version of the file that it came from.
    """

    def __init__(
        self, header: dict[str, Any], arrays: dict[str, np.ndarray], fresh: bool = False, n_jobs: int | None = None
    ) -> None:
        self.header, self.arrays, self.format = header, arrays, file.FORMAT_VERSION
        require(isinstance(header["training"], dict), "its training record is not an object")
        self.task = task_from_json(header["task"])
        self.calibration = Calibration.from_json(header["calibration"])
        self.alphabet = Alphabet.from_arrays(arrays)
        self.words, ngram_keys = unpack_strings(arrays, "vocabulary"), checked(arrays, "ngram_keys", np.uint64, None)
        require(self.words and all(self.words), "it has no words, or an empty one")
        recipe, classes = Recipe(**checked_settings(header["recipe"])), len(self.task.classes)
        kind, treebank, self.negative = (header["inputs"][key] for key in ("kind", "treebank", "negative"))
        is_class = type(self.negative) is int and 0 <= self.negative < classes
        require(kind in KINDS and (is_class or self.negative is None), "its kind of input is not valid")
        self.network = network = build(header["model"], kind, recipe, len(self.words) + len(ngram_keys), classes)
        self.inputs = Inputs(kind, bool(treebank), network.layout.trees, recipe.tokens, self.task.classes)
        self._plain_inputs, self._has_bags = self.inputs.are_plain, recipe.bags is not None
        self.pieces = Pieces.from_arrays(arrays) if recipe.vectors != "random" else None
        dimensions = self.pieces.dimensions if self.pieces else 0
        self.typicality = Typicality.from_stored(header["typicality"], arrays, classes, dimensions)
        hypernyms = Hypernyms(arrays) if network.layout.hypernyms else None
        self.reader = Reader(self.alphabet, self.words, ngram_keys, self.pieces, network.layout, hypernyms)
        self.ngrams = NgramTerm(arrays, classes) if recipe.ngrams else None
        empty_scores = self.task.scores_for(checked(arrays, "class_shares", np.float64, classes))
        ops = PiecewiseTableOps(network.parameters(), arrays, self.pieces, fresh, thread_count(n_jobs))
        sentence = _sentence(network, ops)
        self._embedder = Runner(self.reader, sentence, network.is_fused)
        scores = network.classify(ops, sentence)  # type: ignore[arg-type]
        self._scorer = Runner(self.reader, scores, network.is_fused, self.ngrams, empty_scores)
        self._empty_scores = empty_scores.astype(np.float32)
        self.orientation = Orientation(header["inputs"], self.task, self._empty_scores)
        self._attention = _with_attention(ops) if recipe.bags == "attention" else None

    @staticmethod
    def load(path: str | PathLike[str], n_jobs: int | None = None) -> "Model":
        path = Path(path).expanduser()
        version, header, arrays = file.read(path)
        try:
            model = Model(*file.migrated(version, header, arrays), n_jobs=n_jobs)
        except ModelFileError as error:
            raise file.damaged(path, error) from None
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise file.damaged(path, f"its header is not valid ({type(error).__name__}: {error})") from None
        model.format = version
        return model

    def save(self, path: str | PathLike[str]) -> None:
        file.write(Path(path).expanduser(), self.header, self.arrays)

    def file_size(self) -> int:
        return len(file.contents(self.header, self.arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.header, self.arrays)

    def _run(self, runner: Runner, rows: Any, finish: Finish, n_jobs: int | None) -> Any:
        texts = rows if self._plain_inputs else self.orientation.for_network(self.inputs.texts_of(rows))[0]
        return runner.run(texts, finish, n_jobs)

    def verdicts(self, rows: Any, n_jobs: int | None = None) -> tuple[np.ndarray, Verdicts]:
        """For mentions: each row's bag, and the bags' verdicts with the weights in the order of the rows.

        A model that was trained without bags lets the surest sentence speak, as "one" does.
        """
        bags, order, offsets = number_bags(bags_of(rows := mention_rows(rows)))
        texts, tail_first = self.orientation.for_network(self.inputs.texts_of(rows))
        if self._attention is None:
            scores = energies = self._scorer.run(texts, np.ndarray.copy, n_jobs)[order]
        else:
            scores, energies = np.hsplit(self._embedder.run(texts, self._attention.apply, n_jobs)[order], 2)
        found = self.orientation.verdicts(self.network.recipe.bags, scores, energies, tail_first[order], offsets)
        return bags, found._replace(weights=found.weights[order.argsort()])

    def _answer(self, rows: Any, finish: Finish, n_jobs: int | None) -> Any:
        if not self._has_bags:
            if self.orientation.directions:
                return finish(self.own_scores(self.inputs.texts_of(rows), n_jobs))
            return self._run(self._scorer, rows, finish, n_jobs)
        bags, verdicts = self.verdicts(rows, n_jobs)
        return finish(verdicts.scores[bags])

    def scores(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        """Logits, shape (texts, classes)."""
        return self._answer(texts, np.ndarray.copy, n_jobs)

    def empty_rows(self, scores: np.ndarray) -> np.ndarray:
        """The indices of the rows that had a text with no tokens. They alone get exactly the scores of the prior."""
        rows = (scores[:, 0] == self._empty_scores[0]).nonzero()[0]
        return rows[(scores[rows] == self._empty_scores).all(axis=1)] if len(rows) else rows

    def own_scores(self, texts: list[str], n_jobs: int | None = None) -> np.ndarray:
        """For texts as `inputs.texts_of` gives them. A mention's are its own, and not its bag's."""
        texts, tail_first = self.orientation.for_network(texts)
        return self.orientation.as_given(self._scorer.run(texts, np.ndarray.copy, n_jobs), tail_first)

    @cached_property
    def plain_reader(self) -> Reader:
        """The reader of each text's own words, whatever else the network takes."""
        if self.reader.layout == Layout():
            return self.reader
        return Reader(self.alphabet, self.words, np.empty(0, np.uint64), self.pieces, Layout())

    def probabilities(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        return self._answer(texts, self.task.probabilities, n_jobs)

    def predict(self, texts: Any, n_jobs: int | None = None) -> Any:
        return self._answer(texts, self.task.answers, n_jobs)

    def label_lists(self, texts: Any, n_jobs: int | None = None) -> list[list[Any]]:
        return self._answer(texts, self.task.label_lists, n_jobs)

    def embed(self, texts: Any, n_jobs: int | None = None) -> np.ndarray:
        """The vectors that the output layer sees, shape (texts, features)."""
        return self._run(self._embedder, texts, np.ndarray.copy, n_jobs)
