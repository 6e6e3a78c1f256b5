"""Gradient steps on the CPU.

Each thread takes a shard of the batch through the forward and backward pass, and then a part of the update.
"""

import math
from functools import partial
from itertools import count
from operator import call
from threading import Event
from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import float_kernel
from convlet.kernels.rows import add_scaled
from convlet.support.arrays import Arrays
from convlet.support.threads import map_in_threads
from convlet.training.config import TrainingConfig
from convlet.training.loop.optimisers import RowOptimiser
from convlet.training.loop.shards import Shard, ShardedBatch
from convlet.training.loop.trainer import ADVERSARIAL_WEIGHT, Problem, Trainer

Gradients = dict[str, np.ndarray]


# With fewer tokens than this, a thread spends longer waiting for the GIL than computing.
_SHARD_TOKENS = 200


class _Update(NamedTuple):
    """The arguments of `RowOptimiser.update`."""

    optimiser: RowOptimiser
    rows: np.ndarray
    indices: np.ndarray
    gradients: list[np.ndarray]


@float_kernel
def _step_along(vectors: np.ndarray, directions: np.ndarray, distance: float) -> None:
    for word, direction in enumerate(directions):
        square = np.float32(1e-30)
        for axis in range(len(direction)):
            square += direction[axis] * direction[axis]
        add_scaled(vectors[word], direction, np.float32(distance / np.sqrt(square)))


class CpuTrainer(Trainer):
    def __init__(self, problem: Problem, weights: dict[str, np.ndarray], config: TrainingConfig) -> None:
        super().__init__(problem, weights, config)
        self._optimisers = {
            name: RowOptimiser(self.recipe, weights[name], self._parameters[name], self._batch_size)
            for name in self._trained
        }
        rows_per_rank = self._batch_size // self._group.size
        worthwhile = rows_per_rank * self._lengths.mean() // _SHARD_TOKENS
        self._shards = max(1, int(min(worthwhile, config.threads, rows_per_rank)))
        # Every row of a dense parameter has a gradient from each shard, or one from the whole process group.
        sources = self._shards if self._group.size == 1 else 1
        self._dense_rows = {
            name: (rows := np.arange(optimiser.row_count), np.repeat(rows[:, None], sources, 1))
            for name, optimiser in self._optimisers.items()
            if name not in self._embeddings
        }

    def state_dict(self) -> dict[str, np.ndarray]:
        return {
            f"{name} {part}": array
            for name, optimiser in self._optimisers.items()
            for part, array in (optimiser.state | {"weights": self._weights[name]}).items()
        }

    def load_state_dict(self, state: Arrays) -> None:
        for name, array in self.state_dict().items():
            array[...] = state[name]

    def _gradients(self, shard: Shard, seed: int) -> Gradients:
        if not len(shard.rows):
            arrays = self._weights.items()
            return {name: np.zeros_like(array[: 0 if name in self._embeddings else None]) for name, array in arrays}
        network_pass, targets = self._pass_over(shard, seed), self._targets.select(shard.rows)

        def accumulate(weight: float) -> None:
            logits, backward = network_pass.forward()
            if not np.isfinite(logits).all():
                raise self.divergence()
            gradient = self._task.loss(logits, targets)[1] * (weight * self._row_weights[shard.rows, None])
            backward(gradient.astype(np.float32))

        if self.recipe.adversarial:
            # Learn also from each word moved a fixed distance in the direction that raises the loss most.
            accumulate(1 - ADVERSARIAL_WEIGHT)
            words = self._embeddings[0]
            _step_along(network_pass.weights[words], network_pass.gradients[words], self.recipe.adversarial)
        accumulate(ADVERSARIAL_WEIGHT if self.recipe.adversarial else 1)
        return network_pass.gradients

    def _all_reduce(self, words: np.ndarray, batch: ShardedBatch, gradients: list[Gradients]) -> Gradients:
        """Sum the gradients of all ranks. Of embeddings, only the rows of `words`, sorted, go over the network."""
        shapes = {name: self._weights[name].shape for name in self._trained}
        shapes |= {name: (len(words), shapes[name][1]) for name in self._embeddings if name in shapes}
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        flat = np.zeros(ends[-1], np.float32)
        totals = {name: part.reshape(shapes[name]) for name, part in zip(shapes, np.split(flat, ends), strict=False)}
        for shard, shard_gradients in zip(batch.shards, gradients, strict=True):
            for name, total in totals.items():
                total[words.searchsorted(shard.words) if name in self._embeddings else ...] += shard_gradients[name]
        self._group.all_reduce(flat)
        return totals

    def _updates(self, rows: np.ndarray, batch: ShardedBatch, gradients: list[Gradients]) -> list[_Update]:
        words, indices = batch.words, batch.indices
        if self._group.size > 1:
            words = np.sort(self._sharder.cut(rows, 1).words)
            indices, gradients = np.arange(len(words)).reshape(-1, 1), [self._all_reduce(words, batch, gradients)]
        if self._corpus.size > self._network.words:
            words, indices = words[words < self._network.words], indices[words < self._network.words]
        touched: dict[str, tuple[np.ndarray, np.ndarray]] = (
            dict.fromkeys(self._embeddings, (words, indices)) | self._dense_rows
        )
        return [
            _Update(optimiser, *touched[name], [shard_gradients[name] for shard_gradients in gradients])
            for name, optimiser in self._optimisers.items()
        ]

    def _learn(self, rows: np.ndarray, rate: float) -> None:
        group, shards, step = self._group, self._shards, self.steps + 1
        batch = self._sharder.cut(rows[group.rank :: group.size], shards)
        gradients, updates, finished, all_finished = [Gradients()] * shards, list[_Update](), count(1), Event()

        def differentiate(shard: int) -> None:
            try:
                seed = hash((self._config.seed, step, group.rank, shard))
                gradients[shard] = self._gradients(batch.shards[shard], seed)
                if next(finished) == shards:
                    ready = self._updates(rows, batch, gradients)
                    self.weights_lock.acquire()
                    updates.extend(ready)
                    all_finished.set()
            except BaseException:
                all_finished.set()
                raise

        def update(thread: int) -> None:
            all_finished.wait()
            for optimiser, rows_to_update, indices, shard_gradients in updates:
                part = slice(len(rows_to_update) * thread // shards, len(rows_to_update) * (thread + 1) // shards)
                optimiser.update(rows_to_update[part], indices[part], shard_gradients, step, rate)

        # One list for both stages, because waking a thread costs a twentieth of a step. Jobs start in order, so an
        # update waits only for work that is under way.
        jobs = [partial(stage, shard) for stage in (differentiate, update) for shard in range(shards)]
        try:
            map_in_threads(call, jobs, shards)
        finally:
            all_finished.set()  # Ctrl-C can come between jobs.
