"""The default: a narrow TextCNN beside the mean word vector, trained adversarially and joined with an n-gram term."""

from convlet.networks.kim import TextCnn
from convlet.networks.recipe import ONE_PASS_ROWS, Recipe, adaptive_recipe
from convlet.ops.interface import Ops, Sequence, Vector

_LARGE_ROWS = 5000


class Auto(TextCnn):
    """A TextCNN whose pooled features are concatenated with the mean word vector."""

    output_rate_multiplier = 3

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        # With enough rows, 192 filters underfit at the usual dropout and rate. The words keep their own rate.
        large = {"learning_rate": 0.005, "word_rate": 0.3, "dropout": 0.3}
        return adaptive_recipe(
            rows,
            widths=(1, 2, 3),
            maps=64,
            activation="relu",
            weight_decay=0.5,
            adversarial=0.2 if rows < ONE_PASS_ROWS else 0,  # It doubles the time, and one epoch overfits little.
            ngrams=True,
            label_names=True,
            **(large if rows >= _LARGE_ROWS else {"word_rate": 0.7}),
        )

    @property
    def size(self) -> int:
        return super().size + self.recipe.dimensions

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        words = self.read(ops)
        return ops.concat(self.convolve(ops, words), ops.average(words))
