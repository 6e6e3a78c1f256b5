"""Reading a data file as the model's inputs and their labels."""

from array import array
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, islice
from operator import not_
from pathlib import Path
from typing import Any, NamedTuple

from convlet.data.cells import Cells
from convlet.data.read import label_cells
from convlet.data.read.columns import answer_column, named_texts, relation_column
from convlet.data.read.entities import entity_reader
from convlet.data.read.formats import Format, read_table
from convlet.data.read.input_columns import choose_columns
from convlet.data.read.labels import LabelReader
from convlet.data.read.lines import TREES
from convlet.data.read.names import normalise_name
from convlet.data.table import Block, Columns, ReadOptions, input_value, is_blank, to_text
from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text import trees
from convlet.text.inputs import Kind
from convlet.text.numbers import has_decimal_commas, is_ambiguous, parse_number
from convlet.text.records import Records, cell_text
from convlet.text.stored import stored
from convlet.text.strings import MAX_TEXT_LENGTH


class RowBatch(NamedTuple):
    """A batch of rows: all their cells by column, and each row's input to the model."""

    columns: Columns
    texts: Sequence[Any]  # Texts, pairs, mentions or records.
    lines: Sequence[int] = ()  # The rows' numbers in their file.


@dataclass
class Examples:
    """The labelled rows of a file, with their line numbers."""

    texts: Sequence[Any]  # Texts, pairs, mentions or records.
    labels: list[Any]
    lines: MutableSequence[int]
    skipped: list[int]  # The lines of the rows that lack a text or a label.
    rejected: list[int] = field(default_factory=list)  # The lines whose label an annotator did not accept.
    separator: str | None = None  # The separator between the labels in a cell.
    padded: dict[str, int] = field(default_factory=dict)  # Each label that had spaces round it, and its first line.


class AllRows(NamedTuple):
    """Every row of a file: its cells, its input to the model, and its label or None."""

    cells: list[list[Any]]
    inputs: list[Any]
    labels: list[Any]
    lines: list[int]

    def labelled(self) -> Examples:
        rows = [row for row, label in enumerate(self.labels) if label is not None]
        texts, labels = ([column[row] for row in rows] for column in (self.inputs, self.labels))
        return Examples(texts, labels, [self.lines[row] for row in rows], [])


class _Rejected(NamedTuple):
    """A label that an annotator marked as wrong for its row."""

    label: Any


def _has_two_texts(pair: tuple[str, str]) -> bool:
    return all(map(str.strip, pair))


def _has_a_cell(record: dict[str, Any]) -> bool:
    return not all(map(is_blank, record.values()))


def _joined_if_list(cell: Any) -> Any:
    is_flat = type(cell) is list and not any(isinstance(item, list | dict) for item in cell)
    return "\n".join(to_text(input_value(item)) for item in cell) if is_flat else cell


