"""Simulate a model's life from a data set's own labels: names alone, suggested rows, changed labels, and drift."""

import json
import random
import time
import urllib.request
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd

from benchmarks.common.commands import python_server
from benchmarks.common.data_sets import Examples, load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import mean_and_range, percent, print_row, start_table
from benchmarks.common.timing import timed
from convlet import TextClassifier, load
from convlet.analysis.drift import drift
from convlet.model.answers import Answerer

INTENTS = "banking77", "hwu64"
FIRST_ROWS, ROUND_ROWS, SUGGESTED_ROWS, RANDOM_ROWS = 100, 50, 600, 1000
NEW_ROWS, UNLABELLED_ROWS = 500, 10_000
INBOX_ROWS, ANSWERS = 100_000, 150
TRAFFIC_ROWS, SAMPLES = 1000, 20


def split_of(name, options):
    return load_split(name, options.data, options.dev)


def classifier(seed, **settings):
    return TextClassifier(random_state=seed, n_jobs=1, **settings)


def accuracy(model, test):
    return 100 * test.accuracy(model.predict(test.texts))


def names(options):
    start_table("Accuracy in percent with no labelled row", "Data", "names alone", "and unlabelled texts")
    for name in (*INTENTS, "bbc"):
        (train, test, _), seeds = split_of(name, options), range(options.seeds)
        labels = sorted(set(train.labels))
        alone = [accuracy(classifier(seed).fit([], None, descriptions=labels), test) for seed in seeds]
        scores = [accuracy(classifier(seed).fit(train.texts, None, descriptions=labels), test) for seed in seeds]
        print_row(name, mean_and_range(alone), mean_and_range(scores))


def unlabelled(options):
    start_table("Accuracy in percent with few labelled rows", "Data", "rows", "alone", "and unlabelled texts")
    for name, count in ("banking77", 300), ("hwu64", 300), ("sst2", 100), ("trec", 100), ("thucnews", 50):
        split, scores = split_of(name, options), []
        for seed in range(options.seeds):
            train, more = (
                split.sample(count, seed).train,
                split.sample(min(len(split.train.texts), UNLABELLED_ROWS), seed).train.texts,
            )
            models = classifier(seed).fit(*train), classifier(seed).fit(*train, unlabelled=more)
            scores.append([accuracy(model, split.test) for model in models])
        print_row(name, count, *map(mean_and_range, zip(*scores, strict=True)))


def suggested(train, seed):
    """Start from random rows, and add those that the last model suggests."""
    pool = random.Random(seed).sample(train.rows, len(train.texts))
    labelled, pool = pool[:FIRST_ROWS], pool[FIRST_ROWS:]
    while len(labelled) < SUGGESTED_ROWS:
        model = classifier(seed, validation_fraction=0).fit(*Examples.from_rows(labelled))
        chosen = set(model.suggest([text for text, _ in pool], ROUND_ROWS).tolist())
        labelled += [pool[row] for row in chosen]
        pool = [row for at, row in enumerate(pool) if at not in chosen]
    return Examples.from_rows(labelled)


def suggestions(options):
    columns = f"{SUGGESTED_ROWS} random", f"{SUGGESTED_ROWS} suggested", f"{RANDOM_ROWS:,} random"
    start_table("Accuracy in percent by the labelled rows", "Data", *columns)
    for name in INTENTS:
        split, scores = split_of(name, options), []
        for seed in range(options.seeds):
            few, many = (split.sample(count, seed).train for count in (SUGGESTED_ROWS, RANDOM_ROWS))
            sets = few, suggested(split.train, seed), many
            scores.append([accuracy(classifier(seed).fit(*rows), split.test) for rows in sets])
        print_row(name, *map(mean_and_range, zip(*scores, strict=True)))


