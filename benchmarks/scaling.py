"""What reading and writing a file add to prediction, and how time grows with the rows and with their length."""

import csv
import random
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from commands import convlet
from data_sets import load
from report import arguments, print_row, start_table
from timing import medians, seconds

from convlet import TextClassifier


def drawn(split, rows):
    """The set's own texts, drawn at random as often as it takes."""
    return pd.DataFrame(random.Random(0).choices(split.train, k=rows), columns=["text", "label"])


def write(frame, path):
    writers = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
    writers.get(path.suffix, partial(frame.to_json, orient="records", lines=True))(path, index=False)
    return path


def files(data, folder):
    title = "A million rows, from CSV to CSV: seconds"
    start_table(title, "Texts", "Threads", "list", "command", "of that, starting", "rate", "rate once started")
    for name in "banking77", "mr", "waimai_10k", "goemotions":
        split = load(name, data)
        model = TextClassifier(random_state=0).fit(split.train_texts, split.train_labels)
        model.save(folder / "m")
        many, one = (write(drawn(split, rows), folder / f"{rows}.csv") for rows in (1_000_000, 1))
        with many.open(newline="", encoding="utf-8") as file:
            texts = [row["text"] for row in csv.DictReader(file)]
        for threads in 1, 2:
            command = partial(convlet, "predict", folder / "m", "-o", folder / "out.csv", "--threads", threads)
            jobs = (
                partial(model.set_params(n_jobs=threads).predict, texts),
                partial(command, many),
                partial(command, one),
            )
            own, whole, start = medians(jobs, rounds=3)
            rates = f"{own / whole:.2f}", f"{own / (whole - start):.2f}"
            print_row(name, threads, *(f"{time:.2f}" for time in (own, whole, start)), *rates)


def growth(data, folder):
    def row(name, size, job):
        job(size // 10)
        small, large = (min(seconds(partial(job, own)) for _ in range(2)) for own in (size, 10 * size))
        print_row(name, f"{size:,}", f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}x")

    split = load("banking77", data)
    start_table("Ten times the input: seconds", "Job", "Size", "that size", "ten times", "ratio")
    frames = {rows: drawn(split, rows) for rows in (1_000, 2_000, 10_000, 20_000, 100_000, 200_000)}
    row("`fit` for two epochs, rows", 10_000, lambda rows: TextClassifier(epochs=2).fit(*frames[rows].T.to_numpy()))
    prose = " ".join(split.train_texts) * 20

    def fit_long(length):
        texts = [prose[start * 997 :][:length] for start in range(200)]
        TextClassifier(epochs=2).fit(texts, [0, 1] * 100)

    row("the same on 200 texts, characters in each", 5_000, fit_long)
    for name in "dcnn", "lstm", "recursive", "auto":
        model = TextClassifier(name, epochs=1).fit(split.train_texts, split.train_labels)
        row(f"`predict` with `{name}`, characters", 500_000, lambda size, model=model: model.predict([prose[:size]]))
    for way, size in ("exact", 20_000), ("by occlusion", 250_000):
        row(f"`explain`, {way}, characters", size, lambda length: model.explain([prose[:length]]))
    model.save(folder / "m")
    for suffix in ".csv", ".jsonl", ".parquet", ".xlsx":
        paths = {rows: write(frames[rows], folder / f"{rows}{suffix}") for rows in (2_000, 20_000, 200_000)}
        command = partial(convlet, "predict", folder / "m", "-o", folder / f"out{suffix}")
        row(f"`convlet predict`, rows of {suffix}", 20_000, lambda rows, paths=paths, run=command: run(paths[rows]))


def main():
    parts = {"files": files, "growth": growth}
    options = arguments(__doc__, list(parts)).parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options.data, Path(folder))


if __name__ == "__main__":
    main()
