"""`convlet evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from convlet.analysis.assessment import Assessment
from convlet.analysis.tally import LabelTally, tally_for
from convlet.cli.options import AbstentionOptions, AsJson, DataPath, ModelPath, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.cli.reading import LabelledPart, labelled_parts, model_schema, open_for
from convlet.data.table import to_text
from convlet.data.write.files import write_rows
from convlet.errors import SettingError
from convlet.model import Model
from convlet.support.messages import counted, first_few, printable, say
from convlet.support.threads import thread_count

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
    abstention: AbstentionOptions = AbstentionOptions(),
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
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
    tally = tally_for(loaded, **vars(abstention))
    parts = labelled_parts(loaded, file := open_for(loaded, reading, data, labelled=True))
    if report or loaded.inputs.kind == "relation":  # A bag's rows may be anywhere in the file.
        texts, true, lines = LabelledPart.joined(parts)
        assessment = Assessment(loaded, texts, true, threads, **vars(abstention))
        tally, figures = assessment.tally, assessment.figures()
    else:
        tally.add_all((part[:2] for part in parts), thread_count(threads))
        figures = tally.figures()
    if isinstance(tally, LabelTally):
        _warn(tally)
    if curve:
        hits = np.flatnonzero(np.diff(assessment.fact_curve.recall, prepend=0))
        columns = [
            column.tolist()
            for column in (hits + 1, assessment.fact_curve.precision[hits], assessment.fact_curve.recall[hits])
        ]
        write_rows(curve, ["rank", "precision", "recall"], [columns], list)
    if report:
        from convlet.analysis.report import report_of

        training_rows = None
        if train:
            schema = model_schema(loaded)
            batches = replace(reading, sheet=None, header=None).open(train, False, schema, split="train").batches()
            training_rows = [row for batch in batches for row in batch.texts if row is not None]
        report_of(assessment, data.name, lambda row: file.table.location(lines[row]), training_rows).save(report)
        say(f"Wrote {report}.")
    if as_json:
        print(json.dumps(figures, ensure_ascii=False))
    elif isinstance(tally, LabelTally):
        _show_classes(loaded, tally, figures)
    else:
        print("rows      {rows:,}\nRMSE      {rmse:.6g}\nMAE       {mae:.6g}".format_map(figures))
        print(
            "Pearson   {pearson:.4f}\nSpearman  {spearman:.4f}\nMSE       {mean_squared_error:.4g}".format_map(figures)
        )


def _warn(tally: LabelTally) -> None:
    if tally.unseen:
        say(
            f"Warning: the model was not trained on {counted(len(tally.unseen), 'label')} ({first_few(tally.unseen)}). "
            f"Their {counted(tally.unseen.total(), 'row')} count as wrong."
        )
    if tally.answerer.shortfall:
        say(tally.answerer.shortfall)
    if tally.empty_rows:
        say(f"The text is empty in {counted(tally.empty_rows, 'row')}. Such a row is scored as getting no label.")


def _show_classes(model: Model, tally: LabelTally, figures: dict[str, Any]) -> None:
    print("rows      {rows:,}\naccuracy  {accuracy:.2%}\nmacro-F1  {macro_f1:.2%}".format_map(figures))
    if "mae" in figures:
        print(f"MAE       {figures['mae']:.4g}")
    if model.task.is_multi_label:
        print(f"micro-F1  {figures['micro_f1']:.2%}")
    if model.inputs.kind == "relation":
        print(f"SemEval's macro-F1  {figures['semeval_f1']:.2%}")
        ranks = "".join(f", P@{rank} {value:.1%}" for rank, value in figures["precision_at"].items())
        print(f"facts by bag: AUC {figures['auc']:.4f}, best F1 {figures['best_f1']:.2%}{ranks}")
    print(f"calibration error  {figures['calibration_error']:.3f}")
    precision = tally.answerer.precision
    rule = f"--precision {precision:g}" if precision else f"--threshold {figures['threshold']:g}"
    right = f", with {figures['precision']:.1%} right" if figures["automated"] else ""
    print(f"automated  {figures['automated']:.1%} at {rule}{right}")
    classes = tally.result.classes
    title = "class" if len(classes) <= _SHOWN_CLASSES else f"class (the worst {_SHOWN_CLASSES})"
    print(f"\n    F1  precision  recall     rows  {title}")
    for score in sorted(classes, key=lambda score: score.f1)[:_SHOWN_CLASSES]:
        label = printable(to_text(score.label))
        print(f"{score.f1:6.1%}  {score.precision:9.1%}  {score.recall:6.1%}  {score.rows:7,}  {label}")
