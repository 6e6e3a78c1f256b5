"""Measure whether the requested precision holds, and whether the model abstains on off-topic texts."""

import random
import warnings
from itertools import product

import numpy as np

from benchmarks.common.data_sets import Examples, Split, load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import mean_and_range, percent, print_row, start_table
from convlet import ConvletWarning, TextClassifier

SETS = "banking77", "hwu64", "trec", "mr", "subj", "sst2", "waimai_10k", "thucnews", "r8", "github_issues"
SIZES = 300, 1000, 2500, 5000, 10_000
PRECISIONS = 0.9, 0.95, 0.99
SCENARIOS = "alarm", "audio", "calendar", "cooking", "datetime"


def with_duplicates(split, rng):
    """Keep a third of the training rows, and add each again with a reference number and quoted in a reply."""
    rows = split.train.rows[: len(split.train.texts) // 3]
    copies = [(f"{text} Ref {rng.randrange(10**6)}", label) for text, label in rows]
    replies = [(f"Any news since {rng.choice(['May', 'June', 'July'])}?\n> {text}", label) for text, label in rows]
    return split._replace(train=Examples.from_rows(rng.sample(rows + copies + replies, 3 * len(rows))))


def coverage_and_precision(model, examples, requested):
    """Return the fraction of the rows that are answered, and the fraction of those that are right."""
    predictions = model.predict(examples.texts, requested)
    is_answered = np.not_equal(predictions, None)
    is_right = predictions[is_answered] == np.array(examples.labels)[is_answered]
    return is_answered.mean(), is_right.mean() if is_answered.any() else np.nan


def precision(options):
    """Train on each set at each size, with and without planted duplicates. Every run has a seed of its own."""
    splits = {name: load_split(name, options.data, options.dev) for name in SETS}
    results = {requested: [] for requested in PRECISIONS}
    runs = list(product(SETS, SIZES, (False, True)))
    for seed, (name, size, has_duplicates) in enumerate(runs, options.seed):
        split = splits[name].sample(min(size, len(splits[name].train.texts)), seed)
        if has_duplicates:
            split = with_duplicates(split, random.Random(seed))
        model = TextClassifier(random_state=seed, n_jobs=1).fit(*split.train)
        for requested in PRECISIONS:
            results[requested].append((size, *coverage_and_precision(model, split.test, requested)))
    columns = "Asked", "runs that answer", "of those, missed by over a point", "the worst, %"
    start_table(f"{len(runs)} runs", *columns, *(f"answered from {size:,} rows, %" for size in SIZES))
    misses = []
    for requested in PRECISIONS:
        sizes, coverages, precisions = np.transpose(results[requested])
        misses.append(precisions < requested - 0.01)
        by_size = (f"{100 * coverages[sizes == size].mean():.0f}" for size in SIZES)
        print_row(requested, (coverages > 0).sum(), misses[-1].sum(), percent(np.nanmin(precisions)), *by_size)
    print(f"\n{(~np.any(misses, axis=0)).sum()} runs hold at all three precisions.")


def five_runs(split, off_topic_texts, first_seed):
    """Return cells for the coverage, the precision and the coverage of off-topic texts, at a precision of 0.95."""
    results = []
    for seed in range(first_seed, first_seed + 5):
        model = TextClassifier(random_state=seed, n_jobs=1).fit(*split.train)
        off_topic_coverage = np.not_equal(model.predict(off_topic_texts, 0.95), None).mean()
        results.append((*coverage_and_precision(model, split.test, 0.95), off_topic_coverage))
    return [mean_and_range(100 * values) for values in np.transpose(results)]


def banking(options):
    questions = load_split("trec", options.data).test.texts
    cells = five_runs(load_split("banking77", options.data, options.dev), questions, options.seed)
    start_table("Banking77 at 0.95, five seeds", "", "%")
    for name, cell in zip(("answered", "of that, right", "TREC's questions answered"), cells, strict=True):
        print_row(name, cell)


def off_topic(options):
    train, test, _ = load_split("hwu64", options.data, options.dev)
    off_topic_texts = [text for text, label in test.rows if not label.startswith(SCENARIOS)]

    def in_scope(examples, relabel):
        return [(text, relabel(label)) for text, label in examples.rows if label.startswith(SCENARIOS)]

    columns = "Labels", "in scope, answered", "of that, right", "off topic, answered"
    start_table("hwu64's first five scenarios at 0.95, five seeds: %", *columns)
    for name, relabel in ("scenarios", lambda label: label.partition("_")[0]), ("intents", str):
        split = Split.from_rows(in_scope(train, relabel), in_scope(test, relabel))
        print_row(name, *five_runs(split, off_topic_texts, options.seed))


def main():
    parts = {"precision": precision, "banking": banking, "off_topic": off_topic}
    parser = argument_parser(__doc__, parts, dev=True)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    warnings.simplefilter("ignore", ConvletWarning)
    run_parts(parts, parser.parse_args())


if __name__ == "__main__":
    main()
