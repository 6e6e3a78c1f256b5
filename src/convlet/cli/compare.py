"""`convlet compare`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

from convlet.analysis.comparison import class_changes, commonest_changes, paired_difference
from convlet.cli.common import (
    AsJson,
    DataPath,
    OptionalOutput,
    ReadingOptions,
    Threads,
    as_classes,
    model_schema,
    open_for,
)
from convlet.cli.outputs import check_output
from convlet.data.read.examples import AllRows, DataFile
from convlet.data.table import to_text
from convlet.data.write.files import check_output_format, unique_names, write_rows
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.support.messages import counted, printable, say

_SHOWN_CLASSES = 5
_NOTABLE_CHANGE = 0.05  # Of the range of the answers, for a predicted number to count as changed.


def compare(
    old: Annotated[Path, Parameter(help="The model to compare against.")],
    new: Annotated[Path, Parameter(help="The model that might replace it.")],
    data: DataPath,
    /,
    *,
    as_json: AsJson = False,
    output: OptionalOutput = None,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Compare two models on one file: which is better, by class, and where they disagree.

    Parameters
    ----------
    data
        Texts that neither model was trained on. Without labels, only the disagreements are shown.
    output
        A table to write, with the rows on which the two differ.
    """
    if output:
        check_output(output, old, new, data)
        check_output_format(output)
    models = [Model.load(path, threads) for path in (old, new)]
    if len({(model.task.has_labels, model.inputs.kind) for model in models}) > 1:
        raise SettingError(f"{old} and {new} are for different tasks. Compare two classifiers, or two regressors.")
    file = open_for(models[1], reading, data, labelled=None)
    rows = file.all_rows()
    if not rows.inputs:
        raise DataError(f"{file.name} has no rows. Give a file of texts.")
    if not file.label_columns:
        say("No labels were found, so only the disagreements are shown. If there are some, name them with --label.")
    inputs = rows.inputs
    if len({(bool(model.inputs.schema), *model_schema(model).texts) for model in models}) > 1:
        if not (data.is_file() or data.is_dir()):
            raise SettingError("The two models read different columns, so DATA is read twice. Give a file.")
        inputs = open_for(models[0], reading, data, labelled=None).all_rows().inputs
    answers = [_answers(model, each, threads) for model, each in zip(models, (inputs, rows.inputs), strict=True)]
    changed = _changed_rows(models[1], *answers)
    figures: dict[str, Any] = {"rows": len(rows.inputs), "changed": len(changed)}
    true = _true_labels(models[1], file, rows)
    if scored := [
        row
        for row, labels in enumerate(true)
        if labels is not None and (models[1].task.has_labels or all(each[row] for each in answers))
    ]:
        figures |= _scores(models, *([column[row] for row in scored] for column in (true, *answers)))
    if models[1].task.has_labels:
        figures["changes"] = commonest_changes(answers[0], answers[1], changed)
    if output:
        _write(output, file, rows, models, answers, true, changed)
    print(json.dumps(figures, ensure_ascii=False) if as_json else printable(_summary(figures)))


def _answers(model: Model, inputs: list[Any], threads: int | None) -> list[list[Any]]:
    """Return each row's labels as they are spelled, so that 1 and "1" agree. A row with no text has none."""
    present = [row for row, each in enumerate(inputs) if each is not None]
    answers, size = [list[Any]() for _ in inputs], len(present) if model.network.recipe.bags else 10_000
    for part in (present[start : start + size] for start in range(0, len(present), max(size, 1))):
        prediction = model.run([inputs[row] for row in part], threads)
        empty = set(prediction.empty_rows.tolist())
        for at, (row, labels) in enumerate(zip(part, model.task.label_lists(prediction.logits), strict=True)):
            answers[row] = [] if at in empty else list(map(to_text, labels)) if model.task.has_labels else labels
    return answers


def _changed_rows(model: Model, old: list[list[Any]], new: list[list[Any]]) -> list[int]:
    if model.task.has_labels:
        return [row for row, (a, b) in enumerate(zip(old, new, strict=True)) if set(a) != set(b)]
    notable = _NOTABLE_CHANGE * np.ptp([score for scores in new for score in scores] or [0])
    return [row for row, (a, b) in enumerate(zip(old, new, strict=True)) if a and b and abs(a[0] - b[0]) > notable]


