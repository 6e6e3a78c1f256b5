"""Places in a text, by its two entities. This reads the same in NumPy and in torch.

`edges` is (texts, 4): the head's first token and the one after its last, then the tail's.
"""

from typing import Any

PIECES = "first", "middle", "last"


def distances(positions: Any, start: Any, end: Any, most: int) -> Any:
    """From an entity's nearer end, and 0 inside it. They are clipped, and shifted to count from 0."""
    return ((positions - start).clip(max=0) + (positions - end + 1).clip(min=0)).clip(-most, most) + most


def regions_of(library: Any, names: tuple[str, ...], edges: Any, lengths: Any) -> tuple[Any, Any]:
    """The starts and ends of the named regions, of shape (texts, regions). `lengths` is (texts, 1)."""
    head, head_end, tail, tail_end = edges.T
    first, second = library.minimum(head_end, tail_end), library.maximum(head_end, tail_end)
    regions = {
        "head": lambda: (head, head_end),
        "tail": lambda: (tail, tail_end),
        "before head": lambda: (head - 1, head),
        "after head": lambda: (head_end, head_end + 1),
        "before tail": lambda: (tail - 1, tail),
        "after tail": lambda: (tail_end, tail_end + 1),
        "between": lambda: (first, library.maximum(library.maximum(head, tail), first)),
        # PCNN's pieces. Each entity closes its own.
        "first": lambda: (0 * first, first),
        "middle": lambda: (first, second),
        "last": lambda: (second, lengths[:, 0]),
    }
    bounds = zip(*(regions[name]() for name in names), strict=True)
    starts, ends = (library.minimum(library.stack(bound, axis=1).clip(min=0), lengths) for bound in bounds)
    return starts, library.maximum(starts, ends)
