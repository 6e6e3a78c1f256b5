"""Compare this checkout with an earlier one: the accuracy of `auto`, and the time of Python calls and commands."""

import csv
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common.commands import CHECKOUT, run_convlet
from benchmarks.common.data_sets import OTHER_SETS, SENTENCE_SETS, load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.task_sets import load_with_dev
from benchmarks.common.timing import interleaved_medians, median_seconds, predict_one_by_one, timed

TIMED_SETS = "banking77", "mr", "waimai_10k", "thucnews"
TIMED_SIZES = 300, 1000, 2900, 3100, None
COMMAND_ROWS = 200_000
TIMED = {}  # In each worker, the job that it times for an estimator.


def use_checkout(checkout):
    """Make this worker import convlet from the checkout, in place of the one that is installed."""
    if "convlet" in sys.modules:
        raise RuntimeError("convlet was imported before the checkout was chosen, so one version would be run twice.")
    sys.path.insert(0, str(checkout / "src"))


def fit_and_score(split, seed):
    """Return the accuracy in percent, and the seconds that `fit` took."""
    from convlet import TextClassifier

    model, seconds = timed(lambda: TextClassifier(random_state=seed, n_jobs=1).fit(*split.train))
    return 100 * model.score(*split.test), seconds


@contextmanager
def both_versions(earlier):
    """Yield a function that calls a job with each of some arguments in both versions, giving shape (calls, 2, ...)."""
    before, now = (ProcessPoolExecutor(1, get_context("spawn"), use_checkout, (path,)) for path in (earlier, CHECKOUT))
    with before, now:
        yield lambda job, arguments: np.array(
            [[pool.submit(job, argument).result() for pool in (before, now)] for argument in arguments]
        )


def fits(run, split, seeds):
    """Return an array of shape (seeds, version, accuracy or seconds)."""
    return run(partial(fit_and_score, split), range(seeds))


def accuracy(run, options):
    start_table("Accuracy, %", "Set", "earlier", "now", "earlier, 1,000 rows", "now, 1,000 rows")
    results = []
    for name in SENTENCE_SETS + OTHER_SETS:
        full = load_split(name, options.data)
        scores = np.ravel([fits(run, split, options.seeds)[..., 0].mean(axis=0) for split in (full, full.sample(1000))])
        print_row(name, *(f"{score:.1f}" for score in scores))
        results.append(scores)
    print_row("**mean**", *(f"{score:.2f}" for score in np.mean(results, axis=0)))


def fit_time(run, options):
    sizes = (f"{size:,} rows" if size else "all rows" for size in TIMED_SIZES)
    start_table("The time of `fit` over the earlier one's, summed over the seeds", "Set", *sizes)
    totals = np.zeros((len(TIMED_SIZES), 2))
    for name in TIMED_SETS:
        full = load_split(name, options.data)
        fits(run, full.sample(TIMED_SIZES[0]), 1)  # This loads the kernels and the vectors.
        times = [
            fits(run, full.sample(size) if size else full, options.seeds)[..., 1].sum(axis=0) for size in TIMED_SIZES
        ]
        print_row(name, *(f"{now / before:.2f}" for before, now in times))
        totals += times
    print_row("**together**", *(f"{now / before:.2f}" for before, now in totals))


CALLS = {
    "`predict`": lambda model, texts: model.predict(texts),
    "`predict`, one text at a time": lambda model, texts: predict_one_by_one(model.predict, texts),
    "`predict` with a precision": lambda model, texts: model.predict(texts, precision=0.9),
    "`explain`": lambda model, texts: model.explain(texts),
}


@cache
def loaded(path):
    from convlet import load

    return load(path).set_params(n_jobs=1)


