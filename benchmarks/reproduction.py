"""What the papers' reruns share: their command line, the runs that are already done, and the tables."""

import argparse
import json
import multiprocessing
import os
from functools import cache
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from data_sets import columns, load
from mirrors import download
from report import print_row, start_table
from task_sets import load_parts

import convlet
from convlet.support.cache import Journal, cache_folder
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.vectors.files import write_vectors
from convlet.vectors.sources import pieces_for

FOLDS = 10
CROSS_VALIDATED = "mr", "subj", "cr", "mpqa"


class Cell(NamedTuple):
    """`job` is what the paper's `run` takes, before the number of the fold or seed. A figure is a string, with a star
    if it could not be confirmed."""

    job: tuple
    runs: int
    published: str = ""


def _finished(call):
    run, key, arguments = call
    return key, run(*arguments)


class Reproduction:
    """`run(bench, *job, number)` gives one score. Each is written down as it ends, so a second call goes on."""

    def __init__(self, description, sets, run, arguments=None):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--data", type=Path, help="the folder of data sets. Default: download what is mirrored")
        parser.add_argument("--work", type=Path, default=cache_folder("papers"), help="where finished runs are kept")
        parser.add_argument("--vectors", default="en_core_web_lg", help="any source, such as Google News's .bin file")
        parser.add_argument("--runs", type=int, default=3, help="seeds, or folds out of ten, for each cell")
        parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at once, each on one thread")
        options = parser.parse_args(arguments)
        self.runs, self.vectors, self._jobs, self._work = options.runs, options.vectors, options.jobs, options.work
        self._work.mkdir(parents=True, exist_ok=True)
        self.data, self._run = options.data or download(sets, self._work / "data"), run
        self.has_trees = (self.data / "sst_trees").is_dir()
        if "sst1" in sets and not self.has_trees:
            print("SST's trees have no mirror, so SST is trained on its sentences and not, as published, on phrases.")

    def sst(self, name):
        return name if self.has_trees or not name.startswith("sst") or " " in name else f"{name} sentences"

    def parts(self, name, fold):
        """Training rows, dev rows or None, and test rows."""
        return _parts(self.data, name, fold % FOLDS if name in CROSS_VALIDATED else 0)

    def vectors_for(self, name, texts, source=None, fill=True):
        """A file with the vectors of all words in `texts`. The papers' vocabularies cover the test rows too.

        With `fill`, a word that the source lacks gets random numbers, as all do if the source is "random".
        """
        source = source or self.vectors
        path = self._work / f"{name} {Path(source).name} {fill}.vec"
        if not path.exists():
            words = Corpus.from_texts(texts, alphabet := Alphabet.from_unicode()).words
            vectors = (
                np.zeros((len(words), 300))
                if source == "random"
                else pieces_for(source, words, alphabet).vectors_of(words)
            )
            known = vectors.any(axis=1)
            spread = np.sqrt(3) * vectors[known].std() if known.any() else 0.25
            vectors[~known] = np.random.default_rng(0).uniform(-spread, spread, vectors[~known].shape)
            kept = np.flatnonzero(known | fill)
            write_vectors(path, [words[row] for row in kept], vectors[kept])
        return path

    def scores(self, cells):
        """Each cell's scores. All first runs come before any second one."""
        done = Journal(self._work / "scores.jsonl")

        def key(cell, number):
            return json.dumps([convlet.__version__, self.vectors, cell.job, number])

        wanted = [
            (cell, number) for number in range(max(c.runs for c in cells)) for cell in cells if number < cell.runs
        ]
        calls = [(self._run, key(*run), (self, *run[0].job, run[1])) for run in wanted if key(*run) not in done]
        if calls:
            with multiprocessing.Pool(self._jobs) as pool:
                for own, score in pool.imap_unordered(_finished, calls):
                    done[own] = score
        return [[done[key(cell, number)] for number in range(cell.runs)] for cell in cells]

    def table(self, title, heading, rows, with_mean=True):
        """`rows` maps a name to its cells, with None for a gap. Return each cell's mean."""
        flat = [cell for cells in rows.values() for cell in cells if cell]
        scores, means = iter(self.scores(flat)), {}
        start_table(title, *heading, *["mean"] * with_mean)
        for name, cells in rows.items():
            found = [(next(scores), cell.published) if cell else None for cell in cells]
            means[name], shown = (
                [own and fmean(own[0]) for own in found],
                [_shown(*own) if own else "" for own in found],
            )
            if with_mean:
                compared = [(fmean(own[0]), float(own[1].strip("*"))) for own in found if own and own[1]]
                shown.append("{:.1f} ({:.1f})".format(*np.mean(compared, axis=0)) if compared else "")
            print_row(name, *shown)
        return means


def _shown(scores, published):
    spread = f" ±{stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{fmean(scores):.1f}{spread}" + (f" ({published})".replace("*", "\\*") if published else "")


@cache
def _parts(data, name, fold):
    if name.startswith("sst"):
        return load_parts(name, data)
    split = load(name, data)
    test = split.test_texts, split.test_labels
    if name not in CROSS_VALIDATED:
        return columns(split.train), None, test
    rows = [*zip(*test, strict=True), *split.train]  # Already shuffled.
    return columns(row for at, row in enumerate(rows) if at % FOLDS != fold), None, columns(rows[fold::FOLDS])


def all_texts(parts):
    return [text for part in parts if part for text in part[0]]


def accuracy(estimator, parts, seed):
    """In percent. Without dev rows, the estimator holds out some training rows."""
    train, dev, test = parts
    return 100 * estimator.set_params(random_state=seed, n_jobs=1).fit(*train, dev=dev).score(*test)
