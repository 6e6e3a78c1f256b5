"""These public sets come with validation rows, trees, several labels or pairs."""

import re
from functools import cache, partial
from pathlib import Path

from benchmarks.common.data_sets import Split, load_split, read_emotions, read_headlines, read_lines, read_text

WITHOUT_DEV_FILE = "trec", "mrpc"
_POLARITY = {"0": "neg", "1": "neg", "2": "neutral", "3": "pos", "4": "pos"}


def _largest_polar_phrases(tree):
    depth, start = 0, None
    for bracket in re.finditer(r"\(\d|\)", tree):
        if start is None and bracket[0] not in ("(2", ")"):
            depth, start = 0, bracket.start()
        depth += -1 if bracket[0] == ")" else 1
        if start is not None and not depth:
            yield tree[start : bracket.end()]
            start = None


def _read_trees(path, binary=False):
    """With two classes, neutral nodes get a label that is no class. Training keeps a neutral sentence's phrases."""
    trees = read_text(path).strip().split("\n")
    if binary:
        trees = [tree for tree in trees if tree[1] != "2" or path.name.startswith("train")]
        trees = [phrase for tree in trees for phrase in _largest_polar_phrases(tree)]
        trees = [re.sub(r"\((\d)", lambda node: f"({_POLARITY[node[1]]}", tree) for tree in trees]
    return [(tree, tree[1 : tree.index(" ")]) for tree in trees]


def _read_cells(path):
    return [line.split("\t") for line in read_text(path, "utf-8-sig").replace("\r", "").strip().split("\n")]


def _read_paraphrases(path):
    return [((row[3], row[4]), row[0]) for row in _read_cells(path)]


def _read_sick(path, column, convert):
    return [((row[1], row[2]), convert(row[column])) for row in _read_cells(path)[1:]]


_TREE_FILES = "train.txt.gz", "test.txt", "dev.txt"
_SICK_FILES = "SICK_train.txt", "SICK_test_annotated.txt", "SICK_trial.txt"
# Each set has its reader, its folder, and its files in the order of `Split`.
_SETS = {
    "sst1": (_read_trees, "sst_trees", _TREE_FILES),
    "sst2": (partial(_read_trees, binary=True), "sst_trees", _TREE_FILES),
    "sst1 sentences": (read_lines, "sst1", [f"stsa.fine.{part}" for part in Split._fields]),
    "sst2 sentences": (read_lines, "sst2", [f"stsa.binary.{part}" for part in Split._fields]),
    "thucnews": (read_headlines, "thucnews", ("train_part.txt.gz", "test.txt", "dev.txt")),
    "goemotions": (read_emotions, "goemotions", ("train.tsv.gz", "test.tsv", "dev.tsv")),
    "entailment": (partial(_read_sick, column=4, convert=str), "sick", _SICK_FILES),
    "relatedness": (partial(_read_sick, column=3, convert=float), "sick", _SICK_FILES),
    "mrpc": (_read_paraphrases, "mrpc", ("msr_paraphrase_train.txt.gz", "msr_paraphrase_test.txt")),
}


@cache
def load_with_dev(name, data):
    """Return a split with validation rows. A set in `WITHOUT_DEV_FILE` gives up a fifth of its training rows."""
    if name == "trec":
        split = load_split(name, data)
    else:
        read, folder, files = _SETS[name]
        split = Split.from_rows(*(read(Path(data) / folder / file) for file in files))
    if split.dev:
        return split
    development = split.development()
    return Split(development.train, split.test, dev=development.test)
