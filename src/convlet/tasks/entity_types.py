"""The types of entity that each relation joins."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from convlet.metrics.relations import direction_of
from convlet.support.arrays import require
from convlet.text.mentions import Mention, type_of

_MIN_FRACTION = 0.01  # A type that fills a role in fewer of a relation's rows is taken for a tagger's mistake.
# The usual tag sets have these types under different names.
_ALIASES = {"PER": "PERSON", "ORGANIZATION": "ORG", "ORGANISATION": "ORG", "LOCATION": "LOC"}

Role = Literal["head", "tail"]


def canonical_type(name: str) -> str:
    upper = name.strip().upper()
    return _ALIASES.get(upper, upper)


@dataclass(frozen=True)
class EntityTypes:
    """`counts` has the number of training rows for each (relation, role, type).

    A label such as `X(e2,e1)` counts for the relation X, with `e2` as its head.
    """

    counts: Mapping[tuple[str, Role, str], int]

    @staticmethod
    def of(rows: Iterable[tuple[Any, Any]], initial: "EntityTypes | None") -> "EntityTypes | None":
        """Count the types of (row, label) pairs, on top of the `initial` ones. Return None if there are none."""
        counts = Counter(initial.counts if initial else {})
        for row, label in rows:
            if isinstance(row, Mention):
                relation, direction = direction_of(label)
                head, tail = (row.head, row.tail)[:: direction or 1]
                roles: dict[Role, str | None] = {"head": type_of(head), "tail": type_of(tail)}
                counts.update((str(relation), role, canonical_type(name)) for role, name in roles.items() if name)
        return EntityTypes(dict(counts)) if counts else None

    @staticmethod
    def from_json(stored: Any) -> "EntityTypes":
        is_valid = all(list(map(type, entry)) == [str, str, str, int] for entry in stored)
        require(is_valid, "its record of the entities' types is not valid")
        return EntityTypes({(relation, role, name): count for relation, role, name, count in stored})

    def to_json(self) -> list[list[Any]]:
        return [[*key, count] for key, count in sorted(self.counts.items())]

    @cached_property
    def names(self) -> set[str]:
        """Every type that the training rows had."""
        return {name for _, _, name in self.counts}

    @cached_property
    def _by_role(self) -> dict[tuple[str, Role], list[str]]:
        totals, types = Counter[tuple[str, Role]](), dict[tuple[str, Role], list[str]]()
        for (relation, role, _), count in self.counts.items():
            totals[relation, role] += count
        for (relation, role, name), count in sorted(self.counts.items()):
            if count >= _MIN_FRACTION * totals[relation, role]:
                types.setdefault((relation, role), []).append(name)
        return types

    def allowed(self, relation: Any, role: Role) -> list[str]:
        """Return the types that can fill a role. The list is empty if any can."""
        return self._by_role.get((str(relation), role), [])

    def allows(self, label: Any, first: str | None, second: str | None) -> bool:
        """Return whether a mention with these canonical types can have the label. None fits every role."""
        relation, direction = direction_of(label)
        head, tail = (first, second)[:: direction or 1]
        roles = (head, self.allowed(relation, "head")), (tail, self.allowed(relation, "tail"))
        return all(name is None or not allowed or name in allowed for name, allowed in roles)
