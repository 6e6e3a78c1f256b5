"""This checkout against an earlier one: the accuracy of `auto`, and the time of `fit` on one thread."""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from data_sets import OTHER_SETS, SENTENCE_SETS, load
from report import arguments, print_row, start_table

TIMED_SETS = "banking77", "mr", "waimai_10k", "thucnews"
TIMED_SIZES = 300, 1000, 2900, 3100, None


def use_source(checkout):
    sys.path.insert(0, str(checkout / "src"))


def fitted(split, seed):
    """The accuracy in percent, and the seconds that `fit` took."""
    from convlet import TextClassifier  # Only now does the path lead to the right checkout.

    started = time.perf_counter()
    model = TextClassifier(random_state=seed, n_jobs=1).fit(split.train_texts, split.train_labels)
    seconds = time.perf_counter() - started
    return 100 * model.score(split.test_texts, split.test_labels), seconds


@contextmanager
def both_versions(earlier):
    """A function of a split and seeds, whose result has the shape (seeds, version, accuracy or seconds)."""
    checkouts = earlier, Path(__file__).parent.parent
    before, now = (ProcessPoolExecutor(1, get_context("spawn"), use_source, (path,)) for path in checkouts)
    with before, now:
        yield lambda split, seeds: np.array(
            [[pool.submit(fitted, split, seed).result() for pool in (before, now)] for seed in range(seeds)]
        )


def accuracy(run, options):
    start_table("Accuracy, %", "Set", "earlier", "now", "earlier, 1,000 rows", "now, 1,000 rows")
    found = []
    for name in SENTENCE_SETS + OTHER_SETS:
        whole = load(name, options.data)
        found.append(np.ravel([run(own, options.seeds)[..., 0].mean(axis=0) for own in (whole, whole.sample(1000))]))
        print_row(name, *(f"{score:.1f}" for score in found[-1]))
    print_row("**mean**", *(f"{score:.2f}" for score in np.mean(found, axis=0)))


def fit_time(run, options):
    sizes = (f"{size:,} rows" if size else "all rows" for size in TIMED_SIZES)
    start_table("The time of `fit` over the earlier one's, summed over the seeds", "Set", *sizes)
    totals = np.zeros((len(TIMED_SIZES), 2))
    for name in TIMED_SETS:
        whole = load(name, options.data)
        run(whole.sample(TIMED_SIZES[0]), 1)  # Loads the kernels and the vectors.
        times = [run(whole.sample(size) if size else whole, options.seeds)[..., 1].sum(axis=0) for size in TIMED_SIZES]
        print_row(name, *(f"{now / before:.2f}" for before, now in times))
        totals += times
    print_row("**together**", *(f"{now / before:.2f}" for before, now in totals))


def main():
    parts = {part.__name__: part for part in (accuracy, fit_time)}
    parser = arguments(__doc__, list(parts))
    parser.add_argument("--earlier", type=Path, required=True, help="the folder of the other checkout")
    parser.add_argument("--seeds", type=int, default=3, help="how many runs to average")
    options = parser.parse_args()
    if not (options.earlier / "src/convlet").is_dir():
        parser.error(f"{options.earlier} is not a checkout of convlet")
    with both_versions(options.earlier) as run:
        for name in options.only:
            parts[name](run, options)


if __name__ == "__main__":
    main()
