"""Records as texts, without a string for each: the tokeniser loads the cells, and joins them in its own buffer.

A record's text is its cells with one character between them. That is the next cell's marker if it has one and is not
blank, and otherwise a space.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from convlet.kernels.jit import kernel
from convlet.text.alphabet import CLASS_MASK, SPACE
from convlet.text.strings import EncodedTexts


class RecordTexts(Sequence[str]):
    """`cells` holds the records' cells row by row. `markers`, uint32 of shape (columns,), has a space for none."""

    def __init__(self, cells: Sequence[str], markers: np.ndarray) -> None:
        self.cells, self.markers = cells, markers

    def __len__(self) -> int:
        return len(self.cells) // len(self.markers)

    def __getitem__(self, index: Any) -> Any:
        rows, width = range(len(self))[index], len(self.markers)
        if isinstance(rows, int):
            return next(iter(self[rows : rows + 1]))
        if rows.step != 1:
            return [self[row] for row in rows]
        return RecordTexts(self.cells[rows.start * width : rows.stop * width], self.markers)

    def __iter__(self) -> Iterator[str]:
        cells, width = list(self.cells), len(self.markers)
        for column, marker in enumerate(map(chr, self.markers[1:].tolist()), 1):
            cells[column::width] = [(marker if cell.strip() else " ") + cell for cell in cells[column::width]]
        return map("".join, zip(*[iter(cells)] * width, strict=True))


def interleaved(columns: Sequence[Sequence[str]]) -> Sequence[str]:
    """Return the cells row by row. The columns are all lists, or all `EncodedTexts` and not empty."""
    width = len(columns)
    if type(columns[0]) is list:
        cells = [""] * (width * len(columns[0]))
        for index, column in enumerate(columns):
            cells[index::width] = column
        return cells
    parts, size, (starts, ends) = [], 0, np.empty((2, len(columns[0]), width), np.int64)
    for index, texts in enumerate(columns):
        assert isinstance(texts, EncodedTexts)
        first, last = texts.starts.min(), texts.ends.max()
        starts[:, index], ends[:, index] = texts.starts + (size - first), texts.ends + (size - first)
        parts.append(texts.data[first:last])
        size += last - first
    return EncodedTexts(np.concatenate(parts).data, starts.ravel(), ends.ravel())


@kernel
def join_cells(
    characters: np.ndarray,
    codes: np.ndarray,
    text_starts: np.ndarray,
    cell_starts: np.ndarray,
    markers: np.ndarray,
    n_records: int,
) -> None:
    """Make one text of each record's cells, which were loaded as texts. `characters` is an alphabet's table."""
    for record in range(n_records):
        first = record * len(markers)
        for column in range(1, len(markers)):
            position, end = cell_starts[first + column], cell_starts[first + column + 1]
            while position < end and characters[codes[position]] & CLASS_MASK == SPACE:
                position += 1
            if position < end:
                codes[cell_starts[first + column] - 1] = markers[column]
        text_starts[record + 1] = cell_starts[first + len(markers)]
