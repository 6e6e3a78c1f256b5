"""Measure records beside their columns joined into one text, and regression beside TF-IDF with ridge regression."""

import json
import urllib.request
from functools import partial
from statistics import fmean

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import f1_score, mean_absolute_error, root_mean_squared_error
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline, make_union

from benchmarks.common.commands import convlet_server, run_convlet
from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import mean_and_range, print_row, start_table
from benchmarks.common.timing import interleaved_medians, predict_one_by_one
from convlet import TextClassifier, TextRegressor

TIMED_CHARACTERS, FILE_CHARACTERS = 2_000_000, 100_000_000


def joined(frame):
    return pd.Series([" ".join(map(str, cells)) for cells in frame.itertuples(index=False)], name="text")


def github_issues(data, part):
    frame = pd.read_csv(data / f"github_issues/issues_{part}.csv.gz").fillna("")
    return frame[["repo", "title", "body"]], frame.label


def news_with_gaps(data):
    """A third of the titles are blank, and another third of the descriptions."""
    frame = pd.read_csv(data / "ag_news/test.csv.gz", names=["label", "title", "description"])
    gaps = np.random.default_rng(0).integers(3, size=len(frame))
    columns = {"title": frame.title.where(gaps != 0, ""), "description": frame.description.where(gaps != 1, "")}
    return pd.DataFrame(columns), frame.label


def short_tickets(data):
    """Each request of Banking77 is cut in two, and gets a channel and an amount at random."""
    texts, labels = load_split("banking77", data).train
    random, words = np.random.default_rng(0), [text.split() for text in texts]
    columns = {
        "subject": [" ".join(each[:4]) for each in words],
        "body": [" ".join(each[4:]) for each in words],
        "channel": random.choice(["mail", "phone", "web chat"], len(texts)),
        "amount": random.lognormal(3, 1, len(texts)).round(2),
    }
    return pd.DataFrame(columns), pd.Series(labels)


def accuracy(options):
    frame, labels = news_with_gaps(options.data)
    folds = StratifiedKFold(4, shuffle=True, random_state=0).split(frame, labels)
    splits = {
        "github_issues": [(*github_issues(options.data, "train"), *github_issues(options.data, "test"))],
        "ag_news": [(frame.iloc[a], labels.iloc[a], frame.iloc[b], labels.iloc[b]) for a, b in folds],
    }

    def score(form, seed, train, train_labels, test, test_labels):
        model = TextClassifier(random_state=seed).fit(form(train), train_labels)
        return 100 * f1_score(test_labels, model.predict(form(test)), average="macro")

    start_table("Macro-F1 in percent", "Data", "records", "joined into one text")
    for name, parts in splits.items():
        scores = (
            [fmean(score(form, seed, *part) for part in parts) for seed in range(options.seeds)]
            for form in (pd.DataFrame, joined)
        )
        print_row(name, *map(mean_and_range, scores))


def regression(options):
    train, test, _ = load_split("sst1", options.data)
    scores, true = np.array(train.labels, float), np.array(test.labels, float)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\S+")
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    ridge = partial(RidgeCV, alphas=(0.3, 0.5, 1, 2, 3, 5), cv=5, scoring="neg_mean_squared_error")
    models = {
        "`TextRegressor`": [TextRegressor(random_state=seed) for seed in range(options.seeds)],
        "TF-IDF of words and bigrams, ridge": [make_pipeline(words, ridge())],
        "the same with character n-grams": [make_pipeline(make_union(words, letters), ridge())],
    }
    start_table("SST-1 as a number from 0 to 4", "Model", "RMSE", "MAE")
    for name, runs in models.items():
        answers = [model.fit(train.texts, scores).predict(test.texts) for model in runs]
        errors = (
            fmean(error(true, each) for each in answers) for error in (root_mean_squared_error, mean_absolute_error)
        )
        print_row(name, *(f"{error:.3f}" for error in errors))


def _post(url, rows):
    urllib.request.urlopen(f"{url}predict", json.dumps({"texts": rows}).encode()).read()


def speed(options):
    sets = {"github_issues": partial(github_issues, part="train"), "ag_news": news_with_gaps, "tickets": short_tickets}
    columns = "Data", "characters", "a list", "pandas", "one row", "HTTP, 100 rows", "CSV to CSV"
    start_table("A record's time on one thread, as a multiple of its joined text's", *columns)
    for name, load in sets.items():
        (frame, labels), paths = load(options.data), [options.scratch / form for form in ("records", "joined")]
        models = [
            TextClassifier(random_state=0, validation_fraction=0).fit(rows, labels) for rows in (frame, joined(frame))
        ]
        length = joined(frame).str.len().mean()
        frame = frame.sample(round(TIMED_CHARACTERS / length), replace=True, random_state=0)
        frames = frame, joined(frame)
        lists = frame.to_dict("records"), frames[1].tolist()
        for model, rows, path in zip(models, frames, paths, strict=True):
            model.set_params(n_jobs=1).save(path)
            pd.concat([rows] * (FILE_CHARACTERS // TIMED_CHARACTERS)).to_csv(path.with_suffix(".csv"), index=False)

        def ratio(job, *arguments, rounds=15):
            times = interleaved_medians([partial(job, *each) for each in zip(*arguments, strict=True)], rounds)
            return f"{times[0] / times[1]:.2f}"

        def predict_file(path):
            run_convlet("predict", path, path.with_suffix(".csv"), "-o", options.scratch / "out.csv", "--threads", 1)

        ratios = [ratio(TextClassifier.predict, models, rows) for rows in (lists, frames)]
        ratios.append(ratio(predict_one_by_one, [model.predict for model in models], [rows[:500] for rows in lists]))
        with convlet_server(paths[0]) as (first, _), convlet_server(paths[1]) as (second, _):
            ratios.append(ratio(_post, (first, second), [rows[:100] for rows in lists], rounds=100))
        print_row(name, f"{length:,.0f}", *ratios, ratio(predict_file, paths, rounds=2))


PARTS = {"accuracy": accuracy, "regression": regression, "speed": speed}

if __name__ == "__main__":
    run_parts(PARTS, argument_parser(__doc__, PARTS, seeds=3).parse_args())
