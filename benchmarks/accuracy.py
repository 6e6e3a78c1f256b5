"""Test accuracy of `auto` with its defaults, beside fastText and a TF-IDF SVM."""

import numpy as np
from data_sets import OTHER_SETS, SENTENCE_SETS, load
from peers import FastText, svm
from report import arguments, print_row, start_table

from convlet import TextClassifier

SAMPLE_ROWS = 1000


def measure(split, seeds):
    """Percent right: fastText, the SVM, and convlet's mean over the seeds."""

    def accuracy(model):
        return 100 * np.mean(np.array(model.predict(split.test_texts)) == np.array(split.test_labels))

    rows = split.train_texts, split.train_labels
    ours = [accuracy(TextClassifier(random_state=seed).fit(*rows)) for seed in range(seeds)]
    return accuracy(FastText(*rows)), accuracy(svm(*rows)), np.mean(ours)


def show(name, *results):
    cells = [[f"{fast:.1f}", f"{linear:.1f}", f"{ours:.1f}", f"{ours - linear:+.1f}"] for fast, linear, ours in results]
    print_row(name, *(cell for group in cells for cell in group))


def main():
    parser = arguments(__doc__, SENTENCE_SETS + OTHER_SETS)
    parser.add_argument("--seeds", type=int, default=1, help="how many runs of convlet to average")
    parser.add_argument("--dev", action="store_true", help="score on a fifth of the training rows, to choose settings")
    options = parser.parse_args()

    columns = "fastText", "SVM", "convlet", "over SVM"
    start_table("Accuracy, %", "Set", *columns, *(f"{column}, {SAMPLE_ROWS:,} rows" for column in columns))
    results = {}
    for name in options.only:
        split = load(name, options.data).development() if options.dev else load(name, options.data)
        results[name] = measure(split, options.seeds), measure(split.sample(SAMPLE_ROWS), options.seeds)
        show(name, *results[name])
    if set(SENTENCE_SETS) <= set(results):
        show("**mean of the first eight**", *np.mean([results[name] for name in SENTENCE_SETS], axis=0))
    show("**mean of all**", *np.mean(list(results.values()), axis=0))


if __name__ == "__main__":
    main()
