"""Measure calibration, the faithfulness of explanations, label audits and the accuracy of compressed models."""

import random
from functools import cache

import numpy as np
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import mean_and_range, percent, print_row, start_table
from benchmarks.peers.fasttext_classifier import FastText
from benchmarks.peers.svm import out_of_fold_probabilities
from convlet import TextClassifier
from convlet.analysis.assessment import Assessment

MODEL_BYTES = 1_000_000, 300_000


@cache
def trained(name, data, dev, network, seed):
    """Return a model and its split. Several parts share a model."""
    split = load_split(name, data, dev)
    return TextClassifier(network, random_state=seed, n_jobs=1).fit(*split.train), split


def confidence(options):
    questions, results = load_split("trec", options.data, options.dev).test.texts, []
    for seed in range(options.seeds):
        model, (_, test, _) = trained("banking77", options.data, options.dev, "auto", seed)
        tally = Assessment(model.model_, test.texts, [[label] for label in test.labels], 1).tally
        in_scope, off_topic = model.score_samples(test.texts), model.score_samples(questions)
        auroc = roc_auc_score([1] * len(in_scope) + [0] * len(off_topic), [*in_scope, *off_topic])
        results.append((tally.calibration_error(), auroc))
    calibration_errors, aurocs = np.transpose(results)
    start_table("Confidence on Banking77", "", "`auto`")
    print_row("calibration error", mean_and_range(calibration_errors, 3))
    print_row("AUROC of `score_samples` against TREC's questions", mean_and_range(aurocs, 3))


def log_odds(model, texts, labels):
    probabilities = model.predict_proba(texts)[np.arange(len(texts)), model.classes_.searchsorted(labels)]
    return logit(probabilities.clip(1e-12, 1 - 1e-12))


def without_phrases(explanation, words, rng):
    """Return the text without its top phrase, and without a random phrase of as many words."""
    top = max(explanation, key=lambda span: span.weight)
    n_words = sum(top.start <= word.start < top.end for word in words)
    first = rng.randrange(len(words) - n_words + 1)
    spans = (top.start, top.end), (words[first].start, words[first + n_words - 1].end)
    return [f"{explanation.text[:start]} {explanation.text[end:]}" for start, end in spans]


def explanations(options):
    title = "The fall in the label's log-odds when a phrase is deleted"
    start_table(title, "Texts", "Model", "top phrase", "random phrase")
    for name, network in ("banking77", "auto"), ("mr", "auto"), ("waimai_10k", "auto"), ("trec", "gru"):
        model, split = trained(name, options.data, options.dev, network, 0)
        by_phrase = list(filter(None, model.explain(split.test.texts[:1000])))
        texts = [explanation.text for explanation in by_phrase]
        labels = [explanation.label for explanation in by_phrase]
        by_word, rng = model.explain(texts, phrases=False), random.Random(0)
        shortened = [without_phrases(*pair, rng) for pair in zip(by_phrase, by_word, strict=True)]
        before = log_odds(model, texts, labels)
        falls = [np.mean(before - log_odds(model, column, labels)) for column in zip(*shortened, strict=True)]
        print_row(name, f"`{network}`", *(f"{fall:.2f}" for fall in falls))


def audit(options):
    texts, labels = load_split("banking77", options.data, options.dev).train
    classes, rng = sorted(set(labels)), random.Random(0)
    flipped = set(rng.sample(range(len(texts)), round(0.03 * len(texts))))
    for row in flipped:
        labels[row] = rng.choice([label for label in classes if label != labels[row]])
    findings = TextClassifier(random_state=0, n_jobs=1).audit(texts, labels)
    rankings = {
        "`audit`": [finding.row for finding in findings],
        "TF-IDF": out_of_fold_probabilities(texts, labels).argsort(),
    }
    start_table(f"{len(flipped)} of Banking77's labels flipped", "", "flips among as many top rows, %")
    for name, ranking in rankings.items():
        print_row(name, percent(len(flipped.intersection(ranking[: len(flipped)])) / len(flipped)))
    marked = {finding.row for finding in findings if finding.wrong}
    print(f"\n`audit` marks {len(marked)} rows as wrong, of which {len(marked & flipped)} are flips.")


def compression(options):
    start_table("Accuracy, %", "Set", "whole", "at 1 MB", "at 300 kB", "quantised fastText", "its size, MB")
    for name in "banking77", "waimai_10k", "mr":
        model, (train, test, _) = trained(name, options.data, options.dev, "auto", 0)
        scores = [model.score(*test), *(model.compress(size).score(*test) for size in MODEL_BYTES)]
        peer, path = FastText(*train, max_bytes=MODEL_BYTES[0]), options.scratch / "model.ftz"
        peer.model.save_model(str(path))
        scores.append(test.accuracy(peer.predict(test.texts)))
        print_row(name, *map(percent, scores), f"{path.stat().st_size / 1e6:.2f}")


def main():
    parts = {"confidence": confidence, "reasons": explanations, "audit": audit, "compression": compression}
    run_parts(parts, argument_parser(__doc__, parts, seeds=3, dev=True).parse_args())


if __name__ == "__main__":
    main()
