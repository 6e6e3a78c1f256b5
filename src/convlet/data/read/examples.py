"""A data file with its text and label columns found."""

from array import array
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from operator import not_
from pathlib import Path
from typing import Any, NamedTuple

from convlet.data.cells import Cells
from convlet.data.read import label_cells
from convlet.data.read.columns import choose_columns, named_texts, relation_column, verdict_column
from convlet.data.read.entities import entity_reader
from convlet.data.read.formats import Format, read_table
from convlet.data.read.labels import LabelReader
from convlet.data.read.lines import TREES
from convlet.data.read.names import plain
from convlet.data.table import Block, Columns, ReadOptions, content, is_blank, spelled
from convlet.errors import DataError
from convlet.text import trees
from convlet.text.inputs import Kind
from convlet.text.stored import stored
from convlet.text.strings import MAX_TEXT_LENGTH


class RowBatch(NamedTuple):
    columns: Columns
    texts: Sequence[Any]  # Texts, pairs or mentions.


@dataclass
class Examples:
    texts: Sequence[Any]  # Texts, pairs or mentions.
    labels: list[Any]
    lines: MutableSequence[int]
    skipped: list[int]  # The lines of the rows that were left out.
    rejected: list[int] = field(default_factory=list)  # Those whose label an annotator did not accept.
    separator: str | None = None  # Between the labels in a cell.
    padded: dict[str, int] = field(default_factory=dict)  # Each label that had spaces round it, and its first line.


class _Rejected(NamedTuple):
    """A label that an annotator said is not the row's."""

    label: Any


def _has_two_texts(pair: tuple[str, str]) -> bool:
    return all(map(str.strip, pair))


