"""A whole model as a torch module that exports: from token ids to probabilities."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from convlet.deploy.torch_directions import Redirection, are_tail_first
from convlet.kernels.quantisation import quantise
from convlet.model import Model
from convlet.model.attribution import fused_textcnn
from convlet.ops.interface import GATES, Filters, windows_of
from convlet.ops.torch.padded import Padded, PaddedOps

# By the number of gates: ONNX's operator, and where it wants each of PyTorch's gates.
_CELLS = {GATES["rnn"]: ("RNN", [0]), GATES["gru"]: ("GRU", [1, 0, 2]), GATES["lstm"]: ("LSTM", [0, 3, 1, 2])}


class _ExportedOps(PaddedOps):
    """These replace the padded ops that do not export, or that would differ from the model by its int8 tables."""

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
        input_weights, weights, input_bias, bias = (
            self._weights[f"{name}.{part}"].unflatten(0, (len(order), -1))[order].flatten(0, 1)[None]
            for part in ("input.weight", "weight", "input.bias", "bias")
        )
        inputs = (
            vectors.transpose(0, 1),
            input_weights,
            weights,
            torch.cat([input_bias, bias], dim=1),
            None,
            start.expand(1, texts, -1),
        )
        settings: Any = {"hidden_size": len(start)} | ({"linear_before_reset": 1} if cell == "GRU" else {})
        states = torch.onnx.ops.symbolic(
            cell, inputs, settings, dtype=torch.float32, shape=(vectors.shape[1], 1, texts, len(start))
        )
        return torch.cat([start.expand(texts, 1, -1), states[:, 0].transpose(0, 1)], dim=1)


def _ngram_term(arrays: dict[str, Tensor], terms: Tensor, counts: Tensor) -> Tensor:
    rows, frequencies = terms.clamp(min=0), (1 + counts.clamp(min=1).float().log()) * (terms >= 0)
    totals = (arrays["terms"][rows].float() * (frequencies * arrays["term_scales"][rows])[..., None]).sum(dim=1)
    squared_norms = (frequencies.square() * arrays["squared_norms"][rows]).sum(dim=1, keepdim=True)
    return totals / squared_norms.clamp(min=1e-12).sqrt() + arrays["biases"]


class Graph(nn.Module):
    """`inputs` names the arguments that this model needs. -1 pads them and marks an unseen
    word. `docs/shipping.md` says what each holds."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self._network, layout = model, model.network, model.network.layout
        arrays = model.weights.to_arrays() | {"empty": model.task.logits_for(model.class_prior).astype(np.float32)}
        if fused_textcnn(model.network):  # The model's tables are made from filters in int8.
            arrays["conv.weight"] = quantise(arrays["conv.weight"]).dequantised()
        self.inputs = ["ids", "lengths"]
        if pieces := model.vocabulary.pieces:
            scales = np.concatenate([table.scales * table.strengths for table in pieces.tables])
            arrays |= {"pieces": pieces.vectors, "piece_scales": scales}
            self.inputs += ["pieces"]
        if ngrams := model.ngrams:
            arrays["terms"] = ngrams.dense_values()
            arrays |= {"term_scales": ngrams.scales, "squared_norms": ngrams.squared_norms, "biases": ngrams.biases}
            self.inputs += ["terms", "counts"]
        self.inputs += ["entities"] * layout.entities
        # The graph gets numbered n-grams, so it cannot put a mention into text order. Its caller does that.
        self.redirection = Redirection.of(model.task, swapped=False)
        self._names = {name: name.replace(".", "_") + "_" for name in arrays}
        for name, array in arrays.items():
            self.register_buffer(self._names[name], torch.from_numpy(np.array(array)))

    def _unseen_vectors(self, arrays: dict[str, Tensor], pieces: Tensor) -> Tensor:
        tables = self._model.vocabulary.pieces
        assert tables
        indices, parts = pieces.clamp(min=0), []
        totals = (arrays["pieces"][indices].float() * (arrays["piece_scales"][indices] * (pieces >= 0))[..., None]).sum(
            dim=2
        )
        for table, total in zip(tables.tables, totals.split(np.diff(tables.columns).tolist(), dim=2), strict=True):
            length = total.square().sum(dim=2, keepdim=True).clamp(min=1e-12).sqrt() / float(table.arrays["norm"][0])
            parts.append(total * length.clamp(max=1).sqrt() / length)
        return torch.cat(parts, dim=2)

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs, task = dict(zip(self.inputs, tensors, strict=True)), self._model.task
        arrays = {name: getattr(self, buffer) for name, buffer in self._names.items()}
        ops = _ExportedOps(arrays, inputs["ids"], inputs["lengths"].clamp(min=0), row_features=inputs.get("entities"))
        ops.unseen = self._unseen_vectors(arrays, inputs["pieces"]) if "pieces" in inputs else None
        logits = self._network.forward(ops)
        if "terms" in inputs:
            logits = logits + _ngram_term(arrays, inputs["terms"], inputs["counts"])
        if self.redirection:
            logits = self.redirection(logits, are_tail_first(inputs["entities"], self._network.recipe.markers))
        # The model `ngrams` drops unknown tokens, so a length of 0 need not mean an empty text there.
        is_empty = inputs["lengths"] < (0 if self._network.layout.ngram_sizes else 1)
        logits = torch.where(is_empty[:, None], arrays["empty"], logits)
        return logits.sigmoid() if task.is_multi_label else logits.softmax(dim=1)
