"""The papers' reruns share a command line, a journal of finished runs, and the form of their tables."""

import argparse
import json
import multiprocessing
import re
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

import convlet
from benchmarks.common.data_sets import Examples, load_split
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.task_sets import load_with_dev
from benchmarks.papers.mirrors import download
from convlet.support.cache import Journal, cache_folder
from convlet.support.threads import thread_count
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.text.pieces import Pieces
from convlet.vectors.files import write_vectors
from convlet.vectors.sources import sources_of

FOLDS = 10
CROSS_VALIDATED = "mr", "subj", "cr", "mpqa"


class Cell(NamedTuple):
    """One cell of a paper's table.

    Attributes:
        arguments: what the paper's `run` takes before the number of the fold or seed.
        published: the paper's figure, with a star if it could not be confirmed.
    """

    arguments: tuple
    runs: int
    published: str = ""


def _run_with_key(call):
    key, run, arguments = call
    return key, run(*arguments)


class Reproduction:
    """A paper's experiments, in which `run(reproduction, *cell.arguments, number)` gives one score.

    Each score is saved as its run ends, so a second call resumes.
    """

    def __init__(self, description, sets, run, arguments=None):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--data", type=Path, help="the folder of data sets. Default: download what is mirrored")
        parser.add_argument("--work", type=Path, default=cache_folder("papers"), help="where finished runs are kept")
        parser.add_argument("--vectors", default="en_core_web_lg", help="for the papers' recipes: any source")
        parser.add_argument("--runs", type=int, default=3, help="seeds, or folds out of ten, for each cell")
        parser.add_argument("--jobs", type=int, default=thread_count(None), help="runs at once, each on one thread")
        parser.add_argument("--only", default="", help="a regular expression for the rows to run. Default: all")
        options = parser.parse_args(arguments)
        self.runs, self.vectors, self._only = options.runs, options.vectors, options.only
        self._run, self._jobs, self._work = run, options.jobs, options.work
        self._work.mkdir(parents=True, exist_ok=True)
        self.data = options.data or download(sets, self._work / "data")
        self.has_trees = (self.data / "sst_trees").is_dir()
        if "sst1" in sets and not self.has_trees:
            print("SST's trees have no mirror, so SST is trained on its sentences and not, as published, on phrases.")

    def available_set(self, name):
        """Return the name of the set, or that of SST's sentences if its trees are missing."""
        return f"{name} sentences" if name in ("sst1", "sst2") and not self.has_trees else name

    def split(self, name, number):
        """Return the split for a run. Only a cross-validated set has a different one for each."""
        return _load(self.data, name, number % FOLDS if name in CROSS_VALIDATED else 0)

    def vectors_file(self, name, texts, source=None, fill_unknown=True):
        """Return a file with the vectors of all words in `texts`. The papers' vocabularies cover the test rows too.

        With `fill_unknown`, a word that the source lacks gets random numbers, as all do if the source is "random".
        """
        source = source or self.vectors
        path = self._work / f"{name} {Path(source).name} {fill_unknown}.vec"
        if not path.exists():
            alphabet = Alphabet.from_unicode()
            words = Corpus.from_texts(texts, alphabet).words
            if source == "random":
                vectors = np.zeros((len(words), 300))
            else:
                vectors = Pieces([each.table(words, alphabet) for each in sources_of(source)]).vectors_of(words)
            is_known = vectors.any(axis=1)
            bound = np.sqrt(3) * vectors[is_known].std() if is_known.any() else 0.25
            vectors[~is_known] = np.random.default_rng(0).uniform(-bound, bound, vectors[~is_known].shape)
            kept = np.flatnonzero(is_known | fill_unknown)
            write_vectors(path, [words[row] for row in kept], vectors[kept])
        return path

    def _key(self, cell, number):
        return json.dumps([convlet.__version__, self.vectors, cell.arguments, number])

    def scores(self, cells):
        """Return each cell's scores. All first runs come before any second one."""
        journal = Journal(self._work / "scores.jsonl")
        calls = [
            (self._key(cell, number), self._run, (self, *cell.arguments, number))
            for number in range(max((cell.runs for cell in cells), default=0))
            for cell in cells
            if number < cell.runs and self._key(cell, number) not in journal
        ]
        if calls:
            with multiprocessing.Pool(self._jobs) as pool:
                for key, score in pool.imap_unordered(_run_with_key, calls):
                    journal[key] = score
        return [[journal[self._key(cell, number)] for number in range(cell.runs)] for cell in cells]

    def print_table(self, title, columns, rows, with_mean=True):
        """Run and print `rows`, which maps a name to its cells, with None for a gap. Return each cell's mean."""
        rows = {name: cells for name, cells in rows.items() if re.search(self._only, name)}
        all_scores = iter(self.scores([cell for cells in rows.values() for cell in cells if cell]))
        start_table(title, *columns, *["mean"] * with_mean)
        means = {}
        for name, cells in rows.items():
            results = [(cell, cell and next(all_scores)) for cell in cells]
            means[name] = [cell and fmean(scores) for cell, scores in results]
            texts = [_format_cell(scores, cell.published) if cell else "" for cell, scores in results]
            print_row(name, *texts, *[_format_means(results)] * with_mean)
        return means


def _format_cell(scores, published):
    deviation = f" ±{stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{fmean(scores):.1f}{deviation}" + (f" ({published})".replace("*", "\\*") if published else "")


def _format_means(results):
    """Return our mean and the paper's, over the cells that the paper has."""
    pairs = [(fmean(scores), float(cell.published.strip("*"))) for cell, scores in results if cell and cell.published]
    return "{:.1f} ({:.1f})".format(*np.mean(pairs, axis=0)) if pairs else ""


@cache
def _load(data, name, fold):
    if name.startswith("sst"):
        return load_with_dev(name, data)
    split = load_split(name, data)
    if name not in CROSS_VALIDATED:
        return split
    return Examples.from_rows(split.test.rows + split.train.rows).fold(fold, FOLDS)  # They are already shuffled.


def all_texts(split):
    return [text for part in (split.train, split.dev, split.test) if part for text in part.texts]


def accuracy(estimator, split, seed):
    """Return the test accuracy in percent. Without validation rows, the estimator holds out some training rows."""
    return 100 * estimator.set_params(random_state=seed, n_jobs=1).fit(*split.train, dev=split.dev).score(*split.test)
