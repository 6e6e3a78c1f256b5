"""What the networks for relations share: a convolution that sees each token's distance from both entities."""

from functools import cached_property

from convlet.errors import SettingError
from convlet.networks.base import Encoder
from convlet.ops.interface import Filters, Ops, Parameter, Sequence, Vector
from convlet.text.reader import Layout

POSITION_SETTINGS = "widths", "maps", "position_dimensions", "max_distance", "markers", "bags"


class RelationEncoder(Encoder):
    """An encoder for a text with two marked entities, the head and the tail."""

    @property
    def layout(self) -> Layout:
        return Layout(entities=True)

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.recipe.widths, self.single("maps"))

    def parameters(self) -> dict[str, Parameter]:
        if self.recipe.bags and self.recipe.ngrams:
            raise SettingError("The n-gram term learns from single sentences. Leave out ngrams or bags.")
        attention = {"attention": Parameter((self.size,), init_mean=1)} if self.recipe.bags == "attention" else {}
        return super().parameters() | attention

    def convolution_parameters(self, positions: bool = True) -> dict[str, Parameter]:
        """Return the parameters of `convolve`: the filters and, with `positions`, the two position embeddings."""
        shape = 2 * self.recipe.max_distance + 1, self.recipe.position_dimensions
        tables = {name: Parameter(shape, init_range=0.5) for name in ("from_head", "from_tail") if positions}
        inputs = self.recipe.dimensions + len(tables) * shape[1]
        return tables | self.filters.parameters("conv", inputs, init_range=(inputs * max(self.recipe.widths)) ** -0.5)

    def convolve(self, ops: Ops[Sequence, Vector], words: Sequence, positions: bool = True) -> list[Sequence]:
        """Return the feature maps of each filter width, with one entry for each token."""
        distances = (ops.distances("from_head", 0), ops.distances("from_tail", 1)) if positions else ()
        return ops.conv(words, "conv", self.filters, "same", *distances)
