"""Gradient steps on the CPU.

Each thread takes a shard of the batch through the forward and backward pass, and then a share of the update. torch
itself is kept to one thread: its OpenMP workers would spin against ours, and they do not survive a fork.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import count
from operator import call
from threading import Event
from typing import NamedTuple

import numpy as np
import torch

from convlet.kernels.jit import float_kernel
from convlet.kernels.rows import add_scaled
from convlet.ops.fused.taped import TapedOps
from convlet.ops.torch.autograd import as_array
from convlet.support.arrays import Arrays
from convlet.support.threads import map_in_threads
from convlet.training.loop.optimisers import RowOptimiser
from convlet.training.loop.shards import Shard, ShardedBatch
from convlet.training.loop.trainer import ADVERSARIAL_SHARE, Course, Trainer
from convlet.training.options import Options

Gradients = dict[str, np.ndarray]
Passes = Callable[[float], Gradients]  # Adds a share of the gradients at the present word vectors, and gives the sums.

# With fewer tokens than this, a thread spends longer waiting for the GIL than computing.
_SHARD_TOKENS = 200


class _Update(NamedTuple):
    """What `RowOptimiser.update` takes."""

    optimiser: RowOptimiser
    rows: np.ndarray
    places: np.ndarray
    gradients: list[np.ndarray]


@float_kernel
def _step_along(vectors: np.ndarray, directions: np.ndarray, distance: float) -> None:
    for word, direction in enumerate(directions):
        square = np.float32(1e-30)
        for axis in range(len(direction)):
            square += direction[axis] * direction[axis]
        add_scaled(vectors[word], direction, np.float32(distance / np.sqrt(square)))


class KernelTrainer(Trainer):
    def __init__(self, course: Course, weights: dict[str, np.ndarray], options: Options) -> None:
        super().__init__(course, weights, options)
        self._optimisers = {
            name: RowOptimiser(self.recipe, weights[name], self._parameters[name], self._batch_size)
            for name in self._trained
        }
        is_fused = course.network.is_fused and not course.network.layout.entities
        self._is_taped = is_fused and self.recipe.activation == "relu" and not self.recipe.input_dropout
        own_rows = self._batch_size // self._team.size
        self._shards = max(1, int(min(own_rows * self._lengths.mean() // _SHARD_TOKENS, options.threads, own_rows)))
        shares = self._shards if self._team.size == 1 else 1
        all_rows = {name: np.arange(own.row_count) for name, own in self._optimisers.items() if name in self._dense}
        self._dense_rows = {name: (rows, np.repeat(rows[:, None], shares, 1)) for name, rows in all_rows.items()}

    def memory(self) -> dict[str, np.ndarray]:
        return {
            f"{name} {part}": array
            for name, optimiser in self._optimisers.items()
            for part, array in (optimiser.memory | {"weights": self._weights[name]}).items()
        }

    def restore(self, memory: Arrays) -> None:
        for name, array in self.memory().items():
            array[...] = memory[name]

    def _by_tape(self, shard: Shard, seed: int) -> tuple[Passes, np.ndarray]:
        weights = self._weights | {name: self._word_vectors(name, shard.words) for name in self._tables}
        ops = TapedOps(weights, shard.ids, shard.offsets, seed, self._differentiated)

        def add_pass(share: float) -> Gradients:
            scores, back = self._network.forward(ops)  # type: ignore[arg-type, var-annotated]
            if not np.isfinite(scores).all():
                raise self.divergence()
            back(self._loss.gradient(scores, shard.rows) * np.float32(share))
            return ops.gradients

        return add_pass, weights[self._tables[0]]

    def _by_autograd(self, shard: Shard, seed: int) -> tuple[Passes, np.ndarray]:
        (ops, weights), totals = self._ops(shard, seed), Gradients()
        leaves = [weights[name].requires_grad_() for name in self._differentiated]

        @torch.enable_grad()
        def add_pass(share: float) -> Gradients:
            if self._selector and shard.bags is not None:
                scores = self._selector.for_training(ops, weights, shard.rows, shard.bags)
            else:
                scores = self._network.forward(ops)
            if not math.isfinite((loss := self._loss(scores, shard.rows).sum()).item()):
                raise self.divergence()
            found = map(
                as_array, torch.autograd.grad(loss if share == 1 else loss * share, leaves, materialize_grads=True)
            )
            for name, gradient in zip(self._differentiated, found, strict=True):
                totals[name] = np.add(totals[name], gradient, out=totals[name]) if name in totals else gradient
            return totals

        return add_pass, as_array(weights[self._tables[0]])

    def _gradients(self, shard: Shard, seed: int) -> Gradients:
        if not len(shard.rows):
            arrays = self._weights.items()
            return {name: np.zeros_like(array[: 0 if name in self._tables else None]) for name, array in arrays}
        add_pass, words = (self._by_tape if self._is_taped else self._by_autograd)(shard, seed)
        if not self.recipe.adversarial:
            return add_pass(1)
        # Learn also from each word moved a fixed distance in the direction that raises the loss most.
        _step_along(words, add_pass(1 - ADVERSARIAL_SHARE)[self._tables[0]], self.recipe.adversarial)
        return add_pass(ADVERSARIAL_SHARE)

    def _team_sum(self, words: np.ndarray, batch: ShardedBatch, gradients: list[Gradients]) -> Gradients:
        """Only the rows of `words`, the sorted ones of the whole team's batch, go over the network."""
        shapes = {name: self._weights[name].shape for name in self._trained}
        shapes |= {name: (len(words), shapes[name][1]) for name in self._tables if name in shapes}
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        flat = np.zeros(ends[-1], np.float32)
        totals = {name: part.reshape(shapes[name]) for name, part in zip(shapes, np.split(flat, ends), strict=False)}
        for shard, own in zip(batch.shards, gradients, strict=True):
            for name, total in totals.items():
                total[words.searchsorted(shard.words) if name in self._tables else ...] += own[name]
        self._team.add(torch.from_numpy(flat))
        return totals

    def _updates(self, rows: np.ndarray, batch: ShardedBatch, gradients: list[Gradients]) -> list[_Update]:
        words, places = batch.words, batch.places
        if self._team.size > 1:
            words = np.sort(self._sharder.cut(rows, 1).words)
            places, gradients = np.arange(len(words)).reshape(-1, 1), [self._team_sum(words, batch, gradients)]
        if self._corpus.size > self._network.words:
            words, places = words[words < self._network.words], places[words < self._network.words]
        touched: dict[str, tuple[np.ndarray, np.ndarray]] = (
            dict.fromkeys(self._tables, (words, places)) | self._dense_rows
        )
        return [
            _Update(optimiser, *touched[name], [own[name] for own in gradients])
            for name, optimiser in self._optimisers.items()
        ]

    def _learn(self, rows: np.ndarray, rate: float) -> None:
        team, shards, step = self._team, self._shards, self.steps + 1
        batch = self._sharder.cut(rows[team.rank :: team.size], shards)
        gradients, updates, finished, all_finished = [Gradients()] * shards, list[_Update](), count(1), Event()

        def differentiate(shard: int) -> None:
            try:
                seed = hash((self._options.seed, step, team.rank, shard))
                gradients[shard] = self._gradients(batch.shards[shard], seed)
                if next(finished) == shards:
                    found = self._updates(rows, batch, gradients)
                    self.changing.acquire()
                    updates.extend(found)
                    all_finished.set()
            except BaseException:
                all_finished.set()
                raise

        def update(share: int) -> None:
            all_finished.wait()
            for optimiser, chosen, places, own in updates:
                part = slice(len(chosen) * share // shards, len(chosen) * (share + 1) // shards)
                optimiser.update(chosen[part], places[part], own, step, rate)

        # One list for both stages, because waking a thread costs a twentieth of a step. Jobs start in order, so an
        # update waits only for work that is under way.
        jobs = [partial(stage, shard) for stage in (differentiate, update) for shard in range(shards)]
        try:
            map_in_threads(call, jobs, shards)
        finally:
            all_finished.set()  # Ctrl-C can come between jobs.
