"""RCNN: Lai, Xu, Liu and Zhao 2015, "Recurrent Convolutional Neural Networks for Text Classification"."""

from convlet.networks.base import Encoder
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, dense_layer, recurrent_layer

_SIZES = {"dimensions": 50, "context": 50, "hidden": 100}


class Rcnn(Encoder):
    """A dense layer on each word and its recurrent left and right contexts, followed by max pooling."""

    specific_settings = "preset", "context", "hidden", "activation"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        training = {"learning_rate": 0.004, "word_rate": 0.15, "weight_decay": 0.1, "adversarial": 0.12}
        return adaptive_recipe(rows, preset="tuned", input_dropout=0.2, dropout=0.2, **_SIZES, **training)

    @classmethod
    def paper_recipe(cls, rows: int) -> Recipe:
        # The paper's rate of 0.01 for each text, taken 16 texts at a time.
        training = {"optimiser": "sgd", "learning_rate": 0.16, "batch_size": 16, "dropout": 0.0}
        return adaptive_recipe(rows, **_SIZES, **training)

    @property
    def size(self) -> int:
        return self.single("hidden")

    def encoder_parameters(self) -> dict[str, Parameter]:
        dimensions, context = self.recipe.dimensions, self.recipe.context
        return {
            "words": self.word_vectors(),
            **recurrent_layer("left", "rnn", dimensions, context),
            **recurrent_layer("right", "rnn", dimensions, context),
            "left.start": Parameter((context,)),
            "right.start": Parameter((context,)),
            **dense_layer("hidden", context + dimensions + context, self.size),
        }

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        words = self.read(ops)
        # Neither context holds the word itself.
        left, right = ops.scan(words, "left", shifted=True), ops.scan(words, "right", reverse=True, shifted=True)
        return ops.activate(ops.pool(ops.project("hidden", left, words, right), "max"), self.recipe.activation)
