"""A trained network as an ordinary torch module."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from convlet.model import Model
from convlet.ops.torch.padded import PaddedOps
from convlet.training.torch_directions import Redirection


class TorchModule(nn.Module):
    """`module(*module.encode(texts))` gives the network's logits.

    Its tables have a fixed number of rows, so `encode` passes the vectors of unseen words along with the ids.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._network, self._inputs, self._reader = model.network, model.inputs, model.reader
        self._parameters_by_name = model.network.parameters()
        self.weights = nn.ParameterDict()
        for name, parameter in self._parameters_by_name.items():
            values = model.arrays[name] * (model.arrays[f"{name}.scales"][:, None] if parameter.per_word else 1)
            self.weights[name.replace(".", "_")] = nn.Parameter(torch.from_numpy(values), not parameter.frozen)
        self._orientation, directions = model.orientation, model.orientation.directions
        self.redirection = Redirection(directions.destinations()) if directions else None
        self.eval()

    def encode(self, texts: Any) -> tuple[Tensor, ...]:
        """Padded ids, each text's length, and the vectors of the ids past the vocabulary.

        For trees, pairs and mentions there follow each token's depth in its tree and each row's features, and
        for mentions whether the tail came first. A mention's logits are its own, and not its bag's.
        """
        texts, tail_first = self._orientation.for_network(self._inputs.texts_of(texts))
        found, buffers = self._reader.read(texts)
        unseen, lengths, words = ~found.ids[found.ids < 0], np.diff(found.offsets), self._network.words
        real = np.arange(lengths.max(initial=1)) < lengths[:, None]
        ids, depths = np.zeros((2, *real.shape), np.int64)
        ids[real], depths[real] = np.where(found.ids < 0, words - 1 + (found.ids < 0).cumsum(), found.ids), found.depths
        vectors = np.zeros((len(unseen), self._network.recipe.dimensions), np.float32)
        if self._reader.pieces:
            vectors = buffers.unseen_vectors(unseen)
        more = (
            (depths, buffers.batch.row_features)
            if self._reader.layout.trees or self._reader.layout.features_per_row
            else ()
        )
        orders = (tail_first,) if self.redirection else ()
        return tuple(map(torch.from_numpy, (ids, lengths, vectors, *more, *orders)))

    def forward(
        self,
        ids: Tensor,
        lengths: Tensor,
        unseen: Tensor,
        depths: Tensor | None = None,
        row_features: Tensor | None = None,
        tail_first: Tensor | None = None,
    ) -> Tensor:
        weights = {}
        for name, parameter in self._parameters_by_name.items():
            values = self.weights[name.replace(".", "_")]
            weights[name] = torch.cat([values, unseen]) if parameter.per_word else values
        scores = self._network.forward(PaddedOps(weights, ids, lengths, depths, row_features, self.training))
        return self.redirection(scores, tail_first) if self.redirection and tail_first is not None else scores
