"""PCNN: Zeng, Liu, Chen and Zhao 2015, "Distant Supervision for Relation Extraction via Piecewise CNNs"."""

from convlet.networks.recipe import Recipe, adaptive_recipe
from convlet.networks.relations import POSITION_SETTINGS, RelationEncoder
from convlet.ops.entities import PIECES
from convlet.ops.interface import Ops, Parameter, Sequence, Vector

_SIZES = {"dimensions": 50, "widths": (3,), "maps": 230}


class Pcnn(RelationEncoder):
    """One convolution runs over the whole sentence. Only the pooling is cut, at the entities."""

    specific_settings = "preset", *POSITION_SETTINGS, "activation", "piecewise"

    @classmethod
    def defaults(cls, rows: int) -> Recipe:
        return adaptive_recipe(rows, preset="tuned", word_rate=2, weight_decay=0.3, adversarial=0.5, **_SIZES)

    @classmethod
    def paper_recipe(cls, rows: int) -> Recipe:
        training = {"optimiser": "adadelta", "learning_rate": 1, "decay": False, "batch_size": 50, "stopping": "best"}
        return adaptive_recipe(rows, epochs=13, **_SIZES, **training)

    @property
    def size(self) -> int:
        return self.filters.count * (len(PIECES) if self.recipe.piecewise else 1)

    @property
    def is_fused(self) -> bool:
        return self.recipe.piecewise

    def encoder_parameters(self) -> dict[str, Parameter]:
        return {"words": self.word_vectors(), **self.convolution_parameters()}

    def encode(self, ops: Ops[Sequence, Vector]) -> Vector:
        banks, piecewise = self.convolve(ops, self.read(ops)), self.recipe.piecewise
        pooled = (ops.regions(maps, "max", *PIECES) if piecewise else ops.pool(maps, "max") for maps in banks)
        return ops.activate(ops.concat(*pooled), self.recipe.activation)