def renaming(options):
    """A third of the labels get a new name, and another third are merged in twos."""
    columns = f"`rename`, {NEW_ROWS} new rows", "a warm start without it", "afresh, on all the rows"
    start_table("Accuracy in percent after a change of labels", "Data", *columns)
    for name in INTENTS:
        split, scores = split_of(name, options), []
        for seed in range(options.seeds):
            rows = random.Random(seed).sample(split.train.rows, len(split.train.texts))
            labels = random.Random(seed).sample(classes := sorted(set(split.train.labels)), len(classes))
            third = max(len(labels) // 6, 1) * 2
            rename = {label: f"new {label}" for label in labels[:third]}
            rename |= {label: f"group {at // 2}" for at, label in enumerate(labels[third : 2 * third])}
            new, everything, test = (
                Examples.from_rows((text, rename.get(label, label)) for text, label in part)
                for part in (rows[:NEW_ROWS], rows, split.test.rows)
            )
            old = classifier(seed, warm_start=True).fit(*Examples.from_rows(rows[NEW_ROWS:]))
            old.save(options.scratch / "old")
            unaware = load(options.scratch / "old").set_params(warm_start=True, n_jobs=1)
            models = old.fit(*new, rename=rename), unaware.fit(*new), classifier(seed).fit(*everything)
            scores.append([accuracy(model, test) for model in models])
        print_row(name, *map(mean_and_range, zip(*scores, strict=True)))


def alarms(options):
    """The traffic is rows that were set aside from the training file. The new topic is one class that was left out."""
    start_table(f"Samples of {TRAFFIC_ROWS:,} rows with an alarm, %", "Data", "unchanged", "a tenth from a new class")
    for name in (*INTENTS, "thucnews", "r8"):
        split, verdicts = load_split(name, options.data), ([], [])
        for seed in range(100 * options.dev, 100 * options.dev + options.seeds):
            chance = random.Random(seed)
            rows = chance.sample(split.train.rows, min(len(split.train.texts), 12_000))
            labels = [label for _, label in rows]
            new = chance.choice(sorted(label for label in set(labels) if labels.count(label) >= TRAFFIC_ROWS // 10))
            others, known = [text for text, label in rows if label == new], [row for row in rows if row[1] != new]
            traffic = [text for text, _ in known[: 2 * TRAFFIC_ROWS]]
            model = classifier(seed).fit(*Examples.from_rows(known[2 * TRAFFIC_ROWS :])).model_
            for _ in range(SAMPLES):
                for results, count in zip(verdicts, (0, TRAFFIC_ROWS // 10), strict=True):
                    sample = chance.sample(traffic, TRAFFIC_ROWS - count) + chance.sample(others, count)
                    results.append(drift(model, sample, Answerer(model), 1)["verdict"] == "drift")
        print_row(name, *(percent(fmean(results)) for results in verdicts))


def _post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))


def page(options):
    """Answer ten times a second, so that a model is being trained all the while."""
    columns = "Labelled already", "start, s", "first model, s", "median, ms", "95th percentile", "slowest"
    start_table(f"From an answer to the next text, on an inbox of {INBOX_ROWS:,}", *columns)
    rows, chance = load_split("banking77", options.data).train.rows, random.Random(0)
    truth = {f"{text} ({number})": label for number, (text, label) in enumerate(chance.choices(rows, k=INBOX_ROWS))}
    (options.scratch / "labels.txt").write_text("\n".join(sorted(set(truth.values()))))
    for known in 0, 3000:
        labels = [*list(truth.values())[:known], *[""] * (INBOX_ROWS - known)]
        pd.DataFrame({"text": list(truth), "label": labels}).to_csv(options.scratch / "inbox.csv", index=False)
        arguments = options.scratch / "inbox.csv", "-o", options.scratch / f"{known}.csv", "--port", 0
        arguments, started = (*arguments, "--descriptions", options.scratch / "labels.txt"), time.perf_counter()
        with python_server("-m", "convlet", "label", *arguments) as (url, _):
            waits, times = [time.perf_counter() - started], []
            while not _post(f"{url}progress", {})["progress"]["has_model"]:
                time.sleep(0.1)
            waits.append(time.perf_counter() - started)
            reply = _post(f"{url}show", {})
            for _ in range(ANSWERS):
                answer = {"id": reply["row"]["id"], "labels": [truth[reply["row"]["fields"][0][1]]]}
                reply, seconds = timed(partial(_post, f"{url}answer", answer))
                times.append(1000 * seconds)
                time.sleep(0.1)
        cells = (f"{each:.0f}" for each in np.percentile(times, [50, 95, 100]))
        print_row(f"{known:,}", *(f"{wait:.1f}" for wait in waits), *cells)


PARTS = {
    "names": names,
    "unlabelled": unlabelled,
    "suggestions": suggestions,
    "renaming": renaming,
    "alarms": alarms,
    "page": page,
}

if __name__ == "__main__":
    run_parts(PARTS, argument_parser(__doc__, PARTS, seeds=5, dev=True).parse_args())
