"""The plain torch back end: padded, masked batches on any device. It is the reference that the kernels must match."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from convlet.ops.dense import DenseOps, activated
from convlet.ops.entities import distances, regions_of
from convlet.ops.interface import GATES, SCAN_WEIGHTS, Filters, Pool, dynamic_k, windows_of
from convlet.support.arrays import offsets_of


class Padded(NamedTuple):
    """A sequence as `values` of shape (texts, at least 1, dimensions), with any padding after `lengths` tokens."""

    values: Tensor
    lengths: Tensor  # (texts, 1)

    @property
    def positions(self) -> Tensor:
        return torch.arange(self.values.shape[1], device=self.values.device)

    def filled(self, filler: float) -> Tensor:
        """Return the values with the padding set to `filler`."""
        return self.values.masked_fill((self.positions >= self.lengths)[:, :, None], filler)

    def at(self, positions: Tensor) -> Tensor:
        """Return the tokens at positions of shape (texts, count, 1 or dimensions), with zeros outside a text."""
        inside = (positions >= 0) & (positions < self.lengths[:, :, None])
        indices = (positions * inside).expand(-1, -1, self.values.shape[2])
        return self.values.gather(1, indices).masked_fill(~inside, 0)


def _reduced(values: Tensor, mask: Tensor, reduction: Pool) -> Tensor:
    """Pool over the last axis but one, where `mask` is true. With nothing to pool, the result is zero."""
    if reduction == "max":
        return values.masked_fill(~mask, -torch.inf).max(dim=-2).values.masked_fill(~mask.any(dim=-2), 0)
    total = values.masked_fill(~mask, 0).sum(dim=-2)
    return total / mask.sum(dim=-2).clamp(min=1) if reduction == "average" else total


def _recurrent_step(from_input: Tensor, from_state: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next hidden and cell states, of shape (texts, units), from terms of shape (texts, gates x units)."""
    gates = from_input.shape[1] // hidden.shape[1]
    if gates == GATES["rnn"]:
        return torch.tanh(from_input + from_state), cell
    if gates == GATES["gru"]:
        reset, update, _ = torch.sigmoid(from_input + from_state).chunk(3, dim=1)
        candidate = torch.tanh(from_input.chunk(3, dim=1)[2] + reset * from_state.chunk(3, dim=1)[2])
        return update * hidden + (1 - update) * candidate, cell
    input_gate, forget_gate, candidate, output_gate = (from_input + from_state).chunk(4, dim=1)
    cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
    return output_gate.sigmoid() * cell.tanh(), cell


