"""A forward pass that is not yet computed, and its translation into kernel calls with their arguments bound."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from convlet.kernels.jit import Step
from convlet.support.arrays import aligned_empty
from convlet.text.reader import Batch


class Entries(NamedTuple):
    """A table with a row for each word and then, from `first_piece` on, for each word piece. Each row has a scale."""

    first_piece: int
    vectors: np.ndarray
    scales: np.ndarray


class Destination(NamedTuple):
    """Where some columns of a vector are to be written, for the texts of `batch`.

    Attributes:
        winners: if an explanation needs them, shape (2, texts, filters). Max pooling writes each filter's largest
            response there, and the position at which that window ends.
    """

    batch: Batch
    out: np.ndarray
    column: int
    winners: np.ndarray | None = None

    @property
    def tokens(self) -> tuple[np.ndarray, ...]:
        """The first arguments of every kernel."""
        return self.batch.ids, self.batch.offsets, *self.batch.mixtures

    @property
    def token_ranges(self) -> tuple[np.ndarray, ...]:
        """The same, with each text's start and end in place of the offsets."""
        return self.batch.ids, self.batch.offsets[:-1], self.batch.offsets[1:], *self.batch.mixtures


Planner = Callable[[Destination], list[Step]]  # Each step is called with the number of rows.


@dataclass(frozen=True, eq=False)
class Part:
    """Some columns of a vector.

    Attributes:
        rectified: writes the ReLU of these columns, if that costs nothing more.
        mean_of: the entries, if these columns are their mean.
    """

    width: int
    plan: Planner
    rectified: Planner | None = None
    mean_of: Entries | None = None


# One vector per text. Each part writes its own columns, so that concatenation copies nothing.
Columns = tuple[Part, ...]


def starts_of(vector: Columns) -> list[int]:
    """Return each part's first column, and then the vector's width."""
    return [0, *accumulate(part.width for part in vector)]


def plan(vector: Columns, batch: Batch, winners: np.ndarray | None = None) -> tuple[np.ndarray, list[Step]]:
    """Return a matrix with a row for each text that `batch` can hold, and the steps that fill it with `vector`."""
    *starts, width = starts_of(vector)
    out = aligned_empty((len(batch.offsets) - 1, width), np.float32)
    steps = (part.plan(Destination(batch, out, start, winners)) for part, start in zip(vector, starts, strict=True))
    return out, [step for part_steps in steps for step in part_steps]
