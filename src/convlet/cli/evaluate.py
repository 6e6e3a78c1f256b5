"""`convlet evaluate`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
from cyclopts import Parameter

from convlet import metrics
from convlet.cli.common import (
    AsJson,
    ModelPath,
    Reading,
    Threads,
    counted,
    first_few,
    open_for,
    printable,
    report_skipped,
    say,
    spellings,
)
from convlet.data.examples import Examples, spelled
from convlet.runtime import Model
from convlet.support.threads import thread_count
from convlet.tasks import MultiLabel, Regression

_SHOWN_CLASSES = 10


def evaluate(
    model: ModelPath,
    data: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    as_json: AsJson = False,
    threads: Threads = None,
    reading: Reading = Reading(),  # noqa: B008
) -> None:
    """Score a model on labelled texts that it was not trained on.

    Parameters
    ----------
    data
        A file of labelled texts, in any format that `convlet train` reads.
    """
    threads = thread_count(threads)
    loaded = Model.load(model, threads)
    file = open_for(loaded, reading, data, labelled=True)
    examples = file.examples(keep_empty_texts=True)
    report_skipped(examples, "label")
    if isinstance(loaded.task, Regression):
        _show_correlations(np.array(file.scores(examples)), loaded.predict(examples.texts, threads), as_json)
    else:
        _show_classes(loaded, examples, threads, as_json)


def _show_correlations(true: np.ndarray, predicted: np.ndarray, as_json: bool) -> None:
    pearson, spearman = metrics.pearson(true, predicted), metrics.spearman(true, predicted)
    error = float(np.mean((true - predicted) ** 2))
    if as_json:
        print(json.dumps({"rows": len(true), "pearson": pearson, "spearman": spearman, "mean_squared_error": error}))
    else:
        print(f"rows      {len(true):,}\nPearson   {pearson:.4f}\nSpearman  {spearman:.4f}\nMSE       {error:.4g}")


def _show_classes(loaded: Model, examples: Examples, threads: int, as_json: bool) -> None:
    ways = spellings(loaded.task.classes.tolist())
    rows = [list(map(spelled, label)) if isinstance(label, list) else [spelled(label)] for label in examples.labels]
    unseen = Counter(label for row in rows for label in row if label not in ways)
    if unseen:
        say(
            f"Warning: the model was not trained on {counted(len(unseen), 'label')} ({first_few(unseen)}). "
            f"Their {counted(unseen.total(), 'row')} count as wrong."
        )
    result = metrics.evaluate(
        [[ways.get(label, label) for label in row] for row in rows], loaded.label_lists(examples.texts, threads)
    )

    scores = {"accuracy": result.accuracy, "macro_f1": result.macro_f1, "micro_f1": result.micro_f1}
    if as_json:
        print(json.dumps({"rows": result.rows, **scores, "unseen_labels": unseen}, ensure_ascii=False))
        return
    print(f"rows      {result.rows:,}\naccuracy  {result.accuracy:.2%}\nmacro-F1  {result.macro_f1:.2%}")
    if isinstance(loaded.task, MultiLabel):
        print(f"micro-F1  {result.micro_f1:.2%}")
    title = "class" if len(result.classes) <= _SHOWN_CLASSES else f"class (the worst {_SHOWN_CLASSES})"
    print(f"\n    F1  precision  recall     rows  {title}")
    for score in sorted(result.classes, key=lambda score: score.f1)[:_SHOWN_CLASSES]:
        label = printable(spelled(score.label))
        print(f"{score.f1:6.1%}  {score.precision:9.1%}  {score.recall:6.1%}  {score.rows:7,}  {label}")
