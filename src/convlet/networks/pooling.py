"""The setting `pooling`: from feature maps of any length to a vector of a fixed size."""

from typing import cast

from convlet.networks.recipe import Recipe
from convlet.ops.interface import Ops, Pool, Sequence, Vector

POOLING_SETTINGS = "pooling", "k", "pool_size", "power"


def values_per_map(recipe: Recipe) -> int:
    """Return how many values `pooled` keeps of each feature map."""
    return recipe.k if recipe.pooling in ("k-max", "local", "local-average") else 1


def pooled(ops: Ops[Sequence, Vector], maps: Sequence, recipe: Recipe) -> Vector:
    """Return the feature maps pooled as the recipe says."""
    match recipe.pooling:
        case "k-max":
            return ops.flatten(ops.kmax(maps, recipe.k), recipe.k)
        # Texts have no greatest length here, so the local values are gathered into k segments by the other rule.
        case "local":
            return ops.pool(ops.local(maps, "max", recipe.pool_size), "average", recipe.k)
        case "local-average":
            return ops.pool(ops.local(maps, "average", recipe.pool_size), "max", recipe.k)
        case "p-norm":
            return ops.p_norm(maps, recipe.power)
    return ops.pool(maps, cast(Pool, recipe.pooling))
