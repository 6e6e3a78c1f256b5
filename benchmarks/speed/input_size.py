"""Measure what reading and writing a file add to prediction, and how time grows with the rows and their length."""

import csv
import random
from functools import partial

import pandas as pd

from benchmarks.common.commands import run_convlet
from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.timing import interleaved_medians, seconds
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
    columns = "Texts", "Threads", "list", "command", "of that, starting", "rate", "rate once started"
    start_table("A million rows, from CSV to CSV: seconds", *columns)
    for name in "banking77", "mr", "waimai_10k", "goemotions":
        train = load_split(name, options.data).train
        model = TextClassifier(random_state=0).fit(*train)
        model.save(folder / "model")
        large, small = (write_frame(resample(train, size), folder / f"{size}.csv") for size in (1_000_000, 1))
        with large.open(newline="", encoding="utf-8") as file:
            texts = [row["text"] for row in csv.DictReader(file)]
        for threads in 1, 2:
            model.set_params(n_jobs=threads)
            command = partial(run_convlet, "predict", folder / "model", "-o", folder / "out.csv", "--threads", threads)
            jobs = partial(model.predict, texts), partial(command, large), partial(command, small)
            in_memory, total, start_up = interleaved_medians(jobs, rounds=3)
            figures = in_memory, total, start_up, in_memory / total, in_memory / (total - start_up)
            print_row(name, threads, *(f"{figure:.2f}" for figure in figures))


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
