"""Finding the two entities of each row: by tags, by offsets or by their names."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from convlet.data.read.names import ENTITY_NAMES, plain
from convlet.data.table import Table, is_blank
from convlet.errors import DataError
from convlet.text.mentions import Mention, Span, check_spans, from_tags, has_tags

_END_MARK = "###END###"
_BLANK_TAGS = re.compile(r"<e([12])>\s*</e\1>", re.IGNORECASE)
_BRACKETS = {"-lrb-": "(", "-rrb-": ")"}
_UNSPACED = "\u0e00"  # From here on come the scripts without spaces, in which a name has no edges to respect.


class _Counting(NamedTuple):
    """How a file counts positions."""

    tokens: bool
    end_included: bool

    def __str__(self) -> str:
        end = "included" if self.end_included else "left out"
        return f"{'tokens' if self.tokens else 'characters'}, with the end {end}"


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_]", "", text.casefold())


def _whole(cell: Any) -> int:
    """pandas writes 8 as 8.0 if its column has a gap."""
    if not (number := float(cell)).is_integer():
        raise ValueError(cell)
    return int(number)


def _occurrences(name: str, text: str) -> list[Span]:
    """Whole words if there are any, and the name's own letter case if it occurs."""

    def joins(place: int) -> bool:
        return (
            0 < place < len(text)
            and text[place - 1 : place + 1].isalnum()
            and max(text[place - 1 : place + 1]) < _UNSPACED
        )

    exact, start = [], text.find(name)
    while start >= 0:
        exact.append((start, start + len(name)))
        start = text.find(name, start + len(name))
    if whole := [span for span in exact if not any(map(joins, span))]:
        return whole
    pattern = r"[\s_]+".join(map(re.escape, name.replace("_", " ").split())) or "(?!)"
    loose = [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)]
    return [span for span in loose if not any(map(joins, span))] or exact or loose


def has_blank_tags(text: str) -> bool:
    """Whether a pair of tags has no name between them, as in `<e1> </e1>`."""
    return _BLANK_TAGS.search(text) is not None


def _closest(heads: list[Span], tails: list[Span]) -> tuple[Span, Span]:
    """The nearest two that do not overlap, if any do not. Of equally near ones, the first."""

    def gap(pair: tuple[Span, Span]) -> tuple[bool, int]:
        between = max(pair[0][0], pair[1][0]) - min(pair[0][1], pair[1][1])
        return between < 0, abs(between)

    near = (
        (head, tail) for head in heads for at in [bisect_left(tails, head)] for tail in tails[max(0, at - 2) : at + 3]
    )
    return min(near, key=gap)


