"""`convlet predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from convlet.cli.common import ModelPath, Reading, Threads, check_output, counted, open_for, say
from convlet.data.examples import Batch
from convlet.data.standard_input import arriving_lines
from convlet.data.writing import free_names, open_writer
from convlet.errors import DataError, SettingError
from convlet.runtime import Model
from convlet.support.threads import thread_count
from convlet.tasks import MultiLabel, Regression, SingleLabel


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
        columns = ["text_1", "text_2"] if loaded.inputs.pairs else ["text"]
        batches = _typed_rows(loaded, reading.encoding)
    else:
        file = open_for(loaded, reading, data or Path("-"), labelled=False)
        columns, batches = file.table.columns, file.batches()
    top = min(top, len(loaded.task.classes))
    ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))] if isinstance(loaded.task, SingleLabel) else [""]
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


def _typed_rows(model: Model, encoding: str | None) -> Iterator[Batch]:
    """From standard input. A pair's texts have a tab between them."""
    for lines in arriving_lines(encoding):
        if not model.inputs.pairs:
            yield [[line] for line in lines], lines
            continue
        pairs = [line.split("\t") if line.strip() else ["", ""] for line in lines]
        if wrong := next((pair for pair in pairs if len(pair) != 2), None):
            raise DataError(
                f"The model compares two texts, but a line starts {wrong[0][:40]!r}. Put one tab between them."
            )
        yield pairs, pairs


def _answer_columns(model: Model, scores: np.ndarray, top: int) -> list[list[Any]]:
    """A column of labels and one of confidences, for each rank."""
    task = model.task
    if isinstance(task, Regression):
        return [[float(f"{answer:.6g}") for answer in task.answers(scores)], task.confidences(scores).round(4).tolist()]
    confidences = task.probabilities(scores).round(4)
    if isinstance(task, MultiLabel):
        # Cells hold lists: the labels above their thresholds, or the likeliest `top` if more than one is asked for.
        orders = zip(np.argsort(-scores, axis=1, kind="stable"), task.chosen(scores), strict=True)
        places = [order[chosen[order]] if top == 1 else order[:top] for order, chosen in orders]
        labels = [task.classes[row].tolist() for row in places]
        return [labels, [values[row].tolist() for values, row in zip(confidences, places, strict=True)]]
    ranked = scores.argmax(axis=1)[None] if top == 1 else np.argsort(-scores, axis=1, kind="stable").T[:top]
    rows = np.arange(len(scores))
    return [column.tolist() for best in ranked for column in (task.classes[best], confidences[rows, best])]
