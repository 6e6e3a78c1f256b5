"""`convlet compare`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from convlet.analysis.comparison import Comparison, answers_of, metric_for
from convlet.cli.options import AsJson, DataPath, OptionalOutput, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.cli.reading import model_schema, open_for
from convlet.data.read.class_spellings import as_classes
from convlet.data.read.examples import AllRows, DataFile
from convlet.data.table import to_text
from convlet.data.write.files import check_output_format, unique_names, write_rows
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.support.messages import counted, printable, say
from convlet.tasks.label_structure import label_list

_SHOWN_CLASSES = 5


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
    old_model, new_model = models = [Model.load(path, threads) for path in (old, new)]
    if len({(model.task.has_labels, model.inputs.kind) for model in models}) > 1:
        raise SettingError(f"{old} and {new} are for different tasks. Compare two classifiers, or two regressors.")
    file = open_for(new_model, reading, data, labelled=None)
    rows = file.all_rows()
    if not rows.inputs:
        raise DataError(f"{file.name} has no rows. Give a file of texts.")
    if not file.label_columns:
        say("No labels were found, so only the disagreements are shown. If there are some, name them with --label.")
    old_inputs = rows.inputs
    if len({(bool(model.inputs.schema), *model_schema(model).texts) for model in models}) > 1:
        if not (data.is_file() or data.is_dir()):
            raise SettingError("The two models read different columns, so DATA is read twice. Give a file.")
        old_inputs = open_for(old_model, reading, data, labelled=None).all_rows().inputs

    comparison = Comparison(
        metric_for(old_model, new_model),
        answers_of(old_model, old_inputs, threads),
        answers_of(new_model, rows.inputs, threads),
        _true_labels(new_model, file, rows),
    )
    if output:
        _write_changed_rows(output, file, rows, models, comparison)
    figures = comparison.figures()
    print(json.dumps(figures, ensure_ascii=False) if as_json else printable(_summary(figures)))


def _write_changed_rows(
    output: Path, file: DataFile, rows: AllRows, models: list[Model], comparison: Comparison
) -> None:
    changed, added = comparison.changed_rows, dict[str, list[Any]]()
    for name, model, answers in zip(("old", "new"), models, (comparison.old, comparison.new), strict=True):
        added[name] = [answers[row] if model.task.is_multi_label else next(iter(answers[row]), None) for row in changed]
    if file.label_columns:
        added["effect"] = list(map(comparison.effect, changed))
    header = file.table.columns + unique_names(list(added), file.table.columns)
    columns = [*zip(*(rows.cells[row] for row in changed), strict=True), *added.values()]
    for note in write_rows(output, header, [columns] if changed else [], list, types=file.table.types):
        say(note)
    say(f"Wrote {counted(len(changed), 'row')} to {output}.")


def _true_labels(model: Model, file: DataFile, rows: AllRows) -> list[Any]:
    """Return each row's labels as `answers_of` has them, or None if it is unlabelled."""
    examples = rows.labelled()
    if model.task.has_labels:
        labels = as_classes(model.task.classes.tolist(), examples.labels)
        values: Iterator[Any] = (list(map(to_text, label_list(each))) for each in labels)
    else:
        values = ([score] for score in (file.scores(examples) if examples.labels else ()))
    return [None if label is None else next(values) for label in rows.labels]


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
