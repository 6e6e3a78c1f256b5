"""Test accuracy of `tune` beside untuned `auto` and fastText's autotune, with the same time and threads."""

import logging
import os
import tempfile
import time

from data_sets import load
from peers import FastText
from report import arguments, print_row, spread, start_table

from convlet import TextClassifier
from convlet.support.messages import as_typed

SETS = ["mr", "trec", "cr", "banking77", "waimai_10k"]


def main():
    parser = arguments(__doc__, SETS)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("convlet").setLevel(logging.INFO)
    start_table(
        "Accuracy, %", "Set", "fastText's autotune", "`auto`, three seeds", "`tune`", "trials", "seconds", "settings"
    )
    for name in options.only:
        split = load(name, options.data)
        train, test = (split.train_texts, split.train_labels), (split.test_texts, split.test_labels)
        plain = [100 * TextClassifier(random_state=seed, n_jobs=1).fit(*train).score(*test) for seed in range(3)]
        with tempfile.TemporaryDirectory() as folder:  # Or an earlier search would be resumed.
            os.environ["XDG_CACHE_HOME"] = folder
            started = time.perf_counter()
            model = TextClassifier(random_state=0, n_jobs=options.threads).tune(*train, minutes=options.minutes)
            seconds = time.perf_counter() - started
        answers = FastText(*train, tuning_seconds=round(60 * options.minutes), threads=options.threads).predict(test[0])
        theirs = 100 * sum(map(str.__eq__, answers, test[1])) / len(answers)
        trials = model.model_.header["training"]["tuning"]["trials"]
        kept = " ".join(f"`{name}={as_typed(value)}`" for name, value in model.best_params_.items()) or "the usual"
        print_row(
            name, f"{theirs:.1f}", spread(plain), f"{100 * model.score(*test):.1f}", trials, f"{seconds:.0f}", kept
        )


if __name__ == "__main__":
    main()
