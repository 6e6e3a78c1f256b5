"""Test scores of the other networks, of several labels per text, and of pairs."""

import random
from functools import cache

import numpy as np
from data_sets import columns, load
from peers import svm, thresholded_svm
from report import arguments, print_row, spread, start_table
from task_sets import WITHOUT_DEV_FILE, load_parts

from convlet import PairClassifier, PairRegressor, TextClassifier
from convlet.metrics import evaluate, pearson
from convlet.networks import NETWORKS

# Chosen on the dev rows.
RCNN = {"optimiser": "adam", "learning_rate": 0.003, "batch_size": 150, "dropout": 0.3, "input_dropout": 0.2}
RCNN |= {"hidden": 300, "epochs": 12}


def macro_f1(true, predicted):
    return evaluate(true, predicted).macro_f1


def accuracy(true, predicted):
    return np.mean(np.array(true) == predicted)


class Bench:
    def __init__(self, options):
        self.options, self.parts = options, cache(lambda name: load_parts(name, options.data))

    def score(self, name, estimator, metric=accuracy, digits=1, scale=100):
        """The mean over the seeds, with their range."""
        train, dev, test = self.parts(name)
        if name in WITHOUT_DEV_FILE and not self.options.dev:
            train = train[0] + dev[0], train[1] + dev[1]
        test, scores = dev if self.options.dev else test, []
        for seed in range(self.options.seeds):
            estimator.set_params(random_state=seed, n_jobs=1).fit(*train, dev=None if name in WITHOUT_DEV_FILE else dev)
            scores.append(scale * metric(test[1], estimator.predict(test[0])))
        return spread(scores, digits)

    def headlines(self):
        start_table("Chinese headlines: accuracy, %", "Model", "thucnews")
        print_row("`rcnn`, tuned", self.score("thucnews", TextClassifier("rcnn", **RCNN)))
        for model in "rcnn", "kim-non-static":
            print_row(f"`{model}`, defaults", self.score("thucnews", TextClassifier(model)))

    def emotions(self):
        start_table("Several labels: GoEmotions", "Model", "macro-F1")
        print_row("`auto`", self.score("goemotions", TextClassifier(), macro_f1, digits=3, scale=1))
        train, dev, test = self.parts("goemotions")
        texts, labels = dev if self.options.dev else test
        print_row("TF-IDF and SVM, tuned thresholds", f"{macro_f1(labels, thresholded_svm(train, dev, texts)):.3f}")

    def pairs(self):
        start_table("Pairs", "Task", "`auto`")
        print_row("SICK entailment, %", self.score("entailment", PairClassifier()))
        correlation = self.score("relatedness", PairRegressor(), lambda a, b: pearson(np.array(a), b), 3, scale=1)
        print_row("SICK relatedness, Pearson's r", correlation)
        print_row("MRPC, %", self.score("mrpc", PairClassifier()))

    def continuing(self):
        split = load("banking77", self.options.data)
        split = split.development() if self.options.dev else split
        rows, classes = random.Random(0).sample(split.train, len(split.train)), sorted(set(split.train_labels))
        new, half = set(random.Random(0).sample(classes, 7)), len(rows) // 2
        cases = {
            "7 new labels, with only their rows": [[row for row in rows if (row[1] in new) == side] for side in (0, 1)],
            "as many rows again": [rows[:half], rows[half:]],
            "200 more rows": [rows[:half], rows[half : half + 200]],
        }
        start_table("Going on from a model, on Banking77: accuracy, %, one seed", "New", "before", "after", "afresh")
        for name, (first, second) in cases.items():
            older, afresh = (TextClassifier(random_state=0, n_jobs=1, warm_start=True) for _ in range(2))
            steps = (older, first), (older, second), (afresh, first + second)
            scores = [model.fit(*columns(own)).score(split.test_texts, split.test_labels) for model, own in steps]
            print_row(name, *(f"{100 * score:.1f}" for score in scores))

    def defaults(self):
        sets = "mr", "trec", "waimai_10k", "banking77"
        splits = [load(name, self.options.data) for name in sets]
        splits = [(split.development() if self.options.dev else split).sample(3000) for split in splits]
        start_table("Every network with its defaults on 3,000 rows: accuracy, %, one seed", "Model", *sets)
        learners = {"TF-IDF and SVM": svm}
        learners |= {f"`{name}`": TextClassifier(name, random_state=0, n_jobs=1).fit for name in NETWORKS}
        for name, learn in learners.items():
            scores = (learn(s.train_texts, s.train_labels).score(s.test_texts, s.test_labels) for s in splits)
            print_row(name, *(f"{100 * score:.1f}" for score in scores))


def main():
    parser = arguments(__doc__, ["headlines", "emotions", "pairs", "continuing", "defaults"])
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to average")
    parser.add_argument("--dev", action="store_true", help="score on the dev rows, to choose settings")
    bench = Bench(parser.parse_args())
    for part in bench.options.only:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
