"""Measure files larger than memory, several processes, and Spark. This writes about 1.5 GB of temporary files."""

import os
import random
import statistics
import sys
from collections import defaultdict
from functools import partial
from unittest.mock import patch

import convlet
from benchmarks.common.commands import CHECKOUT, cost_of_python, run_python
from benchmarks.common.data_sets import load_split, write_csv
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import mean_and_range, percent, print_row, start_table
from benchmarks.common.timing import interleaved_medians, seconds
from benchmarks.peers.fasttext_classifier import FastText, load_fasttext, predict_labels
from benchmarks.peers.tokens import pretokenise, pretokenise_all
from convlet import TextClassifier
from convlet.cli import main as convlet_main

HEADER = "text", "label"
TRAIN_FASTTEXT = """
import sys, fasttext
fasttext.train_supervised(sys.argv[1], wordNgrams=2, lr=0.5, minCount=2, thread=2, verbose=0).save_model(sys.argv[2])
"""


def generate_rows(examples, n_rows):
    """Yield rows whose text starts as one example, ends as another of its class, and has a word of its own."""
    rng, by_class = random.Random(0), defaultdict(list)
    for text, label in examples.rows:
        by_class[label].append(pretokenise(text).split())
    for number in range(n_rows):
        label = rng.choice(examples.labels)
        first, second = rng.choices(by_class[label], k=2)
        yield " ".join([*first[: len(first) // 2], *second[len(second) // 2 :], f"x{number:x}"]), label


def streaming(options):
    folder, train = options.scratch, load_split("banking77", options.data).train
    TextClassifier(random_state=0).fit(*train).save(folder / "model")
    sizes = 10, 1_000_000, 10_000_000  # The first is a warm-up.
    paths = [write_csv(folder / f"{size}.csv", HEADER, generate_rows(train, size)) for size in sizes]
    for name in "out.csv", "out.npy":  # The vectors alone would be 26 GB.
        (folder / name).symlink_to(os.devnull)
    columns = "seconds, 1 million", "10 million", "ratio", "GB, 1 million", "10 million", "ratio"
    start_table("Rows that each have a new word, on two threads", "Command", *columns)
    for name, *output in ("predict", "-o", folder / "out.csv"), ("embed", "-o", folder / "out.npy"), ("evaluate",):
        command = "-m", "convlet", name, folder / "model"
        _, small, large = (cost_of_python(*command, path, "--threads", 2, *output) for path in paths)
        print_row(f"`{name}`", *(f"{a:.2f} | {b:.2f} | {b / a:.2f}x" for a, b in zip(small, large, strict=True)))


def training(options):
    folder, n_rows = options.scratch, 5_000_000
    train, test, _ = load_split("banking77", options.data)
    start_table("Training on five million generated rows, on two threads", "", "seconds", "GB", "accuracy, %")

    path = write_csv(folder / "train.csv", HEADER, generate_rows(train, n_rows))
    cost = cost_of_python("-m", "convlet", "train", path, "-o", folder / "model")
    score = convlet.load(folder / "model").score(*test)
    print_row("`convlet train`", f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}", percent(score))

    with (folder / "train.txt").open("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {text}\n" for text, label in generate_rows(train, n_rows))
    cost = cost_of_python("-c", TRAIN_FASTTEXT, folder / "train.txt", folder / "peer")
    score = test.accuracy(predict_labels(load_fasttext(folder / "peer"), test.texts))
    print_row("fastText, 5 epochs", f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}", percent(score))


def memory_limits(options):
    """Lower the limits until a real set meets them as five million rows would."""
    columns = "in memory", "through temporary files", "and the n-gram term on a fifth"
    start_table("Real rows by the way of a large file: accuracy, %", "Set", *columns)
    model_path = options.scratch / "model"
    for name in "banking77", "thucnews":
        train, test, _ = load_split(name, options.data)
        path, scores = write_csv(options.scratch / "train.csv", HEADER, train.rows), []
        n_rows = len(train.texts)
        for max_bytes, max_ngram_rows in (10**9, n_rows), (10_000, n_rows), (10_000, n_rows // 5):
            with (
                patch("convlet.support.spool.MAX_BYTES", max_bytes),
                patch("convlet.training.ngram_learner.MAX_ROWS", max_ngram_rows),
            ):
                convlet_main(["train", str(path), "-o", str(model_path)])
            scores.append(convlet.load(model_path).score(*test))
        print_row(name, *map(percent, scores))


def distributed(options):
    test, model_path = load_split("banking77", options.data).test, options.scratch / "model"
    train = "-m", "convlet", "train", options.data / "banking77/train.csv", "-o", model_path
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    start_table("Training on Banking77, three seeds", "Processes", "Threads in each", "seconds", "accuracy, %")
    for processes, threads in (1, 1), (1, 2), (2, 1):
        launcher, times, scores = torchrun if processes > 1 else (), [], []
        for seed in range(3):
            arguments = *launcher, *train, "--threads", threads, "--seed", seed
            times.append(seconds(partial(run_python, *arguments, env=environment)))
            scores.append(100 * convlet.load(model_path).score(*test))
        print_row(processes, threads, f"{statistics.median(times):.1f}", mean_and_range(scores))


def spark(options):
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    # Spark's workers import `load_fasttext`, so that its cache lasts as long as they do.
    os.environ["PYTHONPATH"] = os.pathsep.join([str(CHECKOUT), os.environ.get("PYTHONPATH", "")])
    import pandas as pd
    from pyspark.sql import SparkSession, functions

    from convlet.spark import with_predictions

    def fasttext_udf(path):
        def predict(texts):
            labels, probabilities = load_fasttext(path).predict(texts.tolist())
            return pd.DataFrame({"label": [top[0] for top in labels], "confidence": [top[0] for top in probabilities]})

        return functions.pandas_udf(predict, "label string, confidence float")

    folder, n_rows = options.scratch, 2_000_000
    settings = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    columns = "Texts", "convlet", "fastText", "ratio", "no model"
    start_table("Two million rows in a local Spark session: rows/s", *columns)
    for name in "banking77", "mr":
        train, test, _ = load_split(name, options.data)
        model = TextClassifier(random_state=0).fit(*train)
        FastText(*train).model.save_model(str(folder / name))
        texts = pd.DataFrame({"text": test.texts, "pretokenised": pretokenise_all(test.texts)})
        for part in range(2):
            texts.sample(n_rows // 2, replace=True, random_state=part).to_parquet(folder / f"{name}-{part}.parquet")
        frame = session.read.parquet(*map(str, folder.glob(f"{name}-*.parquet")))
        queries = (
            with_predictions(frame.select("text"), model),
            frame.select("pretokenised", fasttext_udf(folder / name)("pretokenised")),
            frame.select("text", functions.arrow_udf(lambda texts: texts, "string")("text")),
        )
        jobs = [query.write.format("noop").mode("overwrite").save for query in queries]
        ours, theirs, no_model = (n_rows / time for time in interleaved_medians(jobs, rounds=2))
        print_row(name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x", f"{no_model:,.0f}")


def main():
    parts = {"streaming": streaming, "training": training, "bounds": memory_limits}
    parts |= {"teams": distributed, "spark": spark}
    run_parts(parts, argument_parser(__doc__, parts).parse_args())


if __name__ == "__main__":
    main()
