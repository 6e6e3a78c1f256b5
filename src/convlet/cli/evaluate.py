"""`convlet evaluate`."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from convlet import metrics
from convlet.cli.common import (
    AsJson,
    DataPath,
    ModelPath,
    Reading,
    Threads,
    check_output,
    open_for,
    read_examples,
    spellings,
)
from convlet.data.examples import Examples
from convlet.data.table import spelled
from convlet.data.writing import write_rows
from convlet.errors import SettingError
from convlet.runtime import Model
from convlet.support.messages import counted, first_few, printable, say
from convlet.support.threads import thread_count
from convlet.tasks import MultiLabel, Regression

_SHOWN_CLASSES = 10


def evaluate(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    as_json: AsJson = False,
    curve: Path | None = None,
    threads: Threads = None,
    reading: Reading = Reading(),
) -> None:
    """Score a model on labelled texts that it was not trained on.

    Parameters
    ----------
    data
        A file of labelled texts, in any format that `convlet train` reads.
    curve
        For relations: a table to write, with the precision and recall of the facts at each rank that finds one.
    """
    threads = thread_count(threads)
    loaded = Model.load(model, threads)
    if curve:
        if loaded.inputs.kind != "relation":
            raise SettingError("--curve ranks the facts that a model for relations finds. This is another kind.")
        check_output(curve, model, data)
    file = open_for(loaded, reading, data, labelled=True)
    examples = read_examples(file, keep_empty_texts=True)
    if isinstance(loaded.task, Regression):
        _show_correlations(np.array(file.scores(examples)), loaded.predict(examples.texts, threads), as_json)
    else:
        _show_classes(loaded, examples, threads, as_json, curve)


def _show_correlations(true: np.ndarray, predicted: np.ndarray, as_json: bool) -> None:
    pearson, spearman = metrics.pearson(true, predicted), metrics.spearman(true, predicted)
    error = float(np.mean((true - predicted) ** 2))
    if as_json:
        print(json.dumps({"rows": len(true), "pearson": pearson, "spearman": spearman, "mean_squared_error": error}))
    else:
        print(f"rows      {len(true):,}\nPearson   {pearson:.4f}\nSpearman  {spearman:.4f}\nMSE       {error:.4g}")


def _relation_scores(
    loaded: Model, examples: Examples, true: list[Any], predicted: list[Any], threads: int, path: Path | None
) -> dict[str, Any]:
    classes, (bags, verdicts) = loaded.task.classes.tolist(), loaded.verdicts(examples.texts, threads)
    negative = None if loaded.negative is None else classes[loaded.negative]
    curve = metrics.held_out_curve(verdicts.rankings, classes, bags, true, negative)
    if path:
        hits = np.flatnonzero(np.diff(curve.recall, prepend=0))
        columns = [column.tolist() for column in (hits + 1, curve.precision[hits], curve.recall[hits])]
        write_rows(path, ["rank", "precision", "recall"], [columns], list)
    ranked = {"auc": curve.auc, "best_f1": curve.best_f1, "precision_at": curve.precision_at()}
    return {"semeval_f1": metrics.semeval_f1(true, predicted, negative), **ranked}


def _show_classes(loaded: Model, examples: Examples, threads: int, as_json: bool, curve: Path | None) -> None:
    ways = spellings(loaded.task.classes.tolist())
    rows = [list(map(spelled, label)) if isinstance(label, list) else [spelled(label)] for label in examples.labels]
    unseen = Counter(label for row in rows for label in row if label not in ways)
    if unseen:
        say(
            f"Warning: the model was not trained on {counted(len(unseen), 'label')} ({first_few(unseen)}). "
            f"Their {counted(unseen.total(), 'row')} count as wrong."
        )
    true, predicted = (
        [[ways.get(label, label) for label in row] for row in rows],
        loaded.label_lists(examples.texts, threads),
    )
    result = metrics.evaluate(true, predicted)
    scores: dict[str, Any] = {"accuracy": result.accuracy, "macro_f1": result.macro_f1, "micro_f1": result.micro_f1}
    if loaded.inputs.kind == "relation":
        scores |= _relation_scores(
            loaded, examples, [row[0] for row in true], [row[0] for row in predicted], threads, curve
        )
    if as_json:
        print(json.dumps({"rows": result.rows, **scores, "unseen_labels": unseen}, ensure_ascii=False))
        return
    print(f"rows      {result.rows:,}\naccuracy  {result.accuracy:.2%}\nmacro-F1  {result.macro_f1:.2%}")
    if isinstance(loaded.task, MultiLabel):
        print(f"micro-F1  {result.micro_f1:.2%}")
    if loaded.inputs.kind == "relation":
        print(f"SemEval's macro-F1  {scores['semeval_f1']:.2%}")
        ranks = "".join(f", P@{rank} {value:.1%}" for rank, value in scores["precision_at"].items())
        print(f"facts by bag: AUC {scores['auc']:.4f}, best F1 {scores['best_f1']:.2%}{ranks}")
    title = "class" if len(result.classes) <= _SHOWN_CLASSES else f"class (the worst {_SHOWN_CLASSES})"
    print(f"\n    F1  precision  recall     rows  {title}")
    for score in sorted(result.classes, key=lambda score: score.f1)[:_SHOWN_CLASSES]:
        label = printable(spelled(score.label))
        print(f"{score.f1:6.1%}  {score.precision:9.1%}  {score.recall:6.1%}  {score.rows:7,}  {label}")
