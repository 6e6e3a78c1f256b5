"""The rows that are there to be labelled."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from convlet.data.read.examples import DataFile
from convlet.data.table import input_value, to_text
from convlet.errors import DataError
from convlet.tasks.label_structure import label_list
from convlet.text.duplicates import duplicate_key


def row_id(searchable: str) -> str:
    """A row is known by its text, so an answer still finds it after the file was sorted or has grown."""
    return hashlib.blake2b(searchable.encode(errors="backslashreplace"), digest_size=12).hexdigest()


def searchable_text(cells: Sequence[Any], columns: Iterable[int]) -> str:
    return "\n".join(str(duplicate_key(to_text(input_value(cells[column])))) for column in columns)


class Inbox:
    """The distinct rows of a file that have some text, by their ids.

    Attributes:
        names: the file's columns, but for those of its labels.
        input_columns: which of those the model reads.
        given: the labels that the file already has.
    """

    def __init__(self, file: DataFile) -> None:
        if file.kind != "text":
            raise DataError(
                f"{file.name} holds {file.kind}s, and the page labels texts. Name their column with --text."
            )
        rows, kept = file.all_rows(), [at for at in range(len(file.table.columns)) if at not in file.label_columns]
        self.names, self.input_columns = (
            [file.table.columns[at] for at in kept],
            list(map(kept.index, file.text_columns)),
        )
        self.cells, self.inputs, self.given = dict[str, list[Any]](), dict[str, Any](), dict[str, list[str]]()
        self._searchable: dict[str, str] = {}
        for cells, row, label, _ in zip(*rows, strict=True):
            if (text := searchable_text(cells, file.text_columns)).strip():
                key = row_id(text)
                if key not in self.cells:
                    self.cells[key], self.inputs[key], self._searchable[key] = [cells[at] for at in kept], row, text
                if label is not None and label != []:
                    self.given[key] = list(map(to_text, label_list(label)))
        if not self.cells:
            raise DataError(f"{file.name} has no text to label. Check --text.")
        self.ids = list(self.cells)

    def search(self, query: str, limit: int) -> list[str]:
        """Return the ids of the first rows that have every word of the query, in any letter case."""
        first, *others = sorted(query.casefold().split() or [""], key=len, reverse=True)
        found: Iterator[str] = (key for key, text in self._searchable.items() if first in text)
        return list(islice((key for key in found if all(word in self._searchable[key] for word in others)), limit))
