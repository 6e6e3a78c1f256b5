"""Converting the cells of a label column to labels of one type."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from convlet.data.read import label_cells
from convlet.data.read.label_cells import SeparatorRole
from convlet.data.table import ReadOptions, Table, is_blank, to_text
from convlet.errors import ConvletWarning, DataError
from convlet.tasks.label_structure import (
    LabelFault,
    labels_of_object,
    multi_hot_matrix,
    parse_bare_list,
    parse_written,
    without_objects,
)

_MAX_UNKNOWN_OBJECT_FRACTION = 0.1


def separator_option(separator: str) -> str:
    return f"--label-separator '{separator}'"


class LabelReader:
    """A parser for all of a file's labels at once or, if a model's schema says how they are written, for batches.

    Attributes:
        separator: the separator that was detected between the labels in a cell.
        dropped_lines: the lines that were left out, with a warning, for having several labels where others have one.
    """

    def __init__(self, name: str, table: Table, options: ReadOptions, may_be_lists: bool, may_be_scores: bool) -> None:
        self._file_name = name
        self._table = table
        self._options = options
        self._may_be_scores = may_be_scores
        self._may_be_lists = may_be_lists and options.separator != label_cells.NO_SEPARATOR
        self._blank_is_empty_list = False
        self.separator: str | None = None
        self.dropped_lines = set[int]()

    def _parse_literals(self, cells: Counter[str]) -> dict[str, Any]:
        """Parse the cells that are written as lists or objects. A few objects of no known form stay plain labels."""
        candidates = [cell for cell in cells if cell not in self._options.classes]
        literals = {cell: value for cell in candidates if (value := parse_written(cell)) is not None}
        unquoted = {cell: parse_bare_list(cell) for cell in candidates if cell not in literals}
        is_multi_label = self._options.schema and self._options.schema.is_multi_label
        # Without either sign of lists, a cell such as [urgent] is a name.
        if unquoted and None not in unquoted.values() and (is_multi_label or "," in "".join(cells)):
            return {cell: value or [] for cell, value in (literals | unquoted).items()}
        unknown = {
            cell for cell, value in literals.items() if isinstance(value, dict) and labels_of_object(value) is None
        }
        if sum(cells[cell] for cell in unknown) <= _MAX_UNKNOWN_OBJECT_FRACTION * cells.total():
            return {cell: value for cell, value in literals.items() if cell not in unknown}
        return literals

    def _split_cells(self, cells: Counter[str], labels: list[Any], lines: Sequence[int]) -> dict[str, Any]:
        """Map each cell that is to be split to its labels, and each that is to be left out to None."""
        schema, separator = self._options.schema, self._options.separator
        if schema:
            if not schema.is_multi_label:
                return {}
            separator = separator or schema.separator or label_cells.separator_for(cells, schema.classes)
        elif not separator:
            separator, role = label_cells.likeliest_separator(cells)
            if role is SeparatorRole.PART_OF_NAMES or (
                self._may_be_scores and None not in map(label_cells.number_in, cells)
            ):
                return {}
            if role is not SeparatorRole.LISTS:
                joined = dict.fromkeys(cell for cell in cells if len(label_cells.split_labels(cell, separator)) > 1)
                rows = {line: label for line, label in zip(lines, labels, strict=True) if label in joined}
                self._report(role, separator, rows)
                return joined
        self.separator = separator
        lists = {
            cell: [cell] if cell in self._options.classes else label_cells.split_labels(cell, separator)
            for cell in cells
        }
        if {label for parts in lists.values() for label in parts} <= {"0", "1"}:
            flags = {cell: list(map(int, parts)) for cell, parts in lists.items()}
            return flags if _is_multi_hot(list(flags.values())) else lists
        return lists

    def _report(self, role: SeparatorRole, separator: str, joined: dict[int, str]) -> None:
        """Raise for an ambiguous column, or warn of outliers. `joined` has the cells with the separator, by line."""
        line, cell = next(iter(joined.items()))
        option = separator_option(separator)
        if role is SeparatorRole.AMBIGUOUS:
            raise DataError(
                f"{self._file_name}, {self._table.location(line)}: {cell[:60]!r} could be one label or several. "
                f"Add --label-separator none to keep such cells whole, or {option} to split them."
            )
        message = (
            f"left out {self._table.locations(list(joined))}, where {cell[:60]!r} names several classes "
            f"though the other rows have one. Choose one there or, if a row may have several labels, add {option}."
        )
        warnings.warn(message, ConvletWarning, stacklevel=1)
        self.dropped_lines.update(joined)

    def _parse_structure(self, labels: list[Any], lines: Sequence[int]) -> list[Any]:
        """Replace each label that is written as a list or an object by that list or object."""
        cells = Counter(label for label in labels if type(label) is str and label)
        parsed = self._parse_literals(cells)
        if not parsed and cells and set(map(type, labels)).isdisjoint((list, dict)):
            parsed = self._split_cells(cells, labels, lines)
        # Beside objects or lists of 0 and 1, a blank cell is a row that nobody has labelled yet.
        if values := [value for value in parsed.values() if value is not None]:
            self._blank_is_empty_list = dict not in map(type, values) and not _is_multi_hot(values)
        if self._blank_is_empty_list:
            parsed[""] = []
        return [parsed.get(label, label) if type(label) is str else label for label in labels] if parsed else labels

    def _unify_types(self, labels: list[Any]) -> list[Any]:
        labels = without_objects(labels)
        if list in (types := set(map(type, labels))):
            labels = [label if type(label) is list else [label] for label in labels]
            for position, row_labels in enumerate(labels):
                if any(isinstance(label, list | dict) or is_blank(label) for label in row_labels):
                    raise LabelFault(position, "is a list that holds a list, an object or a gap. List only the labels")
            matrix = multi_hot_matrix(labels)
            return labels if matrix is None else [np.flatnonzero(row).tolist() for row in matrix]
        if types not in ({str}, {bool}, {int} if self._table.typed_labels else {str}):
            # As in a CSV file, where 1 and "1" are one label and 4.5 is a label like any other.
            labels = list(map(to_text, labels))
        return label_cells.unify_accents(labels)

    def read(self, labels: list[Any], lines: Sequence[int]) -> tuple[list[Any], list[bool] | None]:
        """Return the labels of the rows that have any, and a mask of those rows, which is None if all do."""
        if self._may_be_lists:
            labels = self._parse_structure(labels, lines)
        kept = None
        if any(map(is_blank, set(labels) if set(map(type, labels)) == {str} else labels)):
            kept = [not is_blank(label) for label in labels]
            labels, lines = list(compress(labels, kept)), list(compress(lines, kept))
        try:
            return self._unify_types(labels), kept
        except LabelFault as fault:
            location = self._table.location(lines[fault.position])
            raise DataError(f"{self._file_name}, {location}: the label {fault}.") from None


def _is_multi_hot(lists: list[Any]) -> bool:
    try:
        return multi_hot_matrix(lists) is not None
    except LabelFault:  # It is raised again with its row.
        return True
