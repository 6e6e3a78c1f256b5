"""Turning a grid of cells into a table, whose rows are those under the header and all have one width."""

import warnings
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from convlet.data.read.header import NO_HEADER, commonest_width, find_header
from convlet.data.table import Block, ReadOptions, Table, check_width, is_blank, peek, to_text
from convlet.errors import ConvletWarning, DataError


def table_from_grid(
    name: str,
    format: str,
    blocks: Iterator[Block],
    options: ReadOptions,
    unit: str = "line",
    separator: str | None = None,
) -> Table:
    """Find the header and check the rows under it. `unit` is what the rows' numbers count, such as "line"."""
    sample, blocks = peek(blocks)
    check_width(name, max((len(cells) for _, cells in sample), default=0))
    header = find_header(name, unit, sample, options)
    if header == NO_HEADER:
        columns = [f"column_{number}" for number in range(1, commonest_width(sample) + 1)]
    else:
        columns = list(map(to_text, dict(sample)[header]))
    width, has_warned = len(columns), False

    def fit_to_width(block: Block) -> Block:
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

    def drop_repeated_headers(block: Block) -> Block:
        """Drop the headers of concatenated files. In a single column, they cannot be told from texts."""
        nonlocal has_warned
        if header == NO_HEADER or width == 1 or not (repeats := block.repeated_headers(columns)):
            return block
        if not has_warned:
            message = f"{name}, {unit} {min(repeats)} repeats the header. Such rows are skipped."
            warnings.warn(message, ConvletWarning, stacklevel=1)
            has_warned = True
        rows = {number: cells for number, cells in block if number not in repeats}
        return Block(list(rows), list(rows.values()))

    notes = [f"The header is on {unit} {header}; what is above it was skipped."] * (header > 1)
    blocks = map(drop_repeated_headers, map(fit_to_width, blocks))
    return Table(format, columns, blocks, header != NO_HEADER, notes, f"{unit} {{}}".format)
