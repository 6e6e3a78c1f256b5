"""Compare this checkout with an earlier one: the accuracy of `auto`, and the time of `fit` on one thread."""

import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.common.commands import CHECKOUT
from benchmarks.common.data_sets import OTHER_SETS, SENTENCE_SETS, load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.timing import timed

TIMED_SETS = "banking77", "mr", "waimai_10k", "thucnews"
TIMED_SIZES = 300, 1000, 2900, 3100, None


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
    """Yield a function of a split and a number of seeds. Its result has shape (seeds, version, accuracy or seconds)."""
    before, now = (ProcessPoolExecutor(1, get_context("spawn"), use_checkout, (path,)) for path in (earlier, CHECKOUT))
    with before, now:
        yield lambda split, seeds: np.array(
            [[pool.submit(fit_and_score, split, seed).result() for pool in (before, now)] for seed in range(seeds)]
        )


def accuracy(run, options):
    start_table("Accuracy, %", "Set", "earlier", "now", "earlier, 1,000 rows", "now, 1,000 rows")
    results = []
    for name in SENTENCE_SETS + OTHER_SETS:
        full = load_split(name, options.data)
        scores = np.ravel([run(split, options.seeds)[..., 0].mean(axis=0) for split in (full, full.sample(1000))])
        print_row(name, *(f"{score:.1f}" for score in scores))
        results.append(scores)
    print_row("**mean**", *(f"{score:.2f}" for score in np.mean(results, axis=0)))


def fit_time(run, options):
    sizes = (f"{size:,} rows" if size else "all rows" for size in TIMED_SIZES)
    start_table("The time of `fit` over the earlier one's, summed over the seeds", "Set", *sizes)
    totals = np.zeros((len(TIMED_SIZES), 2))
    for name in TIMED_SETS:
        full = load_split(name, options.data)
        run(full.sample(TIMED_SIZES[0]), 1)  # This loads the kernels and the vectors.
        times = [run(full.sample(size) if size else full, options.seeds)[..., 1].sum(axis=0) for size in TIMED_SIZES]
        print_row(name, *(f"{now / before:.2f}" for before, now in times))
        totals += times
    print_row("**together**", *(f"{now / before:.2f}" for before, now in totals))


def main():
    parts = {"accuracy": accuracy, "fit_time": fit_time}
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
