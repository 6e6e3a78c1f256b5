"""`RowOptimiser`'s rules on tensors. Rates and counts stay on the device, so that a CUDA graph can hold a step."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from convlet.networks.recipe import Recipe
from convlet.ops import Parameter
from convlet.training.loop.optimisers import ADADELTA_EPSILON, ADAGRAD_EPSILON, ADAM_EPSILON, BETAS, RHO, shrinkage

_ADAM: dict[str, Any] = {
    "beta1": float(BETAS[0]),
    "beta2": float(BETAS[1]),
    "eps": float(ADAM_EPSILON),
    "weight_decay": 0.0,
}
_ADAM |= {"fused": True, "amsgrad": False, "maximize": False}


class TensorOptimiser:
    """It updates one tensor in place. Embeddings and their state have a spare last row, for the writes to ignore."""

    def __init__(self, recipe: Recipe, weights: Tensor, parameter: Parameter) -> None:
        self._method, self._weights, self._parameter = recipe.optimiser, weights, parameter
        self._decay, self._l2 = shrinkage(recipe, parameter)
        shape = (parameter.shape[0] + parameter.per_word, *parameter.shape[1:])
        self._means = [weights.new_zeros(shape) for _ in range({"sgd": 0, "adagrad": 1}.get(self._method, 2))]
        self._steps, self._last_steps = weights.new_zeros(()), weights.new_zeros((shape[0] * parameter.per_word, 1))

    @property
    def state(self) -> dict[str, Tensor]:
        means = {f"mean {number}": mean for number, mean in enumerate(self._means)}
        return means | {"steps": self._steps, "last_steps": self._last_steps}

    def _step(self, weights: Tensor, gradient: Tensor, means: list[Tensor], rate: Tensor, gap: Tensor | None) -> None:
        """`gap` counts the steps since each row's last."""
        learning_rate = rate * self._parameter.rate_multiplier
        if self._l2:
            penalty = self._l2 if gap is None else torch.minimum(self._l2 * gap, 1 / learning_rate).clamp(min=self._l2)
            gradient = gradient + penalty * weights
        if self._decay:
            weights.mul_((1 - rate * self._decay).clamp(min=0))
        if self._method == "adam":
            adam([weights], [gradient.contiguous()], means[:1], means[1:], [], [self._steps], lr=learning_rate, **_ADAM)
            return
        self._steps += 1
        if self._method == "adadelta":
            (mean_square_step, square), rho, epsilon = means, float(RHO), float(ADADELTA_EPSILON)
            for mean in means if gap is not None else ():
                mean.mul_(torch.full_like(gap, rho).pow(gap - 1))  # type: ignore[arg-type, operator]
            square.mul_(rho).addcmul_(gradient, gradient, value=1 - rho)
            gradient = ((mean_square_step + epsilon) / (square + epsilon)).sqrt_().mul_(gradient)
            mean_square_step.mul_(rho).addcmul_(gradient, gradient, value=1 - rho)
        elif self._method == "adagrad":
            gradient = gradient / (means[0].addcmul_(gradient, gradient).sqrt() + float(ADAGRAD_EPSILON))
        weights.addcmul_(gradient, learning_rate, value=-1)

    def update(self, gradient: Tensor, rate: Tensor, rows: Tensor) -> None:
        """A table's gradient is that of its `rows`, and only those change, as on the CPU."""
        if not self._parameter.per_word:
            self._step(self._weights, gradient, self._means, rate, None)
            if cap := self._parameter.max_norm:
                self._weights.mul_((cap / self._weights.norm(dim=-1, keepdim=True)).clamp(max=1))
            return
        state_rows = rows.clamp(max=len(self._last_steps) - 1)
        weights, means = self._weights[rows], [mean[state_rows] for mean in self._means]
        self._step(weights, gradient, means, rate, self._steps + 1 - self._last_steps[state_rows])
        self._weights.index_copy_(0, rows, weights)
        for whole, part in zip(
            [*self._means, self._last_steps], [*means, self._steps.repeat(len(state_rows), 1)], strict=True
        ):
            whole.index_copy_(0, state_rows, part)
