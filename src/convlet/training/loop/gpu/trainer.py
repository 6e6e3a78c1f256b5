"""Gradient steps on padded batches. They learn what `CpuTrainer`'s do.

A batch's words are copied to a window, so that gradients and updates cost as much as the batch and not the vocabulary.
An ordinary batch has one of a few fixed shapes, and the host sends only its rows' indices and the learning rate.
"""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from convlet.ops.torch.padded import PaddedOps
from convlet.support.arrays import Arrays, ragged_ranges
from convlet.training.config import TrainingConfig
from convlet.training.devices import generator_of, has_bfloat16, in_torch
from convlet.training.loop.bag_selector import selector_for
from convlet.training.loop.gpu.graphs import Replayer
from convlet.training.loop.gpu.optimiser import TensorOptimiser
from convlet.training.loop.gpu.resident import ResidentRows
from convlet.training.loop.trainer import ADVERSARIAL_WEIGHT, Problem, Trainer

# Widths are powers of two from this on. Narrower buckets would sort the rows by label wherever length tells it.
_MIN_WIDTH = 32
_MAX_TOKENS = 2**18  # With padding, in one pass. A larger batch takes several.


class _Part(NamedTuple):
    """Rows that pass through the network together. With bags, `bags` has the rows and their sentences' offsets."""

    rows: Tensor
    ids: Tensor
    lengths: Tensor
    row_features: Tensor | None
    bags: tuple[np.ndarray, np.ndarray] | None = None


