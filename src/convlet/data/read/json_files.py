"""Reading JSON lines, and JSON documents that hold a table."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from convlet.data.read.exports import EXPORTS, LABEL_STUDIO
from convlet.data.read.grid import table_from_grid
from convlet.data.read.json_paths import lists_of_objects, value_at
from convlet.data.read.names import TEXT_NAMES, normalise_name
from convlet.data.read.source import DataSource
from convlet.data.table import ABSENT, ReadOptions, Roles, Row, Table, check_width, group_into_blocks
from convlet.errors import DataError
from convlet.support.messages import first_few

MAX_DOCUMENT_LENGTH = 500_000_000
MAX_DEPTH = 100
MAX_ROW_CONTAINERS = 1_000_000  # An empty list takes twenty times the memory of its text.
_DECODER = json.JSONDecoder(strict=False)  # People type tabs and line breaks inside strings.
_RASA_EXAMPLES = "rasa_nlu_data.common_examples"
_EXAMPLE = '{"text": "...", "label": "..."}'

Objects = Iterable[tuple[int, dict[str, Any]]]


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if type(each) is dict else each for each in level)
        if not (level := [item for items in inner for item in items if type(item) in (dict, list)]):
            return False
    return True


def _parse(text: str, name: str, line: int, remedy: str) -> Any:
    """Parse `text`, which starts on `line` of its file."""
    try:
        value = _DECODER.decode(text)
        if type(value) in (dict, list) and text.count("[") + text.count("{") > MAX_DEPTH and _is_too_deep(value):
            raise RecursionError
    except json.JSONDecodeError as error:
        line, problem = line + min(error.lineno - 1, text.rstrip().count("\n")), error.msg
    except ValueError:
        problem = "a number has thousands of digits"
    except RecursionError:
        problem = f"it is nested over {MAX_DEPTH} deep"
    else:
        return value
    raise DataError(f"{name}, line {line}: this is not valid JSON ({problem}). {remedy}.")


def _table_of_objects(
    name: str, format: str, objects: Callable[[], Objects], unit: str, options: ReadOptions, root: str = ""
) -> Table:
    """`root` is the path of the objects' list in their document, with which a user's paths may start."""
    first = next((row for _, row in objects()), {})
    export = next((export for export in EXPORTS if export.matches(first)), None)
    flatten = export.flatten if export and (options.labelled or not export.is_for_labels) else None
    paths = [path for path in options.wanted_names if "." in path]

    def flat(row: dict[str, Any]) -> dict[str, Any]:
        cells = flatten(row) if flatten else row
        for path in paths:
            if (value := value_at(row, path)) in (ABSENT, []) and root:
                value = value_at(row, path.removeprefix(f"{root}."))
            cells = cells if value is ABSENT else cells | {path: value}
        return cells

    keys, labels = dict[str, Any](), set[str]()
    for _, row in objects():  # A pass of its own, because a key may first appear in the last row.
        labels.update(export.labels(row) if export else ())
        if not (cells := flat(row)).keys() <= keys.keys():
            keys |= cells
            check_width(name, len(keys))
    columns = list(keys) or ["text"]

    def rows() -> Iterator[Row]:
        for number, row in objects():
            # An imported value under a control's name is no annotation.
            cells = flat(row) | dict.fromkeys(labels.difference(export.labels(row)) if export else ())
            yield number, [cells.get(key, ABSENT) for key in columns]

    format, roles = (f"{format} of {export.name}", Roles(export.texts, labels)) if export else (format, Roles())
    return Table(format, columns, group_into_blocks(rows()), location=f"{unit} {{}}".format, roles=roles)


def read_json_lines(source: DataSource, options: ReadOptions) -> Table:
    remedy = f"Write one object per line, such as {_EXAMPLE}"

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in enumerate(source.lines(), 1):
            if len(line) > MAX_ROW_CONTAINERS and line.count("[") + line.count("{") > MAX_ROW_CONTAINERS:
                raise DataError(f"{source.name}, line {number}: it has over {MAX_ROW_CONTAINERS:,} brackets. Split it.")
            if line.strip():
                if type(value := _parse(line, source.name, number, remedy)) is not dict:
                    raise DataError(f"{source.name}, line {number}: this is not a JSON object. {remedy}.")
                yield number, value

    return _table_of_objects(source.name, "JSON lines", objects, "line", options)


def _all_of(expected_type: type, values: Iterable[Any]) -> bool:
    return set(map(type, values)) == {expected_type}


def _has_named_columns(document: Any) -> bool:
    """Return whether the document is in pandas's "split" form."""
    return type(document) is dict and type(document.get("columns")) is list and type(document.get("data")) is list


