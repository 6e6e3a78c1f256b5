"""Positions in a text relative to its two entities, for NumPy arrays or torch tensors.

`spans` has the shape (texts, 4): the head's first token and the one after its last, then the same for the tail.
"""

from typing import Any

PIECES = "first", "middle", "last"


def distances(positions: Any, start: Any, end: Any, max_distance: int) -> Any:
    """Return each position's signed distance from an entity (0 inside it), clipped and shifted to count from 0."""
    return ((positions - start).clip(max=0) + (positions - end + 1).clip(min=0)).clip(
        -max_distance, max_distance
    ) + max_distance


def regions_of(library: Any, names: tuple[str, ...], spans: Any, lengths: Any) -> tuple[Any, Any]:
    """Return the starts and ends of the named regions, each of shape (texts, regions). `lengths` is (texts, 1)."""
    head, head_end, tail, tail_end = spans.T
    first, second = library.minimum(head_end, tail_end), library.maximum(head_end, tail_end)
    regions = {
        "head": lambda: (head, head_end),
        "tail": lambda: (tail, tail_end),
        "before head": lambda: (head - 1, head),
        "after head": lambda: (head_end, head_end + 1),
        "before tail": lambda: (tail - 1, tail),
        "after tail": lambda: (tail_end, tail_end + 1),
        "between": lambda: (first, library.maximum(library.maximum(head, tail), first)),
        # These are PCNN's pieces. An entity belongs to the piece that ends with it.
        "first": lambda: (0 * first, first),
        "middle": lambda: (first, second),
        "last": lambda: (second, lengths[:, 0]),
    }
    bounds = zip(*(regions[name]() for name in names), strict=True)
    starts, ends = (library.minimum(library.stack(bound, axis=1).clip(min=0), lengths) for bound in bounds)
    return starts, library.maximum(starts, ends)
