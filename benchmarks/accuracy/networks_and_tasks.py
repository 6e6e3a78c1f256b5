"""Measure the test scores of the other networks, of several labels per text, of pairs and of warm starts."""

import random

import numpy as np
from sklearn.metrics import accuracy_score

from benchmarks.common.data_sets import Examples, load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import mean_and_range, percent, print_row, start_table
from benchmarks.common.task_sets import WITHOUT_DEV_FILE, load_with_dev
from benchmarks.peers.svm import fit_svm, multi_label_svm_predictions
from convlet import PairClassifier, PairRegressor, TextClassifier
from convlet.metrics import evaluate, pearson
from convlet.networks import NETWORKS


def accuracy(labels, predictions):
    return 100 * accuracy_score(labels, predictions)


def macro_f1(labels, predictions):
    return evaluate(labels, predictions).macro_f1


def correlation(scores, predictions):
    return pearson(np.array(scores), predictions)


def score(estimator, name, options, metric=accuracy, digits=1):
    """Return a cell with the mean and the range over the seeds."""
    train, test, dev = load_with_dev(name, options.data)
    if options.dev:
        test = dev
    elif name in WITHOUT_DEV_FILE:
        train = Examples.from_rows(train.rows + dev.rows)
    scores = []
    for seed in range(options.seeds):
        estimator.set_params(random_state=seed, n_jobs=1).fit(*train, dev=None if name in WITHOUT_DEV_FILE else dev)
        scores.append(metric(test.labels, estimator.predict(test.texts)))
    return mean_and_range(scores, digits)


def headlines(options):
    start_table("Chinese headlines: accuracy, %", "Model", "thucnews")
    for network in "rcnn", "kim-non-static":
        print_row(f"`{network}`, defaults", score(TextClassifier(network), "thucnews", options))


def emotions(options):
    start_table("Several labels: GoEmotions", "Model", "macro-F1")
    print_row("`auto`", score(TextClassifier(), "goemotions", options, macro_f1, digits=3))
    train, test, dev = load_with_dev("goemotions", options.data)
    texts, labels = dev if options.dev else test
    predictions = multi_label_svm_predictions(train, dev, texts)
    print_row("TF-IDF and SVM, tuned thresholds", f"{macro_f1(labels, predictions):.3f}")


def pairs(options):
    start_table("Pairs", "Task", "`auto`")
    print_row("SICK entailment, %", score(PairClassifier(), "entailment", options))
    print_row("SICK relatedness, Pearson's r", score(PairRegressor(), "relatedness", options, correlation, digits=3))
    print_row("MRPC, %", score(PairClassifier(), "mrpc", options))


def warm_start(options):
    train, test, _ = load_split("banking77", options.data, options.dev)
    rows = random.Random(0).sample(train.rows, len(train.texts))
    new_labels = set(random.Random(0).sample(sorted(set(train.labels)), 7))
    half = len(rows) // 2
    cases = {
        "7 new labels, with only their rows": (
            [(text, label) for text, label in rows if label not in new_labels],
            [(text, label) for text, label in rows if label in new_labels],
        ),
        "as many rows again": (rows[:half], rows[half:]),
        "200 more rows": (rows[:half], rows[half : half + 200]),
    }
    start_table("Warm start on Banking77: accuracy, %, one seed", "New", "before", "after", "afresh")
    for name, (old_rows, new_rows) in cases.items():
        continued, fresh = (TextClassifier(random_state=0, n_jobs=1, warm_start=True) for _ in range(2))
        fits = (continued, old_rows), (continued, new_rows), (fresh, old_rows + new_rows)
        print_row(name, *(percent(model.fit(*Examples.from_rows(rows)).score(*test)) for model, rows in fits))


def defaults(options):
    sets = "mr", "trec", "waimai_10k", "banking77"
    splits = [load_split(name, options.data, options.dev).sample(3000) for name in sets]
    start_table("Every network with its defaults on 3,000 rows: accuracy, %, one seed", "Model", *sets)
    fit_functions = {"TF-IDF and SVM": fit_svm}
    fit_functions |= {f"`{name}`": TextClassifier(name, random_state=0, n_jobs=1).fit for name in NETWORKS}
    for name, fit in fit_functions.items():
        print_row(name, *(percent(fit(*split.train).score(*split.test)) for split in splits))


def main():
    parts = {"headlines": headlines, "emotions": emotions, "pairs": pairs}
    parts |= {"continuing": warm_start, "defaults": defaults}
    run_parts(parts, argument_parser(__doc__, parts, seeds=1, dev=True).parse_args())


if __name__ == "__main__":
    main()