class GpuTrainer(Trainer):
    def __init__(self, problem: Problem, weights: dict[str, np.ndarray], config: TrainingConfig) -> None:
        super().__init__(problem, weights, config)
        corpus, self._device = problem.corpus, torch.device(in_torch(config.device))
        self._in_bfloat16, self._rows = has_bfloat16(config.device), ResidentRows(problem, self._device)
        self._selector = selector_for(problem.network, problem.task, problem.targets)
        # A table also has the words past the network's, and one for the padding.
        all_words = np.append(np.arange(corpus.size), 0)
        arrays = weights | {name: self._word_vectors(name, all_words) for name in self._embeddings}
        self._tensors = {name: torch.tensor(array, device=self._device) for name, array in arrays.items()}
        self._optimisers = {
            name: TensorOptimiser(self.recipe, self._tensors[name], self._parameters[name]) for name in self._trained
        }
        firsts = np.arange(0, len(corpus.offsets) - 1, corpus.per_row) if corpus.bags is None else corpus.bags[:-1]
        longest = np.maximum.reduceat(np.diff(corpus.offsets), firsts).clip(min=_MIN_WIDTH)
        self._widths = 2 ** np.ceil(np.log2(longest)).astype(np.int32)
        self._texts_in = np.diff(firsts, append=len(corpus.offsets) - 1)

        self._slots = torch.zeros(len(all_words), dtype=torch.int64, device=self._device)
        self._batch_rows = torch.zeros(self._batch_size, dtype=torch.int64, device=self._device)
        self._rate, self._fetched_at = torch.zeros((), device=self._device), 0
        self._replay = Replayer(self._device) if self._device.type == "cuda" else operator.call
        self._generator = generator_of(config.device)

    def _parameter(self, name: str) -> Tensor:
        """Return a parameter without the extra rows that embeddings have here."""
        return self._tensors[name][: len(self._weights[name])]

    def weights(self) -> dict[str, np.ndarray]:
        if self._fetched_at != self.steps:
            super().set_weights({name: self._parameter(name).numpy(force=True) for name in self._trained})
            self._fetched_at = self.steps
        return self._weights

    def set_weights(self, weights: Arrays) -> None:
        super().set_weights(weights)
        for name, array in weights.items():
            self._parameter(name).copy_(torch.from_numpy(array))

    def _state_tensors(self) -> dict[str, Tensor]:
        return {
            f"{name} {part}": tensor
            for name, optimiser in self._optimisers.items()
            for part, tensor in (optimiser.state | {"weights": self._parameter(name)}).items()
        }

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True) for name, tensor in self._state_tensors().items()}

    def load_state_dict(self, state: Arrays) -> None:
        for name, tensor in self._state_tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        order = random.permutation(rows)
        batches = self._cut(order[self._widths[order].argsort(kind="stable")])
        return [batches[index] for index in random.permutation(len(batches))]

    def _part(self, inputs: Tensor, width: int) -> _Part:
        per_row = self._corpus.per_row
        texts = (per_row * inputs[:, None] + torch.arange(per_row, device=self._device)).flatten()
        return _Part(inputs, *self._rows.tokens(texts, width), self._rows.row_features(inputs))

    def _gradients(self, weights: dict[str, Tensor], parts: Sequence[_Part], weight: float) -> list[Tensor]:
        weights = weights | {name: weights[name].detach().requires_grad_() for name in self._differentiated}
        leaves, totals = [weights[name] for name in self._differentiated], list[Tensor]()
        for rows, ids, lengths, row_features, bags in parts:
            ops = PaddedOps(weights, self._slots[ids], lengths, row_features=row_features, training=True)
            with torch.enable_grad():
                # A graph cannot hold autocast's cache.
                with torch.autocast(self._device.type, torch.bfloat16, self._in_bfloat16, False):
                    if self._selector and bags:
                        logits = self._selector.for_training(ops, weights, *bags)
                    else:
                        logits = self._network.forward(ops)
                targets, row_weights = self._rows.targets(rows)
                loss = (self._task.tensor_loss(logits.float(), targets) * row_weights).sum() * (
                    weight / self._batch_size
                )
                gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
            totals = list(map(torch.add, totals, gradients) if totals else gradients)
        return totals or list(map(torch.zeros_like, leaves))

    def _step_on(self, words: Tensor, parts: Sequence[_Part]) -> None:
        """`words` has all ids of the parts. Of one that is repeated, only one row of the window is used."""
        indices, distance = torch.arange(len(words), device=self._device), self.recipe.adversarial
        self._slots.scatter_(0, words, indices)
        weights = self._tensors | {name: self._tensors[name][words] for name in self._embeddings}
        gradients = self._gradients(weights, parts, 1 - ADVERSARIAL_WEIGHT if distance else 1)
        if distance:
            moved = weights[self._embeddings[0]] + distance * functional.normalize(gradients[0], eps=1e-15)
            again = self._gradients(weights | {self._embeddings[0]: moved}, parts, ADVERSARIAL_WEIGHT)
            gradients = list(map(torch.add, gradients, again))
        if self._group.size > 1:
            self._group.all_reduce(flat := torch.cat([gradient.flatten() for gradient in gradients]))
            gradients = list(map(Tensor.view_as, flat.split(list(map(Tensor.numel, gradients))), gradients))
            self.weights_lock.acquire()  # Not before, so that a checkpoint can be kept while a dead rank is awaited.
        learns = (self._slots[words] == indices) & (words < self._network.words)
        rows = torch.where(learns, words, self._rows.padding)
        for name, gradient in zip(self._differentiated, gradients, strict=True):
            if name in self._optimisers:
                self._optimisers[name].update(gradient, self._rate, rows)

    def _fixed_step(self, width: int) -> None:
        part = self._part(self._batch_rows, width)
        self._step_on(part.ids.flatten(), [part])

    def _parts(self, rows: np.ndarray) -> list[_Part]:
        parts, rows, bags = [], rows[np.argsort(-self._widths[rows], kind="stable")], self._corpus.bags
        while len(rows):
            width = int(self._widths[rows[0]])
            part_rows, rows = np.split(rows, [max(1, (width * self._texts_in[rows].cumsum() <= _MAX_TOKENS).sum())])
            inputs, offsets = (
                (part_rows, None) if bags is None else ragged_ranges(bags[part_rows], self._texts_in[part_rows])
            )
            part = self._part(torch.from_numpy(inputs).to(self._device), width)
            if offsets is not None:
                part = part._replace(rows=torch.from_numpy(part_rows).to(self._device), bags=(part_rows, offsets))
            parts.append(part)
        return parts

    def _learn(self, rows: np.ndarray, rate: float) -> None:
        group, width = self._group, int(self._widths[rows].max())
        if group.size == 1:
            self.weights_lock.acquire()
        self._rate.fill_(rate)
        # Dropout then depends only on the step's number, so a resumed run draws what the whole one would have.
        self._generator.manual_seed(hash((self._config.seed, group.rank, self.steps)) % 2**63)
        if group.size > 1 or self._selector or self._batch_size * self._corpus.per_row * width > _MAX_TOKENS:
            words = np.append(self._sharder.cut(rows, 1).words, self._rows.padding)
            self._step_on(torch.from_numpy(words).to(self._device), self._parts(rows[group.rank :: group.size]))
        else:
            filled = np.append(rows, np.full(self._batch_size - len(rows), -1))
            self._batch_rows.copy_(torch.from_numpy(filled), non_blocking=True)
            self._replay(self._fixed_step, width)
