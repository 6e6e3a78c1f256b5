"""A data file with its text and label columns found."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from convlet.data import label_cells
from convlet.data.columns import choose_columns, named_texts, relation_column
from convlet.data.entities import entity_reader
from convlet.data.formats import Format, read_table
from convlet.data.lines import TREES
from convlet.data.source import Source
from convlet.data.table import Wanted, is_blank
from convlet.errors import DataError
from convlet.text import trees
from convlet.text.inputs import Kind
from convlet.text.strings import MAX_TEXT_LENGTH

_BATCH_ROWS = 4096
_BATCH_CHARACTERS = 8_000_000

Batch = tuple[list[list[Any]], list[Any]]  # Each row's cells, and its text or pair of texts.


@dataclass
class Examples:
    texts: list[Any]  # Texts, pairs or mentions.
    labels: list[Any]
    lines: list[int]
    skipped: list[int]  # The lines of the rows that were left out.
    separator: str | None = None  # Between the labels in a cell.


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
        self._wanted, self.entities, table, kind = wanted, None, self.table, wanted.trained and wanted.trained.kind
        may_have_entities = kind == "relation" if kind else wanted.entities and len(wanted.texts) < 2
        if may_have_entities and (found := entity_reader(table, named_texts(table, wanted, self.name), self.name)):
            self.text_columns, self.entities = [found[0]], found[1]
            taken = [*self.text_columns, *self.entities.columns]
            self.label_columns = [relation_column(table, wanted, taken, self.name)] if wanted.labelled else []
        elif kind == "relation" and table.sample:
            raise DataError(
                f"{self.name} has no marked entities, which the model needs. Put <e1></e1> and <e2></e2> round them, "
                "or give their names in the columns head and tail."
            )
        else:
            self.text_columns, self.label_columns = choose_columns(table, wanted, self.name)
        self.has_pairs = len(self.text_columns) > 1
        self.kind: Kind = "relation" if self.entities else "pair" if self.has_pairs else "text"

    def column_names(self, columns: list[int]) -> list[str]:
        """None, if the file gave none."""
        return [self.table.columns[column] for column in columns if self.table.has_header]

    def describe(self) -> str:
        def shown(kind: str, columns: list[int]) -> str:
            names = [repr("".join(self.column_names([column])) or column + 1) for column in columns]
            return f"{kind} in column {names[0]}" if len(names) == 1 else f"{kind}s in columns {' and '.join(names)}"

        parts = [self.table.format, self.encoding]
        if self.table.format != TREES:
            parts += [
                shown(*found) for found in (("text", self.text_columns), ("label", self.label_columns)) if found[1]
            ]
        parts += [self.entities.describe()] if self.entities else []
        return " ".join([f"{self.name}: {', '.join(parts)}.", *self.table.notes])

    def _text(self, cell: Any, line: int) -> str:
        if isinstance(cell, list | dict):
            raise DataError(f"{self.name}, line {line}: the text is a list or an object. Make it one string.")
        if len(text := spelled(cell)) > MAX_TEXT_LENGTH:
            raise DataError(f"{self.name}, line {line}: the text is over {MAX_TEXT_LENGTH:,} characters. Split it.")
        return text

    def rows(self) -> Iterator[tuple[int, list[Any], Any]]:
        """Each row's line, cells, and text, pair or mention. A missing text is an empty one, and a mention None."""
        # A tree's own labels are only for training, and a model that never saw a tree would take them for words.
        column, without_labels = self.text_columns[0], self.table.format == TREES and self._wanted.trained
        for line, cells in self.table.rows:
            text = cells[column]
            if self.entities:
                text = self.entities.mention(cells, line)
            elif self.has_pairs:
                text = self._text(text, line), self._text(cells[self.text_columns[1]], line)
            elif type(text) is not str or len(text) > MAX_TEXT_LENGTH:
                text = self._text(text, line)
            elif without_labels and text:
                text = trees.parse(text).text
            yield line, cells, text

    def batches(self) -> Iterator[Batch]:
        rows: list[list[Any]] = []
        texts: list[Any] = []
        characters = 0
        for _, cells, text in self.rows():
            rows.append(cells)
            texts.append(text)
            characters += len(text) if type(text) is str else sum(len(part) for part in text or () if type(part) is str)
            if len(rows) == _BATCH_ROWS or characters > _BATCH_CHARACTERS:
                yield rows, texts
                rows, texts, characters = [], [], 0
        yield rows, texts

    def _ticked(self, cells: list[Any], line: int) -> list[str]:
        """The names of the 0/1 columns that are on."""
        ticks = {self.table.columns[column].strip(): label_cells.tick(cells[column]) for column in self.label_columns}
        for name, tick in ticks.items():
            if tick is None:
                raise DataError(
                    f"{self.name}, line {line}: the column {name!r} is not 0 or 1. Mend it, or use --label."
                )
        return [name for name, tick in ticks.items() if tick]

    def _as_lists(self, found: Examples) -> None:
        """Read the label cells as lists, if that is what they are. An empty cell is then an empty list."""
        trained, separator = self._wanted.trained, self._wanted.separator
        cells = {label for label in found.labels if isinstance(label, str) and label}
        if not cells or separator == label_cells.NO_SEPARATOR or (trained and not trained.several_labels):
            return
        if self.has_pairs and not (separator or trained) and None not in map(label_cells.score, cells):
            return  # Scores with decimal commas.
        if (lists := label_cells.written_lists(cells)) is None:
            if separator is None and trained:
                separator = trained.separator or label_cells.separator_for(cells, trained.classes)
            if (separator := separator or label_cells.separator_of(cells)) is None:
                return
            lists = {
                cell: [cell] if cell in self._wanted.classes else label_cells.split(cell, separator) for cell in cells
            }
            found.separator = separator
        found.labels = [lists.get(label, []) if isinstance(label, str) else label for label in found.labels]

    def examples(self, keep_empty_texts: bool) -> Examples:
        """The rows that have a label. Spaces round a label are not part of it."""
        found = Examples([], [], [], [])
        for line, cells, text in self.rows():
            label = cells[self.label_columns[0]] if len(self.label_columns) == 1 else self._ticked(cells, line)
            is_whole = text if self.entities else all(map(str.strip, text)) if self.has_pairs else text.strip()
            if not is_whole and (self.entities or not keep_empty_texts or all(map(is_blank, cells))):
                found.skipped.append(line)
                continue
            found.texts.append(text)
            found.labels.append(label.strip() if isinstance(label, str) else label)
            found.lines.append(line)
        if not self.entities:
            self._as_lists(found)
        if unlabelled := {place for place, label in enumerate(found.labels) if is_blank(label)}:
            found.skipped = sorted([*found.skipped, *map(found.lines.__getitem__, unlabelled)])
            for column in found.texts, found.labels, found.lines:
                column[:] = [item for place, item in enumerate(column) if place not in unlabelled]
        if not found.texts:
            raise DataError(f"{self.name}: no row has both a text and a label. Check --text and --label.")
        lines_by_type = dict(zip(map(type, found.labels), found.lines, strict=True))
        if dict in lines_by_type:
            raise DataError(f"{self.name}, line {lines_by_type[dict]}: the label is an object. Make it a string.")
        if list in lines_by_type:
            found.labels = [label if isinstance(label, list) else [label] for label in found.labels]
        elif len(lines_by_type) > 1 or float in lines_by_type:
            # As in a CSV file, where 1 and "1" are one label and 4.5 is a label like any other.
            found.labels = list(map(spelled, found.labels))
        return found

    def scores(self, examples: Examples) -> list[float]:
        """The labels as numbers."""
        scores = list(map(label_cells.score, examples.labels))
        if None in scores:
            line, label = examples.lines[scores.index(None)], examples.labels[scores.index(None)]
            raise DataError(f"{self.name}, line {line}: the score {label!r} is not a number. Mend it, or use --label.")
        return scores  # type: ignore[return-value]