def _true_labels(model: Model, file: DataFile, rows: AllRows) -> list[Any]:
    """Return each row's labels as `_answers` has them, or None if it is unlabelled."""
    examples = rows.labelled()
    if model.task.has_labels:
        labels = as_classes(model.task.classes.tolist(), examples.labels)
        values: Iterator[Any] = (list(map(to_text, each if isinstance(each, list) else [each])) for each in labels)
    else:
        values = ([score] for score in (file.scores(examples) if examples.labels else ()))
    return [None if label is None else next(values) for label in rows.labels]


def _scores(models: list[Model], true: list[Any], old: list[Any], new: list[Any]) -> dict[str, Any]:
    if not models[1].task.has_labels:
        return {"labelled": len(true), **paired_difference("RMSE", true, old, new)}
    metric = "micro-F1" if any(model.task.is_multi_label for model in models) else "accuracy"
    outcomes = [(set(a) == set(truth), set(b) == set(truth)) for truth, a, b in zip(true, old, new, strict=True)]
    counts = {"fixed": outcomes.count((False, True)), "broken": outcomes.count((True, False))}
    return {
        "labelled": len(true),
        **paired_difference(metric, true, old, new),
        **counts,
        "classes": class_changes(true, old, new),
    }


def _write(
    output: Path,
    file: DataFile,
    rows: AllRows,
    models: list[Model],
    answers: list[Any],
    true: list[Any],
    changed: list[int],
) -> None:
    def effect(row: int) -> str | None:
        if true[row] is None:
            return None
        old, new, truth = answers[0][row], answers[1][row], true[row]
        if not models[1].task.has_labels:
            return "closer" if abs(new[0] - truth[0]) < abs(old[0] - truth[0]) else "further"
        if set(new) == set(truth):
            return "fixed"
        return "broken" if set(old) == set(truth) else "still wrong"

    columns: list[Any] = [[rows.cells[row][column] for row in changed] for column in range(len(file.table.columns))]
    for model, given in zip(models, answers, strict=True):
        columns.append([given[row] if model.task.is_multi_label else next(iter(given[row]), None) for row in changed])
    added = ["old", "new", "effect"] if file.label_columns else ["old", "new"]
    columns += [list(map(effect, changed))] * bool(file.label_columns)
    names = file.table.columns + unique_names(added, file.table.columns)
    for note in write_rows(output, names, [columns] if changed else [], list, types=file.table.types):
        say(note)
    say(f"Wrote {counted(len(changed), 'row')} to {output}.")


def _summary(figures: dict[str, Any]) -> str:
    lines = [
        f"rows      {figures['rows']:,}",
        f"changed   {figures['changed']:,} ({figures['changed'] / figures['rows']:.1%})",
    ]
    if metric := figures.get("metric"):
        value, change = ("{:.5g}", "{:+.3g}") if metric == "RMSE" else ("{:.2%}", "{:+.2%}")
        difference, low, high = map(change.format, (figures["difference"], *figures["interval"]))
        verdict = {"tie": "a tie: the difference is within the noise"}.get(
            figures["verdict"], f"NEW is {figures['verdict']}"
        )
        old, new = map(value.format, (figures["old"], figures["new"]))
        lines.append(f"{metric:<10}{old} to {new} on {counted(figures['labelled'], 'labelled row')}")
        lines += f"change    {difference} (95% interval: {low} to {high})", f"verdict   {verdict}"
    if "fixed" in figures:
        lines.append(f"fixed     {figures['fixed']:,}, and broken {figures['broken']:,}")
    for title, sign in ("gained", 1), ("lost", -1):
        classes = [each for each in figures.get("classes", [])[::sign] if sign * (each["new_f1"] - each["old_f1"]) > 0]
        lines += ["", f"old F1  new F1     rows  classes that {title} most"] * bool(classes)
        lines += [
            "{old_f1:6.1%}  {new_f1:6.1%}  {rows:7,}  {label}".format_map(each) for each in classes[:_SHOWN_CLASSES]
        ]
    lines += ["", "   rows  the commonest changes"] * bool(figures.get("changes"))
    for change in figures.get("changes", []):
        before, after = (", ".join(change[side]) or "(none)" for side in ("old", "new"))
        lines.append(f"{change['rows']:7,}  {before} -> {after}")
    return "\n".join(lines)
