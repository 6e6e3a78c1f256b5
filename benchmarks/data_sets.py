"""The public data sets, each as fixed training and test rows. They are read plainly, without convlet's readers."""

import csv
import gzip
import io
import random
import tarfile
from dataclasses import dataclass
from pathlib import Path

SENTENCE_SETS = ["mr", "subj", "cr", "mpqa", "trec", "sst2", "sst1", "banking77"]
OTHER_SETS = ["waimai_10k", "chnsenticorp_htl", "thucnews", "r8", "bbc"]


def columns(rows):
    return tuple(map(list, zip(*rows, strict=True)))


@dataclass
class Split:
    train_texts: list[str]
    train_labels: list[str]
    test_texts: list[str]
    test_labels: list[str]

    @staticmethod
    def of(train, test):
        return Split(*columns(train), *columns(test))

    @property
    def train(self):
        return list(zip(self.train_texts, self.train_labels, strict=True))

    def sample(self, rows, seed=0):
        """The same test rows, and a fixed random sample of the training rows."""
        return Split.of(
            random.Random(seed).sample(self.train, rows), zip(self.test_texts, self.test_labels, strict=True)
        )

    def development(self):
        """A split of the training rows alone, for choosing settings."""
        return _four_to_one(self.train)


def found(path):
    """The mirrors have the gzipped files unzipped."""
    return path if path.exists() or path.suffix != ".gz" else path.with_suffix("")


def read_text(path, encoding="utf-8"):
    data = (path := found(path)).read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode(encoding)


def read_lines(path, separator, encoding="utf-8", text=1, label=0):
    rows = (line.split(separator, 1) for line in read_text(path, encoding).split("\n") if line)
    return [(row[text], row[label]) for row in rows if len(row) == 2]


def _table(path, text, label):
    csv.field_size_limit(10**7)
    return [(row[text], row[label]) for row in csv.DictReader(io.StringIO(read_text(path), newline=""))]


def _emotions(path):
    """GoEmotions is used for its texts, so each keeps only its first label."""
    return [(row[0], row[1].split(",")[0]) for row in csv.reader(io.StringIO(read_text(path)), delimiter="\t")]


def _articles(path):
    with tarfile.open(path) as archive:
        files = sorted((member for member in archive if member.name.endswith(".txt")), key=lambda member: member.name)
        rows = [
            (archive.extractfile(file).read().decode(errors="replace"), Path(file.name).parent.name) for file in files
        ]
    return list(dict(rows).items())  # Some articles appear twice.


def _four_to_one(rows):
    rows = random.Random(0).sample(rows, len(rows))
    return Split.of(rows[len(rows) // 5 :], rows[: len(rows) // 5])


def load(name, data):
    """A set with no test file of its own is split 80/20 at random, with a fixed seed."""
    folder = Path(data) / name
    read, *files = {
        "mr": (lambda path: read_lines(path, " ", "latin-1"), "rt-polarity.all.gz"),
        "subj": (lambda path: read_lines(path, " ", "latin-1"), "subj.all.gz"),
        "cr": (lambda path: read_lines(path, " "), "custrev.all"),
        "mpqa": (lambda path: read_lines(path, " "), "mpqa.all"),
        "trec": (lambda path: read_lines(path, " ", "latin-1"), "TREC.train.all", "TREC.test.all"),
        "sst2": (lambda path: read_lines(path, " "), "stsa.binary.train", "stsa.binary.test"),
        "sst1": (lambda path: read_lines(path, " "), "stsa.fine.train", "stsa.fine.test"),
        "banking77": (lambda path: _table(path, "text", "category"), "train.csv", "test.csv"),
        "waimai_10k": (lambda path: _table(path, "review", "label"), "waimai_10k.csv"),
        "chnsenticorp_htl": (lambda path: _table(path, "review", "label"), "ChnSentiCorp_htl_all.csv.gz"),
        "thucnews": (lambda path: read_lines(path, "\t", text=0, label=1), "train_part.txt.gz", "test.txt"),
        "r8": (lambda path: read_lines(path, "\t"), "train.txt.gz", "test.txt.gz"),
        "hwu64": (lambda path: _table(path, "text", "intent"), "train.csv.gz", "test.csv.gz"),
        "github_issues": (lambda path: _table(path, "body", "label"), "issues_train.csv.gz", "issues_test.csv.gz"),
        "bbc": (_articles, "bbc.tar.gz"),
        "goemotions": (_emotions, "train.tsv.gz", "test.tsv"),
    }[name]
    parts = [read(folder / file) for file in files]
    return Split.of(*parts) if len(parts) == 2 else _four_to_one(parts[0])
