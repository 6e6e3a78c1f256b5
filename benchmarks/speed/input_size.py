"""Measure what reading and writing a file add to prediction, and how time grows with the rows and their length."""

import csv
import random
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from benchmarks.common.commands import run_convlet
from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.timing import seconds
from convlet import TextClassifier


def resample(examples, n_rows):
    """Return a data frame of rows that are drawn with replacement."""
    return pd.DataFrame(random.Random(0).choices(examples.rows, k=n_rows), columns=["text", "label"])


def write_frame(frame, path):
    writers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
    writers.get(path.suffix, partial(frame.to_json, orient="records", lines=True))(path, index=False)
    return path


def files(options):
    folder = options.scratch
    columns = "list", "pandas", "polars", "Arrow", "CSV to CSV", "of that, starting", "its rate once started"
    start_table("A million test texts, on one thread: seconds", "Texts", *columns)
    for name in "banking77", "sst2", "waimai_10k":
        train, test, _ = load_split(name, options.data)
        model = TextClassifier(random_state=0).fit(*train).set_params(n_jobs=1)
        model.save(folder / "model")
        large, small = (write_frame(resample(test, size), folder / f"{size}.csv") for size in (1_000_000, 1))
        with large.open(newline="", encoding="utf-8") as file:
            texts = [row["text"] for row in csv.DictReader(file)]
        command = partial(run_convlet, "predict", folder / "model", "-o", folder / "out.csv", "--threads", 1)
        jobs = [partial(model.predict, column(texts)) for column in (list, pd.Series, pl.Series, pa.array)]
        jobs += partial(command, large), partial(command, small)
        in_memory, *_, total, start_up = times = np.median([list(map(seconds, jobs)) for _ in range(5)], axis=0)
        print_row(name, *(f"{figure:.2f}" for figure in (*times, in_memory / (total - start_up))))


def print_growth(name, size, job):
    """Time `job(size)` and `job(10 * size)`."""
    job(size // 10)
    small, large = (min(seconds(partial(job, factor * size)) for _ in range(2)) for factor in (1, 10))
    print_row(name, f"{size:,}", f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}x")


def growth(options):
    folder, train = options.scratch, load_split("banking77", options.data).train
    frames = {size: resample(train, size) for size in (1_000, 2_000, 10_000, 20_000, 100_000, 200_000)}
    prose = " ".join(train.texts) * 20

    def fit_rows(n_rows):
        TextClassifier(epochs=2).fit(*frames[n_rows].T.to_numpy())

    def fit_long_texts(length):
        TextClassifier(epochs=2).fit([prose[start * 997 :][:length] for start in range(200)], [0, 1] * 100)

    def call_on_prose(method, length):
        method([prose[:length]])

    def predict_file(suffix, n_rows):
        run_convlet("predict", folder / "model", "-o", folder / f"out{suffix}", folder / f"{n_rows}{suffix}")

    start_table("Ten times the input: seconds", "Job", "Size", "that size", "ten times", "ratio")
    print_growth("`fit` for two epochs, rows", 10_000, fit_rows)
    print_growth("the same on 200 texts, characters in each", 5_000, fit_long_texts)
    for network in "dcnn", "lstm", "recursive", "auto":
        model = TextClassifier(network, epochs=1).fit(*train)
        print_growth(f"`predict` with `{network}`, characters", 500_000, partial(call_on_prose, model.predict))
    print_growth("`explain` with `auto`, characters", 20_000, partial(call_on_prose, model.explain))
    model.save(folder / "model")
    for suffix in ".csv", ".jsonl", ".parquet", ".xlsx":
        for size in 2_000, 20_000, 200_000:
            write_frame(frames[size], folder / f"{size}{suffix}")
        print_growth(f"`convlet predict`, rows of {suffix}", 20_000, partial(predict_file, suffix))


def main():
    parts = {"files": files, "growth": growth}
    run_parts(parts, argument_parser(__doc__, parts).parse_args())


if __name__ == "__main__":
    main()
