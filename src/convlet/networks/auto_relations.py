"""The default for relations: piecewise pooling at three widths, beside the entities' own vectors and an n-gram term."""

from dataclasses import replace

from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.networks.relations import POSITION_SETTINGS, RelationEncoder
from convlet.ops.entities import PIECES
from convlet.ops.interface import Ops, Parameter, Sequence, Vector

_AVERAGED_REGIONS = "head", "tail", "between"


class AutoRelations(RelationEncoder):
    """A PCNN whose pooled features are concatenated with the mean word vectors of and between the entities."""

    specific_settings = *POSITION_SETTINGS, "activation"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        architecture = {
            "widths": (1, 2, 3),
            "maps": 128,
            "activation": "relu",
            "position_dimensions": 16,
            "markers": True,
        }
        training = {"word_rate": 2, "weight_decay": 0.3, "adversarial": 0.5, "ngrams": True}
        recipe = adaptive_recipe(rows, **architecture, **training)
        return replace(recipe, batch_size=max(16, recipe.batch_size // 2), epochs=round(1.5 * recipe.epochs))

    @property
    def size(self) -> int:
        return self.filters.count * len(PIECES) + len(_AVERAGED_REGIONS) * self.recipe.dimensions

    @property
    def is_fused(self) -> bool:
        return True

    def encoder_parameters(self) -> dict[str, Parameter]:
        return {"words": self.word_vectors(), **self.convolution_parameters()}

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        words = self.read(ops)
        pieces = ops.concat(*(ops.regions(maps, "max", *PIECES) for maps in self.convolve(ops, words)))
        return ops.concat(
            ops.activate(pieces, self.recipe.activation), ops.regions(words, "average", *_AVERAGED_REGIONS)
        )
