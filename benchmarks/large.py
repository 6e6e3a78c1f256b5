"""Files larger than memory, several processes, and Spark. It writes about 1.5 GB of temporary files."""

import csv
import os
import random
import sys
import tempfile
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from commands import cost_of, python
from data_sets import load
from peers import FastText, split
from report import arguments, print_row, spread, start_table
from timing import medians, seconds

import convlet
from convlet import TextClassifier
from convlet.cli import main as command

FASTTEXT = """
import sys, fasttext
fasttext.train_supervised(sys.argv[1], wordNgrams=2, lr=0.5, minCount=2, thread=2, verbose=0).save_model(sys.argv[2])
"""


def generated(rows, count):
    """Each text starts as one of the set's, ends as another of its class, and has a word that no other row has."""
    chance, by_class = random.Random(0), defaultdict(list)
    for text, label in rows.train:
        by_class[label].append(split(text).split())
    for number in range(count):
        label = chance.choice(rows.train_labels)
        first, second = chance.choices(by_class[label], k=2)
        yield " ".join([*first[: len(first) // 2], *second[len(second) // 2 :], f"x{number:x}"]), label


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(["text", "label"])
        csv.writer(file).writerows(rows)
    return path


def streaming(data, folder):
    rows = load("banking77", data)
    TextClassifier(random_state=0).fit(rows.train_texts, rows.train_labels).save(folder / "m")
    paths = [write(folder / f"{count}.csv", generated(rows, count)) for count in (10, 1_000_000, 10_000_000)]
    for name in "out.csv", "out.npy":  # The vectors alone would be 26 GB.
        (folder / name).symlink_to(os.devnull)
    columns = "seconds, 1 million", "10 million", "ratio", "GB, 1 million", "10 million", "ratio"
    start_table("Rows that each have a new word, on two threads", "Command", *columns)
    for name, *more in ("predict", "-o", folder / "out.csv"), ("embed", "-o", folder / "out.npy"), ("evaluate",):
        _, few, many = (cost_of("-m", "convlet", name, folder / "m", path, "--threads", 2, *more) for path in paths)
        cells = (f"{a:.2f} | {b:.2f} | {b / a:.2f}x" for a, b in zip(few, many, strict=True))
        print_row(f"`{name}`", *cells)


def training(data, folder):
    import fasttext

    rows, count = load("banking77", data), 5_000_000
    start_table("Training on five million generated rows, on two threads", "", "seconds", "GB", "accuracy, %")
    cost = cost_of("-m", "convlet", "train", write(folder / "a.csv", generated(rows, count)), "-o", folder / "m")
    score = convlet.load(folder / "m").score(rows.test_texts, rows.test_labels)
    print_row("`convlet train`", f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}", f"{100 * score:.1f}")
    with (folder / "a.txt").open("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {text}\n" for text, label in generated(rows, count))
    cost = cost_of("-c", FASTTEXT, folder / "a.txt", folder / "peer")
    answers = fasttext.load_model(str(folder / "peer")).predict(list(map(split, rows.test_texts)))[0]
    score = fmean(own[0] == f"__label__{label}" for own, label in zip(answers, rows.test_labels, strict=True))
    print_row("fastText, 5 epochs", f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}", f"{100 * score:.1f}")


def bounds(data, folder):
    """The limits are lowered until a real set meets them as five million rows would."""
    columns = "in memory", "through temporary files", "and the n-gram term on a fifth"
    start_table("Real rows by the way of a large file: accuracy, %", "Set", *columns)
    for name in "banking77", "thucnews":
        rows = load(name, data)
        path, scores = write(folder / "a.csv", rows.train), []
        for most_bytes, share in (10**9, 1), (10_000, 1), (10_000, 5):
            with (
                patch("convlet.support.spool.MOST_BYTES", most_bytes),
                patch("convlet.training.ngram_learner.MOST_ROWS", len(rows.train) // share),
            ):
                command(["train", str(path), "-o", str(folder / "m")])
            scores.append(convlet.load(folder / "m").score(rows.test_texts, rows.test_labels))
        print_row(name, *(f"{100 * score:.1f}" for score in scores))


def teams(data, folder):
    rows = load("banking77", data)
    start_table("Training on Banking77, three seeds", "Processes", "Threads in each", "seconds", "accuracy, %")
    train = "-m", "convlet", "train", data / "banking77/train.csv", "-o", folder / "m"
    for processes, threads in (1, 1), (1, 2), (2, 1):
        torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2
        words, times, scores = (*torchrun * (processes > 1), *train, "--threads", threads), [], []
        for seed in range(3):
            times.append(
                seconds(partial(python, *words, "--seed", seed, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}))
            )
            scores.append(100 * convlet.load(folder / "m").score(rows.test_texts, rows.test_labels))
        print_row(processes, threads, f"{sorted(times)[1]:.1f}", spread(scores))


@cache
def loaded_fasttext(path):
    import fasttext

    return fasttext.load_model(path)


def spark(data, folder):
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    import pandas as pd
    from pyspark.sql import SparkSession, functions

    from convlet.spark import with_predictions

    count, settings = 2_000_000, {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    start_table(
        "Two million rows in a local Spark session: rows/s", "Texts", "convlet", "fastText", "ratio", "no model"
    )
    for name in "banking77", "mr":
        rows, path = load(name, data), str(folder / name)
        model = TextClassifier(random_state=0).fit(rows.train_texts, rows.train_labels)
        FastText(rows.train_texts, rows.train_labels).model.save_model(path)
        drawn = pd.DataFrame({"text": rows.test_texts, "split": list(map(split, rows.test_texts))})
        for part in range(2):
            drawn.sample(count // 2, replace=True, random_state=part).to_parquet(folder / f"{name}-{part}.parquet")
        frame = session.read.parquet(*map(str, folder.glob(f"{name}-*.parquet")))

        def by_fasttext(texts: pd.Series, path=path) -> pd.DataFrame:
            from large import loaded_fasttext  # A module's own cache lasts as long as the worker.

            labels, shares = loaded_fasttext(path).predict(texts.tolist())
            return pd.DataFrame({"label": [own[0] for own in labels], "confidence": [own[0] for own in shares]})

        peer = functions.pandas_udf(lambda texts, run=by_fasttext: run(texts), "label string, confidence float")
        frames = (
            with_predictions(frame.select("text"), model),
            frame.select("split", peer("split")),
            frame.select("text", functions.arrow_udf(lambda texts: texts, "string")("text")),
        )
        ours, theirs, floor = medians([own.write.format("noop").mode("overwrite").save for own in frames], rounds=2)
        print_row(
            name, f"{count / ours:,.0f}", f"{count / theirs:,.0f}", f"{theirs / ours:.1f}x", f"{count / floor:,.0f}"
        )


def main():
    parts = {part.__name__: part for part in (streaming, training, bounds, teams, spark)}
    options = arguments(__doc__, list(parts)).parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options.data, Path(folder))


if __name__ == "__main__":
    main()