class PaddedOps(DenseOps):
    """The operations on one batch, whose `ids` and `depths` have the shape (texts, at least 1)."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        ids: Tensor,
        lengths: Tensor,
        depths: Tensor | None = None,
        row_features: Tensor | None = None,
        training: bool = False,
    ) -> None:
        super().__init__(torch, weights, row_features)
        self._ids, self._lengths, self._training = ids, lengths[:, None], training
        self._depths = torch.zeros_like(ids) if depths is None else depths

    def _product(self, rows: Tensor, name: str, first: int = 0, biased: bool = True) -> Tensor:
        weights = self._weights[f"{name}.weight"][:, first : first + rows.shape[-1]]
        return functional.linear(rows, weights, self._weights[f"{name}.bias"] if biased else None)

    def _map(self, values: Any, function: Callable[[Tensor], Tensor]) -> Any:
        return values._replace(values=function(values.values)) if isinstance(values, Padded) else function(values)

    def lookup(self, *names: str) -> Padded:
        vectors = reduce(torch.add, (functional.embedding(self._ids, self._weights[name]) for name in names))
        return Padded(vectors, self._lengths)

    def activate(self, values: Any, activation: str) -> Any:
        return self._map(values, lambda x: activated(torch, x, activation))

    def dropout(self, values: Any, rate: float) -> Any:
        return self._map(values, lambda x: functional.dropout(x, rate, self._training))

    def _convolved(self, words: Padded, weights: Tensor, border: str, groups: int = 1) -> Padded:
        width = weights.shape[2]
        wide = functional.conv1d(words.filled(0).transpose(1, 2), weights, padding=width - 1, groups=groups)
        first, lengths = windows_of(words.lengths, width, border)
        return Padded(wide.transpose(1, 2)[:, first:], lengths)

    def _banks(self, words: Padded, name: str, filters: Filters, border: str) -> list[Padded]:
        weights = self._weights[f"{name}.weight"]
        banks = ([weights.narrow(0, row, filters.maps) for row in rows.tolist()] for _, rows in filters.banks())
        return [self._convolved(words, torch.stack(bank, dim=2), border) for bank in banks]

    def conv_max(self, words: Padded, name: str, filters: Filters) -> Tensor:
        pooled = (self.pool(bank, "max") for bank in self._banks(words, name, filters, "wide"))
        return self.concat(*pooled) + self._weights[f"{name}.bias"]

    def conv(self, words: Padded, name: str, filters: Filters, border: str, *more: Padded) -> list[Padded]:
        words = words._replace(values=torch.cat([part.values for part in (words, *more)], dim=2))
        banks, biases = self._banks(words, name, filters, border), self._weights[f"{name}.bias"].split(filters.maps)
        return [bank._replace(values=bank.values + bias) for bank, bias in zip(banks, biases, strict=True)]

    def row_conv(self, maps: Padded, name: str, width: int, border: str) -> Padded:
        # A grouped convolution wants each row's maps side by side.
        weights = self._weights[f"{name}.weight"]
        rows = weights.shape[1]
        weights = weights.reshape(-1, width, maps.values.shape[2] // rows, rows).permute(3, 0, 2, 1).flatten(0, 1)
        by_row = self._map(maps, lambda x: x.unflatten(2, (-1, rows)).transpose(2, 3).flatten(2))
        convolved = self._convolved(by_row, weights, border, groups=rows)
        return self._map(convolved, lambda x: x.unflatten(2, (rows, -1)).transpose(2, 3).flatten(2))

    def fold(self, maps: Padded) -> Padded:
        return self._map(maps, lambda x: x[:, :, 0::2] + x[:, :, 1::2])

    def bias(self, maps: Padded, name: str) -> Padded:
        return self._map(maps, lambda x: x + self._weights[f"{name}.bias"])

    def project(self, name: str, *parts: Padded) -> Padded:
        return Padded(self._product(torch.cat([part.values for part in parts], dim=2), name), parts[0].lengths)

    def _states(self, vectors: Tensor, name: str) -> Tensor:
        """Return a recurrent layer's first state and that after each token, of shape (texts, 1 + tokens, units)."""
        weights, biases, start = (self._weights[f"{name}.{part}"] for part in SCAN_WEIGHTS)
        states = [start.expand(len(vectors), -1)]
        cell = torch.zeros_like(states[0])
        for from_input in self._product(vectors, f"{name}.input").unbind(dim=1):
            hidden, cell = _recurrent_step(from_input, functional.linear(states[-1], weights, biases), states[-1], cell)
            states.append(hidden)
        return torch.stack(states, dim=1)

    def scan(self, words: Padded, name: str, reverse: bool = False, shifted: bool = False) -> Padded:
        def oriented(sequence: Padded) -> Padded:
            backwards = (sequence.lengths - 1 - sequence.positions)[:, :, None]
            return sequence._replace(values=sequence.at(backwards)) if reverse else sequence

        states = self._states(oriented(words).values, name)
        return oriented(Padded(states[:, :-1] if shifted else states[:, 1:], words.lengths))

    def _ranked(self, values: Tensor) -> Tensor:
        """Return the positions in each text from the largest value down. Ties go to the earlier."""
        return values.argsort(dim=1, descending=True, stable=True)

    def kmax(self, maps: Padded, top: int, layer: int = 1, layers: int = 1) -> Padded:
        counts = torch.minimum(dynamic_k(self._lengths, top, layer, layers), maps.lengths)
        ranked = self._ranked(maps.filled(-torch.inf))
        return Padded(maps.at(Padded(ranked, counts).filled(2**40).sort(dim=1).values), counts)

    def local(self, maps: Padded, reduction: Pool, size: int) -> Padded:
        maps = self._map(maps, lambda x: functional.pad(x, (0, 0, 0, -x.shape[1] % size)))
        mask = (maps.positions < maps.lengths).unflatten(1, (-1, size))[..., None]
        pooled = _reduced(maps.values.unflatten(1, (-1, size)), mask, reduction)
        return Padded(pooled, (maps.lengths + size - 1) // size)

    def pool(self, maps: Padded, reduction: Pool, segments: int = 1) -> Tensor:
        segment_of_token = maps.positions * segments // maps.lengths.clamp(min=1)
        masks = ((maps.positions < maps.lengths) & (segment_of_token == segment) for segment in range(segments))
        return self.concat(*(_reduced(maps.values, mask[..., None], reduction) for mask in masks))

    def average(self, words: Padded) -> Tensor:
        return self.pool(words, "average")

    def p_norm(self, maps: Padded, power: float) -> Tensor:
        peaks = maps.filled(0).detach().abs().amax(dim=1).clamp(min=1e-30)
        return peaks * torch.linalg.vector_norm(maps.filled(0) / peaks[:, None], power, dim=1)

    def flatten(self, maps: Padded, tokens: int) -> Tensor:
        return maps.at(torch.arange(tokens, device=maps.values.device)[None, :, None]).flatten(1)

    def last(self, states: Padded) -> Tensor:
        return states.at(states.lengths[:, :, None] - 1)[:, 0]

    def tree(self, words: Padded, compose: Callable[[Tensor], Tensor]) -> Tensor:
        mask = words.positions < words.lengths
        offsets = offsets_of(words.lengths[:, 0].numpy(force=True))
        return self._roots(words.values[mask], self._depths[mask].int().numpy(force=True), offsets, compose)

    def distances(self, name: str, entity: int) -> Padded:
        table, spans = self._weights[name], self._integer_features(slice(2 * entity, 2 * entity + 2))
        positions = torch.arange(self._ids.shape[1], device=self._ids.device)
        indices = distances(positions, spans[:, :1], spans[:, 1:], len(table) // 2)
        return Padded(functional.embedding(indices, table), self._lengths)

    def regions(self, maps: Padded, reduction: Pool, *names: str) -> Tensor:
        starts, ends = regions_of(torch, names, self._integer_features(slice(4)), maps.lengths)
        inside = (starts[:, :, None] <= maps.positions) & (maps.positions < ends[:, :, None])
        return self.concat(*(_reduced(maps.values, region[:, :, None], reduction) for region in inside.unbind(dim=1)))
