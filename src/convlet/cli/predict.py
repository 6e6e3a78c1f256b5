"""`convlet predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from convlet.cli.common import ModelPath, Reading, Threads, check_output, counted, say
from convlet.data.examples import DataFile
from convlet.data.standard_input import arriving_lines
from convlet.data.writing import free_names, open_writer
from convlet.errors import SettingError
from convlet.runtime import Model
from convlet.support.threads import thread_count
from convlet.tasks import MultiLabel

_BATCH_ROWS = 4096
_BATCH_CHARACTERS = 8_000_000

Batch = tuple[list[list[Any]], list[str]]  # Each row's cells, and its text.


def predict(
    model: ModelPath,
    data: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    top: int = 1,
    raw_cells: bool = False,
    threads: Threads = None,
    reading: Reading = Reading(),  # noqa: B008
) -> None:
    """Label texts: each input row comes out with its prediction and confidence.

    Parameters
    ----------
    data
        CSV, TSV, JSON lines or one text per line. Default: lines from standard input, each answered at once.
    output
        A .csv, .tsv or .jsonl file, which may end in .gz. Default: CSV on standard output.
    top
        How many labels to give for each row, the likeliest first.
    raw_cells
        Do not put an apostrophe before cells that a spreadsheet would run as formulas.
    """
    if top < 1:
        raise SettingError(f"--top is {top}. Give 1 or more.")
    if output:
        check_output(output, data, model)
    threads = thread_count(threads)
    loaded = Model.load(model, threads)
    if data is None and not reading.text and reading.format in (None, "lines"):
        columns = ["text"]
        batches: Iterator[Batch] = (([[line] for line in lines], lines) for lines in arriving_lines(reading.encoding))
    else:
        file = reading.open(data or Path("-"), labelled=False, model=loaded)
        columns, batches = file.table.columns, _batches(file)
    top = min(top, len(loaded.task.classes))
    ranks = [""] if isinstance(loaded.task, MultiLabel) else ["", *(f"_{rank}" for rank in range(2, top + 1))]
    added = free_names([f"{name}{rank}" for rank in ranks for name in ("prediction", "confidence")], columns)

    written = 0
    with open_writer(output, [*columns, *added], raw_cells) as writer:
        for rows, texts in batches:
            answers = zip(*_answer_columns(loaded, loaded.scores(texts, threads), top), strict=True)
            writer.write([(*row, *answer) for row, answer in zip(rows, answers, strict=True)])
            written += len(rows)
    if writer.guarded:
        say(f"Put ' before {counted(writer.guarded, 'cell')} that a spreadsheet would run. --raw-cells turns that off.")
    if output:
        say(f"Wrote {counted(written, 'row')} to {output}.")


def _batches(file: DataFile) -> Iterator[Batch]:
    rows: list[list[Any]] = []
    texts: list[str] = []
    characters = 0
    for _, cells, text in file.rows():
        rows.append(cells)
        texts.append(text)
        characters += len(text)
        if len(rows) == _BATCH_ROWS or characters > _BATCH_CHARACTERS:
            yield rows, texts
            rows, texts, characters = [], [], 0
    yield rows, texts


def _answer_columns(model: Model, scores: np.ndarray, top: int) -> list[list[Any]]:
    """A column of labels and one of confidences, for each rank."""
    task = model.task
    confidences = task.probabilities(scores).round(4)
    if isinstance(task, MultiLabel):
        # Cells hold lists: the labels above the threshold, or the likeliest `top` if more than one is asked for.
        orders = np.argsort(-scores, axis=1, kind="stable")
        counts = task.chosen(scores).sum(axis=1) if top == 1 else np.full(len(scores), top)
        places = [order[:count] for order, count in zip(orders, counts, strict=True)]
        labels = [task.classes[row].tolist() for row in places]
        return [labels, [values[row].tolist() for values, row in zip(confidences, places, strict=True)]]
    ranked = scores.argmax(axis=1)[None] if top == 1 else np.argsort(-scores, axis=1, kind="stable").T[:top]
    rows = np.arange(len(scores))
    return [column.tolist() for best in ranked for column in (task.classes[best], confidences[rows, best])]