def microseconds_per_text(path, texts, call):
    return 1e6 * median_seconds(partial(CALLS[call], loaded(path), texts), 3) / len(texts)


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def prediction_time(run, options):
    """Both versions predict with the model that the earlier one trained."""
    start_table("Median times, on one thread but for `train`", "Set", "Job", "earlier", "now", "ratio")
    environments = [os.environ | {"PYTHONPATH": str(path / "src")} for path in (options.earlier, CHECKOUT)]
    for name in "banking77", "mr":
        split = load_split(name, options.data)
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            train, model = write_rows(folder / "train.csv", split.train.rows), folder / "model"
            test = write_rows(folder / "test.csv", random.Random(0).choices(split.test.rows, k=COMMAND_ROWS))
            run_convlet("train", train, "-o", model, env=environments[0])
            for call in CALLS:
                before, now = np.median(
                    run(partial(microseconds_per_text, model, split.test.texts), [call] * 9), axis=0
                )
                print_row(name, f"{call}, µs a text", f"{before:.2f}", f"{now:.2f}", f"{now / before:.2f}")
            predict = "predict", model, test, "-o", folder / "out.csv", "--threads", 1
            commands = {
                "train": ("train", train, "-o", folder / "new"),
                "predict": predict,
                "predict --precision --explain": (*predict, "--precision", 0.9, "--explain"),
                "evaluate": ("evaluate", model, test, "--threads", 1),
            }
            for command, words in commands.items():
                before, now = interleaved_medians([partial(run_convlet, *words, env=env) for env in environments], 3)
                print_row(name, f"`convlet {command}`, s", f"{before:.2f}", f"{now:.2f}", f"{now / before:.2f}")


def fit_and_time(estimator, train, rows):
    import convlet

    model = getattr(convlet, estimator)(epochs=2, random_state=0).fit(*train).set_params(n_jobs=1)
    TIMED[estimator] = partial(model.predict, rows)


def microseconds(estimator):
    return 1e6 * median_seconds(TIMED[estimator], 3) / len(TIMED[estimator].args[0])


def pairs_and_relations(run, options):
    """Each version trains its own model."""
    from benchmarks.common.relation_sets import as_tagged_texts, load_relations  # This imports convlet.

    start_table("`auto` on one thread, µs a row", "Set", "earlier", "now", "times as fast")
    relations = load_relations("semeval2010", options.data)
    cases = {name: ("PairClassifier", *load_with_dev(name, options.data)[:2]) for name in ("entailment", "mrpc")}
    cases["semeval2010"] = "RelationClassifier", relations.train, relations.test
    for name, (estimator, train, test) in cases.items():
        rows = as_tagged_texts(test.texts) if name == "semeval2010" else test.texts
        run(partial(fit_and_time, estimator, train), [rows])
        before, now = np.median(run(microseconds, [estimator] * 9), axis=0)
        print_row(name, f"{before:.1f}", f"{now:.1f}", f"{before / now:.1f}")


def first_use(_, options):
    """Time the demo's commands with an empty cache of kernels, in turn and then `predict` alone."""
    start_table("With nothing compiled, seconds", "Commands", "earlier", "now", "ratio")
    test = CHECKOUT / "examples/tickets-test.csv"

    def cold_seconds(checkout, model, demo):
        with TemporaryDirectory() as cache:
            variables = os.environ | {"PYTHONPATH": str(checkout / "src"), "NUMBA_CACHE_DIR": cache}
            commands = [("train", test.with_name("tickets-train.csv"), "-o", model), ("evaluate", model, test)] * demo
            commands.append(("predict", model, test))
            return sum(timed(partial(run_convlet, *words, env=variables))[1] for words in commands)

    with TemporaryDirectory() as folder:
        versions = (options.earlier, Path(folder, "earlier")), (CHECKOUT, Path(folder, "now"))
        for name, demo in ("`train`, `evaluate` and `predict`", True), ("`predict`", False):
            times = [[cold_seconds(*version, demo) for version in versions] for _ in range(options.seeds)]
            before, now = np.median(times, axis=0)
            print_row(name, f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}")


def main():
    parts = {"accuracy": accuracy, "fit_time": fit_time, "prediction_time": prediction_time}
    parts |= {"pairs_and_relations": pairs_and_relations, "first_use": first_use}
    parser = argument_parser(__doc__, parts, seeds=3)
    parser.add_argument("--earlier", type=Path, required=True, help="the folder of the other checkout")
    options = parser.parse_args()
    if not (options.earlier / "src/convlet").is_dir():
        parser.error(f"{options.earlier} is not a checkout of convlet")
    with both_versions(options.earlier) as run:
        for name in options.only:
            parts[name](run, options)


if __name__ == "__main__":
    main()
