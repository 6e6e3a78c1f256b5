"""What the trainers share: the starting weights, what a checkpoint keeps, and scoring held-out rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from threading import Lock, get_ident
from typing import NamedTuple

import numpy as np
import torch
from threadpoolctl import LibController, ThreadpoolController, threadpool_limits
from torch import Tensor

from convlet.errors import TrainingError
from convlet.networks import Network
from convlet.ops import Parameter
from convlet.ops.torch.autograd import AutogradOps
from convlet.support.arrays import Arrays, cut_by_cost
from convlet.support.threads import map_in_threads
from convlet.text.corpus import Corpus
from convlet.text.piece_table import Mixtures
from convlet.text.pieces import Pieces
from convlet.training.loop.bag_selector import Selector
from convlet.training.loop.shards import Shard, Sharder
from convlet.training.losses import Loss
from convlet.training.options import Options
from convlet.vectors.sources import starting_vectors

# With no share left for the unmoved words, training can collapse to the class shares.
ADVERSARIAL_SHARE = 0.75
_SCORING_TOKENS = 20_000


class _LibraryThreads:
    """Limits the threads of torch and BLAS, for runs that may overlap in several threads.

    A run that starts during another would take that one's limit for the user's setting. So the settings are noted once,
    before the first run.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._limits: list[tuple[int, int]] = []  # Each open run's thread and its limit.
        self._usual_torch = 0
        self._usual_blas: dict[str, tuple[LibController, int]] = {}  # By the library's file.

    @contextmanager
    def limit(self, count: int) -> Iterator[None]:
        own = get_ident(), count
        blas = ThreadpoolController().select(user_api="blas").lib_controllers
        with self._lock:
            # Every thread has to ask, since torch's first use in a thread would undo what was set before it.
            torch_threads = torch.get_num_threads()
            if not self._limits:
                self._usual_torch, self._usual_blas = torch_threads, {}
            for library in blas:
                self._usual_blas.setdefault(library.filepath, (library, library.num_threads))
            self._limits.append(own)
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                self._limits.remove(own)
                self._apply()

    def _apply(self) -> None:
        """Where a library has one setting for the whole process, the lowest limit of all open runs holds."""
        all_limits = [count for _, count in self._limits]
        own_limits = [count for thread, count in self._limits if thread == get_ident()]
        torch.set_num_threads(min(own_limits, default=self._usual_torch))
        for library, usual in self._usual_blas.values():
            is_per_thread = library.internal_api == "mkl" or library.info().get("threading_layer") == "openmp"
            library.set_num_threads(min(own_limits if is_per_thread else all_limits, default=usual))
        # threadpoolctl ignores other threads' changes to OpenBLAS until the thread that set it leaves such a block.
        with threadpool_limits():
            pass


library_threads = _LibraryThreads().limit


class Course(NamedTuple):
    """What is to be learnt. The corpus may hold more words than the network: the rest count as unseen ones."""

    network: Network
    corpus: Corpus
    pieces: Pieces | None
    loss: Loss
    selector: Selector | None

    def starting_weights(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        words, unknown = self.corpus.words[: self.network.words], self.network.recipe.unknown
        pretrained = starting_vectors(self.pieces, words, unknown, random) if self.pieces else None

        def initial(parameter: Parameter) -> np.ndarray:
            if parameter.pretrained and pretrained is not None:
                return pretrained.copy()
            noise = (random.random(parameter.shape, np.float32) * 2 - 1) * np.float32(parameter.init_range)
            return np.add(noise, parameter.centre, out=noise)

        return {name: initial(parameter) for name, parameter in self.network.parameters().items()}


class Trainer(ABC):
    """Takes gradient steps.

    Attributes:
        changing: held while the weights change.
        steps: those behind the weights.
    """

    def __init__(self, course: Course, weights: dict[str, np.ndarray], options: Options) -> None:
        self._network, self._corpus, self._pieces, self._loss, self._selector = course
        self.recipe, self._weights, self._options, self._team = course.network.recipe, weights, options, options.team
        self._parameters, self._lengths = course.network.parameters(), course.corpus.lengths
        self._sharder, self._batch_size = Sharder(course.corpus), min(self.recipe.batch_size, len(self._lengths))
        self._tables = [name for name, parameter in self._parameters.items() if parameter.per_word]
        self._trained = [name for name, parameter in self._parameters.items() if not parameter.frozen]
        # The adversarial step moves the first table, and needs its gradient even if it is frozen.
        self._differentiated = list(dict.fromkeys(self._tables[: bool(self.recipe.adversarial)] + self._trained))
        # These share their memory with the arrays.
        self._dense = {name: torch.from_numpy(array) for name, array in weights.items() if name not in self._tables}
        self.changing, self.steps = Lock(), 0

    @abstractmethod
    def _learn(self, rows: np.ndarray, rate: float) -> None:
        """Acquires `changing` before it changes anything."""

    @abstractmethod
    def memory(self) -> dict[str, np.ndarray]:
        """The arrays that steps change."""

    @abstractmethod
    def restore(self, memory: Arrays) -> None: ...

    def weights(self) -> dict[str, np.ndarray]:
        return self._weights

    def set_weights(self, weights: Arrays) -> None:
        for name, array in weights.items():
            self._weights[name][...] = array

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """One epoch."""
        return self._cut(random.permutation(rows))

    def _cut(self, order: np.ndarray) -> list[np.ndarray]:
        return [order[start : start + self._batch_size] for start in range(0, len(order), self._batch_size)]

    def step(self, rows: np.ndarray, rate: float) -> None:
        """Learn from one batch."""
        self._learn(rows, rate)
        self.steps += 1
        self.changing.release()

    def divergence(self) -> TrainingError:
        return TrainingError(
            f"Training diverged by step {self.steps + 1:,}: the loss or a weight is no longer finite. "
            f"Use a learning_rate below {self.recipe.learning_rate:g}."
        )

    @cached_property
    def _rare_mixtures(self) -> Mixtures:
        """The pieces of the words that the network has no vector for."""
        assert self._pieces
        return self._pieces.split(self._corpus.words[self._network.words :])

    def _word_vectors(self, name: str, words: np.ndarray) -> np.ndarray:
        vectors = self._weights[name].take(words, axis=0, mode="clip")
        if self._corpus.size > self._network.words:
            rare = np.flatnonzero(words >= self._network.words)
            pieces, numbers = self._pieces if self._parameters[name].pretrained else None, words[rare]
            vectors[rare] = pieces.vectors_from(self._rare_mixtures, numbers - self._network.words) if pieces else 0
        return vectors

    def _ops(self, shard: Shard, seed: int | None) -> tuple[AutogradOps, dict[str, Tensor]]:
        weights = self._dense | {name: torch.from_numpy(self._word_vectors(name, shard.words)) for name in self._tables}
        return AutogradOps(weights, shard.ids, shard.offsets, shard.depths, shard.row_features, seed), weights

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The network's outputs, without dropout. The CPU computes them, whatever trains."""

        def score(shard: Shard) -> np.ndarray:
            ops, weights = self._ops(shard, None)
            with torch.no_grad():
                if self._selector and shard.bags is not None:
                    return self._selector.for_scoring(ops, weights, shard.bags)
                return self._network.forward(ops).numpy()

        self.weights()  # Brings them up to date.
        parts = cut_by_cost(self._lengths[rows] + 1, _SCORING_TOKENS)
        shards = [self._sharder.cut(rows[part], 1).shards[0] for part in parts]
        return np.concatenate(map_in_threads(score, shards, self._options.threads))
