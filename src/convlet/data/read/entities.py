"""Finding the two entities of each row: by tags, by offsets or by their names."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from convlet.data.read.names import ENTITY_NAMES, TYPE_SUFFIXES, normalise_name
from convlet.data.table import Table, is_blank, to_text
from convlet.errors import DataError
from convlet.text.mentions import Mention, Span, check_spans, from_tags, has_tags, with_type

_SAMPLED_ROWS = 200
_END_MARK = "###END###"
_BLANK_TAGS = re.compile(r"<e([12])>\s*</e\1>", re.IGNORECASE)
_BRACKETS = {"-lrb-": "(", "-rrb-": ")"}
_UNSPACED = "\u0e00"  # From here on come the scripts without spaces, in which a name has no edges to respect.


class _OffsetConvention(NamedTuple):
    """The way in which a file gives positions: in tokens or characters, and with or without the end."""

    tokens: bool
    end_included: bool

    def __str__(self) -> str:
        end = "included" if self.end_included else "left out"
        return f"{'tokens' if self.tokens else 'characters'}, with the end {end}"


def _normalise(text: str) -> str:
    return re.sub(r"[\s_]", "", text.casefold())


def _parse_integer(cell: Any) -> int:
    """Parse an integer, also from 8.0, which is how pandas writes 8 in a column with a missing value."""
    if not (number := float(cell)).is_integer():
        raise ValueError(cell)
    return int(number)


def occurrences(name: str, text: str) -> list[Span]:
    """Find the name in the text, preferring whole words and then the exact letter case."""

    def is_inside_word(offset: int) -> bool:
        return (
            0 < offset < len(text)
            and text[offset - 1 : offset + 1].isalnum()
            and max(text[offset - 1 : offset + 1]) < _UNSPACED
        )

    exact, start = [], text.find(name)
    while start >= 0:
        exact.append((start, start + len(name)))
        start = text.find(name, start + len(name))
    if whole := [span for span in exact if not any(map(is_inside_word, span))]:
        return whole
    pattern = r"[\s_]+".join(map(re.escape, name.replace("_", " ").split())) or "(?!)"
    loose = [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)]
    return [span for span in loose if not any(map(is_inside_word, span))] or exact or loose


def has_blank_tags(text: str) -> bool:
    """Return whether a pair of tags has no name between them, as in `<e1> </e1>`."""
    return _BLANK_TAGS.search(text) is not None


def _closest(heads: list[Span], tails: list[Span]) -> tuple[Span, Span]:
    """Return the nearest head and tail, preferring two that do not overlap. Ties go to the first."""

    def gap(pair: tuple[Span, Span]) -> tuple[bool, int]:
        between = max(pair[0][0], pair[1][0]) - min(pair[0][1], pair[1][1])
        return between < 0, abs(between)

    def tails_near(head: Span) -> list[Span]:
        index = bisect_left(tails, head)
        return tails[max(0, index - 2) : index + 3]

    return min(((head, tail) for head in heads for tail in tails_near(head)), key=gap)


class EntityReader:
    """A converter from a table's rows to `Mention`s. In its methods, `side` is 0 for the head and 1 for the tail.

    Attributes:
        columns: the indices of the columns that describe the entities, which are therefore neither text nor label.
        ambiguous: the number of rows so far in which a name occurs more than once.
    """

    def __init__(self, table: Table, text_column: int, entity_columns: list[int], file_name: str) -> None:
        self._table = table
        self._text_column = text_column
        self._entity_columns = entity_columns
        self._file_name = file_name
        self.ambiguous = 0
        names = list(map(normalise_name, table.columns))
        stems = [names[column] for column in entity_columns]

        def with_suffix(stems: Sequence[str], *suffixes: str) -> list[int]:
            """Find a column such as head_offset for each of the two entities, or none at all."""
            candidates = (stem + suffix for stem in stems for suffix in suffixes)
            matches = [names.index(name) for name in candidates if name in names]
            return matches if len(matches) == 2 else []

        self._start_columns = with_suffix(stems, "offset", "start")
        self._end_columns = with_suffix(stems, "end")
        self._id_columns = with_suffix(stems, "id")
        typed = (with_suffix(pair, *TYPE_SUFFIXES) for pair in (stems, *ENTITY_NAMES))
        self._type_columns = next(filter(None, typed), list[int]())
        if not table.has_header and entity_columns == [2, 3]:  # NYT10 and GIDS put the entities' ids first.
            self._id_columns = [0, 1]
        end_marks = [column for column, cell in enumerate(table.sample[0]) if str(cell).strip() == _END_MARK]
        self.columns = [*entity_columns, *self._start_columns, *self._end_columns, *self._id_columns, *end_marks]
        self.columns += self._type_columns
        self._convention = self._detect_convention() if entity_columns and self._has_positions() else None

    def describe(self) -> str:
        if not self._entity_columns:
            return "entities in <e1> and <e2> tags"
        how = f"by position ({self._convention})" if self._convention else "by name"
        head, tail = self._entity_columns
        return f"head and tail in columns {head + 1} and {tail + 1}, {how}"

    def _has_positions(self) -> bool:
        first = self._table.sample[0][self._entity_columns[0]]
        return bool(self._start_columns) or (isinstance(first, dict) and "pos" in first)

    def _sentence(self, cell: Any) -> tuple[str, list[int]]:
        """Return the text and, if the cell is a list of tokens, the offset at which each starts."""
        if isinstance(cell, list):
            tokens = [_BRACKETS.get(str(token).lower(), str(token)) for token in cell]
            return " ".join(tokens), list(accumulate((len(token) + 1 for token in tokens), initial=0))
        text = "" if is_blank(cell) else str(cell)
        return text.rstrip().removesuffix(_END_MARK).replace("_", " ") if self._is_nyt(text) else text, []

    def _is_nyt(self, text: str) -> bool:
        return (self._id_columns == [0, 1] and not self._table.has_header) or text.rstrip().endswith(_END_MARK)

    def _entity_name(self, cells: Sequence[Any], side: int) -> str:
        cell = cells[self._entity_columns[side]]
        cell = cell.get("name") if isinstance(cell, dict) else cell
        return "" if is_blank(cell) else str(cell).strip()

    def _span_at_position(self, cells: Sequence[Any], side: int, convention: _OffsetConvention) -> Span:
        """Return the entity's span in characters. Raise ValueError unless it holds the entity's name."""
        text, token_starts = self._sentence(cells[self._text_column])
        name = self._entity_name(cells, side)
        try:
            if self._start_columns:
                start = _parse_integer(cells[self._start_columns[side]])
                end = start + len(name)
                if self._end_columns:
                    end = _parse_integer(cells[self._end_columns[side]]) + convention.end_included
            else:
                start, end = map(_parse_integer, cells[self._entity_columns[side]]["pos"])
                end += convention.end_included
            if convention.tokens:
                token_starts = token_starts or [*(match.start() for match in re.finditer(r"\S+", text)), len(text) + 1]
                start = token_starts[start] if start >= 0 else -1
                end = token_starts[end] - 1
        except (TypeError, LookupError, ValueError, OverflowError):
            raise ValueError(f"the position of {name!r} is missing, or is outside the text") from None
        expected = " ".join(_BRACKETS.get(word.lower(), word) for word in name.split())
        is_trimmed = convention.tokens or len(text[start:end].strip()) == end - start
        if name and not (is_trimmed and _normalise(text[start:end]) == _normalise(expected)):
            raise ValueError(f"counting {convention}, the position of {name!r} holds {text[start:end][:40]!r}")
        return start, end

    def _detect_convention(self) -> _OffsetConvention:
        """Return the convention that fits the most names in a sample, for use in the whole file."""

        def fits(cells: Sequence[Any], convention: _OffsetConvention) -> bool:
            try:
                return all(self._span_at_position(cells, side, convention) for side in (0, 1))
            except ValueError:
                return False

        sample = self._table.sample[:_SAMPLED_ROWS]
        is_tokenised = isinstance(sample[0][self._text_column], list)
        units = [True] if is_tokenised else [False, True]
        candidates = [_OffsetConvention(tokens, end_included) for tokens in units for end_included in (False, True)]
        return max(candidates, key=lambda candidate: sum(fits(cells, candidate) for cells in sample))

    def _bag(self, cells: Sequence[Any]) -> Any:
        entities = [cells[column] for column in self._entity_columns]
        ids = [cells[column] for column in self._id_columns]
        ids = ids or [entity.get("id") if isinstance(entity, dict) else None for entity in entities]
        return tuple(self._entity_name(cells, side) if is_blank(ids[side]) else str(ids[side]) for side in (0, 1))

    def _types(self, cells: Sequence[Any]) -> list[str]:
        """Return the head's type and the tail's, either of which may be empty."""
        entities = [cells[column] for column in self._entity_columns] or [None, None]
        types = [cells[column] for column in self._type_columns]
        types = types or [entity.get("type") if isinstance(entity, dict) else None for entity in entities]
        return [to_text(name).strip() for name in types]

    def _read(self, cells: Sequence[Any]) -> Mention | None:
        text = self._sentence(cells[self._text_column])[0]
        if not text.strip():
            return None
        if not self._entity_columns:
            return None if has_blank_tags(text) else from_tags(text)
        if self._convention:
            head, tail = (self._span_at_position(cells, side, self._convention) for side in (0, 1))
            bag = self._bag(cells)
            return Mention(text, head, tail, bag if all(bag) else None)
        names = [self._entity_name(cells, side) for side in (0, 1)]
        heads, tails = (occurrences(name, text) if name else [] for name in names)
        self.ambiguous += bool(heads and tails) and len(heads) + len(tails) > 2
        return Mention(text, *_closest(heads, tails), self._bag(cells)) if heads and tails else None

    def mention(self, cells: Sequence[Any], line: int) -> Mention | None:
        """Return the row's mention, or None if its text is empty or lacks an entity's name."""
        try:
            if mention := self._read(cells):
                check_spans(mention)
        except ValueError as error:
            excerpt = self._sentence(cells[self._text_column])[0][:60]
            raise DataError(
                f"{self._file_name}, {self._table.location(line)}: {excerpt!r} cannot be used: {error}. "
                "Mend its entities."
            ) from None
        if not mention or not any(types := self._types(cells)):
            return mention
        return mention._replace(head=with_type(mention.head, types[0]), tail=with_type(mention.tail, types[1]))


def _holds_for_most_rows(table: Table, test: Callable[[list[Any]], bool]) -> bool:
    rows = [cells for cells in table.sample[:_SAMPLED_ROWS] if not all(map(is_blank, cells))]
    return sum(map(test, rows)) > len(rows) / 2


def entity_reader(table: Table, named_text: list[int], name: str) -> tuple[int, EntityReader] | None:
    """Return the index of the text column and a reader for its entities, or None if the table has none."""
    columns, names = range(len(table.columns)), list(map(normalise_name, table.columns))

    named_text = named_text or [table.columns.index(column) for column in table.roles.texts]

    def is_tagged(column: int) -> bool:
        return _holds_for_most_rows(table, lambda cells: isinstance(cells[column], str) and has_tags(cells[column]))

    for column in named_text or columns:
        if is_tagged(column):
            return column, EntityReader(table, column, [], name)
    entities = next(([names.index(a), names.index(b)] for a, b in ENTITY_NAMES if a in names and b in names), [])
    if len(columns) < 3 or not table.sample or (table.has_header and not entities):
        return None
    others = named_text or [column for column in columns if column not in entities]
    text = max(others, key=lambda column: sum(len(str(cells[column])) for cells in table.sample[:_SAMPLED_ROWS]))

    def is_in_text(column: int) -> bool:
        def test(cells: list[Any]) -> bool:
            cell = _normalise(str(cells[column]))
            is_name = bool(cell) and not cell.isdigit()
            sentence = "".join(map(str, cells[text])) if isinstance(cells[text], list) else str(cells[text])
            return isinstance(cells[column], dict) or (is_name and cell in _normalise(sentence))

        return column != text and _holds_for_most_rows(table, test)

    entities = list(filter(is_in_text, entities or columns))
    while len(entities) > 2:  # A short label such as NA is inside many words.
        entities.remove(min(entities, key=lambda column: len({str(cells[column]) for cells in table.sample})))
    return (text, EntityReader(table, text, entities, name)) if len(entities) == 2 else None
