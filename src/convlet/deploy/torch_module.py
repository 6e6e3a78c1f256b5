"""A trained network as an ordinary torch module."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from convlet.deploy.torch_directions import Redirection
from convlet.model import Model
from convlet.model.relations import oriented
from convlet.ops.torch.padded import PaddedOps
from convlet.text.reader import Reader


class TorchModule(nn.Module):
    """`module(*module.encode(texts))` gives the network's logits.

    Its tables have a fixed number of rows, so `encode` passes the vectors of unseen words along with the ids.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self._network, self._parameters_by_name = model, model.network, model.network.parameters()
        self.weights = nn.ParameterDict()
        for name, values in model.weights.to_floats().items():
            is_trained = not self._parameters_by_name[name].frozen
            self.weights[name.replace(".", "_")] = nn.Parameter(torch.tensor(values), is_trained)
        self.redirection = Redirection.of(model.task, swapped=True)
        self.eval()

    def encode(self, texts: Any) -> tuple[Tensor, ...]:
        """Return padded ids, each text's length, and the vectors of the ids past the vocabulary.

        For trees, pairs and mentions there follow each token's depth in its tree and each row's features, and
        for mentions whether the tail came first. A mention's logits are its own, and not its bag's.
        """
        model, layout, words = self._model, self._network.layout, self._network.words
        texts, tail_first = oriented(model.task, model.parse(texts).texts)
        batch = Reader.of(model.vocabulary, layout, texts).batch
        is_unseen, lengths = batch.ids < 0, np.diff(batch.offsets)
        is_real = np.arange(lengths.max(initial=1)) < lengths[:, None]
        ids, depths = np.zeros((2, *is_real.shape), np.int64)
        ids[is_real], depths[is_real] = np.where(is_unseen, words - 1 + is_unseen.cumsum(), batch.ids), batch.depths
        vectors = np.zeros((is_unseen.sum(), self._network.recipe.dimensions), np.float32)
        if pieces := model.vocabulary.pieces:
            vectors = pieces.vectors_from(batch.mixtures, ~batch.ids[is_unseen])
        more = (depths, batch.row_features) if layout.trees or layout.features_per_row else ()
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
        logits = self._network.forward(PaddedOps(weights, ids, lengths, depths, row_features, self.training))
        return self.redirection(logits, tail_first) if self.redirection and tail_first is not None else logits
