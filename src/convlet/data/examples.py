"""A data file with its text and label columns found."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from convlet.data.columns import choose_columns
from convlet.data.formats import Format, read_table
from convlet.data.source import Source
from convlet.data.table import Wanted, is_blank
from convlet.errors import DataError
from convlet.text.strings import MAX_TEXT_LENGTH


@dataclass
class Examples:
    texts: list[str]
    labels: list[Any]
    skipped: list[int]  # The lines of the rows that were left out.


def spelled(value: Any) -> str:
    """A label or a cell as a text file shows it."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return value if isinstance(value, str) else "" if is_blank(value) else str(value)


class DataFile:
    def __init__(self, path: Path, wanted: Wanted, format: Format | None = None, encoding: str | None = None) -> None:
        source = Source(path, encoding)
        self.name, self.encoding = source.name, source.encoding
        if not any(line.strip() for line in source.lines()):
            raise DataError(f"{self.name} is empty. Give a file with at least one text.")
        self.table = read_table(source, format, wanted)
        if wanted.labelled and not self.table.sample:
            raise DataError(f"{self.name} has a header but no rows. Add a text and its label on each line under it.")
        self.text_column, self.label_column = choose_columns(self.table, wanted, self.name)

    def column_name(self, column: int | None) -> str | None:
        """The column's name, if the file gave it one."""
        return self.table.columns[column] if column is not None and self.table.has_header else None

    def describe(self) -> str:
        def shown(column: int) -> str:
            return repr(self.column_name(column) or column + 1)

        parts = [self.table.format, self.encoding, f"text in column {shown(self.text_column)}"]
        if self.label_column is not None:
            parts.append(f"label in column {shown(self.label_column)}")
        return " ".join([f"{self.name}: {', '.join(parts)}.", *self.table.notes])

    def rows(self) -> Iterator[tuple[int, list[Any], str]]:
        """Each row's line, cells and text. A missing text is an empty one."""
        column = self.text_column
        for line, cells in self.table.rows:
            text = cells[column]
            if type(text) is not str:
                if isinstance(text, list | dict):
                    raise DataError(f"{self.name}, line {line}: the text is a list or an object. Make it one string.")
                text = spelled(text)
            if len(text) > MAX_TEXT_LENGTH:
                raise DataError(f"{self.name}, line {line}: the text is over {MAX_TEXT_LENGTH:,} characters. Split it.")
            yield line, cells, text

    def examples(self, keep_empty_texts: bool) -> Examples:
        """The rows that have a label. Spaces round a label are not part of it."""
        assert self.label_column is not None
        found = Examples([], [], [])
        first_lines: dict[type, int] = {}
        for line, cells, text in self.rows():
            label = cells[self.label_column]
            if is_blank(label) or not (keep_empty_texts or text.strip()):
                found.skipped.append(line)
                continue
            first_lines.setdefault(type(label), line)
            found.texts.append(text)
            found.labels.append(label.strip() if isinstance(label, str) else label)
        if not found.texts:
            raise DataError(f"{self.name}: no row has both a text and a label. Check --text and --label.")
        if dict in first_lines:
            raise DataError(f"{self.name}, line {first_lines[dict]}: the label is an object. Make it a string.")
        if list in first_lines:
            found.labels = [label if isinstance(label, list) else [label] for label in found.labels]
        elif len(first_lines) > 1 or float in first_lines:
            # As in a CSV file, where 1 and "1" are one label and 4.5 is a label like any other.
            found.labels = list(map(spelled, found.labels))
        return found