def _list_of_rows(document: dict[str, Any], name: str, options: ReadOptions) -> tuple[str, list[Any]] | None:
    """Return the path and the items of the list of objects that a document holds, if it has any."""
    values = list(document.values())
    if len(values) > 1 and not options.sheet and _all_of(dict, values) and set(values[0]).intersection(*values):
        return None  # These are rows by their ids, or columns. Any list is inside a cell.
    lists = lists_of_objects(document)
    named = [options.sheet, _RASA_EXAMPLES]
    named += [path for path in lists if any(wanted.startswith(f"{path}.") for wanted in options.wanted_names)]
    if path := next((path for path in named if path in lists), None):
        return path, lists[path]
    if len(lists) > 1:
        raise DataError(f"{name} holds several lists: {first_few(lists, 10)}. Choose with --sheet NAME.")
    return next(iter(lists.items()), None)


def _extract_rows(document: dict[str, Any], name: str, options: ReadOptions) -> tuple[str, list[Any]]:
    """Return the rows that an object holds, with their path if they are a list in it."""
    names = set(map(normalise_name, (*options.texts, *options.record))).union(*TEXT_NAMES)
    texts = [value for key, value in document.items() if normalise_name(key) in names]
    if any(type(text) is str for text in texts) or ("annotations" in document and LABEL_STUDIO.matches(document)):
        return "", [document]
    if _has_named_columns(document):
        return "", [document["columns"], *document["data"]]
    return _list_of_rows(document, name, options) or ("", _other_rows(document, name, bool(texts)))


def _other_rows(document: dict[str, Any], name: str, has_texts: bool) -> list[Any]:
    """Return the rows that an object holds as its columns, by id or by label."""
    values = list(document.values())
    if _all_of(list, values):
        if not has_texts:
            return [{"text": text, "label": label} for label, label_texts in document.items() for text in label_texts]
        if len(set(map(len, values))) > 1:
            raise DataError(f"{name} holds columns of different lengths. Give each a value for every row.")
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if _all_of(dict, values):
        # pandas writes each column by row number, unless it is told otherwise.
        if has_texts or all(key.isdecimal() for key in values[0]):
            numbers = dict.fromkeys(number for column in values for number in column)
            return [{key: column.get(number) for key, column in document.items()} for number in numbers]
        return [{"id": key} | row for key, row in document.items()]
    return [document]


def read_json(source: DataSource, options: ReadOptions) -> Table:
    remedy = f"Write a list of objects, such as [{_EXAMPLE}]"
    text = source.text(MAX_DOCUMENT_LENGTH, "Write it as JSON lines, which may be of any length")
    document = _parse(text, source.name, 1, remedy)
    root, items = _extract_rows(document, source.name, options) if type(document) is dict else ("", document)
    if type(items) is not list:
        raise DataError(f"{source.name} holds one value and no rows. {remedy}.")
    if _all_of(list, items):
        options = replace(options, header=1) if _has_named_columns(document) else options
        return table_from_grid(source.name, "JSON", group_into_blocks(enumerate(items, 1)), options, "item")
    items = [{"text": text} for text in items] if _all_of(str, items) else items
    if wrong := next((number for number, item in enumerate(items, 1) if type(item) is not dict), None):
        raise DataError(f"{source.name}, item {wrong}: this is not a JSON object. {remedy}.")
    return _table_of_objects(source.name, "JSON", lambda: enumerate(items, 1), "item", options, root)


def holds_json_lines(source: DataSource) -> bool:
    """Tell JSON lines from a JSON document, for a file that is one of the two."""
    first, *others = (line.strip() for line in source.first_lines[:2])
    if not first.startswith("{") or first == "{":
        return False
    return source.suffix in (".jsonl", ".ndjson") or (bool(others) and first.endswith("}"))
