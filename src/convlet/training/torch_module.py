"""A trained network as an ordinary torch module."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from convlet.ops.padded import PaddedOps
from convlet.runtime import Model
from convlet.text.strings import as_list, check_texts
from convlet.text.tokeniser import tokenise


class TorchModule(nn.Module):
    """`module(*module.encode(texts))` gives the network's logits.

    Its tables have a fixed number of rows, so `encode` passes the vectors of unseen words along with the ids.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._network, self._alphabet, self._pieces = model.network, model.alphabet, model.pieces
        self._ids = {word: index for index, word in enumerate(model.words)}
        self._parameters_by_name = model.network.parameters()
        self.weights = nn.ParameterDict()
        for name, parameter in self._parameters_by_name.items():
            values = model.arrays[name] * (model.arrays[f"{name}.scales"][:, None] if parameter.per_word else 1)
            self.weights[name.replace(".", "_")] = nn.Parameter(torch.from_numpy(values), not parameter.frozen)
        self.eval()

    def encode(self, texts: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """Padded ids, each text's length, and the vectors of the ids past the vocabulary."""
        texts = as_list(texts, "texts")
        check_texts(texts)
        rows = [[word for word, _, _ in tokens] for tokens in tokenise(texts, self._alphabet)]
        unseen: dict[str, int] = {}
        ids = np.zeros((len(rows), max([1, *map(len, rows)])), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = [
                self._ids[word] if word in self._ids else unseen.setdefault(word, len(self._ids) + len(unseen))
                for word in row
            ]
        vectors = np.zeros((len(unseen), self._network.recipe.dimensions), np.float32)
        if self._pieces:
            vectors = self._pieces.vectors_of(list(unseen))
        return torch.from_numpy(ids), torch.tensor(list(map(len, rows)), dtype=torch.int64), torch.from_numpy(vectors)

    def forward(self, ids: Tensor, lengths: Tensor, unseen: Tensor) -> Tensor:
        weights = {}
        for name, parameter in self._parameters_by_name.items():
            values = self.weights[name.replace(".", "_")]
            weights[name] = torch.cat([values, unseen]) if parameter.per_word else values
        return self._network.forward(PaddedOps(weights, ids, lengths, self.training))
