"""The public sets of relations, read by convlet's own readers. Each part is (mentions, labels)."""

import random
from functools import cache
from pathlib import Path

from data_sets import columns, found

from convlet.data.read.examples import DataFile
from convlet.data.table import ReadOptions
from convlet.text.mentions import bag_of

_FILES = {
    "semeval2010": ("TRAIN_FILE.TXT.gz", "TEST_FILE_FULL.TXT"),
    "sanwen": ("train.txt.gz", "test.txt"),
    "opennre_people_text": ("train_small.jsonl.gz", "val_small.jsonl"),
    "nyt10_subset": ("train.txt.gz", "test.txt.gz"),
    "gids": (
        "test.tsv.gz",
        "dev.tsv",
    ),  # Its training file is not among ours, so the larger of the other two stands in.
}


@cache
def load_relations(name, data, dev):
    """Training and test rows. With `dev`, the test rows are instead a fifth of the training bags."""
    files = (
        DataFile(found(Path(data) / name / file), ReadOptions(labelled=True)).examples(False) for file in _FILES[name]
    )
    train, test = ((examples.texts, examples.labels) for examples in files)
    if not dev:
        return train, test
    bags = sorted(set(map(bag_of, train[0])))
    held, rows = set(random.Random(0).sample(bags, len(bags) // 5)), list(zip(*train, strict=True))
    return tuple(columns(row for row in rows if (bag_of(row[0]) in held) == side) for side in (False, True))


def in_noisy_bags(mentions, labels, wrong):
    """Each sentence in a bag of its own, with so many random sentences of other labels that are given its label."""
    chance, rows = random.Random(0), []
    for bag, (mention, label) in enumerate(zip(mentions, labels, strict=True)):
        planted = [mentions[row] for row in chance.sample(range(len(labels)), 20) if labels[row] != label][:wrong]
        rows += [(each._replace(bag=bag), label) for each in chance.sample([mention, *planted], 1 + wrong)]
    return columns(rows)
