"""JSON lines, and a JSON document that holds a table."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from convlet.data.read.grid import table_of_grid
from convlet.data.read.names import TEXT_NAMES, plain
from convlet.data.read.source import Source
from convlet.data.table import ABSENT, ReadOptions, Table, blocks_of, check_width
from convlet.errors import DataError

MAX_DOCUMENT_LENGTH = 500_000_000
MAX_DEPTH = 100
MAX_ROW_CONTAINERS = 1_000_000  # An empty list takes twenty times the memory of its text.
_DECODER = json.JSONDecoder(strict=False)  # People type tabs and line breaks inside strings.
_EXAMPLE = '{"text": "...", "label": "..."}'

Objects = Iterable[tuple[int, dict[str, Any]]]


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if type(each) is dict else each for each in level)
        if not (level := [item for items in inner for item in items if type(item) in (dict, list)]):
            return False
    return True


def _parsed(text: str, name: str, line: int, remedy: str) -> Any:
    """`text` starts on `line`."""
    try:
        value = _DECODER.decode(text)
        if type(value) in (dict, list) and text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        line, fault = line + min(error.lineno - 1, text.rstrip().count("\n")), error.msg
    except ValueError:
        fault = "a number has thousands of digits"
    except RecursionError:
        fault = f"it is nested over {MAX_DEPTH} deep"
    else:
        return value
    raise DataError(f"{name}, line {line}: this is not valid JSON ({fault}). {remedy}.")


def _table_of_objects(name: str, format: str, objects: Callable[[], Objects], unit: str) -> Table:
    keys: dict[str, Any] = {}
    for _, row in objects():  # A pass of its own, because a key may first appear in the last row.
        if not row.keys() <= keys.keys():
            keys |= row
            check_width(name, len(keys))
    columns = list(keys) or ["text"]
    rows = ((number, [row.get(key, ABSENT) for key in columns]) for number, row in objects())
    return Table(format, columns, blocks_of(rows), place=f"{unit} {{}}".format)


def read_json_lines(source: Source) -> Table:
    remedy = f"Write one object per line, such as {_EXAMPLE}"

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(source.lines(), 1):
            if len(line) > MAX_ROW_CONTAINERS and line.count("[") + line.count("{") > MAX_ROW_CONTAINERS:
                raise DataError(f"{source.name}, line {number}: it has over {MAX_ROW_CONTAINERS:,} brackets. Split it.")
            if line.strip():
                if type(value := _parsed(line, source.name, number, remedy)) is not dict:
                    raise DataError(f"{source.name}, line {number}: this is not a JSON object. {remedy}.")
                yield number, value

    return _table_of_objects(source.name, "JSON lines", objects, "line")


def _all_of(kind: type, values: Iterable[Any]) -> bool:
    return set(map(type, values)) == {kind}


def _has_named_columns(document: Any) -> bool:
    """Whether it is in pandas's "split" form."""
    return type(document) is dict and type(document.get("columns")) is list and type(document.get("data")) is list


def _items_of(document: dict[str, Any], name: str, wanted: ReadOptions) -> list[Any]:
    """The rows that an object holds: under one of its keys, as its columns, by their ids or by their labels."""
    names = {plain(text) for text in wanted.texts}.union(*TEXT_NAMES)
    texts = [value for key, value in document.items() if plain(key) in names]
    if any(type(text) is str for text in texts):
        return [document]
    if _has_named_columns(document):
        return [document["columns"], *document["data"]]
    lists = [key for key, value in document.items() if type(value) is list and _all_of(dict, value)]
    if lists:
        if len(lists) > 1 and wanted.sheet not in lists:
            raise DataError(f"{name} holds several lists: {', '.join(map(repr, lists))}. Choose with --sheet NAME.")
        return document[wanted.sheet if wanted.sheet in lists else lists[0]]
    values = list(document.values())
    if _all_of(list, values):
        if not texts:
            return [{"text": text, "label": label} for label, own in document.items() for text in own]
        if len(set(map(len, values))) > 1:
            raise DataError(f"{name} holds columns of different lengths. Give each a value for every row.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if _all_of(dict, values):
        # pandas writes each column by row number, unless it is told otherwise.
        if texts or all(key.isdecimal() for key in values[0]):
            numbers = dict.fromkeys(number for column in values for number in column)
            return [{key: column.get(number) for key, column in document.items()} for number in numbers]
        return [{"id": key} | row for key, row in document.items()]
    return [document]


def read_json(source: Source, wanted: ReadOptions) -> Table:
    remedy = f"Write a list of objects, such as [{_EXAMPLE}]"
    text = source.text(MAX_DOCUMENT_LENGTH, "Write it as JSON lines, which may be of any length")
    document = _parsed(text, source.name, 1, remedy)
    items = _items_of(document, source.name, wanted) if type(document) is dict else document
    if type(items) is not list:
        raise DataError(f"{source.name} holds one value and no rows. {remedy}.")
    if _all_of(list, items):
        wanted = replace(wanted, header=1) if _has_named_columns(document) else wanted
        return table_of_grid(source.name, "JSON", blocks_of(enumerate(items, 1)), wanted, "item")
    items = [{"text": text} for text in items] if _all_of(str, items) else items
    if wrong := next((number for number, item in enumerate(items, 1) if type(item) is not dict), None):
        raise DataError(f"{source.name}, item {wrong}: this is not a JSON object. {remedy}.")
    return _table_of_objects(source.name, "JSON", lambda: enumerate(items, 1), "item")


def holds_json_lines(source: Source) -> bool:
    """Of a file that is JSON of one kind or the other."""
    first, *others = (line.strip() for line in source.first_lines[:2])
    if not first.startswith("{") or first == "{":
        return False
    return source.suffix in (".jsonl", ".ndjson") or (bool(others) and first.endswith("}"))
