"""From a grid of cells to a table: the rows under the header, each of the table's width."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from convlet.data.read.header import NO_HEADER, find_header, usual_width
from convlet.data.table import Block, ReadOptions, Table, check_width, is_blank, peek, spelled
from convlet.errors import ConvletWarning, DataError


def table_of_grid(
    name: str,
    format: str,
    blocks: Iterator[Block],
    wanted: ReadOptions,
    unit: str = "line",
    separator: str | None = None,
) -> Table:
    """`unit` is what the rows' numbers count."""
    sample, blocks = peek(blocks)
    check_width(name, max((len(cells) for _, cells in sample), default=0))
    header = find_header(name, unit, sample, wanted)
    if header == NO_HEADER:
        columns = [f"column_{number}" for number in range(1, usual_width(sample) + 1)]
    else:
        columns = list(map(spelled, dict(sample)[header]))
    width, has_warned = len(columns), False

    def fitted(block: Block) -> Block:
        first = bisect_right(block.numbers, header)
        if not first and block.has_width(width):
            return block
        kept = Block([], [])
        for number, cells in islice(block, first, None):
            if len(cells) != width:
                if all(map(is_blank, cells)):
                    if width > 1:  # With several columns, a blank line is not a row.
                        continue
                    cells = [""]
                elif len(cells) < width or not all(map(is_blank, cells[width:])):
                    remedy = f"Put quotes round a cell that holds {separator!r}" if separator else "Drop the rest"
                    if len(cells) < width:
                        remedy = f"Add the rest, or delete the {unit} if it is a title or a footer"
                    raise DataError(
                        f"{name}, {unit} {number}: expected {width} cells and found {len(cells)}. {remedy}."
                    )
            kept.numbers.append(number)
            kept.rows.append(cells[:width])
        return kept

    def without_headers(block: Block) -> Block:
        """Files that were joined each bring their header. In one column, it cannot be told from a text."""
        nonlocal has_warned
        if header == NO_HEADER or width == 1 or not (repeats := block.rows_equal_to(columns)):
            return block
        if not has_warned:
            message = f"{name}, {unit} {min(repeats)} repeats the header. Such rows are passed over."
            warnings.warn(message, ConvletWarning, stacklevel=1)
            has_warned = True
        rows = {number: cells for number, cells in block if number not in repeats}
        return Block(list(rows), list(rows.values()))

    notes = [f"The header is on {unit} {header}; what is above it was skipped."] * (header > 1)
    blocks = map(without_headers, map(fitted, blocks))
    return Table(format, columns, blocks, header != NO_HEADER, notes, f"{unit} {{}}".format)
