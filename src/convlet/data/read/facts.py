"""Distant supervision: labelling raw sentences with facts that are already known."""

import random
from collections import defaultdict
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any

from convlet.data.read.columns import fact_columns
from convlet.data.read.formats import read_table
from convlet.data.table import ReadOptions, to_text
from convlet.errors import DataError, SettingError
from convlet.text.gazetteer import MAX_NAME_TOKENS, Gazetteer, Name, folded_names
from convlet.text.mentions import Mention, Span, with_type
from convlet.text.strings import as_list, check_texts

NEGATIVE = "NA"
_MAX_NEIGHBOURS = 8  # Keeps the time linear in the text.
_MAX_CONTEXT = 500  # Characters kept on each side of a pair, so that a long text is not copied whole for each.


def read_facts(path: Path, encoding: str | None) -> list[list[str]]:
    """Read (head, relation, tail) rows, from columns with such names or else from three columns in that order.

    The columns head_type and tail_type are added to each.
    """
    name, table = read_table(path, None, encoding, ReadOptions(labelled=False, requires_columns=True))
    columns = fact_columns(table, name)
    rows = [[to_text(cells[column]).strip() for column in columns or range(3)] for _, cells in table.rows]
    return [row for row in rows if all(row[:3])]


class _KnownFacts:
    """The relations between each pair of names, and the type of each name that has one."""

    def __init__(self, facts: Iterable[Any]) -> None:
        rows = facts.to_numpy().tolist() if hasattr(facts, "to_numpy") else list(facts)
        for position, row in enumerate(rows):
            if isinstance(row, str) or len(row) not in (3, 5) or not all(isinstance(row[at], str) for at in (0, 2)):
                raise DataError(
                    f"The fact at position {position} is {row!r}. Give (head, relation, tail), with two names, "
                    "and perhaps the two types after them."
                )
        names = folded_names([row[at] for row in rows for at in (0, 2)])
        self.relations, self._types = dict[tuple[Name, Name], list[Any]](), dict[Name, str]()
        for row, pair in zip(rows, zip(names[::2], names[1::2], strict=True), strict=True):
            if max(map(len, pair)) > MAX_NAME_TOKENS:
                raise DataError(
                    f"A name in the fact {str(row)[:80]} has more than {MAX_NAME_TOKENS} tokens. Shorten it."
                )
            if row[1] not in self.relations.setdefault(pair, []):
                self.relations[pair].append(row[1])
            self._types |= {name: to_text(kind) for name, kind in zip(pair, row[3:], strict=False) if to_text(kind)}

    def mention(self, text: str, head: Span, tail: Span, pair: tuple[Name, Name]) -> Mention:
        start = max(0, min(head[0], tail[0]) - _MAX_CONTEXT)
        spans = [
            with_type((first - start, last - start), self._types.get(name, ""))
            for (first, last), name in zip((head, tail), pair, strict=True)
        ]
        return Mention(
            text[start : max(head[1], tail[1]) + _MAX_CONTEXT], spans[0], spans[1], tuple(map(" ".join, pair))
        )


def label_by_facts(
    facts: Iterable[Any], sentences: Any, negatives: float = 3.0, random_state: int = 0
) -> tuple[list[Mention], list[Any]]:
    """Return mentions and labels for `RelationClassifier(bags=...)`, from (head, relation, tail) facts and raw text.

    A sentence that names both sides of a fact gets its relation. Names are matched as whole tokens, in any letter case.
    Other pairs of known names get "NA": a random `negatives` such bags for each positive one. A fact may have its
    head's type and its tail's as two more items.
    """
    if not isinstance(negatives, Real) or not 0 <= negatives <= 1000:
        raise SettingError(f"negatives is {negatives!r}, but it must be a number from 0 to 1000.")
    known, sentences = _KnownFacts(facts), as_list(sentences, "sentences")
    check_texts(sentences)
    gazetteer, bags = Gazetteer(name for pair in known.relations for name in pair), defaultdict(list)
    for text, occurrences in zip(sentences, gazetteer.find(sentences), strict=True):
        for index, first in enumerate(occurrences):
            for second in occurrences[index + 1 : index + 1 + _MAX_NEIGHBOURS]:
                for (head, head_span), (tail, tail_span) in (first, second), (second, first):
                    if head != tail:
                        bags[head, tail].append((text, head_span, tail_span))
    positive = [pair for pair in bags if pair in known.relations]
    others = [pair for pair in bags if pair not in known.relations]
    if not positive:
        raise DataError("No sentence names both the head and the tail of a fact. Check the names' spelling and order.")
    chosen = positive + random.Random(random_state).sample(others, min(len(others), round(negatives * len(positive))))
    rows = [
        (known.mention(*row, pair), label)
        for pair in chosen
        for label in known.relations.get(pair, [NEGATIVE])
        for row in bags[pair]
    ]
    return [mention for mention, _ in rows], [label for _, label in rows]
