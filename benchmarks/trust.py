"""Confidence, reasons, audits and small files."""

import random
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from data_sets import load
from peers import FastText, out_of_fold_probabilities
from report import arguments, print_row, spread, start_table
from sklearn.metrics import roc_auc_score

from convlet import TextClassifier
from convlet.analysis.assessment import Assessment

SIZE = 1_000_000


def log_odds(model, texts, labels):
    shares = model.predict_proba(texts)[np.arange(len(texts)), model.classes_.searchsorted(labels)].clip(
        1e-12, 1 - 1e-12
    )
    return np.log(shares / (1 - shares))


class Bench:
    def __init__(self, options):
        self.options, self.split, self.model = options, cache(self.split), cache(self.model)

    def split(self, name):
        split = load(name, self.options.data)
        return split.development() if self.options.dev else split

    def model(self, name, seed=0, network="auto"):
        split = self.split(name)
        return TextClassifier(network, random_state=seed, n_jobs=1).fit(split.train_texts, split.train_labels)

    def confidence(self):
        split, trec, runs = self.split("banking77"), self.split("trec"), []
        for seed in range(self.options.seeds):
            model = self.model("banking77", seed)
            found = Assessment(model.model_, split.test_texts, [[label] for label in split.test_labels], 1).tally
            own, other = (model.score_samples(texts) for texts in (split.test_texts, trec.test_texts))
            area = roc_auc_score([1] * len(own) + [0] * len(other), [*own, *other])
            runs.append((found.calibration_error(), area))
        start_table("Confidence on Banking77", "", "`auto`")
        names = "calibration error", "AUROC of `score_samples` against TREC's questions"
        for name, values in zip(names, np.transpose(runs), strict=True):
            print_row(name, spread(values, 3))

    def reasons(self):
        start_table(
            "The fall in the label's log-odds when a phrase is deleted", "Texts", "Model", "top phrase", "random phrase"
        )
        for name, network in ("banking77", "auto"), ("mr", "auto"), ("waimai_10k", "auto"), ("trec", "gru"):
            model, texts, chance = self.model(name, 0, network), self.split(name).test_texts[:1000], random.Random(0)
            explained, cuts = [own for own in model.explain(texts) if own], ([], [])
            for own, words in zip(
                explained, model.explain([own.text for own in explained], phrases=False), strict=True
            ):
                start, end, _ = max(own, key=lambda span: span.weight)
                size = sum(start <= word.start < end for word in words)
                first = chance.randrange(len(words) - size + 1)  # As many tokens, from anywhere.
                for cut, (a, b) in zip(
                    cuts, ((start, end), (words[first].start, words[first + size - 1].end)), strict=True
                ):
                    cut.append(f"{own.text[:a]} {own.text[b:]}")
            labels = [own.label for own in explained]
            whole = log_odds(model, [own.text for own in explained], labels)
            print_row(name, f"`{network}`", *(f"{np.mean(whole - log_odds(model, cut, labels)):.2f}" for cut in cuts))

    def audit(self):
        split, chance = self.split("banking77"), random.Random(0)
        texts, labels, classes = split.train_texts, list(split.train_labels), sorted(set(split.train_labels))
        flipped = set(chance.sample(range(len(texts)), round(0.03 * len(texts))))
        for row in flipped:
            labels[row] = chance.choice([label for label in classes if label != labels[row]])
        findings = TextClassifier(random_state=0, n_jobs=1).audit(texts, labels)
        orders = {
            "`audit`": [finding.row for finding in findings],
            "TF-IDF": out_of_fold_probabilities(texts, labels).argsort(),
        }
        start_table(f"{len(flipped)} of Banking77's labels flipped", "", "flips among as many top rows, %")
        for name, order in orders.items():
            print_row(name, f"{100 * len(flipped.intersection(order[: len(flipped)])) / len(flipped):.1f}")
        marked = {finding.row for finding in findings if finding.wrong}
        print(f"\n`audit` marks {len(marked)} rows as wrong, of which {len(marked & flipped)} are flips.")

    def compression(self):
        start_table("Accuracy, %", "Set", "whole", "at 1 MB", "at 300 kB", "quantised fastText", "its size, MB")
        for name in "banking77", "waimai_10k", "mr":
            split, model = self.split(name), self.model(name)
            scores = [
                own.score(split.test_texts, split.test_labels) for own in (model, *map(model.compress, (SIZE, 300_000)))
            ]
            with tempfile.TemporaryDirectory() as folder:
                peer = FastText(split.train_texts, split.train_labels, size=SIZE)
                peer.model.save_model(str(path := Path(folder, "model.ftz")))
                theirs = np.mean(np.array(peer.predict(split.test_texts)) == split.test_labels)
                print_row(
                    name, *(f"{100 * score:.1f}" for score in (*scores, theirs)), f"{path.stat().st_size / 1e6:.2f}"
                )


def main():
    parser = arguments(__doc__, ["confidence", "reasons", "audit", "compression"])
    parser.add_argument("--seeds", type=int, default=3, help="how many runs the confidence is averaged over")
    parser.add_argument("--dev", action="store_true", help="score on a fifth of the training rows, to choose settings")
    bench = Bench(parser.parse_args())
    for part in bench.options.only:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
