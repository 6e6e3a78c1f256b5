"""Gradient steps on the CPU.

Each thread takes a shard of the batch through the forward and backward pass, and then a share of the update. torch
itself is kept to one thread: its OpenMP workers would spin against ours, and they do not survive a fork.
"""

import math
from functools import partial
from itertools import count
from operator import call
from threading import Event
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from convlet.ops.autograd import as_array
from convlet.support.arrays import Arrays, add_scaled
from convlet.support.jit import float_kernel
from convlet.support.threads import map_in_threads
from convlet.training.optimisers import RowOptimiser
from convlet.training.options import Options
from convlet.training.shards import Batch, Shard
from convlet.training.trainer import ADVERSARIAL_SHARE, Course, Trainer

Gradients = dict[str, np.ndarray]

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

    def _gradients(self, shard: Shard, seed: int) -> Gradients:
        (ops, weights), names, distance = self._ops(shard, seed), self._differentiated, self.recipe.adversarial
        leaves = [weights[name].requires_grad_() for name in names]
        if not len(shard.rows):
            return {name: np.zeros(leaf.shape, np.float32) for name, leaf in zip(names, leaves, strict=True)}

        def loss_times(share: float) -> Tensor:
            if self._selector and shard.bags is not None:
                scores = self._selector.for_training(ops, weights, shard.rows, shard.bags)
            else:
                scores = self._network.forward(ops)
            total = self._loss(scores, shard.rows).sum()
            return total if share == 1 else total * share

        with torch.enable_grad():
            loss = loss_times(1 - ADVERSARIAL_SHARE if distance else 1)
            gradients = [as_array(gradient) for gradient in torch.autograd.grad(loss, leaves, materialize_grads=True)]
            if distance:
                # Learn also from each word moved a fixed distance in the direction that raises the loss most.
                _step_along(as_array(leaves[0]), gradients[0], distance)
                again = torch.autograd.grad(loss_times(ADVERSARIAL_SHARE), leaves, materialize_grads=True)
                for total, second in zip(gradients, again, strict=True):
                    total += as_array(second)
        if not math.isfinite(loss.item()):
            raise self.divergence()
        return dict(zip(names, gradients, strict=True))

    def _team_sum(self, words: np.ndarray, batch: Batch, gradients: list[Gradients]) -> Gradients:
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

    def _updates(self, rows: np.ndarray, batch: Batch, gradients: list[Gradients]) -> list[_Update]:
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
