"""The sets on which prediction is timed: few and many classes, clean and noisy texts, long ones, and other scripts."""

import random
from collections import defaultdict
from functools import partial
from itertools import product

from benchmarks.common.data_sets import Split, load_sib200, load_split
from benchmarks.common.task_sets import load_with_dev
from benchmarks.common.typos import with_typos


def _mistyped(name, data):
    split = load_split(name, data)
    return split._replace(test=split.test._replace(texts=with_typos(split.test.texts)))


def _merged_intents(data):
    """Return three sets of short requests and questions as one."""
    splits = {name: load_split(name, data) for name in ("banking77", "hwu64", "trec")}

    def rows(part):
        rows = [(text, f"{name}/{label}") for name, split in splits.items() for text, label in split[part].rows]
        return random.Random(0).sample(rows, len(rows))

    return Split.from_rows(rows(0), rows(1))


def _crossed_intents(data):
    """Make 1,001 classes, which no set at hand has: a text is one of 77 banking requests, then one of 13 others."""
    banking, other = load_split("banking77", data), load_split("hwu64", data)
    classes, chance = (
        list(product(sorted(set(banking.train.labels)), sorted(set(other.train.labels))[:13])),
        random.Random(0),
    )

    def rows(part, per_class):
        texts = defaultdict(list)
        for text, label in banking[part].rows + other[part].rows:
            texts[label].append(text)
        labels = chance.sample(classes * per_class, len(classes) * per_class)
        return [(" ".join(chance.choice(texts[half]) for half in label), "+".join(label)) for label in labels]

    return Split.from_rows(rows(0, 15), rows(1, 3))


ENGLISH_SETS = {
    "sst2": partial(load_split, "sst2"),
    "sst2-typos": partial(_mistyped, "sst2"),
    "mr": partial(load_split, "mr"),
    "trec": partial(load_split, "trec"),
    "goemotions": partial(load_split, "goemotions"),
    "goemotions-multi": partial(load_with_dev, "goemotions"),
    "hwu64": partial(load_split, "hwu64"),
    "banking77": partial(load_split, "banking77"),
    "intents147": _merged_intents,
    "intents1001": _crossed_intents,
    "bbc": partial(load_split, "bbc"),
    "github_issues": partial(load_split, "github_issues"),
}
PREDICTION_SETS = {
    **ENGLISH_SETS,
    "waimai_10k": partial(load_split, "waimai_10k"),
    "thucnews": partial(load_split, "thucnews"),
    **{name: partial(load_sib200, name) for name in ("deu_Latn", "rus_Cyrl", "arb_Arab", "hin_Deva")},
}
