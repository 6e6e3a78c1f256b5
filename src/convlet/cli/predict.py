"""`convlet predict`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from convlet.cli.common import (
    ModelPath,
    OptionalDataPath,
    OptionalOutput,
    Reading,
    Threads,
    check_output,
    counted,
    open_for,
    report_ambiguous,
    say,
)
from convlet.data.examples import Batch
from convlet.data.standard_input import arriving_lines
from convlet.data.writing import free_names, open_writer
from convlet.errors import DataError, SettingError
from convlet.runtime import Model
from convlet.support.threads import thread_count
from convlet.tasks import MultiLabel, Regression, SingleLabel


def predict(
    model: ModelPath,
    data: OptionalDataPath = None,
    /,
    *,
    output: OptionalOutput = None,
    top: int = 1,
    raw_cells: bool = False,
    semeval: bool = False,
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
    semeval
        Write SemEval's answer format: each row's id or number, a tab and its label.
    """
    if top < 1:
        raise SettingError(f"--top is {top}. Give 1 or more.")
    if output:
        check_output(output, data, model)
    threads = thread_count(threads)
    loaded = Model.load(model, threads)
    file = None
    if data is None and not reading.text and reading.format in (None, "lines"):
        columns = ["text_1", "text_2"] if loaded.inputs.kind == "pair" else ["text"]
        batches = _typed_rows(loaded, reading.encoding)
    else:
        file = open_for(loaded, reading, data or Path("-"), labelled=False)
        columns, batches = file.table.columns, file.batches()
    if loaded.network.recipe.bags:  # A bag's rows may be anywhere in the file.
        read = list(batches)
        batches = iter([([row for rows, _ in read for row in rows], [text for _, texts in read for text in texts])])
    top = 1 if semeval else min(top, len(loaded.task.classes))
    ranks = ["", *(f"_{rank}" for rank in range(2, top + 1))] if isinstance(loaded.task, SingleLabel) else [""]
    names = [f"{name}{rank}" for rank in ranks for name in ("prediction", "confidence")]
    added = free_names([*names, "evidence"] if loaded.network.recipe.bags else names, columns)
    id_column = next((place for place, column in enumerate(columns) if column.strip().lower() == "id"), None)

    written = 0
    with open_writer(output, None if semeval else [*columns, *added], raw_cells) as writer:
        for rows, texts in batches:
            answered = zip(rows, _answers(loaded, texts, top, threads), strict=True)
            if semeval:
                numbered = enumerate(answered, written + 1)
                writer.write(
                    [(at if id_column is None else row[id_column], answer[0]) for at, (row, answer) in numbered]
                )
            else:
                writer.write([(*row, *answer) for row, answer in answered])
            written += len(rows)
    if file:
        report_ambiguous(file)
    if writer.guarded:
        say(f"Put ' before {counted(writer.guarded, 'cell')} that a spreadsheet would run. --raw-cells turns that off.")
    if output:
        say(f"Wrote {counted(written, 'row')} to {output}.")


def _typed_rows(model: Model, encoding: str | None) -> Iterator[Batch]:
    """From standard input. A pair's texts have a tab between them."""
    for lines in arriving_lines(encoding):
        if model.inputs.kind != "pair":
            is_relation = model.inputs.kind == "relation"
            yield [[line] for line in lines], [None if is_relation and not line.strip() else line for line in lines]
            continue
        pairs = [line.split("\t") if line.strip() else ["", ""] for line in lines]
        if wrong := next((pair for pair in pairs if len(pair) != 2), None):
            raise DataError(
                f"The model compares two texts, but a line starts {wrong[0][:40]!r}. Put one tab between them."
            )
        yield pairs, pairs


def _answers(model: Model, texts: list[Any], top: int, threads: int) -> Iterable[tuple[Any, ...]]:
    """Each row's new cells."""
    if model.inputs.kind != "relation":
        return zip(*_answer_columns(model, model.scores(texts, threads), top), strict=True)
    mentions = [mention for mention in texts if mention is not None]
    if model.network.recipe.bags:
        bags, verdicts = model.verdicts(mentions, threads)
        columns = [*_answer_columns(model, verdicts.scores[bags], top), verdicts.weights.round(4).tolist()]
    else:
        columns = _answer_columns(model, model.scores(mentions, threads), top)
    if missing := len(texts) - len(mentions):
        say(f"Left the prediction empty in {counted(missing, 'row')} with no text, or without both names in it.")
    found = zip(*columns, strict=True)
    return [(None,) * len(columns) if mention is None else next(found) for mention in texts]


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
