"""A whole model as a torch module that exports: from token numbers to probabilities."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from convlet.kernels.quantisation import quantise
from convlet.model import Model
from convlet.ops.interface import GATES, Filters, windows_of
from convlet.ops.torch.padded import Padded, PaddedOps
from convlet.tasks import MultiLabel
from convlet.training.torch_directions import Redirection, are_tail_first

# By the number of gates: ONNX's operator, and where it wants each of PyTorch's gates.
_CELLS = {GATES["rnn"]: ("RNN", [0]), GATES["gru"]: ("GRU", [1, 0, 2]), GATES["lstm"]: ("LSTM", [0, 3, 1, 2])}


class _ExportedOps(PaddedOps):
    """Where the padded form does not export, or would differ from the model by its int8 tables."""

    unseen: Tensor | None = None

    def lookup(self, *names: str) -> Padded:
        ids, is_known = self._ids.clamp(min=0), (self._ids >= 0)[..., None]
        known: Any = sum(
            self._weights[name][ids].float() * self._weights[f"{name}.scales"][ids][..., None] for name in names
        )
        return Padded(
            torch.where(is_known, known, 0 if self.unseen is None else len(names) * self.unseen), self._lengths
        )

    def conv_max(self, words: Padded, name: str, filters: Filters) -> Tensor:
        """Each word's responses are rounded as those in the model's tables are."""
        steps, starts = self._weights[f"{name}.steps"], filters.lag_starts.tolist()
        responses, sums = words.filled(0) @ self._weights[f"{name}.weight"].T, []
        for lag, (first, last) in enumerate(pairwise(starts)):
            rounded = (responses[:, :, first:last] / steps[: last - first]).round()
            sums.append(functional.pad(rounded, (0, filters.count - last + first, lag, len(starts) - 2 - lag)))
        banks = zip(
            reduce(torch.add, sums).split(filters.maps, dim=2), sorted(filters.widths, reverse=True), strict=True
        )
        peaks = (self.pool(Padded(bank, windows_of(words.lengths, width, "wide")[1]), "max") for bank, width in banks)
        return self.concat(*peaks) * steps + self._weights[f"{name}.bias"]

    def _ranked(self, values: Tensor) -> Tensor:
        return values.sort(dim=1, descending=True).indices  # In ONNX a tie always goes to the earlier.

    def _states(self, vectors: Tensor, name: str) -> Tensor:
        start, texts = self._weights[f"{name}.start"], vectors.shape[0]
        cell, order = _CELLS[len(self._weights[f"{name}.bias"]) // len(start)]
        own, weights, own_bias, bias = (
            self._weights[f"{name}.{part}"].unflatten(0, (len(order), -1))[order].flatten(0, 1)[None]
            for part in ("input.weight", "weight", "input.bias", "bias")
        )
        inputs = (
            vectors.transpose(0, 1),
            own,
            weights,
            torch.cat([own_bias, bias], dim=1),
            None,
            start.expand(1, texts, -1),
        )
        settings: Any = {"hidden_size": len(start)} | ({"linear_before_reset": 1} if cell == "GRU" else {})
        states = torch.onnx.ops.symbolic(
            cell, inputs, settings, dtype=torch.float32, shape=(vectors.shape[1], 1, texts, len(start))
        )
        return torch.cat([start.expand(texts, 1, -1), states[:, 0].transpose(0, 1)], dim=1)


class Graph(nn.Module):
    """`inputs` names the arguments that this model needs. -1 pads them and marks an unseen
    word. `docs/shipping.md` says what each holds."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self._network, layout = model, model.network, model.network.layout
        names = [
            name + part
            for name, own in model.network.parameters().items()
            for part in ("", ".scales")[: 1 + own.per_word]
        ]
        arrays = {name: model.arrays[name] for name in names}
        arrays["empty"] = model.task.scores_for(model.arrays["class_shares"]).astype(np.float32)
        if "conv.steps" in model.arrays and not layout.entities:
            values, scales = quantise(arrays["conv.weight"])
            arrays |= {"conv.weight": values * scales[:, None], "conv.steps": model.arrays["conv.steps"]}
        self.inputs = ["ids", "lengths"]
        if pieces := model.pieces:
            strengths = np.concatenate([table.strengths for table in pieces.tables])
            arrays |= {"pieces": pieces.vectors, "piece_scales": pieces.scales * strengths}
            self.inputs += ["pieces"]
        if model.ngrams:
            factors = np.abs(model.arrays["ngrams/factors"])
            rows, classes, weights = model.ngrams.entries(np.arange(len(factors)))
            arrays |= {"terms": np.zeros((len(factors), len(model.task.classes)), np.int8), "factors": factors}
            arrays["terms"][rows, classes], arrays["biases"] = weights, model.arrays["ngrams/biases"]
            self.inputs += ["terms", "counts"]
        self.inputs += ["entities"] * layout.entities
        # The graph gets numbered n-grams, so it cannot put a mention into text order. Its caller does that.
        directions = model.orientation.directions
        self.redirection = Redirection(directions.destinations(swapped=False)) if directions else None
        self._names = {name: name.replace(".", "_") + "_" for name in arrays}
        for name, array in arrays.items():
            self.register_buffer(self._names[name], torch.from_numpy(np.array(array)))

    def _unseen_vectors(self, arrays: dict[str, Tensor], pieces: Tensor) -> Tensor:
        assert self._model.pieces
        places, parts = pieces.clamp(min=0), []
        totals = (arrays["pieces"][places].float() * (arrays["piece_scales"][places] * (pieces >= 0))[..., None]).sum(
            dim=2
        )
        for table, total in zip(
            self._model.pieces.tables, totals.split(np.diff(self._model.pieces.columns).tolist(), dim=2), strict=True
        ):
            length = total.square().sum(dim=2, keepdim=True).clamp(min=1e-12).sqrt() / float(table.arrays["norm"][0])
            parts.append(total * length.clamp(max=1).sqrt() / length)
        return torch.cat(parts, dim=2)

    def forward(self, *given: Tensor) -> Tensor:
        inputs, task = dict(zip(self.inputs, given, strict=True)), self._model.task
        arrays = {name: getattr(self, buffer) for name, buffer in self._names.items()}
        ops = _ExportedOps(arrays, inputs["ids"], inputs["lengths"].clamp(min=0), row_features=inputs.get("entities"))
        ops.unseen = self._unseen_vectors(arrays, inputs["pieces"]) if "pieces" in inputs else None
        scores = self._network.forward(ops)
        if "terms" in inputs:
            terms, amounts = (
                inputs["terms"].clamp(min=0),
                (1 + inputs["counts"].clamp(min=1).float().log()) * (inputs["terms"] >= 0),
            )
            scales, masses = arrays["factors"][terms].unbind(dim=2)
            totals = (arrays["terms"][terms].float() * (amounts * scales)[..., None]).sum(dim=1)
            scores = (
                scores
                + totals / (amounts.square() * masses).sum(dim=1, keepdim=True).clamp(min=1e-12).sqrt()
                + arrays["biases"]
            )
        if self.redirection:
            scores = self.redirection(scores, are_tail_first(inputs["entities"], self._network.recipe.markers))
        # The model `ngrams` drops unknown tokens, so a length of 0 need not mean an empty text there.
        is_empty = inputs["lengths"] < (0 if self._network.layout.ngram_sizes else 1)
        scores = torch.where(is_empty[:, None], arrays["empty"], scores)
        return scores.sigmoid() if isinstance(task, MultiLabel) else scores.softmax(dim=1)
