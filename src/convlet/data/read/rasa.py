"""Rasa's training data in YAML: the examples of each intent."""

import re
from collections.abc import Iterator
from typing import Any

from convlet.data.read.source import DataSource
from convlet.data.read.yaml_files import SUFFIXES, yaml_nodes
from convlet.data.table import Row, Table, group_into_blocks
from convlet.errors import DataError

_NLU_KEY = re.compile(r"""["']?nlu["']?:\s*(#.*\s*)?""")
# An entity's words are in brackets. Its name follows in parentheses, as an object, or as a list of objects.
_ENTITY = re.compile(r"\[([^][]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\s*\{[^][]+\])")


def is_rasa(source: DataSource) -> bool:
    """In a YAML file, stories or responses may come first."""
    lines = source.lines() if source.suffix in SUFFIXES else source.first_lines[:20]
    return any(map(_NLU_KEY.fullmatch, lines))


def _child(node: Any, key: str) -> Any:
    pairs = node.value if node and node.id == "mapping" else ()
    return next((value for name, value in pairs if name.value == key), None)


def _items(node: Any) -> list[Any]:
    return node.value if node and node.id == "sequence" else []


def _examples(node: Any, name: str) -> Iterator[tuple[int, str]]:
    """They are one block with a dash before each line or, where they have metadata, a list of objects."""
    for item in _items(node):
        if (text := _child(item, "text") or item).id != "scalar":
            raise DataError(f"{name}, line {item.start_mark.line + 1}: this example has no `text`. Give it one.")
        yield item.start_mark.line + 1, text.value
    lines = node.value.split("\n") if node and node.id == "scalar" else ()
    for number, line in enumerate(map(str.strip, lines), node.start_mark.line + 2 if lines else 0):
        if line.startswith("-"):
            yield number, line[1:]
        elif line and not line.startswith("#"):
            raise DataError(f"{name}, line {number}: an example has to start with a dash. Add one.")


def read_rasa(source: DataSource) -> Table:
    """Synonyms, lookup tables and regular expressions have no intent, and are left out."""

    def rows() -> Iterator[Row]:
        for block in _items(_child(yaml_nodes(source, "Split it into several files in one folder"), "nlu")):
            if (intent := _child(block, "intent")) and intent.id == "scalar":
                for line, text in _examples(_child(block, "examples"), source.name):
                    yield line, [_ENTITY.sub(r"\1", text).strip(), intent.value]

    return Table("Rasa's YAML", ["text", "intent"], group_into_blocks(rows()))
