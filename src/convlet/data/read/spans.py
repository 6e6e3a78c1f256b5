"""Reading a cell that lists the entities of its row's text."""

import re
from typing import Any

from convlet.data.read.entities import occurrences
from convlet.data.table import is_blank, to_text
from convlet.tasks.label_structure import parse_written

# The keys of spaCy, Prodigy, doccano, Label Studio, Rasa and Hugging Face's pipelines.
_START_KEYS = "start", "start_char", "start_offset", "begin"
_END_KEYS = "end", "end_char", "end_offset"
_TYPE_KEYS = "type", "label", "labels", "entity_group", "entity"
_NAME_KEYS = "text", "name"
# Positions that count tokens, or include the end, would otherwise pass for parts of words.
_INSIDE_WORD = re.compile(r"(?<=[A-Za-z])[a-z]")
_FORM = 'Write a list such as [[0, 4, "PERSON"], [17, 21, "CITY"]], in characters from 0 and without the end'


def _first_of(entity: dict[Any, Any], keys: tuple[str, ...]) -> Any:
    value = next((entity[key] for key in keys if entity.get(key) is not None), None)
    return value[0] if isinstance(value, list) and value else value


def _fields(entity: Any) -> tuple[Any, Any, Any, Any]:
    """Return an entity's name, start, end and type, each of which may be None."""
    match entity:
        case dict():
            name, start, end, kind = (
                _first_of(entity, keys) for keys in (_NAME_KEYS, _START_KEYS, _END_KEYS, _TYPE_KEYS)
            )
            return name, start, end, kind
        case str(name) | [str(name)]:
            return name, None, None, None
        case [str(name), str(kind)]:
            return name, None, None, kind
        case [int(start), int(end), *rest] if len(rest) < 2:
            return None, start, end, rest[0] if rest else None
        case [str(name), int(start), int(end), *rest] if len(rest) < 2:
            return name, start, end, rest[0] if rest else None
    return None, None, None, None


def spans_in_cell(cell: Any, text: str) -> list[tuple[int, int, str]]:
    """Return (start, end, type) for each entity, or raise ValueError with the fault.

    An entity that is given by its name alone is wherever the text has that name.
    """
    if is_blank(cell):
        return []
    entities = parse_written(cell.strip()) if isinstance(cell, str) else cell
    if not isinstance(entities, list):
        raise ValueError(f"its entities, {to_text(cell)[:60]!r}, are not a list. {_FORM}")
    spans = []
    for entity in entities:
        name, start, end, kind = _fields(entity)
        if type(start) is int and type(end) is int:
            if (
                name not in (None, text[start:end])
                and str(name).casefold().split() != text[start:end].casefold().split()
            ):
                raise ValueError(f"the span of {str(name)[:40]!r} holds {text[start:end][:40]!r}. {_FORM}")
            if name is None and (_INSIDE_WORD.match(text, start) or _INSIDE_WORD.match(text, end)):
                raise ValueError(
                    f"the span {start} to {end} holds {text[start:end][:40]!r}, which cuts a word. {_FORM}. "
                    'If it is meant to, write it as an object with "start", "end" and "text"'
                )
            spans.append((start, end, to_text(kind)))
        elif start is end is None and isinstance(name, str) and name.strip():
            if not (offsets := occurrences(name.strip(), text)):
                raise ValueError(f"its text lacks the entity {name[:40]!r}. Check the spelling")
            spans += [(*span, to_text(kind)) for span in offsets]
        else:
            raise ValueError(f"{str(entity)[:60]} is not an entity. {_FORM}")
    return spans
