"""Whether the asked precision holds, and whether off-topic texts are declined."""

import random
import warnings
from collections import defaultdict
from itertools import product

import numpy as np
from data_sets import Split, load
from report import arguments, print_row, spread, start_table

from convlet import ConvletWarning, TextClassifier

SETS = "banking77", "hwu64", "trec", "mr", "subj", "sst2", "waimai_10k", "thucnews", "r8", "github_issues"
SIZES = 300, 1000, 2500, 5000, 10_000
PRECISIONS = 0.9, 0.95, 0.99
SCENARIOS = "alarm", "audio", "calendar", "cooking", "datetime"


def with_copies(split, chance):
    """As many rows, made of a third of them: each also with a reference number, and quoted in a reply."""
    rows = split.train[: len(split.train) // 3]
    copies = [(f"{text} Ref {chance.randrange(10**6)}", label) for text, label in rows]
    replies = [(f"Any news since {chance.choice(['May', 'June', 'July'])}?\n> {text}", label) for text, label in rows]
    return Split.of(
        chance.sample(rows + copies + replies, 3 * len(rows)), zip(split.test_texts, split.test_labels, strict=True)
    )


def chosen(name, options):
    split = load(name, options.data)
    return split.development() if options.dev else split


def runs(options):
    """Each set at each size, with and without planted copies. Every run has a seed of its own."""
    splits = {name: chosen(name, options) for name in SETS}
    for seed, (name, size, copies) in enumerate(product(SETS, SIZES, (False, True)), options.seed):
        split = splits[name].sample(min(size, len(splits[name].train_texts)), seed)
        yield name, size, seed, with_copies(split, random.Random(seed)) if copies else split


def outcome(model, split, precision):
    """The share of the test rows that are answered, and the share of those that are right."""
    answers = model.predict(split.test_texts, precision)
    given = np.not_equal(answers, None)
    return given.mean(), (answers[given] == np.array(split.test_labels)[given]).mean() if given.any() else np.nan


def precision(options):
    found = defaultdict(list)
    for _, size, seed, split in runs(options):
        model = TextClassifier(random_state=seed, n_jobs=1).fit(split.train_texts, split.train_labels)
        for asked in PRECISIONS:
            found[asked].append((size, *outcome(model, split, asked)))
    columns = (
        "runs that answer",
        "of those, missed by over a point",
        "the worst, %",
        *(f"answered from {size:,} rows, %" for size in SIZES),
    )
    start_table(f"{len(found[asked])} runs", "TrainingOptions", *columns)
    missed = []
    for asked, own in found.items():
        sizes, answered, right = np.transpose(own)
        missed.append(right < asked - 0.01)
        coverage = (f"{100 * answered[sizes == size].mean():.0f}" for size in SIZES)
        print_row(asked, (answered > 0).sum(), missed[-1].sum(), f"{100 * np.nanmin(right):.1f}", *coverage)
    print(f"\n{(~np.any(missed, axis=0)).sum()} runs hold at all three precisions.")


def banking(options):
    split, questions, found = chosen("banking77", options), load("trec", options.data).test_texts, []
    for seed in range(options.seed, options.seed + 5):
        model = TextClassifier(random_state=seed, n_jobs=1).fit(split.train_texts, split.train_labels)
        found.append((*outcome(model, split, 0.95), np.not_equal(model.predict(questions, 0.95), None).mean()))
    start_table("Banking77 at 0.95, five seeds", "", "%")
    for name, values in zip(
        ("answered", "of that, right", "TREC's questions answered"), np.transpose(found), strict=True
    ):
        print_row(name, spread(100 * values))


def off_topic(options):
    whole, found = chosen("hwu64", options), []
    train = [(text, label) for text, label in whole.train if label.startswith(SCENARIOS)]
    test = list(zip(whole.test_texts, whole.test_labels, strict=True))
    others = [text for text, label in test if not label.startswith(SCENARIOS)]
    start_table(
        "hwu64's first five scenarios at 0.95, five seeds: %",
        "Labels",
        "in scope, answered",
        "of that, right",
        "off topic, answered",
    )
    for name, relabel in ("scenarios", lambda label: label.partition("_")[0]), ("intents", str):
        rows = ([(text, relabel(label)) for text, label in own if label.startswith(SCENARIOS)] for own in (train, test))
        split, found = Split.of(*rows), []
        for seed in range(options.seed, options.seed + 5):
            model = TextClassifier(random_state=seed, n_jobs=1).fit(split.train_texts, split.train_labels)
            found.append((*outcome(model, split, 0.95), np.not_equal(model.predict(others, 0.95), None).mean()))
        print_row(name, *(spread(100 * values) for values in np.transpose(found)))


def main():
    parts = {part.__name__: part for part in (precision, banking, off_topic)}
    parser = arguments(__doc__, list(parts))
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--dev", action="store_true", help="score on a fifth of the training rows, to choose settings")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvletWarning)
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