class DataFile:
    def __init__(
        self, path: Path, wanted: ReadOptions, format: Format | None = None, encoding: str | None = None
    ) -> None:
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
        self.has_pairs = len(self.text_columns) > 1
        self.kind: Kind = "relation" if self.entities else "pair" if self.has_pairs else "text"
        self._labels = LabelReader(self.name, table, wanted, not self.entities, self.has_pairs)
        verdicts = verdict_column(table) if wanted.labelled else None
        self._verdicts = None if verdicts in self.label_columns else verdicts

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
            texts[place] = text = spelled(content(cell))
            if len(text) > MAX_TEXT_LENGTH:
                raise self._fault(lines[place], f"the text is over {MAX_TEXT_LENGTH:,} characters. Split it")
        return texts

    def _batch_of(self, block: Block) -> RowBatch:
        """A missing text is an empty one, and a missing mention None."""
        columns = block.columns()
        if self.entities:
            return RowBatch(columns, list(map(self.entities.mention, block.rows, block.numbers)))
        texts = [self._texts(block.numbers, columns[column]) for column in self.text_columns]
        # A tree's own labels are only for training, and a model that never saw a tree would take them for words.
        if self.table.format.endswith(TREES) and self._wanted.trained and self._wanted.split != "train":
            return RowBatch(columns, [text and trees.parse(text).text for text in texts[0]])
        return RowBatch(columns, list(zip(*texts, strict=True)) if self.has_pairs else texts[0])

    def batches(self) -> Iterator[RowBatch]:
        return map(self._batch_of, self.table.blocks)

    def rows(self) -> Iterator[tuple[int, list[Any], Any]]:
        """Each row's line, cells, and text, pair or mention."""
        for block in self.table.blocks:
            yield from zip(block.numbers, block.rows, self._batch_of(block).texts, strict=True)

    def _of_several_columns(self, cells: list[Any], line: int) -> list[str]:
        """The names of the 0/1 columns that are on, or the cells of columns that share a name."""
        own = [(self.table.columns[column].strip(), content(cells[column])) for column in self.label_columns]
        if len({plain(name) for name, _ in own}) == 1:
            return [spelled(cell).strip() for _, cell in own if not is_blank(cell)]
        for name, cell in own:
            if label_cells.tick(cell) is None:
                raise self._fault(line, f"the column {name!r} is not 0 or 1. Mend it, or name one column with --label")
        return [name for name, cell in own if label_cells.tick(cell)]

    def _part_of(self, block: Block, keep_empty_texts: bool) -> Examples:
        """Spaces round a label are not part of it."""
        (columns, rows), skipped, rejected = self._batch_of(block), [], []
        texts, labels, kept = list(rows), list(columns[self.label_columns[0]]), [True] * len(rows)
        if not isinstance(columns[self.label_columns[0]], Cells):
            labels = list(map(content, labels))
        wholes = texts if self.entities else map(_has_two_texts if self.has_pairs else str.strip, texts)
        for row, is_whole in enumerate(wholes):
            if not is_whole and (self.entities or not keep_empty_texts or all(map(is_blank, block.rows[row]))):
                kept[row] = False
                skipped.append(block.numbers[row])
        for row, cell in enumerate(columns[self._verdicts] if self._verdicts is not None else ()):
            if (verdict := spelled(cell).strip().lower()) == "reject":
                labels[row] = _Rejected(labels[row])
            elif verdict != "accept" and kept[row]:
                kept[row] = False
                rejected.append(block.numbers[row])
        texts, labels, lines = (list(compress(column, kept)) for column in (texts, labels, block.numbers))
        if len(self.label_columns) > 1:
            labels = list(map(self._of_several_columns, compress(block.rows, kept), lines))
        # Equal labels become one string, which is a tenth of the memory.
        ways = {label: label.strip() for label in {label for label in labels if isinstance(label, str)}}
        stripped = [ways[label] if isinstance(label, str) else label for label in labels]
        found = Examples(texts, stripped, lines, skipped, rejected)
        if any(label != bare for label, bare in ways.items()):
            for label, bare, line in zip(labels, stripped, lines, strict=True):
                if isinstance(label, str) and label != bare:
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
            found.rejected += part.rejected
            for label, line in part.padded.items():
                found.padded.setdefault(label, line)
            return part.texts

        found.texts = stored(chain.from_iterable(map(texts_of, self.table.blocks)))
        if not self._settled(found).labels:
            raise self._nothing_found()
        return found

    def _apply_verdicts(self, found: Examples) -> None:
        """A rejected row says nothing of the other labels. But if there is only one, the row is known to have none."""
        is_rejected = [type(label) is _Rejected for label in found.labels]
        labels = [label.label if type(label) is _Rejected else label for label in found.labels]
        trained = self._wanted.trained
        classes = trained.classes if trained else set(map(spelled, labels))
        if len(classes) == 1 and set(map(type, labels)) == {str}:
            found.labels = [[] if rejected else [label] for label, rejected in zip(labels, is_rejected, strict=True)]
        else:
            found.rejected = sorted([*found.rejected, *compress(found.lines, is_rejected)])
            found.labels = [None if rejected else label for label, rejected in zip(labels, is_rejected, strict=True)]

    def _settled(self, found: Examples) -> Examples:
        """Give the labels one type, and drop the rows without any."""
        if self._verdicts is not None:
            self._apply_verdicts(found)
        found.labels, kept = self._labels.read(found.labels, found.lines)
        found.separator = self._labels.separator
        if kept is not None:
            dropped = set(compress(found.lines, map(not_, kept))).difference(found.rejected, self._labels.slips)
            found.skipped = sorted([*found.skipped, *dropped])
            found.texts, found.lines = stored(compress(found.texts, kept)), array("q", compress(found.lines, kept))
        return found

    def scores(self, examples: Examples) -> list[float]:
        """The labels as numbers."""
        scores = list(map(label_cells.score, examples.labels))
        if None in scores:
            line, label = examples.lines[scores.index(None)], examples.labels[scores.index(None)]
            raise self._fault(line, f"the score {label!r} is not a number. Mend it, or use --label")
        return scores  # type: ignore[return-value]
