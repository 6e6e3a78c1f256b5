"""Measure the test accuracy of `tune` beside untuned `auto` and fastText's autotune, with equal time and threads."""

import logging
import os
import tempfile
from functools import partial

from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import mean_and_range, percent, print_row, start_table
from benchmarks.common.timing import timed
from benchmarks.peers.fasttext_classifier import FastText
from convlet import TextClassifier
from convlet.support.messages import as_typed


def compare(name, options):
    train, test, _ = load_split(name, options.data)
    untuned = [100 * TextClassifier(random_state=seed, n_jobs=1).fit(*train).score(*test) for seed in range(3)]
    model = TextClassifier(random_state=0, n_jobs=options.threads)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder  # Otherwise an earlier search would be resumed.
        model, seconds = timed(partial(model.tune, *train, minutes=options.minutes))
    peer = FastText(*train, tuning_seconds=round(60 * options.minutes), threads=options.threads)
    scores = percent(test.accuracy(peer.predict(test.texts))), mean_and_range(untuned), percent(model.score(*test))
    trials = model.model_.record.tuning["trials"]
    settings = " ".join(f"`{setting}={as_typed(value)}`" for setting, value in model.best_params_.items())
    print_row(name, *scores, trials, f"{seconds:.0f}", settings or "the defaults")


def main():
    parser = argument_parser(__doc__, ["mr", "trec", "cr", "banking77", "waimai_10k"])
    parser.add_argument("--minutes", type=float, default=1, help="the time for each search")
    parser.add_argument("--threads", type=int, default=1, help="the threads for each search")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("convlet").setLevel(logging.INFO)
    columns = "fastText's autotune", "`auto`, three seeds", "`tune`", "trials", "seconds", "settings"
    start_table("Accuracy, %", "Set", *columns)
    for name in options.only:
        compare(name, options)


if __name__ == "__main__":
    main()