class DataFile:
    """An open data file, whose rows can be read once through `batches`, `rows`, `parts` or `examples`."""

    def __init__(
        self, path: Path, options: ReadOptions, format: Format | None = None, encoding: str | None = None
    ) -> None:
        name, table = read_table(path, format, encoding, options)
        if options.labelled and not table.sample:
            raise DataError(f"{name} has a header but no rows. Add a text and its label on each line under it.")
        self.name, self.table = name, table
        self._options = options
        self.entities, self.fields = None, dict[str, list[int]]()
        model_kind = options.schema.kind if options.schema else None
        may_have_entities = (
            model_kind == "relation"
            if model_kind
            else options.entities and len(options.texts) < 2 and not options.record
        )
        if may_have_entities and (detected := entity_reader(table, named_texts(table, options, name), name)):
            text_column, self.entities = detected
            self.text_columns = [text_column]
            taken = [text_column, *self.entities.columns]
            self.label_columns = [relation_column(table, options, taken, name)] if options.labelled else []
            if options.may_be_labelled:
                with suppress(DataError):
                    self.label_columns = [relation_column(table, options, taken, name)]
        elif model_kind == "relation" and table.sample:
            raise DataError(
                f"{name} has no marked entities, which the model needs. Put <e1></e1> and <e2></e2> round them, "
                "or give their names in the columns head and tail."
            )
        else:
            self.text_columns, self.label_columns, self.fields = choose_columns(table, options, name)
        self.has_pairs = len(self.text_columns) > 1 and not self.fields
        self.kind: Kind = "relation" if self.entities else "pair" if self.has_pairs else "text"
        self._label_reader = LabelReader(
            name, table, options, may_be_lists=not (self.entities or options.regresses), may_be_scores=self.has_pairs
        )
        answers = answer_column(table) if self.label_columns else None
        self._answer_column = None if answers in self.label_columns else answers

    def column_names(self, columns: list[int]) -> list[str]:
        """Return the names of the columns, or an empty list if the file has no header."""
        return [self.table.columns[column] for column in columns if self.table.has_header]

    @property
    def input_names(self) -> list[str]:
        return list(self.fields) or self.column_names(self.text_columns)

    def describe(self) -> str:
        """Return a sentence that tells the user how the file was understood."""

        def locate(role: str, columns: list[int]) -> str:
            names = [repr("".join(self.column_names([column])) or column + 1) for column in columns]
            return f"{role} in column {names[0]}" if len(names) == 1 else f"{role}s in columns {' and '.join(names)}"

        parts = list(filter(None, (self.table.format, self.table.encoding)))
        if not self.table.format.endswith(TREES):
            parts.append(
                f"records of {first_few(self.fields, 20)}" if self.fields else locate("text", self.text_columns)
            )
            if self.label_columns:
                parts.append(locate("label", self.label_columns))
        if self.entities:
            parts.append(self.entities.describe())
        return " ".join([f"{self.name}: {', '.join(parts)}.", *self.table.notes])

    def _error_at(self, line: int, problem: str) -> DataError:
        return DataError(f"{self.name}, {self.table.location(line)}: {problem}.")

    def _texts(self, lines: list[int], column: Iterable[Any]) -> Sequence[str]:
        if isinstance(column, Cells) and len(column.data) <= MAX_TEXT_LENGTH:
            return column.texts()
        texts = list(column)
        for row, cell in enumerate(texts):
            if isinstance(cell, list | dict):
                raise self._error_at(lines[row], "the text is a list or an object. Make it one string")
            texts[row] = text = to_text(input_value(cell))
            if len(text) > MAX_TEXT_LENGTH:
                raise self._error_at(lines[row], f"the text is over {MAX_TEXT_LENGTH:,} characters. Split it")
        return texts

    def _locator(self, lines: Sequence[int]) -> Callable[[int], str]:
        return lambda row: f"{self.name}, {self.table.location(lines[row])}"

    def _field(self, lines: list[int], columns: list[Any]) -> Sequence[str]:
        """Return the cells of one field of some records. A list, in a cell or across columns, is its items in turn."""
        if len(columns) > 1:
            columns = [[[cell for cell in cells if not is_blank(cell)] for cells in zip(*columns, strict=True)]]
        if isinstance(columns[0], Cells):
            return self._texts(lines, columns[0])
        return self._texts(lines, map(_joined_if_list, columns[0]))

    def _records(self, lines: list[int], columns: list[Any]) -> Records:
        cells = {name: self._field(lines, [columns[at] for at in field]) for name, field in self.fields.items()}
        records, schema = Records(cells, self._locator(lines)), self._options.schema
        return schema.record.with_numbers(records) if schema and schema.record else records

    def _stored(self, rows: Iterable[Any]) -> Sequence[Any]:
        """Keep the inputs in memory or, if they are many, in temporary files."""
        if not self.fields:
            return stored(rows)
        cells, width = stored(cell_text(cell) for row in rows for cell in row.values()), len(self.fields)
        return Records({name: stored(islice(cells, at, None, width)) for at, name in enumerate(self.fields)})

    def _batch_of(self, block: Block) -> RowBatch:
        """Extract the model's inputs. A missing text becomes an empty string, and a missing mention None."""
        columns = block.columns()
        if self.entities:
            return RowBatch(columns, list(map(self.entities.mention, block.rows, block.numbers)))
        if self.fields:
            return RowBatch(columns, self._records(block.numbers, columns))
        texts = [self._texts(block.numbers, columns[column]) for column in self.text_columns]
        # A tree's own labels are only for training, and a model that never saw a tree would take them for words.
        if self.table.format.endswith(TREES) and self._options.schema and self._options.split != "train":
            return RowBatch(columns, [text and trees.parse(text).text for text in texts[0]])
        return RowBatch(columns, list(zip(*texts, strict=True)) if self.has_pairs else texts[0])

    def batches(self) -> Iterator[RowBatch]:
        return (self._batch_of(block)._replace(lines=block.numbers) for block in self.table.blocks)

    def rows(self) -> Iterator[tuple[int, list[Any], Any]]:
        """Yield each row's line number, its cells, and its input to the model."""
        for block in self.table.blocks:
            yield from zip(block.numbers, block.rows, self._batch_of(block).texts, strict=True)

    def _labels_from_columns(self, cells: list[Any], line: int) -> list[str]:
        """Return the names of the 0/1 columns that are set, or the cells of columns that share a name."""
        names = self.table.columns
        named_cells = [(names[column].strip(), input_value(cells[column])) for column in self.label_columns]
        if len({normalise_name(name) for name, _ in named_cells}) == 1:
            return [to_text(cell).strip() for _, cell in named_cells if not is_blank(cell)]
        for name, cell in named_cells:
            if label_cells.parse_flag(cell) is None:
                raise self._error_at(
                    line, f"the column {name!r} is not 0 or 1. Mend it, or name one column with --label"
                )
        return [name for name, cell in named_cells if label_cells.parse_flag(cell)]

    def _raw_examples(self, block: Block, keep_empty_texts: bool) -> Examples:
        """Return the block's usable rows. Their labels are stripped of spaces, but not yet parsed."""
        columns, inputs, _ = self._batch_of(block)
        texts = list(inputs)
        labels = list(columns[self.label_columns[0]])
        kept = [True] * len(texts)
        skipped, rejected = [], []
        if not isinstance(columns[self.label_columns[0]], Cells):
            labels = list(map(input_value, labels))
        has_text: Any = _has_a_cell if self.fields else _has_two_texts if self.has_pairs else str.strip
        has_inputs = texts if self.entities else map(has_text, texts)
        for row, has_input in enumerate(has_inputs):
            if not has_input and (self.entities or not keep_empty_texts or all(map(is_blank, block.rows[row]))):
                kept[row] = False
                skipped.append(block.numbers[row])
        for row, cell in enumerate(columns[self._answer_column] if self._answer_column is not None else ()):
            if (answer := to_text(cell).strip().lower()) == "reject":
                labels[row] = _Rejected(labels[row])
            elif answer != "accept" and kept[row]:
                kept[row] = False
                rejected.append(block.numbers[row])
        texts, labels, lines = (list(compress(column, kept)) for column in (texts, labels, block.numbers))
        if len(self.label_columns) > 1:
            labels = list(map(self._labels_from_columns, compress(block.rows, kept), lines))
        # Equal labels become one string, which is a tenth of the memory.
        distinct = {label for label in labels if isinstance(label, str)}
        stripped_by_label = {label: label.strip() for label in distinct}
        stripped = [stripped_by_label[label] if isinstance(label, str) else label for label in labels]
        examples = Examples(texts, stripped, lines, skipped, rejected)
        if any(label != bare for label, bare in stripped_by_label.items()):
            for label, bare, line in zip(labels, stripped, lines, strict=True):
                if isinstance(label, str) and label != bare:
                    examples.padded.setdefault(label, line)
        return examples

    def _no_examples_error(self) -> DataError:
        return DataError(f"{self.name}: no row has both a text and a label. Check --text and --label.")

    def parts(self, keep_empty_texts: bool) -> Iterator[Examples]:
        """Yield the labelled rows in batches. This needs `options.schema`, which says how the labels are written."""
        rows = 0
        for block in self.table.blocks:
            yield (part := self._finalise_labels(self._raw_examples(block, keep_empty_texts)))
            rows += len(part.labels)
        if not rows:
            raise self._no_examples_error()

    def examples(self, keep_empty_texts: bool) -> Examples:
        """Return all labelled rows. If there are many, their texts are kept in a temporary file."""
        examples = Examples([], [], array("q"), [])

        def texts_of(block: Block) -> Sequence[Any]:
            part = self._raw_examples(block, keep_empty_texts)
            examples.labels += part.labels
            examples.lines.extend(part.lines)
            examples.skipped += part.skipped
            examples.rejected += part.rejected
            for label, line in part.padded.items():
                examples.padded.setdefault(label, line)
            return part.texts

        examples.texts = self._stored(chain.from_iterable(map(texts_of, self.table.blocks)))
        if not self._finalise_labels(examples).labels:
            raise self._no_examples_error()
        if isinstance(examples.texts, Records):
            examples.texts = replace(examples.texts, locate=self._locator(examples.lines))
        return examples

    def all_rows(self) -> AllRows:
        """Read the whole file into memory. A row whose label cells are blank is unlabelled, whatever the task."""
        rows, examples = AllRows([], [], [], []), Examples([], [], array("q"), [])
        for block in self.table.blocks:
            rows.cells.extend(block.rows)
            rows.inputs.extend(self._batch_of(block).texts)
            rows.lines.extend(block.numbers)
            filled = [row for row in block if not all(is_blank(row[1][column]) for column in self.label_columns)]
            if filled:
                part = self._raw_examples(Block(*map(list, zip(*filled, strict=True))), keep_empty_texts=True)
                examples.texts += part.texts  # type: ignore[operator]
                examples.labels += part.labels
                examples.lines.extend(part.lines)
        examples = self._finalise_labels(examples) if examples.labels else examples
        rows.labels.extend(map(dict(zip(examples.lines, examples.labels, strict=True)).get, rows.lines))
        return rows

    def _apply_rejections(self, examples: Examples) -> None:
        """Drop the rejected labels. If there is only one class, a rejected row is instead known to have no label."""
        is_rejected = [type(label) is _Rejected for label in examples.labels]
        labels = [label.label if type(label) is _Rejected else label for label in examples.labels]
        schema = self._options.schema
        classes = schema.classes if schema else set(map(to_text, labels))
        rows = zip(labels, is_rejected, strict=True)
        if len(classes) == 1 and set(map(type, labels)) == {str}:
            examples.labels = [[] if rejected else [label] for label, rejected in rows]
        else:
            examples.rejected = sorted([*examples.rejected, *compress(examples.lines, is_rejected)])
            examples.labels = [None if rejected else label for label, rejected in rows]

    def _finalise_labels(self, examples: Examples) -> Examples:
        """Give the labels one type, and drop the rows without any."""
        if self._answer_column is not None:
            self._apply_rejections(examples)
        examples.labels, kept = self._label_reader.read(examples.labels, examples.lines)
        examples.separator = self._label_reader.separator
        if kept is not None:
            dropped = set(compress(examples.lines, map(not_, kept)))
            dropped.difference_update(examples.rejected, self._label_reader.dropped_lines)
            examples.skipped = sorted([*examples.skipped, *dropped])
            examples.texts = self._stored(compress(examples.texts, kept))
            examples.lines = array("q", compress(examples.lines, kept))
        return examples

    @cached_property
    def _score_reader(self) -> Callable[[Any], float | None]:
        """The first rows decide for the whole file what a number such as 1,250 means."""
        cells = [to_text(row[self.label_columns[0]]).strip() for row in self.table.sample]
        numbers = [cell for cell in cells if parse_number(cell) is not None]
        if numbers and all("," in cell and is_ambiguous(cell) for cell in numbers):
            raise DataError(
                f"{self.name}: in scores such as {numbers[0]!r}, the comma could part thousands or decimals. "
                "Write them without commas, with a point before any decimals."
            )
        decimal_comma = has_decimal_commas(numbers)

        def read(label: Any) -> float | None:
            cell = to_text(label)
            has_thousands = decimal_comma and isinstance(label, str) and is_ambiguous(cell)
            return parse_number(cell.replace(".", "") if has_thousands else cell, decimal_comma)

        return read

    def scores(self, examples: Examples) -> list[float]:
        """Return the labels as regression targets."""
        scores = list(map(self._score_reader, examples.labels))
        if None in scores:
            line, label = examples.lines[scores.index(None)], examples.labels[scores.index(None)]
            raise self._error_at(line, f"the score {label!r} is not a number. Mend it, or use --label")
        return scores  # type: ignore[return-value]
