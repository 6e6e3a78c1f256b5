"""`convlet evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from convlet.analysis.assessment import USUAL_PRECISION, Assessment
from convlet.analysis.report import report_of
from convlet.cli.common import AsJson, DataPath, ModelPath, Reading, Sureness, Threads, labelled_for, trained_on
from convlet.cli.outputs import check_output
from convlet.data.table import spelled
from convlet.data.writing import write_rows
from convlet.errors import SettingError
from convlet.runtime import Model
from convlet.support.messages import counted, first_few, printable, say
from convlet.tasks import MultiLabel

_SHOWN_CLASSES = 10


def evaluate(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    as_json: AsJson = False,
    report: Path | None = None,
    train: Path | None = None,
    curve: Path | None = None,
    sureness: Sureness = Sureness(),
    threads: Threads = None,
    reading: Reading = Reading(),
) -> None:
    """Score a model on labelled texts that it was not trained on.

    Parameters
    ----------
    data
        A file of labelled texts, in any format that `convlet train` reads.
    report
        An HTML page to write, with the worst classes, the commonest confusions and how far to trust the confidences.
    train
        The training file. The report then shows which rows are in both.
    curve
        For relations: a table to write, with the precision and recall of the facts at each rank that finds one.
    """
    loaded = Model.load(model, threads)
    if curve and loaded.inputs.kind != "relation":
        raise SettingError("--curve ranks the facts that a model for relations finds. This is another kind.")
    if train and not report:
        raise SettingError("--train is for the report. Add --report OUT.html.")
    for output in filter(None, (curve, report)):
        check_output(output, model, data, train)
    file, examples, true = labelled_for(loaded, reading, data)
    found = Assessment(loaded, examples.texts, true, threads)
    if not found.is_regression and found.unseen:
        say(
            f"Warning: the model was not trained on {counted(len(found.unseen), 'label')} ({first_few(found.unseen)}). "
            f"Their {counted(found.unseen.total(), 'row')} count as wrong."
        )
    precision = USUAL_PRECISION if sureness.precision is None else sureness.precision
    figures = found.figures(precision, sureness.parents)
    if curve:
        hits = np.flatnonzero(np.diff(found.facts.recall, prepend=0))
        columns = [column.tolist() for column in (hits + 1, found.facts.precision[hits], found.facts.recall[hits])]
        write_rows(curve, ["rank", "precision", "recall"], [columns], list)
    if report:
        learnt = None
        if train:
            known = trained_on(loaded.task, loaded.inputs.kind, loaded.header["training"])
            batches = replace(reading, sheet=None).open(train, False, known, split="train").batches()
            learnt = [row for batch in batches for row in batch.texts if row is not None]
        page = report_of(
            found, data.name, lambda row: file.table.place(examples.lines[row]), learnt, precision, sureness.parents
        )
        page.save(report)
        say(f"Wrote {report}.")
    if as_json:
        print(json.dumps(figures, ensure_ascii=False))
    elif found.is_regression:
        print("rows      {rows:,}\nPearson   {pearson:.4f}\nSpearman  {spearman:.4f}".format_map(figures))
        print(f"MSE       {figures['mean_squared_error']:.4g}")
    else:
        _show_classes(found, figures, precision)


def _show_classes(found: Assessment, figures: dict[str, Any], precision: float) -> None:
    print("rows      {rows:,}\naccuracy  {accuracy:.2%}\nmacro-F1  {macro_f1:.2%}".format_map(figures))
    if isinstance(found.model.task, MultiLabel):
        print(f"micro-F1  {figures['micro_f1']:.2%}")
    if found.model.inputs.kind == "relation":
        print(f"SemEval's macro-F1  {figures['semeval_f1']:.2%}")
        ranks = "".join(f", P@{rank} {value:.1%}" for rank, value in figures["precision_at"].items())
        print(f"facts by bag: AUC {figures['auc']:.4f}, best F1 {figures['best_f1']:.2%}{ranks}")
    print(f"calibration error  {figures['calibration_error']:.3f}")
    print(f"automated  {figures['automated']:.1%} at --precision {precision:g}, with {figures['precision']:.1%} right")
    classes = found.result.classes
    title = "class" if len(classes) <= _SHOWN_CLASSES else f"class (the worst {_SHOWN_CLASSES})"
    print(f"\n    F1  precision  recall     rows  {title}")
    for score in sorted(classes, key=lambda score: score.f1)[:_SHOWN_CLASSES]:
        label = printable(spelled(score.label))
        print(f"{score.f1:6.1%}  {score.precision:9.1%}  {score.recall:6.1%}  {score.rows:7,}  {label}")
