"""A data file with its text and label columns found."""

from array import array
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from operator import not_
from pathlib import Path
from typing import Any, NamedTuple

from convlet.data import label_cells
from convlet.data.cells import Cells
from convlet.data.columns import choose_columns, named_texts, relation_column
from convlet.data.entities import entity_reader
from convlet.data.formats import Format, read_table
from convlet.data.lines import TREES
from convlet.data.table import Block, Columns, Wanted, is_blank, spelled
from convlet.errors import DataError
from convlet.text import trees
from convlet.text.inputs import Kind
from convlet.text.stored import stored
from convlet.text.strings import MAX_TEXT_LENGTH


class Batch(NamedTuple):
    columns: Columns
    texts: Sequence[Any]  # Texts, pairs or mentions.


@dataclass
class Examples:
    texts: Sequence[Any]  # Texts, pairs or mentions.
    labels: list[Any]
    lines: MutableSequence[int]
    skipped: list[int]  # The lines of the rows that were left out.
    separator: str | None = None  # Between the labels in a cell.
    padded: dict[str, int] = field(default_factory=dict)  # Each label that had spaces round it, and its first line.


def _has_two_texts(pair: tuple[str, str]) -> bool:
    return all(map(str.strip, pair))


def _are_strings(labels: list[Any]) -> bool:
    return set(map(type, labels)) == {str}


