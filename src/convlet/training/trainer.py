"""Gradient steps for one network.

Each thread takes a shard of the batch through the forward and backward pass, and then a share of the update. torch
itself is kept to one thread: its OpenMP workers would spin against ours, and they do not survive a fork.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from operator import call
from threading import Event, Lock
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from convlet.errors import TrainingError
from convlet.networks import Network
from convlet.ops import Parameter
from convlet.ops.autograd import AutogradOps, as_array
from convlet.support.arrays import Arrays, add_scaled, cut_by_cost
from convlet.support.jit import float_kernel
from convlet.support.threads import map_in_threads
from convlet.text.corpus import Corpus
from convlet.text.pieces import Pieces
from convlet.training.bags import Selector
from convlet.training.optimisers import RowOptimiser
from convlet.training.shards import Shard, Sharder
from convlet.vectors.sources import starting_vectors

# The scores of some rows, and those rows, to each one's loss.
Loss = Callable[[Tensor, np.ndarray], Tensor]
Gradients = dict[str, np.ndarray]

# With fewer tokens than this, a thread spends longer waiting for the GIL than computing.
_SHARD_TOKENS = 200
# With no share left for the unmoved words, training can collapse to the class shares.
_ADVERSARIAL_SHARE = 0.75
_SCORING_TOKENS = 20_000


@contextmanager
def library_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def _initial(parameter: Parameter, pretrained: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    if parameter.pretrained and pretrained is not None:
        return pretrained.copy()
    noise = (random.random(parameter.shape, np.float32) * 2 - 1) * np.float32(parameter.spread)
    return np.add(noise, parameter.centre, out=noise)


class Trainer:
    """The corpus may hold more words than the network. The rest are treated as unseen words are in prediction.

    Attributes:
        changing: held while the weights change.
        counters: the steps behind the weights, and the state of the dropout after them.
    """

    def __init__(
        self,
        network: Network,
        corpus: Corpus,
        pieces: Pieces | None,
        loss: Loss,
        selector: Selector | None,
        threads: int,
        random: np.random.Generator,
    ) -> None:
        self.recipe, self._selector = network.recipe, selector
        self._network, self._corpus, self._pieces, self._loss = network, corpus, pieces, loss
        self._parameters, batch_size = network.parameters(), min(self.recipe.batch_size, len(corpus.lengths))
        words = corpus.words[: network.words]
        pretrained = starting_vectors(pieces, words, self.recipe.unknown, random) if pieces else None
        self.weights = {name: _initial(parameter, pretrained, random) for name, parameter in self._parameters.items()}
        self._optimisers = {
            name: RowOptimiser(self.recipe, self.weights[name], parameter, batch_size)
            for name, parameter in self._parameters.items()
            if not parameter.frozen
        }
        self._tables = [name for name, parameter in self._parameters.items() if parameter.per_word]
        dense = [name for name in self._optimisers if name not in self._tables]
        # These share their memory with the arrays that the optimisers change.
        self._dense = {
            name: torch.from_numpy(array) for name, array in self.weights.items() if name not in self._tables
        }

        self._threads, self._sharder, self._steps, self._lengths = threads, Sharder(corpus), 0, corpus.lengths
        worth_having = batch_size * self._lengths.mean() // _SHARD_TOKENS
        self._shards = int(np.clip(worth_having, 1, min(threads, batch_size)))
        self._randoms = random.spawn(self._shards)
        self.changing, self.counters = Lock(), self._count()
        all_rows = {name: np.arange(self._optimisers[name].row_count) for name in dense}
        self._dense_rows = {name: (rows, np.repeat(rows[:, None], self._shards, 1)) for name, rows in all_rows.items()}

    def _count(self) -> dict[str, Any]:
        return {"steps": self._steps, "dropout": [random.bit_generator.state for random in self._randoms]}

    @property
    def memory(self) -> dict[str, np.ndarray]:
        """The arrays that steps change."""
        return {
            f"{name} {part}": array
            for name, optimiser in self._optimisers.items()
            for part, array in (optimiser.memory | {"weights": self.weights[name]}).items()
        }

    def restore(self, counters: dict[str, Any], memory: Arrays) -> None:
        for name, array in self.memory.items():
            array[...] = memory[name]
        for random, state in zip(self._randoms, counters["dropout"], strict=True):
            random.bit_generator.state = state
        self._steps = counters["steps"]
        self.counters = self._count()

    def _word_vectors(self, name: str, words: np.ndarray) -> Tensor:
        vectors = self.weights[name].take(words, axis=0, mode="clip")
        if self._corpus.size > self._network.words:
            rare = np.flatnonzero(words >= self._network.words)
            pieces = self._pieces if self._parameters[name].pretrained else None
            vectors[rare] = pieces.vectors_of([self._corpus.words[word] for word in words[rare]]) if pieces else 0
        return torch.from_numpy(vectors)

    def _ops(self, shard: Shard, random: np.random.Generator | None) -> tuple[AutogradOps, dict[str, Tensor]]:
        weights = self._dense | {name: self._word_vectors(name, shard.words) for name in self._tables}
        return AutogradOps(weights, shard.ids, shard.offsets, shard.depths, shard.given, random), weights

    def _gradients(self, shard: Shard, random: np.random.Generator) -> Gradients:
        ops, weights = self._ops(shard, random)
        # The adversarial step needs the words' gradient even if they are frozen.
        moved = self._tables[:1] if self.recipe.adversarial else []
        names = list(dict.fromkeys([*moved, *self._optimisers]))
        leaves = [weights[name].requires_grad_() for name in names]
        if not len(shard.rows):
            return {name: np.zeros(leaf.shape, np.float32) for name, leaf in zip(names, leaves, strict=True)}

        def loss_times(share: float) -> Tensor:
            scores = self._selector.for_training(ops, weights, shard) if self._selector else self._network.forward(ops)
            total = self._loss(scores, shard.rows).sum()
            return total if share == 1 else total * share

        with torch.enable_grad():
            loss = loss_times(1 - _ADVERSARIAL_SHARE if moved else 1)
            gradients = [as_array(gradient) for gradient in torch.autograd.grad(loss, leaves, materialize_grads=True)]
            if moved:
                # Learn also from each word moved a fixed distance in the direction that raises the loss most.
                _step_along(as_array(leaves[0]), gradients[0], self.recipe.adversarial)
                again = torch.autograd.grad(loss_times(_ADVERSARIAL_SHARE), leaves, materialize_grads=True)
                for total, second in zip(gradients, again, strict=True):
                    total += as_array(second)
        if not math.isfinite(loss.item()):
            raise self.divergence()
        return dict(zip(names, gradients, strict=True))

    def step(self, rows: np.ndarray, rate: float) -> None:
        """Learn from one batch."""
        batch, shards = self._sharder.cut(rows, self._shards), self._shards
        self._steps += 1
        touched = self._dense_rows | dict.fromkeys(self._tables, (batch.words, batch.places))
        if self._corpus.size > self._network.words:
            trained = batch.words < self._network.words
            touched |= dict.fromkeys(self._tables, (batch.words[trained], batch.places[trained]))
        gradients: list[Gradients | None] = [None] * shards
        finished, all_finished = count(1), Event()

        def differentiate(shard: int) -> None:
            try:
                gradients[shard] = self._gradients(batch.shards[shard], self._randoms[shard])
                if next(finished) == shards:
                    self.changing.acquire()
                    all_finished.set()
            except BaseException:
                all_finished.set()
                raise

        def update(share: int) -> None:
            if all_finished.wait() and len(found := list(filter(None, gradients))) == shards:
                for name, optimiser in self._optimisers.items():
                    chosen, places = touched[name]
                    part = slice(len(chosen) * share // shards, len(chosen) * (share + 1) // shards)
                    optimiser.update(chosen[part], places[part], [each[name] for each in found], self._steps, rate)

        # One list for both stages, because waking a thread costs a twentieth of a step. Jobs start in order, so an
        # update waits only for work that is under way.
        jobs = [partial(stage, shard) for stage in (differentiate, update) for shard in range(shards)]
        try:
            map_in_threads(call, jobs, shards)
        finally:
            all_finished.set()  # Ctrl-C can come between jobs.
        self.counters = self._count()
        self.changing.release()

    def divergence(self) -> TrainingError:
        return TrainingError(
            f"Training diverged at step {self._steps:,}: the loss or a weight is no longer finite. "
            f"Use a learning_rate below {self.recipe.learning_rate:g}."
        )

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The network's outputs, without dropout."""

        def score(shard: Shard) -> np.ndarray:
            ops, weights = self._ops(shard, None)
            with torch.no_grad():
                if self._selector:
                    return self._selector.for_scoring(ops, weights, shard)
                return self._network.forward(ops).numpy()

        parts = cut_by_cost(self._lengths[rows] + 1, _SCORING_TOKENS)
        shards = [self._sharder.cut(rows[part], 1).shards[0] for part in parts]
        return np.concatenate(map_in_threads(score, shards, self._threads))


@float_kernel
def _step_along(vectors: np.ndarray, directions: np.ndarray, distance: float) -> None:
    for word, direction in enumerate(directions):
        square = np.float32(1e-30)
        for axis in range(len(direction)):
            square += direction[axis] * direction[axis]
        add_scaled(vectors[word], direction, np.float32(distance / np.sqrt(square)))
