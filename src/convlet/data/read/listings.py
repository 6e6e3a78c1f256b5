"""Reading lists of names in which each may have a second item: labels with descriptions, and entities with types."""

import csv
import json
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from convlet.data.read import yaml_files
from convlet.data.read.formats import read_table
from convlet.data.read.header import NO_HEADER
from convlet.data.read.names import ENTITY_NAMES, LABEL_NAMES, TYPE_SUFFIXES, normalise_name
from convlet.data.read.source import DataSource
from convlet.data.table import ReadOptions, to_text
from convlet.errors import DataError

_DELIMITED_SUFFIXES = ".csv", ".tsv", ".tab"
_BINARY_SUFFIXES = ".xlsx", ".xls", ".ods", ".parquet"
_TITLE_ROWS = 5

Pairs = list[tuple[Any, Any]]


class _Listing(ABC):
    """A reader of (key, value) pairs, from a table, a JSON or YAML document, or lines.

    Attributes:
        keys, values: what a header may call the two columns, the likeliest first.
        form: tells the user what to write.
    """

    keys: ClassVar[list[str]]
    values: ClassVar[list[str]]
    form: ClassVar[str]
    max_length: ClassVar[int]

    @abstractmethod
    def _is_header(self, names: list[str]) -> bool:
        """`names` are a row's cells, normalised."""

    @abstractmethod
    def _from_lines(self, lines: list[str]) -> Pairs: ...

    def _columns(self, names: list[str]) -> list[tuple[int, int]]:
        """Return the columns of keys and of values under a header. One that is missing is beyond the last."""
        key, value = (
            next((names.index(name) for name in known if name in names), len(names))
            for known in (self.keys, self.values)
        )
        return [(key, value)]

    def _from_rows(self, rows: list[list[Any]]) -> Pairs:
        """Without a header, the first cell is the key and the others are the value, which may have had commas."""
        for index, cells in enumerate(rows[:_TITLE_ROWS]):
            if self._is_header(names := [normalise_name(to_text(cell)) for cell in cells]):
                columns = self._columns(names)
                padded = (row[: len(names)] + [""] * (len(names) + 1) for row in rows[index + 1 :] if row != cells)
                return [(row[key], row[value]) for row in padded for key, value in columns]
        return [(cells[0], ", ".join(filter(None, (to_text(cell).strip() for cell in cells[1:])))) for cells in rows]

    def _from_delimited(self, lines: list[str]) -> Pairs:
        separator = max("\t;,", key=lambda mark: sum(re.match(rf"[^\t;,]*{mark}", line) is not None for line in lines))
        return self._from_rows(list(csv.reader(lines, delimiter=separator, skipinitialspace=True)))

    def _from_document(self, document: Any) -> Pairs:
        if type(document) is dict:
            inner = next(iter(document.values()), None)
            has_title = len(document) == 1 and isinstance(inner, dict | list)  # Such as "labels".
            return self._from_document(inner) if has_title else list(document.items())
        items = document if type(document) is list else [document]
        keys = list(dict.fromkeys(key for item in items if type(item) is dict for key in item))
        names = [normalise_name(to_text(key)) for key in keys]
        if keys and set(names).isdisjoint(self.keys) and not self._is_header(names):
            return [pair for item in items for pair in (item.items() if type(item) is dict else [(item, "")])]
        rows = [
            [item.get(key) for key in keys] if type(item) is dict else item if type(item) is list else [item]
            for item in items
        ]
        return self._from_rows([keys] * self._is_header(names) + [cells for cells in rows if cells])

    def read(self, path: Path, encoding: str | None) -> Pairs:
        source = DataSource(path, encoding)
        if source.suffix in _BINARY_SUFFIXES:
            table = read_table(path, None, encoding, ReadOptions(False, header=NO_HEADER))[1]
            return self._from_rows([table.columns] * table.has_header + [cells for _, cells in table.rows])
        if source.suffix in yaml_files.SUFFIXES:
            return self._from_document(yaml_files.yaml_document(source, self.form))
        text = source.text(self.max_length, self.form)
        lines = [line for line in text.splitlines(True) if line.strip(" \t,;\r\n") and not line.startswith("```")]
        try:
            if source.suffix in (".jsonl", ".ndjson"):
                return self._from_document(list(map(json.loads, lines)))
            if source.suffix == ".json":
                return self._from_document(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise DataError(f"{source.name} is not valid JSON ({error}). Mend it.") from None
        try:
            return self._from_delimited(lines) if source.suffix in _DELIMITED_SUFFIXES else self._from_lines(lines)
        except csv.Error as error:
            raise DataError(f"{source.name} cannot be read as a table ({error}). Check its quotes.") from None


class _Descriptions(_Listing):
    keys: ClassVar = ["label", "labelname", "name", "名称", *sorted(set[str]().union(*LABEL_NAMES))]
    values: ClassVar = ["description", "definition", "meaning", "描述", "说明", "text"]
    form = "Give a line such as `billing: charges and refunds` for each label"
    max_length = 10_000_000

    # A label such as LOC:city has no space after its colon.
    _LINE = re.compile(r"(?:[-*] +)?(.*?)(?:\t|: | - | – | = |：|:$|$)(.*)", re.DOTALL)

    def _is_header(self, names: list[str]) -> bool:
        return not set(names).isdisjoint(self.keys) and (len(names) == 1 or not set(names).isdisjoint(self.values))

    def _from_lines(self, lines: list[str]) -> Pairs:
        matches = (self._LINE.fullmatch(line.strip()) for line in lines if not line.startswith(("#", "---")))
        return [(match[1].strip("\"' "), match[2].strip("\"' ")) for match in matches if match]


class _EntityNames(_Listing):
    """A table of facts lists names too, as its heads and tails."""

    keys: ClassVar = ["name", "names", "entityname", "entity", "entities", "pattern", "text", "名称", "实体", "姓名"]
    values: ClassVar = ["type", "entitytype", "label", "kind", "category", "class", "tag", "类型", "类别", "标签"]
    form = "Give one name on each line, or a table with the columns name and type"
    max_length = 200_000_000

    def _is_header(self, names: list[str]) -> bool:
        return not set(names).isdisjoint(self.keys) or any(set(names) >= set(pair) for pair in ENTITY_NAMES)

    def _columns(self, names: list[str]) -> list[tuple[int, int]]:
        roles = next((pair for pair in ENTITY_NAMES if set(names) >= set(pair)), ())
        types = ([names.index(role + end) for end in TYPE_SUFFIXES if role + end in names] for role in roles)
        columns = [(names.index(role), min(each, default=len(names))) for role, each in zip(roles, types, strict=True)]
        return columns or super()._columns(names)

    def _from_lines(self, lines: list[str]) -> Pairs:
        # Names have commas too, as "Acme, Inc." has, but a word in capitals after one is a type.
        if all(re.search(r"[,;](\S|\s*[A-Z_]+\s*$)", line) for line in lines):
            return self._from_delimited(lines)
        return self._from_rows([line.strip().split("\t") for line in lines])


def read_descriptions(path: Path, encoding: str | None = None) -> dict[str, str]:
    """Return each label's sentence, which may be empty. Those of a label that is listed twice are joined."""
    descriptions: dict[str, str] = {}
    for name, sentence in _Descriptions().read(path, encoding):
        text = " ".join(map(to_text, sentence)) if isinstance(sentence, list) else to_text(sentence)
        if label := to_text(name).strip():
            descriptions[label] = " ".join([*descriptions.get(label, "").split(), *text.split()])
    if not descriptions:
        raise DataError(f"{path} names no labels. {_Descriptions.form}.")
    return descriptions


def read_entity_names(path: Path, encoding: str | None = None) -> list[tuple[str, str]]:
    """Return each name with its type, which may be empty. A document may also list the names under each type."""
    entities = []
    for key, value in _EntityNames().read(path, encoding):
        pairs = [(name, key) for name in value] if isinstance(value, list) else [(key, value)]
        if nested := [name for name, _ in pairs if isinstance(name, list | dict)]:
            raise DataError(f"{path}: {to_text(nested[0])[:60]} is not a name. {_EntityNames.form}.")
        entities += [(to_text(name).strip(), to_text(kind).strip()) for name, kind in pairs if to_text(name).strip()]
    if not entities:
        raise DataError(f"{path} has no names. {_EntityNames.form}.")
    return entities
