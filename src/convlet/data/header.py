"""From a grid of cells to a table: finding the header under any title rows, and giving every row its width."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from convlet.data.columns import header_names, is_number, plain, repeats
from convlet.data.table import Block, Row, Table, Wanted, check_width, is_blank, peek, spelled
from convlet.errors import DataError

TITLE_ROWS = 20


def _find_header(sample: list[Row], wanted: Wanted) -> int | None:
    """The header's place in `sample`, if there is a header."""
    rows, width = [[spelled(cell).strip() for cell in cells] for _, cells in sample], _width(sample)
    names = header_names(wanted)
    candidates = []
    titles_only = True  # Whether the rows so far could all be titles and not data.
    for place, row in enumerate(rows[:TITLE_ROWS]):
        filled = sum(map(bool, row))
        if not filled:
            continue
        below = [other for other in rows[place + 1 :] if len(other) >= width and any(other) and other != row]
        columns = [[other[column] for other in below] for column in range(width)] + [[]] * (len(row) - width)
        cells = [(name, column) for name, column in zip(row, columns, strict=False) if name not in wanted.classes]
        # "question" is a common column name, but a name that comes back in its own column is a label.
        familiar = sum(plain(name) in names and name not in column for name, column in cells)
        fits = len(row) >= width and (filled > 1 or width == 1)
        unlike = (
            fits
            and len(cells) == len(row) > 1
            and all(len(name) <= 40 and not is_number(name) for name in row)
            and any(_stands_out(*cell) for cell in cells)
        )
        evidence = familiar + unlike
        if evidence > 1 or (evidence and fits and titles_only):
            candidates.append((-evidence, place))
        titles_only &= not fits
        if evidence > 1 and familiar:
            break
    return min(candidates)[1] if candidates else None


def _stands_out(name: str, column: list[str]) -> bool:
    """Whether `name` is unlike the rest of its column: a word above numbers, or alone among labels that repeat."""
    counts = Counter(filter(None, column))
    if not name or not counts or name in counts:
        return False
    rare = sum(count == 1 for count in counts.values())
    return all(map(is_number, counts)) or (repeats(column) and rare <= counts.total() / 20)


def _width(sample: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in sample if not all(map(is_blank, cells)))
    return max(widths, key=lambda width: (widths[width], width > 1, -width), default=1)


def table_of_grid(
    name: str, format: str, blocks: Iterator[Block], wanted: Wanted, unit: str = "line", separator: str | None = None
) -> Table:
    """`unit` is what the rows' numbers count."""
    sample, blocks = peek(blocks)
    check_width(name, max((len(cells) for _, cells in sample), default=0))
    place, notes = _find_header(sample, wanted), []
    if place is None:
        header, columns = 0, [f"column_{number}" for number in range(1, _width(sample) + 1)]
    else:
        header, columns = sample[place][0], list(map(spelled, sample[place][1]))
        if header > 1:
            notes.append(f"The header is on {unit} {header}; what is above it was skipped.")
    width = len(columns)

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
                    raise DataError(
                        f"{name}, {unit} {number}: expected {width} cells and found {len(cells)}. "
                        f"{remedy if len(cells) > width else 'Add the rest'}."
                    )
            kept.numbers.append(number)
            kept.rows.append(cells[:width])
        return kept

    return Table(format, columns, map(fitted, blocks), place is not None, notes, f"{unit} {{}}".format)