class DataFile:
    def __init__(self, path: Path, wanted: Wanted, format: Format | None = None, encoding: str | None = None) -> None:
        self.name, self.table = read_table(path, format, encoding, wanted)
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
        self._had_lists = False
        self.has_pairs = len(self.text_columns) > 1
        self.kind: Kind = "relation" if self.entities else "pair" if self.has_pairs else "text"

    def column_names(self, columns: list[int]) -> list[str]:
        """None, if the file gave none."""
        return [self.table.columns[column] for column in columns if self.table.has_header]

    def describe(self) -> str:
        def shown(kind: str, columns: list[int]) -> str:
            names = [repr("".join(self.column_names([column])) or column + 1) for column in columns]
            return f"{kind} in column {names[0]}" if len(names) == 1 else f"{kind}s in columns {' and '.join(names)}"

        parts = list(filter(None, (self.table.format, self.table.encoding)))
        if not self.table.format.endswith(TREES):
            parts += [
                shown(*found) for found in (("text", self.text_columns), ("label", self.label_columns)) if found[1]
            ]
        parts += [self.entities.describe()] if self.entities else []
        return " ".join([f"{self.name}: {', '.join(parts)}.", *self.table.notes])

    def _fault(self, line: int, fault: str) -> DataError:
        return DataError(f"{self.name}, {self.table.place(line)}: {fault}.")

    def _texts(self, lines: list[int], column: Iterable[Any]) -> Sequence[str]:
        if isinstance(column, Cells) and len(column.data) <= MAX_TEXT_LENGTH:
            return column.joined()
        texts = list(column)
        for place, cell in enumerate(texts):
            if isinstance(cell, list | dict):
                raise self._fault(lines[place], "the text is a list or an object. Make it one string")
            texts[place] = text = spelled(cell)
            if len(text) > MAX_TEXT_LENGTH:
                raise self._fault(lines[place], f"the text is over {MAX_TEXT_LENGTH:,} characters. Split it")
        return texts

    def _batch_of(self, block: Block) -> Batch:
        """A missing text is an empty one, and a missing mention None."""
        columns = block.columns()
        if self.entities:
            return Batch(columns, list(map(self.entities.mention, block.rows, block.numbers)))
        texts = [self._texts(block.numbers, columns[column]) for column in self.text_columns]
        # A tree's own labels are only for training, and a model that never saw a tree would take them for words.
        if self.table.format.endswith(TREES) and self._wanted.trained and self._wanted.split != "train":
            return Batch(columns, [text and trees.parse(text).text for text in texts[0]])
        return Batch(columns, list(zip(*texts, strict=True)) if self.has_pairs else texts[0])

    def batches(self) -> Iterator[Batch]:
        return map(self._batch_of, self.table.blocks)

    def rows(self) -> Iterator[tuple[int, list[Any], Any]]:
        """Each row's line, cells, and text, pair or mention."""
        for block in self.table.blocks:
            yield from zip(block.numbers, block.rows, self._batch_of(block).texts, strict=True)

    def _ticked(self, cells: list[Any], line: int) -> list[str]:
        """The names of the 0/1 columns that are on."""
        ticks = {self.table.columns[column].strip(): label_cells.tick(cells[column]) for column in self.label_columns}
        for name, tick in ticks.items():
            if tick is None:
                raise self._fault(line, f"the column {name!r} is not 0 or 1. Mend it, or use --label")
        return [name for name, tick in ticks.items() if tick]

    def _as_lists(self, found: Examples) -> None:
        """Read the label cells as lists, if that is what they are. An empty cell is then an empty list."""
        trained, separator = self._wanted.trained, self._wanted.separator
        cells = {label for label in found.labels if isinstance(label, str) and label}
        if (
            not (cells or self._had_lists)
            or separator == label_cells.NO_SEPARATOR
            or (trained and not trained.several_labels)
        ):
            return
        if self.has_pairs and cells and not (separator or trained) and None not in map(label_cells.score, cells):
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
        self._had_lists = True

    def _part_of(self, block: Block, keep_empty_texts: bool) -> Examples:
        """Spaces round a label are not part of it."""
        (columns, rows), first = self._batch_of(block), self.label_columns[0]
        texts, labels, kept, skipped = list(rows), list(columns[first]), [True] * len(rows), []
        wholes = texts if self.entities else map(_has_two_texts if self.has_pairs else str.strip, texts)
        name = self.table.columns[first]
        for place, (is_whole, label) in enumerate(zip(wholes, labels, strict=True)):
            if label == name and block.rows[place] == self.table.columns:  # The header again, where files were joined.
                kept[place] = False
            elif not is_whole and (self.entities or not keep_empty_texts or all(map(is_blank, block.rows[place]))):
                kept[place] = False
                skipped.append(block.numbers[place])
        texts, labels, lines = (list(compress(column, kept)) for column in (texts, labels, block.numbers))
        if len(self.label_columns) > 1:
            labels = list(map(self._ticked, compress(block.rows, kept), lines))
        # Equal labels become one string, which is a tenth of the memory.
        ways = {label: label.strip() for label in {label for label in labels if isinstance(label, str)}}
        found = Examples(texts, [ways[own] if isinstance(own, str) else own for own in labels], lines, skipped)
        if any(label != plain for label, plain in ways.items()):
            for label, plain, line in zip(labels, found.labels, lines, strict=True):
                if isinstance(label, str) and label != plain:
                    found.padded.setdefault(label, line)
        return found

    def _nothing_found(self) -> DataError:
        return DataError(f"{self.name}: no row has both a text and a label. Check --text and --label.")

    def parts(self, keep_empty_texts: bool) -> Iterator[Examples]:
        """The rows that have a label, some at a time. This needs a model to tell how its labels are written."""
        rows = 0
        for block in self.table.blocks:
            yield (part := self._settled(self._part_of(block, keep_empty_texts)))
            rows += len(part.labels)
        if not rows:
            raise self._nothing_found()

    def examples(self, keep_empty_texts: bool) -> Examples:
        """All rows that have a label. Many texts go to a temporary file."""
        found = Examples([], [], array("q"), [])

        def texts_of(block: Block) -> Sequence[Any]:
            part = self._part_of(block, keep_empty_texts)
            found.labels += part.labels
            found.lines.extend(part.lines)
            found.skipped += part.skipped
            for label, line in part.padded.items():
                found.padded.setdefault(label, line)
            return part.texts

        found.texts = stored(chain.from_iterable(map(texts_of, self.table.blocks)))
        if not self._settled(found).labels:
            raise self._nothing_found()
        return found

    def _settled(self, found: Examples) -> Examples:
        """Give the labels one type, and drop the rows without any."""
        if not self.entities:
            self._as_lists(found)
        if any(map(is_blank, set(found.labels) if _are_strings(found.labels) else found.labels)):
            kept = [not is_blank(label) for label in found.labels]
            found.skipped = sorted([*found.skipped, *compress(found.lines, map(not_, kept))])
            found.texts, found.labels = stored(compress(found.texts, kept)), list(compress(found.labels, kept))
            found.lines = array("q", compress(found.lines, kept))

        lines_by_type = dict(zip(map(type, found.labels), found.lines, strict=True))
        if dict in lines_by_type:
            raise self._fault(lines_by_type[dict], "the label is an object. Make it a string")
        if list in lines_by_type:
            found.labels = [label if isinstance(label, list) else [label] for label in found.labels]
        elif set(lines_by_type) not in ({str}, {bool}, {int} if self.table.typed_labels else {str}):
            # As in a CSV file, where 1 and "1" are one label and 4.5 is a label like any other.
            found.labels = list(map(spelled, found.labels))
        if list not in lines_by_type:
            found.labels = label_cells.with_one_form_of_accents(found.labels)
        return found

    def scores(self, examples: Examples) -> list[float]:
        """The labels as numbers."""
        scores = list(map(label_cells.score, examples.labels))
        if None in scores:
            line, label = examples.lines[scores.index(None)], examples.labels[scores.index(None)]
            raise self._fault(line, f"the score {label!r} is not a number. Mend it, or use --label")
        return scores  # type: ignore[return-value]
