"""Zeng, Liu, Lai, Zhou and Zhao 2014, "Relation Classification via Convolutional Deep Neural Network"."""

from convlet.errors import SettingError
from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.networks.relations import POSITION_SETTINGS, RelationEncoder
from convlet.ops.interface import Ops, Parameter, Sequence, Vector, dense_layer
from convlet.text.hypernyms import KINDS
from convlet.text.reader import Layout

_REGIONS_BY_FEATURE = {
    "L1": ("head",),
    "L2": ("tail",),
    "L3": ("before head", "after head"),
    "L4": ("before tail", "after tail"),
}
_HYPERNYM_DIMENSIONS = 50
_SIZES = {"dimensions": 50, "widths": (3,), "maps": 200, "hidden": 100}


class Zeng(RelationEncoder):
    """A network that joins the lexical features L1 to L5 with a sentence vector of word (WF) and position (PF) ones."""

    specific_settings = "preset", *POSITION_SETTINGS, "hidden", "activation", "features"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        training = {"learning_rate": 0.003, "word_rate": 1.5, "weight_decay": 0.3, "adversarial": 0.45}
        return adaptive_recipe(rows, preset="tuned", input_dropout=0.15, **_SIZES, **training)

    @classmethod
    def paper_recipe(cls, rows: int) -> Recipe:
        # The paper's rate of 0.01 for each sentence, taken 16 at a time.
        training = {"optimiser": "sgd", "learning_rate": 0.16, "batch_size": 16}
        return adaptive_recipe(rows, **_SIZES, **training)

    @property
    def layout(self) -> Layout:
        return Layout(entities=True, hypernyms="L5" in self.recipe.features)

    @property
    def regions(self) -> list[str]:
        return [region for feature in self.recipe.features for region in _REGIONS_BY_FEATURE.get(feature, ())]

    @property
    def size(self) -> int:
        hypernym_size = ("L5" in self.recipe.features) * 2 * _HYPERNYM_DIMENSIONS
        sentence_size = ("WF" in self.recipe.features) * self.single("hidden")
        return len(self.regions) * self.recipe.dimensions + hypernym_size + sentence_size

    def encoder_parameters(self) -> dict[str, Parameter]:
        features = self.recipe.features
        parameters = {"words": self.word_vectors()}
        if "PF" in features and "WF" not in features:
            raise SettingError(
                "features has PF without WF, but positions act only through the words. Add WF or drop PF."
            )
        if "L5" in features:
            parameters["hypernyms"] = Parameter((KINDS, _HYPERNYM_DIMENSIONS), init_range=0.05)
        if "WF" in features:
            parameters |= self.convolution_parameters("PF" in features)
            parameters |= dense_layer("hidden", self.filters.count, self.single("hidden"))
        return parameters

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        features, words = self.recipe.features, self.read(ops)
        parts = [ops.regions(words, "average", *self.regions)] if self.regions else []
        if "L5" in features:
            parts.append(ops.hypernyms("hypernyms"))
        if "WF" in features:  # No activation comes before the maximum.
            maxima = ops.concat(*(ops.pool(maps, "max") for maps in self.convolve(ops, words, "PF" in features)))
            parts.append(ops.activate(ops.linear(maxima, "hidden"), self.recipe.activation))
        return ops.concat(*parts)
