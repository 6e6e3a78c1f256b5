"""What the trainers share: the initial weights, what a checkpoint keeps, and the logits of validation rows."""

from abc import ABC, abstractmethod
from functools import cached_property
from threading import Lock
from typing import NamedTuple

import numpy as np

from convlet.errors import TrainingError
from convlet.networks import Network
from convlet.ops import Parameter
from convlet.support.arrays import Arrays, cut_by_cost
from convlet.support.threads import map_in_threads
from convlet.tasks import Targets, Task
from convlet.text.corpus import Corpus
from convlet.text.piece_table import Mixtures
from convlet.text.pieces import Pieces
from convlet.training.config import TrainingConfig
from convlet.training.loop.passes import Pass, passes_of
from convlet.training.loop.shards import Shard, Sharder
from convlet.vectors.sources import starting_vectors

# With no weight left for the clean pass, training can collapse to the class prior.
ADVERSARIAL_WEIGHT = 0.75
_SCORING_TOKENS = 20_000


class Problem(NamedTuple):
    """What a network is to learn. The corpus may hold more words than the network: the rest count as unseen ones."""

    network: Network
    corpus: Corpus
    pieces: Pieces | None
    task: Task
    targets: Targets
    row_weights: np.ndarray

    def initial_weights(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        words, unknown = self.corpus.words[: self.network.words], self.network.recipe.unknown
        pretrained = starting_vectors(self.pieces, words, unknown, random) if self.pieces else None

        def initial(parameter: Parameter) -> np.ndarray:
            if parameter.pretrained and pretrained is not None:
                return pretrained.copy()
            noise = (random.random(parameter.shape, np.float32) * 2 - 1) * np.float32(parameter.init_range)
            return np.add(noise, parameter.init_mean, out=noise)

        return {name: initial(parameter) for name, parameter in self.network.parameters().items()}


class Trainer(ABC):
    """Takes gradient steps.

    Attributes:
        weights_lock: held while the weights change.
        steps: how many are behind the weights.
    """

    def __init__(self, problem: Problem, weights: dict[str, np.ndarray], config: TrainingConfig) -> None:
        self._network, self._corpus, self._pieces, self._task, self._targets, self._row_weights = problem
        self._weights, self._config, self._group = weights, config, config.process_group
        self.recipe, self._parameters = problem.network.recipe, problem.network.parameters()
        self._lengths, self._sharder = problem.corpus.lengths, Sharder(problem.corpus)
        self._batch_size = min(self.recipe.batch_size, len(self._lengths))
        self._embeddings = [name for name, parameter in self._parameters.items() if parameter.per_word]
        self._trained = [name for name, parameter in self._parameters.items() if not parameter.frozen]
        # The adversarial step moves the first embeddings, and needs their gradient even if they are frozen.
        self._differentiated = list(dict.fromkeys(self._embeddings[: bool(self.recipe.adversarial)] + self._trained))
        self._passes = passes_of(problem.network, problem.task, problem.targets)
        self.weights_lock, self.steps = Lock(), 0

    @abstractmethod
    def _learn(self, rows: np.ndarray, rate: float) -> None:
        """Take one step, acquiring `weights_lock` before anything changes."""

    @abstractmethod
    def state_dict(self) -> dict[str, np.ndarray]:
        """Return the arrays that steps change."""

    @abstractmethod
    def load_state_dict(self, state: Arrays) -> None: ...

    def weights(self) -> dict[str, np.ndarray]:
        return self._weights

    def set_weights(self, weights: Arrays) -> None:
        for name, array in weights.items():
            self._weights[name][...] = array

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        """Return the batches of one epoch."""
        return self._cut(random.permutation(rows))

    def _cut(self, order: np.ndarray) -> list[np.ndarray]:
        return [order[start : start + self._batch_size] for start in range(0, len(order), self._batch_size)]

    def step(self, rows: np.ndarray, rate: float) -> None:
        """Learn from one batch, at this learning rate."""
        self._learn(rows, rate)
        self.steps += 1
        self.weights_lock.release()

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
            pieces = self._pieces if self._parameters[name].pretrained else None
            vectors[rare] = pieces.vectors_from(self._rare_mixtures, words[rare] - self._network.words) if pieces else 0
        return vectors

    def _pass_over(self, shard: Shard, seed: int | None) -> Pass:
        weights = self._weights | {name: self._word_vectors(name, shard.words) for name in self._embeddings}
        return self._passes(weights, shard, seed, self._differentiated)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """Return the logits without dropout, shape (rows, classes). The CPU computes them, whatever trains."""
        self.weights()  # Brings them up to date.
        parts = cut_by_cost(self._lengths[rows] + 1, _SCORING_TOKENS)
        shards = [self._sharder.cut(rows[part], 1).shards[0] for part in parts]
        logits = map_in_threads(lambda shard: self._pass_over(shard, None).predict(), shards, self._config.threads)
        if not np.isfinite(joined := np.concatenate(logits)).all():
            raise self.divergence()
        return joined
