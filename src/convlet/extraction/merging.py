"""Merging equal triples, with the sentences that state them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convlet.extraction.triples import Triple

MAX_EVIDENCE = 10


class Evidence(NamedTuple):
    confidence: float
    row: int


@dataclass
class Fact:
    """One triple and all its repeats.

    Attributes:
        best: the most confident of them.
        count: how many passages state it.
        evidence: the most confident distinct sentences, in that order.
        last_passage: the row and the offset of the last passage that was counted.
    """

    best: Triple
    count: int = 0
    evidence: dict[str, Evidence] = field(default_factory=dict)
    last_passage: tuple[int, int] | None = None


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())


class Facts:
    """Triples are equal if their relations are, and their names in any letter case."""

    def __init__(self) -> None:
        self._facts = dict[tuple[str, Any, str], Fact]()

    def add(self, triple: Triple, sentence: str, row: int, offset: int) -> None:
        """A passage's triples have to come together, the most confident first."""
        key = _folded(triple.head.text), triple.relation, _folded(triple.tail.text)
        fact = self._facts.setdefault(key, Fact(triple))
        if fact.last_passage == (row, offset):
            return
        fact.count, fact.last_passage = fact.count + 1, (row, offset)
        fact.best = max(fact.best, triple, key=lambda each: each.confidence)
        fact.evidence.setdefault(sentence, Evidence(triple.confidence, row))
        fact.evidence = dict(sorted(fact.evidence.items(), key=lambda item: -item[1].confidence)[:MAX_EVIDENCE])

    def ranked(self) -> list[Fact]:
        """Return the facts that are stated most often first, and of those the most confident."""
        return sorted(self._facts.values(), key=lambda fact: (-fact.count, -fact.best.confidence))
