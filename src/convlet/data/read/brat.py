"""brat's standoff format: each text file has an .ann file of its entities and their relations."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from convlet.data.read.source import DataSource
from convlet.data.table import Roles, Row, Table, group_into_blocks
from convlet.errors import DataError
from convlet.text.sentences import sentence_starts
from convlet.text.strings import MAX_TEXT_LENGTH

NO_RELATION = "no_relation"
_NEIGHBOURS = 10  # An entity is paired with so many later ones of its sentence, which keeps the rows linear.
_ENTITY = re.compile(r"(T\S*)\t(\S+) ((?:\d{1,9} \d{1,9};?)+)\t(.*)")
_RELATION = re.compile(r"R\S*\t(\S+) \S+?:(\S+) \S+?:(\S+)\s*")
_EVENT = re.compile(r"(E\S*)\t\S+:(T\S*).*")


class _Entity(NamedTuple):
    start: int
    end: int
    type: str
    line: int


class _Document:
    """`relations` has each one's line, type, head and tail."""

    def __init__(self, text: DataSource, annotations: DataSource) -> None:
        self._name, self.entities, self.relations = annotations.name, dict[str, _Entity](), list[tuple[Any, ...]]()
        triggers, quotes, links = dict[str, str](), [], list[tuple[Any, ...]]()
        lines = annotations.lines() if annotations.start(1) else ()
        for number, line in enumerate((line.rstrip("\r\n") for line in lines), 1):
            if match := _ENTITY.fullmatch(line):
                spans = [tuple(map(int, span.split())) for span in match[3].split(";") if span]
                self.entities[match[1]] = _Entity(min(spans)[0], max(spans)[1], match[2], number)
                quotes.append((number, spans, match[4]))
            elif match := _RELATION.fullmatch(line):
                links.append((number, *match.groups()))
            elif match := _EVENT.fullmatch(line):
                triggers[match[1]] = match[2]
            elif line.startswith("*\t") and (words := line.split()[1:]):
                links += [(number, words[0], *pair) for pair in pairwise(words[1:])]
            elif line.startswith(("T", "R")):
                raise self._error(number, "this is neither an entity nor a relation as brat writes them")
        for number, relation, *ends in links:
            if None in (pair := [self.entities.get(triggers.get(end) or end) for end in ends]):
                raise self._error(number, f"the relation names {ends[pair.index(None)]}, which is no entity")
            self.relations.append((number, relation, *pair))
        self.text = self._matching(text.text(MAX_TEXT_LENGTH, "Split it") if quotes else "", quotes)
        line_starts = (match.end() for match in re.finditer("\n", self.text))  # brat shows each line on its own.
        self._starts = sorted({*sentence_starts(self.text), *line_starts, len(self.text) + 1})

    def _error(self, line: int, fault: str) -> DataError:
        return DataError(f"{self._name}, line {line}: {fault}. Mend it, or export it again.")

    def _matching(self, text: str, quotes: list[Any]) -> str:
        """Return the form of the text that the offsets count in. Git and editors change line ends and the BOM."""
        plain, faults = text.replace("\r\n", "\n"), []
        for form in text, plain, plain.replace("\n", "\r\n"), f" {text}":
            found = ((line, " ".join(form[start:end] for start, end in spans), quote) for line, spans, quote in quotes)
            if not (wrong := next((each for each in found if each[1].split() != each[2].split()), None)):
                return form
            faults.append(wrong)
        line, held, quote = max(faults, key=lambda fault: fault[0])
        raise self._error(line, f"the offsets of {quote[:40]!r} hold {held[:40]!r} in the text")

    def _sentence_of(self, position: int) -> int:
        return bisect_right(self._starts, position) - 1

    def unrelated_pairs(self) -> Iterator[tuple[_Entity, _Entity]]:
        """Yield in both orders the pairs within a sentence that no relation joins."""
        entities, related = sorted(self.entities.values()), {frozenset(each[2:]) for each in self.relations}
        for index, first in enumerate(entities):
            for second in entities[index + 1 : index + 1 + _NEIGHBOURS]:
                is_apart = self._sentence_of(first.start) != self._sentence_of(second.start)
                if not (is_apart or second.start < first.end or frozenset((first, second)) in related):
                    yield from ((first, second), (second, first))

    def cells(self, head: _Entity, tail: _Entity) -> list[Any]:
        """Return the sentences that hold the two, and each one's name, start and type."""
        start = self._starts[self._sentence_of(min(head.start, tail.start))]
        end = self._starts[self._sentence_of(max(head.end, tail.end, 1) - 1) + 1]
        cells: list[Any] = [self.text[start:end].rstrip()]
        for entity in head, tail:
            name = self.text[entity.start : entity.end]
            cells += name.strip(), entity.end - len(name.lstrip()) - start, entity.type
        return cells


def read_brat(documents: Sequence[tuple[str, DataSource, DataSource]]) -> Table:
    """Each document is its name, its text and its annotations.

    brat records only the relations that hold. So two entities of one sentence with none between them become a row with
    `NO_RELATION`, if some relation joins their types.
    """
    parsed = [_Document(text, annotations) for _, text, annotations in documents]
    related_types = {(head.type, tail.type) for document in parsed for *_, head, tail in document.relations}

    def rows() -> Iterator[Row]:
        for index, document in enumerate(parsed):
            pairs = (
                pair
                for pair in document.unrelated_pairs()
                if not related_types or (pair[0].type, pair[1].type) in related_types
            )
            negatives = ((max(head.line, tail.line), NO_RELATION, head, tail) for head, tail in pairs)
            for line, relation, head, tail in sorted([*document.relations, *negatives]):
                locations.append((index, line))
                yield len(locations) - 1, [documents[index][0], *document.cells(head, tail), relation]

    def location(row: int) -> str:
        return f"{documents[locations[row][0]][0]}:{locations[row][1]}"

    locations: list[tuple[int, int]] = []
    entities = [f"{role}{part}" for role in ("head", "tail") for part in ("", "_start", "_type")]
    columns = ["file", "text", *entities, "relation"]
    return Table("brat's standoff files", columns, group_into_blocks(rows()), location=location, roles=Roles(["text"]))
