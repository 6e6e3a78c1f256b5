"""Reading the labels' names, each perhaps with a sentence that says what it means."""

import csv
import json
import re
from pathlib import Path
from typing import Any

from convlet.data.read import yaml_files
from convlet.data.read.formats import read_table
from convlet.data.read.header import NO_HEADER
from convlet.data.read.names import LABEL_NAMES, normalise_name
from convlet.data.read.source import DataSource
from convlet.data.table import ReadOptions, to_text
from convlet.errors import DataError

MAX_LENGTH = 10_000_000
_DELIMITED_SUFFIXES = ".csv", ".tsv", ".tab"
_BINARY_SUFFIXES = ".xlsx", ".xls", ".ods", ".parquet"
_NAMES = {"name", "labelname", "名称"}.union(*LABEL_NAMES)
_DESCRIPTIONS = {"description", "definition", "meaning", "text", "描述", "说明"}
# A label such as LOC:city has no space after its colon.
_LINE = re.compile(r"(?:[-*] +)?(.*?)(?:\t|: | - | – | = |：|:$|$)(.*)", re.DOTALL)
_FORM = "Give a line such as `billing: charges and refunds` for each label"


def _is_header(cells: list[Any]) -> bool:
    names = [normalise_name(to_text(cell)) for cell in cells]
    return not _NAMES.isdisjoint(names) and (len(names) == 1 or not _DESCRIPTIONS.isdisjoint(names))


def _from_rows(rows: list[list[Any]]) -> list[tuple[Any, Any]]:
    """Without a header, the first cell is the name and the others are the description, which may have had commas."""
    header = next((index for index, cells in enumerate(rows[:5]) if _is_header(cells)), None)
    if header is None:
        return [(cells[0], ", ".join(filter(None, (to_text(cell).strip() for cell in cells[1:])))) for cells in rows]
    names = [normalise_name(to_text(cell)) for cell in rows[header]]
    label, text = (
        next((at for at, name in enumerate(names) if name in known), len(names)) for known in (_NAMES, _DESCRIPTIONS)
    )
    padded = (cells + [""] * (len(names) + 1) for cells in rows[header + 1 :])
    return [(cells[label], cells[text]) for cells in padded]


def _json_document(text: str, source: DataSource) -> Any:
    try:
        is_lines = source.suffix in (".jsonl", ".ndjson")
        return [json.loads(line) for line in text.splitlines() if line.strip()] if is_lines else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{source.name} is not valid JSON ({error}). Write an object from label to sentence.") from None


def _from_document(document: Any) -> list[tuple[Any, Any]]:
    if (
        type(document) is dict
        and len(document) == 1
        and isinstance(inner := next(iter(document.values())), dict | list)
    ):
        return _from_document(inner)  # One label is no task, so this key is a title such as "labels".
    if type(document) is dict:
        return list(document.items())
    items = document if type(document) is list else [document]
    keys = list(dict.fromkeys(key for item in items if type(item) is dict for key in item))
    if keys and _NAMES.isdisjoint(map(normalise_name, keys)):  # Each key is then a label.
        return [pair for item in items for pair in (item.items() if type(item) is dict else [(item, "")])]
    rows = [
        [item.get(key) for key in keys] if type(item) is dict else item if type(item) is list else [item]
        for item in items
    ]
    return _from_rows([keys] * _is_header(keys) + [cells for cells in rows if cells])


def _pairs(path: Path, encoding: str | None) -> list[tuple[Any, Any]]:
    source = DataSource(path, encoding)
    if source.suffix in _BINARY_SUFFIXES:
        return _from_rows(
            [cells for _, cells in read_table(path, None, encoding, ReadOptions(False, header=NO_HEADER))[1].rows]
        )
    if source.suffix in yaml_files.SUFFIXES:
        return _from_document(yaml_files.yaml_document(source, _FORM))
    text = source.text(MAX_LENGTH, _FORM)
    if source.suffix in (".json", ".jsonl", ".ndjson"):
        return _from_document(_json_document(text, source))
    lines = [line for line in text.splitlines(keepends=True) if line.strip(" \t,;\r\n") and not line.startswith("```")]
    if source.suffix in _DELIMITED_SUFFIXES:
        separator = max("\t;,", key=lambda mark: sum(re.match(rf"[^\t;,]*{mark}", line) is not None for line in lines))
        return _from_rows(list(csv.reader(lines, delimiter=separator, skipinitialspace=True)))
    matches = (_LINE.fullmatch(line.strip()) for line in lines if not line.startswith(("#", "---")))
    return [(match[1].strip("\"' "), match[2].strip("\"' ")) for match in matches if match]


def read_descriptions(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Return each label's sentence, which may be empty. Those of a label that is listed twice are joined."""
    descriptions: dict[str, str] = {}
    for name, sentence in _pairs(path, encoding):
        text = " ".join(map(to_text, sentence)) if isinstance(sentence, list) else to_text(sentence)
        if label := to_text(name).strip():
            descriptions[label] = " ".join([*descriptions.get(label, "").split(), *text.split()])
    if not descriptions:
        raise DataError(f"{path} names no labels. {_FORM}.")
    return descriptions