class EntityReader:
    """Makes a `Mention` of each row. `ambiguous` counts the rows in which a name occurs more than once.

    Attributes:
        columns: those that hold the entities, which are therefore neither text nor label.
    """

    def __init__(self, table: Table, text: int, entities: list[int], name: str) -> None:
        self._table, self._text, self._entities, self._name, self.ambiguous = table, text, entities, name, 0
        names = list(map(plain, table.columns))

        def beside(*suffixes: str) -> list[int]:
            found = [names.index(names[c] + s) for c in entities for s in suffixes if names[c] + s in names]
            return found if len(found) == 2 else []

        self._starts, self._ends, self._ids = beside("offset", "start"), beside("end"), beside("id")
        if not table.has_header and entities == [2, 3]:  # NYT10 and GIDS put the entities' ids first.
            self._ids = [0, 1]
        marks = [column for column, cell in enumerate(table.sample[0]) if str(cell).strip() == _END_MARK]
        self.columns = [*entities, *self._starts, *self._ends, *self._ids, *marks]
        self._counting = self._find_counting() if entities and self._has_positions() else None

    def describe(self) -> str:
        if not self._entities:
            return "entities in <e1> and <e2> tags"
        how = f"by position ({self._counting})" if self._counting else "by name"
        return f"head and tail in columns {self._entities[0] + 1} and {self._entities[1] + 1}, {how}"

    def _has_positions(self) -> bool:
        first = self._table.sample[0][self._entities[0]]
        return bool(self._starts) or (isinstance(first, dict) and "pos" in first)

    def _sentence(self, cell: Any) -> tuple[str, list[int]]:
        """The text and, if it was a list of tokens, where each starts."""
        if isinstance(cell, list):
            tokens = [_BRACKETS.get(str(token).lower(), str(token)) for token in cell]
            return " ".join(tokens), list(accumulate((len(token) + 1 for token in tokens), initial=0))
        text = "" if is_blank(cell) else str(cell)
        return text.rstrip().removesuffix(_END_MARK).replace("_", " ") if self._is_nyt(text) else text, []

    def _is_nyt(self, text: str) -> bool:
        return (self._ids == [0, 1] and not self._table.has_header) or text.rstrip().endswith(_END_MARK)

    def _entity_name(self, cells: Sequence[Any], side: int) -> str:
        cell = cells[self._entities[side]]
        cell = cell.get("name") if isinstance(cell, dict) else cell
        return "" if is_blank(cell) else str(cell).strip()

    def _positioned(self, cells: Sequence[Any], side: int, counting: _Counting) -> Span:
        """Raises ValueError, unless the position holds the entity's name."""
        (text, starts), name = self._sentence(cells[self._text]), self._entity_name(cells, side)
        try:
            if self._starts:
                start = _whole(cells[self._starts[side]])
                end = _whole(cells[self._ends[side]]) + counting.end_included if self._ends else start + len(name)
            else:
                start, end = map(_whole, cells[self._entities[side]]["pos"])
                end += counting.end_included
            if counting.tokens:
                starts = starts or [*(match.start() for match in re.finditer(r"\S+", text)), len(text) + 1]
                start, end = starts[start] if start >= 0 else -1, starts[end] - 1
        except (TypeError, LookupError, ValueError, OverflowError):
            raise ValueError(f"the position of {name!r} is missing, or is outside the text") from None
        found = " ".join(_BRACKETS.get(word.lower(), word) for word in name.split())
        is_tight = counting.tokens or len(text[start:end].strip()) == end - start
        if name and not (is_tight and _squeezed(text[start:end]) == _squeezed(found)):
            raise ValueError(f"counting {counting}, the position of {name!r} holds {text[start:end][:40]!r}")
        return start, end

    def _find_counting(self) -> _Counting:
        """One way for the whole file: the first of those that fit the most names."""

        def fits(cells: Sequence[Any], counting: _Counting) -> bool:
            try:
                return all(self._positioned(cells, side, counting) for side in (0, 1))
            except ValueError:
                return False

        tokens, sample = isinstance(self._table.sample[0][self._text], list), self._table.sample[:200]
        ways = [_Counting(unit, included) for unit in (tokens, not tokens) for included in (False, True)]
        return max(ways[: 2 if tokens else 4], key=lambda way: sum(fits(cells, way) for cells in sample))

    def _bag(self, cells: Sequence[Any]) -> Any:
        entities = [cells[column] for column in self._entities]
        ids = [cells[column] for column in self._ids] or [
            e.get("id") if isinstance(e, dict) else None for e in entities
        ]
        return tuple(self._entity_name(cells, side) if is_blank(ids[side]) else str(ids[side]) for side in (0, 1))

    def _read(self, cells: Sequence[Any]) -> Mention | None:
        text = self._sentence(cells[self._text])[0]
        if not text.strip():
            return None
        if not self._entities:
            return None if has_blank_tags(text) else from_tags(text)
        if self._counting:
            head, tail = (self._positioned(cells, side, self._counting) for side in (0, 1))
            bag = self._bag(cells)
            return Mention(text, head, tail, bag if all(bag) else None)
        names = [self._entity_name(cells, side) for side in (0, 1)]
        heads, tails = (_occurrences(name, text) if name else [] for name in names)
        self.ambiguous += bool(heads and tails) and len(heads) + len(tails) > 2
        return Mention(text, *_closest(heads, tails), self._bag(cells)) if heads and tails else None

    def mention(self, cells: Sequence[Any], line: int) -> Mention | None:
        """None, if the text is empty or lacks a name."""
        try:
            if mention := self._read(cells):
                check_spans(mention)
        except ValueError as fault:
            shown = self._sentence(cells[self._text])[0][:60]
            raise DataError(
                f"{self._name}, {self._table.place(line)}: {shown!r} cannot be used: {fault}. Mend its entities."
            ) from None
        return mention


def _mostly(table: Table, test: Callable[[list[Any]], bool]) -> bool:
    rows = [cells for cells in table.sample[:200] if not all(map(is_blank, cells))]
    return sum(map(test, rows)) > len(rows) / 2


def entity_reader(table: Table, named_text: list[int], name: str) -> tuple[int, EntityReader] | None:
    """The text column and the reader of its entities, if the table has any."""
    columns, names = range(len(table.columns)), list(map(plain, table.columns))
    for column in named_text or columns:
        if _mostly(table, lambda cells, column=column: isinstance(cells[column], str) and has_tags(cells[column])):  # type: ignore[misc]
            return column, EntityReader(table, column, [], name)
    entities = next(([names.index(a), names.index(b)] for a, b in ENTITY_NAMES if a in names and b in names), [])
    if len(columns) < 3 or not table.sample or (table.has_header and not entities):
        return None
    others = named_text or [column for column in columns if column not in entities]
    text = max(others, key=lambda column: sum(len(str(cells[column])) for cells in table.sample[:200]))

    def is_in_text(column: int) -> bool:
        def test(cells: list[Any]) -> bool:
            cell = _squeezed(str(cells[column]))
            return isinstance(cells[column], dict) or (not cell.isdigit() and "" != cell in _squeezed(str(cells[text])))

        return column != text and _mostly(table, test)

    entities = list(filter(is_in_text, entities or columns))
    while len(entities) > 2:  # A short label such as NA is inside many words.
        entities.remove(min(entities, key=lambda column: len({str(cells[column]) for cells in table.sample})))
    return (text, EntityReader(table, text, entities, name)) if len(entities) == 2 else None
