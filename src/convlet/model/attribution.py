"""Each token's exact part in a logit, for the networks that pool one convolution by its maximum.

Once each filter's winning window is known, a logit is a sum over tokens: their responses in those windows, their part
in the mean vector, and their n-grams' weights. The forward pass keeps the winners, so nothing is convolved again.
"""

from typing import NamedTuple

import numpy as np

from convlet.model.runner import Runner, Workspace
from convlet.networks import Network
from convlet.networks.kim import TextCnn
from convlet.ops.dense import activated
from convlet.ops.fused.attribution_kernels import attribute_average, attribute_conv_max
from convlet.ops.fused.tables import TableOps


class TokenWeights(NamedTuple):
    """The `spans`, of shape (tokens, 2), and the `weights` of some texts' tokens, and how many each text has."""

    spans: np.ndarray
    weights: np.ndarray
    counts: np.ndarray


def fused_textcnn(network: Network) -> TextCnn | None:
    """Return the network if it is `auto` or one of Kim's, with a wide convolution and max pooling."""
    return network if isinstance(network, TextCnn) and network.is_fused else None


class Attributor:
    """The backward pass from a chunk's logits to its tokens.

    Attributes:
        runner: computes the logits, and keeps the winning windows in its workspaces.
    """

    def __init__(self, network: TextCnn, ops: TableOps, scorer: Runner) -> None:
        self._filters, self._activation = network.filters, network.recipe.activation
        self._table, self._output_weights = ops.tables["conv"], ops.weights.dense["output.weight"]
        self.runner = scorer.keeping_winners(network.filters.count)

    @staticmethod
    def of(network: Network, ops: TableOps, scorer: Runner) -> "Attributor | None":
        textcnn = fused_textcnn(network)
        return Attributor(textcnn, ops, scorer) if textcnn else None

    def slopes(self, peaks: np.ndarray) -> np.ndarray:
        """Return the slope of the straight line from the activation at 0 to that at each peak."""
        rises = activated(np, peaks, self._activation) - activated(np, np.zeros(1, np.float32), self._activation)
        return rises / (peaks + (peaks == 0))

    def attribute(self, workspace: Workspace, gradients: np.ndarray) -> TokenWeights:
        """Return each token's part in its text's logits times that row of `gradients`. Biases belong to no token."""
        batch, table, gradients = workspace.reader.batch, self._table, gradients.astype(np.float32)
        offsets, (peaks, ends) = batch.offsets[: len(gradients) + 1], workspace.winners()
        by_filter, by_mean = np.hsplit(gradients @ self._output_weights, [self._filters.count])
        tokens, weights = (batch.ids, offsets, batch.mixtures[:], table.entries[:]), np.zeros(offsets[-1])
        factors, rows = by_filter * self.slopes(peaks) * table.steps, table.arguments[-3:]
        attribute_conv_max(*tokens, rows, self._filters.lag_starts, ends, factors, table.spare_rows(1), weights)
        if by_mean.size:
            attribute_average(*tokens, by_mean.copy(), weights)
        if workspace.ngrams:
            workspace.ngrams.attribute(gradients, weights)
        return TokenWeights(workspace.reader.tokens.spans(len(gradients)), weights, np.diff(offsets))
