"""The public sets that come with dev rows, trees, several labels or pairs. Each part is (inputs, labels)."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from data_sets import Split, columns, load, read_lines, read_text

_BINARY = {"0": "neg", "1": "neg", "2": "neutral", "3": "pos", "4": "pos"}


class Parts(NamedTuple):
    train: tuple[list, list]
    dev: tuple[list, list]
    test: tuple[list, list]


def _largest_polar_phrases(tree):
    depth, start = 0, None
    for bracket in re.finditer(r"\(\d|\)", tree):
        if start is None and bracket[0] not in ("(2", ")"):
            depth, start = 0, bracket.start()
        depth += -1 if bracket[0] == ")" else 1
        if start is not None and not depth:
            yield tree[start : bracket.end()]
            start = None


def _trees(path, binary):
    """For two classes, neutral nodes get a label that is no class. Training keeps a neutral sentence's phrases."""
    trees = read_text(path).strip().split("\n")
    if binary:
        trees = [tree for tree in trees if tree[1] != "2" or path.name.startswith("train")]
        trees = [phrase for tree in trees for phrase in _largest_polar_phrases(tree)]
        trees = [re.sub(r"\((\d)", lambda node: f"({_BINARY[node[1]]}", tree) for tree in trees]
    return [(tree, tree[1 : tree.index(" ")]) for tree in trees]


def _emotions(path):
    return [(row[0], row[1].split(",")) for row in csv.reader(io.StringIO(read_text(path)), delimiter="\t")]


def _cells(path):
    return [line.split("\t") for line in read_text(path, "utf-8-sig").replace("\r", "").strip().split("\n")]


def _with_dev(split):
    """For a set without dev rows: a fifth of its training rows. Its final run trains on those too."""
    development = split.development()
    parts = development.train, zip(development.test_texts, development.test_labels, strict=True)
    return Parts(*map(columns, parts), (split.test_texts, split.test_labels))


WITHOUT_DEV_FILE = "trec", "mrpc"


def load_parts(name, data):
    data = Path(data)
    if name == "trec":
        return _with_dev(load(name, data))
    if name.endswith("sentences"):
        folder, grades = ("sst1", "fine") if name.startswith("sst1") else ("sst2", "binary")
        return Parts(*(columns(read_lines(data / folder / f"stsa.{grades}.{part}", " ")) for part in Parts._fields))
    if name == "mrpc":
        files = (data / f"mrpc/msr_paraphrase_{part}" for part in ("train.txt.gz", "test.txt"))
        return _with_dev(Split.of(*([((row[3], row[4]), row[0]) for row in _cells(file)] for file in files)))
    trees, sick = (
        ("train.txt.gz", "dev.txt", "test.txt"),
        ("SICK_train.txt", "SICK_trial.txt", "SICK_test_annotated.txt"),
    )
    read, folder, files = {
        "sst1": (lambda path: _trees(path, binary=False), "sst_trees", trees),
        "sst2": (lambda path: _trees(path, binary=True), "sst_trees", trees),
        "thucnews": (
            lambda path: read_lines(path, "\t", text=0, label=1),
            "thucnews",
            ("train_part.txt.gz", "dev.txt", "test.txt"),
        ),
        "goemotions": (_emotions, "goemotions", ("train.tsv.gz", "dev.tsv", "test.tsv")),
        "entailment": (lambda path: [((row[1], row[2]), row[4]) for row in _cells(path)[1:]], "sick", sick),
        "relatedness": (lambda path: [((row[1], row[2]), float(row[3])) for row in _cells(path)[1:]], "sick", sick),
    }[name]
    return Parts(*(columns(read(data / folder / file)) for file in files))
