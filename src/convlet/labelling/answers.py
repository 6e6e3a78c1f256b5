"""The file of labelled rows. It is the only record of the answers, and is rewritten whole after each."""

from pathlib import Path
from typing import Any, NamedTuple

from convlet.data.read.formats import read_table
from convlet.data.table import ReadOptions, to_text
from convlet.data.write.files import labelled_header, write_rows
from convlet.errors import DataError
from convlet.labelling.inbox import Inbox, row_id, searchable_text
from convlet.support.messages import first_few
from convlet.tasks.label_structure import parse_written

RANDOM = "random"  # The origin of the rows that accuracy is estimated on.
_ADDED = ["label", "origin"]


class Answer(NamedTuple):
    """`origin` says how the row came to be shown: "random", "suggested", "search", or "given" in the input."""

    cells: list[Any]
    labels: list[str]
    origin: str


def _parse_labels(cell: Any) -> list[str]:
    written = parse_written(cell.strip()) if isinstance(cell, str) else cell
    labels = written if isinstance(written, list) else [cell]
    return [text for label in labels if (text := to_text(label).strip())]


class AnswerFile:
    """The answers by their rows' ids, in the order that they were given. Rows that the inbox lacks are kept too.

    If something else changes the file, such as a second server or a spreadsheet, it is read again before each write.
    """

    def __init__(self, path: Path, inbox: Inbox) -> None:
        self.path, self._inbox, self._header = path, inbox, labelled_header(inbox.names, _ADDED)
        self._stamp: Any = None
        self.answers = {key: Answer(inbox.cells[key], labels, "given") for key, labels in inbox.given.items()}
        self._refresh()

    def _file_stamp(self) -> Any:
        status = self.path.stat() if self.path.is_file() else None
        return status and status.st_size and (status.st_ino, status.st_mtime_ns, status.st_size)

    def _refresh(self) -> None:
        if not (stamp := self._file_stamp()) or stamp == self._stamp:
            return
        table = read_table(self.path, None, None, ReadOptions(False, requires_columns=True, header=1))[1]
        rows = [cells for _, cells in table.rows]
        if rows and [name.strip() for name in table.columns] != [name.strip() for name in self._header]:
            raise DataError(
                f"{self.path} has the columns {first_few(table.columns, 20)}, and this command would write "
                f"{first_few(self._header, 20)}. It is left as it is. Give it those columns, or choose another -o."
            )
        answers = {}
        for *cells, label, origin in rows:
            key = row_id(searchable_text(cells, self._inbox.input_columns))
            answers[key] = Answer(cells, _parse_labels(label), to_text(origin))
        self.answers, self._stamp = (self.answers if self._stamp is None else {}) | answers, stamp

    def labelled(self) -> dict[str, Answer]:
        return {key: answer for key, answer in self.answers.items() if answer.labels}

    def set(self, key: str, labels: list[str], origin: str) -> None:
        """Store a row's labels, or remove the row if there are none. If writing fails, nothing has changed."""
        self._refresh()
        answers = self.answers | {
            key: Answer(self._inbox.cells[key], labels, self.answers[key].origin if key in self.answers else origin)
        }
        if not labels:
            del answers[key]
        rows = list(answers.values())
        are_lists = any(len(row.labels) > 1 for row in rows)
        cells = [row.labels if are_lists and row.labels else "".join(row.labels) for row in rows]
        columns = [*zip(*(row.cells for row in rows), strict=True), cells, [row.origin for row in rows]]
        write_rows(self.path, self._header, [columns] if rows else [], list)
        self.answers, self._stamp = answers, self._file_stamp()
