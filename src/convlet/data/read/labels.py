"""From the cells of a label column to labels of one type."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from convlet.data.read import label_cells
from convlet.data.read.label_cells import Meaning
from convlet.data.table import ReadOptions, Table, is_blank, spelled
from convlet.errors import ConvletWarning, DataError
from convlet.tasks.label_structure import (
    LabelFault,
    labels_of_object,
    multi_hot_matrix,
    parse_bare_list,
    parse_written,
    without_objects,
)

_STRAY_SHARE = 0.1


def separator_option(separator: str) -> str:
    return f"--label-separator '{separator}'"


class LabelReader:
    """Reads all of a file's labels at once or, if there is a model to say how they are written, some at a time.

    Attributes:
        separator: what was found between the labels in a cell.
        slips: the lines that were left out, with a warning, for having several labels where the others have one.
    """

    def __init__(self, name: str, table: Table, wanted: ReadOptions, may_be_lists: bool, may_be_scores: bool) -> None:
        self._name, self._table, self._wanted, self._may_be_scores = name, table, wanted, may_be_scores
        self._may_be_lists = may_be_lists and wanted.separator != label_cells.NO_SEPARATOR
        self._blank_is_empty_list = False
        self.separator: str | None = None
        self.slips = set[int]()

    def _written(self, cells: Counter[str]) -> dict[str, Any]:
        """The lists and objects that cells spell. A few objects of no known form are labels, though stray ones."""
        parsed = ((cell, parse_written(cell)) for cell in cells if cell not in self._wanted.classes)
        found = {cell: own for cell, own in parsed if own is not None}
        bare = {cell: parse_bare_list(cell) for cell in cells if cell not in found and cell not in self._wanted.classes}
        is_for_lists = self._wanted.trained and self._wanted.trained.several_labels
        if bare and None not in bare.values() and (is_for_lists or "," in "".join(cells)):  # But [urgent] is a name.
            return {cell: own or [] for cell, own in (found | bare).items()}
        unknown = {cell for cell, own in found.items() if isinstance(own, dict) and labels_of_object(own) is None}
        if sum(cells[cell] for cell in unknown) <= _STRAY_SHARE * cells.total():
            return {cell: own for cell, own in found.items() if cell not in unknown}
        return found

    def _separated(self, cells: Counter[str], labels: list[Any], lines: Sequence[int]) -> dict[str, Any]:
        """The labels of each cell that is to be split, or None for one that is to be left out."""
        trained, separator = self._wanted.trained, self._wanted.separator
        if trained:
            if not trained.several_labels:
                return {}
            separator = separator or trained.separator or label_cells.separator_for(cells, trained.classes)
        elif not separator:
            separator, meaning = label_cells.likeliest_separator(cells)
            if meaning is Meaning.PART_OF_NAMES or (self._may_be_scores and None not in map(label_cells.score, cells)):
                return {}
            if meaning is not Meaning.LISTS:
                joined = dict.fromkeys(cell for cell in cells if len(label_cells.split(cell, separator)) > 1)
                rows = {line: label for line, label in zip(lines, labels, strict=True) if label in joined}
                self._report(meaning, separator, rows)
                return joined
        self.separator = separator
        lists = {cell: [cell] if cell in self._wanted.classes else label_cells.split(cell, separator) for cell in cells}
        if {label for own in lists.values() for label in own} <= {"0", "1"}:
            flags = {cell: list(map(int, own)) for cell, own in lists.items()}
            return flags if _is_multi_hot(list(flags.values())) else lists
        return lists

    def _report(self, meaning: Meaning, separator: str, joined: dict[int, str]) -> None:
        """Stop at an ambiguous column, or warn of slips. `joined` has the cells that hold the separator, by line."""
        (line, cell), option = next(iter(joined.items())), separator_option(separator)
        if meaning is Meaning.AMBIGUOUS:
            raise DataError(
                f"{self._name}, {self._table.place(line)}: {cell[:60]!r} could be one label or several. "
                f"Add --label-separator none to keep such cells whole, or {option} to split them."
            )
        message = (
            f"left out {self._table.places(list(joined))}, where {cell[:60]!r} names several classes though the other "
            f"rows have one. Choose one there or, if a row may have several labels, add {option}."
        )
        warnings.warn(message, ConvletWarning, stacklevel=1)
        self.slips.update(joined)

    def _parsed(self, labels: list[Any], lines: Sequence[int]) -> list[Any]:
        """The labels with the structure that their cells spell."""
        cells = Counter(label for label in labels if type(label) is str and label)
        parsed = self._written(cells)
        if not parsed and cells and set(map(type, labels)).isdisjoint((list, dict)):
            parsed = self._separated(cells, labels, lines)
        # Beside objects or lists of 0 and 1, a blank cell is a row that nobody has labelled yet.
        if values := [own for own in parsed.values() if own is not None]:
            self._blank_is_empty_list = dict not in map(type, values) and not _is_multi_hot(values)
        if self._blank_is_empty_list:
            parsed[""] = []
        return [parsed.get(label, label) if type(label) is str else label for label in labels] if parsed else labels

    def _of_one_type(self, labels: list[Any]) -> list[Any]:
        labels = without_objects(labels)
        if list in (types := set(map(type, labels))):
            labels = [label if type(label) is list else [label] for label in labels]
            for position, own in enumerate(labels):
                if any(isinstance(label, list | dict) or is_blank(label) for label in own):
                    raise LabelFault(position, "is a list that holds a list, an object or a gap. List only the labels")
            matrix = multi_hot_matrix(labels)
            return labels if matrix is None else [np.flatnonzero(row).tolist() for row in matrix]
        if types not in ({str}, {bool}, {int} if self._table.typed_labels else {str}):
            # As in a CSV file, where 1 and "1" are one label and 4.5 is a label like any other.
            labels = list(map(spelled, labels))
        return label_cells.with_one_form_of_accents(labels)

    def read(self, labels: list[Any], lines: Sequence[int]) -> tuple[list[Any], list[bool] | None]:
        """The labels of the rows that have any, and a mask of those rows unless they are all."""
        labels, kept = self._parsed(labels, lines) if self._may_be_lists else labels, None
        if any(map(is_blank, set(labels) if set(map(type, labels)) == {str} else labels)):
            kept = [not is_blank(label) for label in labels]
            labels, lines = list(compress(labels, kept)), list(compress(lines, kept))
        try:
            return self._of_one_type(labels), kept
        except LabelFault as fault:
            raise DataError(f"{self._name}, {self._table.place(lines[fault.position])}: the label {fault}.") from None


def _is_multi_hot(lists: list[Any]) -> bool:
    try:
        return multi_hot_matrix(lists) is not None
    except LabelFault:  # It is raised again with its row.
        return True
