"""The public sets of relations are read by convlet's own readers. Their inputs are mentions."""

import random
from functools import cache
from pathlib import Path

from benchmarks.common.data_sets import Examples, Split, existing_path
from convlet.data.read.examples import DataFile
from convlet.data.table import ReadOptions
from convlet.text.mentions import bags_of, marked_texts

_FILES = {
    "semeval2010": ("TRAIN_FILE.TXT.gz", "TEST_FILE_FULL.TXT"),
    "sanwen": ("train.txt.gz", "test.txt"),
    "opennre_people_text": ("train_small.jsonl.gz", "val_small.jsonl"),
    "nyt10_subset": ("train.txt.gz", "test.txt.gz"),
    # Its training file is not among ours, so the larger of the other two stands in.
    "gids": ("test.tsv.gz", "dev.tsv"),
}


def _read(path):
    examples = DataFile(existing_path(path), ReadOptions(labelled=True)).examples(False)
    return Examples(examples.texts, examples.labels)


@cache
def load_relations(name, data, dev=False):
    """Return the training and test rows. With `dev`, a fifth of the training bags takes the test rows' place."""
    train, test = (_read(Path(data) / name / file) for file in _FILES[name])
    if not dev:
        return Split(train, test)
    bag_of_row = bags_of(train.texts, marked_texts(train.texts))
    bags, rows = sorted(set(bag_of_row)), list(zip(train.rows, bag_of_row, strict=True))
    validation_bags = set(random.Random(0).sample(bags, len(bags) // 5))
    return Split.from_rows(
        [row for row, bag in rows if bag not in validation_bags],
        [row for row, bag in rows if bag in validation_bags],
    )


def in_noisy_bags(examples, n_wrong):
    """Put each sentence in a bag of its own, with `n_wrong` random sentences that have other labels."""
    (mentions, labels), rng, rows = examples, random.Random(0), []
    for bag, (mention, label) in enumerate(examples.rows):
        planted = [mentions[row] for row in rng.sample(range(len(labels)), 20) if labels[row] != label][:n_wrong]
        rows += [(member._replace(bag=bag), label) for member in rng.sample([mention, *planted], 1 + n_wrong)]
    return Examples.from_rows(rows)


def as_tagged_texts(mentions):
    """Write each mention with <e1> and <e2> tags. Its head must come first."""
    return [
        f"{text[:a]}<e1>{text[a:b]}</e1>{text[b:c]}<e2>{text[c:d]}</e2>{text[d:]}"
        for text, (a, b), (c, d), _ in mentions
    ]
