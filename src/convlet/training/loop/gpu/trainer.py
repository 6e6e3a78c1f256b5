"""Gradient steps on padded batches. They learn what `KernelTrainer`'s do.

A batch's words are copied to a window, so that gradients and updates cost as much as the batch and not the vocabulary.
A usual batch has one of a few fixed shapes, and the host sends only its rows' numbers and the learning rate.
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
from convlet.training.devices import generator_of, has_bfloat16, in_torch
from convlet.training.loop.gpu.graphs import Replayer
from convlet.training.loop.gpu.optimiser import TensorOptimiser
from convlet.training.loop.gpu.resident import ResidentRows
from convlet.training.loop.trainer import ADVERSARIAL_SHARE, Course, Trainer
from convlet.training.options import Options

# Widths are powers of two from this on. Narrower buckets would sort the rows by label wherever length tells it.
_LEAST_WIDTH = 32
_MOST_TOKENS = 2**18  # With padding, in one pass. A larger batch takes several.


class _Part(NamedTuple):
    """Rows that pass through the network together. With bags, `bags` has the rows and their sentences' offsets."""

    rows: Tensor
    ids: Tensor
    lengths: Tensor
    row_features: Tensor | None
    bags: tuple[np.ndarray, np.ndarray] | None = None


class GpuTrainer(Trainer):
    def __init__(self, course: Course, weights: dict[str, np.ndarray], options: Options) -> None:
        super().__init__(course, weights, options)
        corpus, self._device = course.corpus, torch.device(in_torch(options.device))
        self._in_bfloat16, self._rows = has_bfloat16(options.device), ResidentRows(corpus, course.loss, self._device)
        # A table also has the words past the network's, and one for the padding.
        all_words = np.append(np.arange(corpus.size), 0)
        tensors = self._dense | {name: torch.from_numpy(self._word_vectors(name, all_words)) for name in self._tables}
        self._tensors = {name: tensor.to(self._device, copy=True) for name, tensor in tensors.items()}
        self._optimisers = {
            name: TensorOptimiser(self.recipe, self._tensors[name], self._parameters[name]) for name in self._trained
        }
        firsts = np.arange(0, len(corpus.offsets) - 1, corpus.per_row) if corpus.bags is None else corpus.bags[:-1]
        longest = np.maximum.reduceat(np.diff(corpus.offsets), firsts).clip(min=_LEAST_WIDTH)
        self._widths = 2 ** np.ceil(np.log2(longest)).astype(np.int32)
        self._texts_in = np.diff(firsts, append=len(corpus.offsets) - 1)

        self._slots = torch.zeros(len(all_words), dtype=torch.int64, device=self._device)
        self._chosen = torch.zeros(self._batch_size, dtype=torch.int64, device=self._device)
        self._rate, self._fetched_at = torch.zeros((), device=self._device), 0
        self._replay = Replayer(self._device) if self._device.type == "cuda" else operator.call
        self._generator = generator_of(options.device)

    def _own(self, name: str) -> Tensor:
        """Without a table's extra rows."""
        return self._tensors[name][: len(self._weights[name])]

    def weights(self) -> dict[str, np.ndarray]:
        if self._fetched_at != self.steps:
            super().set_weights({name: self._own(name).numpy(force=True) for name in self._trained})
            self._fetched_at = self.steps
        return self._weights

    def set_weights(self, weights: Arrays) -> None:
        super().set_weights(weights)
        for name, array in weights.items():
            self._own(name).copy_(torch.from_numpy(array))

    def _memory(self) -> dict[str, Tensor]:
        return {
            f"{name} {part}": tensor
            for name, optimiser in self._optimisers.items()
            for part, tensor in (optimiser.memory | {"weights": self._own(name)}).items()
        }

    def memory(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True) for name, tensor in self._memory().items()}

    def restore(self, memory: Arrays) -> None:
        for name, tensor in self._memory().items():
            tensor.copy_(torch.from_numpy(memory[name]))

    def batches(self, rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
        order = random.permutation(rows)
        batches = self._cut(order[self._widths[order].argsort(kind="stable")])
        return [batches[place] for place in random.permutation(len(batches))]

    def _part(self, inputs: Tensor, width: int) -> _Part:
        per_row = self._corpus.per_row
        texts = (per_row * inputs[:, None] + torch.arange(per_row, device=self._device)).flatten()
        return _Part(inputs, *self._rows.tokens(texts, width), self._rows.row_features(inputs))

    def _gradients(self, weights: dict[str, Tensor], parts: Sequence[_Part], share: float) -> list[Tensor]:
        weights = weights | {name: weights[name].detach().requires_grad_() for name in self._differentiated}
        leaves, totals = [weights[name] for name in self._differentiated], list[Tensor]()
        for rows, ids, lengths, row_features, bags in parts:
            ops = PaddedOps(weights, self._slots[ids], lengths, row_features=row_features, training=True)
            with torch.enable_grad():
                # A graph cannot hold autocast's cache.
                with torch.autocast(self._device.type, torch.bfloat16, self._in_bfloat16, False):
                    if self._selector and bags:
                        scores = self._selector.for_training(ops, weights, *bags)
                    else:
                        scores = self._network.forward(ops)
                truth, row_weights = self._rows.truth(rows)
                loss = (self._loss.against(scores.float(), truth) * row_weights).sum() * (share / self._batch_size)
                found = torch.autograd.grad(loss, leaves, materialize_grads=True)
            totals = list(map(torch.add, totals, found) if totals else found)
        return totals or list(map(torch.zeros_like, leaves))

    def _step_on(self, words: Tensor, parts: Sequence[_Part]) -> None:
        """`words` has all ids of the parts. Of one that is repeated, only one place in the window is used."""
        places, distance = torch.arange(len(words), device=self._device), self.recipe.adversarial
        self._slots.scatter_(0, words, places)
        weights = self._tensors | {name: self._tensors[name][words] for name in self._tables}
        gradients = self._gradients(weights, parts, 1 - ADVERSARIAL_SHARE if distance else 1)
        if distance:
            moved = weights[self._tables[0]] + distance * functional.normalize(gradients[0], eps=1e-15)
            again = self._gradients(weights | {self._tables[0]: moved}, parts, ADVERSARIAL_SHARE)
            gradients = list(map(torch.add, gradients, again))
        if self._team.size > 1:
            self._team.add(flat := torch.cat([gradient.flatten() for gradient in gradients]))
            gradients = list(map(Tensor.view_as, flat.split([own.numel() for own in gradients]), gradients))
            self.changing.acquire()  # Not before, so that a checkpoint can be kept while a dead member is awaited.
        learns = (self._slots[words] == places) & (words < self._network.words)
        rows = torch.where(learns, words, self._rows.padding)
        for name, gradient in zip(self._differentiated, gradients, strict=True):
            if name in self._optimisers:
                self._optimisers[name].update(gradient, self._rate, rows)

    def _fixed_step(self, width: int) -> None:
        part = self._part(self._chosen, width)
        self._step_on(part.ids.flatten(), [part])

    def _parts(self, rows: np.ndarray) -> list[_Part]:
        parts, rows, bags = [], rows[np.argsort(-self._widths[rows], kind="stable")], self._corpus.bags
        while len(rows):
            width = int(self._widths[rows[0]])
            own, rows = np.split(rows, [max(1, (width * self._texts_in[rows].cumsum() <= _MOST_TOKENS).sum())])
            inputs, offsets = (own, None) if bags is None else ragged_ranges(bags[own], self._texts_in[own])
            part = self._part(torch.from_numpy(inputs).to(self._device), width)
            if offsets is not None:
                part = part._replace(rows=torch.from_numpy(own).to(self._device), bags=(own, offsets))
            parts.append(part)
        return parts

    def _learn(self, rows: np.ndarray, rate: float) -> None:
        team, width = self._team, int(self._widths[rows].max())
        if team.size == 1:
            self.changing.acquire()
        self._rate.fill_(rate)
        # Dropout then depends only on the step's number, so a resumed run draws what the whole one would have.
        self._generator.manual_seed(hash((self._options.seed, team.rank, self.steps)) % 2**63)
        if team.size > 1 or self._selector or self._batch_size * self._corpus.per_row * width > _MOST_TOKENS:
            words = np.append(self._sharder.cut(rows, 1).words, self._rows.padding)
            self._step_on(torch.from_numpy(words).to(self._device), self._parts(rows[team.rank :: team.size]))
        else:
            filled = np.append(rows, np.full(self._batch_size - len(rows), -1))
            self._chosen.copy_(torch.from_numpy(filled), non_blocking=True)
            self._replay(self._fixed_step, width)
