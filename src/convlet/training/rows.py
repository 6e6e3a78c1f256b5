"""The rows of one run: the job's own, a treebank's phrases, another model's lessons, and which of them are held out."""

from itertools import chain, compress, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from convlet.networks import build
from convlet.support.arrays import first_occurrences
from convlet.tasks import SingleLabel, Targets
from convlet.tasks.bags import number_bags
from convlet.text.duplicates import find_duplicates
from convlet.text.inputs import Inputs
from convlet.text.stored import stored
from convlet.text.trees import Tree, is_treebank
from convlet.training.privacy import sources_of
from convlet.training.splits import few_of_each

if TYPE_CHECKING:
    from convlet.training.job import Job


class Rows:
    """Rows without weight are left out.

    Attributes:
        texts: one for each row, two in turn, or those from `bags[row]` to `bags[row + 1]`.
        own_texts: how many of those are the job's training texts, which come first.
        own: a mask of the rows that may be trained on, which are all but the user's own held-out rows.
        first: a mask of those to train on while others are held out.
        held: the numbers of the rows to score.
        groups: for each of the job's rows, the first of its duplicates.
        parents: for each row, the job's row that it is or is made from, or -1.
        sources: for each text, as in `Corpus`.
        matrix, soft: each row's classes. They differ only for lessons, where `soft` has the other model's doubts.
        shares: each class's share of the job's training rows.
        reversed: how many rows are the reversed negatives of `MentionRows`.
    """

    reversed = 0

    def __init__(self, job: "Job", random: np.random.Generator) -> None:
        options, recipe, used = job.options, job.options.recipe(len(job.weights)), np.flatnonzero(job.weights)
        layout = build(options.model, options.kind, recipe).layout
        texts, trees, step = job.texts, list[Tree](), layout.inputs_per_row
        self.is_treebank = not layout.entities and is_treebank(islice(texts, len(texts) - step * job.dev_rows))
        if self.is_treebank or layout.trees:
            trees = Inputs(options.kind, self.is_treebank, layout.trees, recipe.tokens, job.task.classes).trees_of(
                texts
            )
            texts = [tree.text for tree in trees]
        self.texts = texts if job.weights.all() else stored(compress(texts, job.weights.repeat(step)))
        self.targets, self.weights, self._classes = job.targets.select(used), job.weights[used], len(job.task.classes)

        self.own = np.arange(len(used)) < len(used) - job.dev_rows
        self.own_texts = step * int(self.own.sum())
        held, self.groups = np.isin(used, job.split(random)[1]), job.groups()
        self.sources = sources_of(job.duplicates())
        self.bags: np.ndarray | None = None
        if recipe.bags:
            held = held[self._gather_bags([job.bags[row] for row in used.tolist()])]
        self.held, self.first, self.groups = np.flatnonzero(held), ~held, first_occurrences(self.groups)
        self.matrix = self._matrix(self.targets)
        self.shares = self.matrix.T @ (self.weights * self.own).astype(np.float64) / self.weights[self.own].sum()
        sentences, self.parents = len(self.own), np.arange(len(self.own))
        if self.is_treebank and recipe.phrases != "none" and step == 1 and isinstance(job.task, SingleLabel):
            self._add_phrases([trees[row] for row in used], job)
            if recipe.phrases == "by-length":
                sizes = np.sqrt([len(text.split()) for text in self.texts])
                self.weights = (self.weights * sizes / sizes.mean()).astype(np.float32)
        self.phrases, self.lessons, self.soft = len(self.own) - sentences, 0, self.matrix
        if lessons := job.lessons:
            self.lessons = len(lessons.answers.offsets) - 1
            self.soft = self._matrix(self.targets.followed_by(lessons.shares))
            self._add(lessons.texts, lessons.answers, np.ones(self.lessons), np.full(self.lessons, -1))
            if lessons.originals:
                start = len(self.sources) - len(lessons.texts)
                own = sources_of(find_duplicates(lessons.texts[: lessons.originals]))
                self.sources[start : start + lessons.originals] = start + own

    def for_calibration(self, rows: np.ndarray) -> np.ndarray:
        """Those of some held-out rows that count. A user's own may be copies of training rows, and those do not."""
        rows = rows[self.own[self.groups[rows]] == self.own[rows]]
        return rows[few_of_each(self.groups[rows])]

    def _add(self, texts: list[str], targets: Targets, weights: np.ndarray, parents: np.ndarray) -> None:
        """Add rows that go where their `parents` go. One with the parent -1 is always trained on."""
        own, first = (np.where(parents < 0, True, mask[parents]) for mask in (self.own, self.first))
        self.parents = np.append(self.parents, parents)
        self.sources = np.append(self.sources, np.full(len(texts), -1))
        self.texts, self.targets = stored(chain(self.texts, texts)), self.targets.followed_by(targets)
        self.weights, self.matrix = np.append(self.weights, weights.astype(np.float32)), self._matrix(self.targets)
        self.own = np.append(self.own, own)
        self.first = np.append(self.first, first)

    def _gather_bags(self, keys: list[Any]) -> np.ndarray:
        """Make one row of the sentences that share a bag and a label. Return each such row's first sentence."""
        bags, order, self.bags = number_bags(
            list(zip(keys, self.targets.places.tolist(), self.own.tolist(), strict=True))
        )
        firsts = order[self.bags[:-1]]
        self.sources, self.groups = self.sources[order], self.groups[firsts]
        self.texts, self.targets, self.own = (
            [self.texts[row] for row in order],
            self.targets.select(firsts),
            self.own[firsts],
        )
        self.weights = (np.bincount(bags, self.weights) / np.diff(self.bags)).astype(np.float32)
        return firsts

    def _matrix(self, targets: Targets) -> sparse.csr_array:
        places, offsets, amounts = targets
        amounts = np.ones(len(places), bool) if amounts is None else amounts
        return sparse.csr_array((amounts, places, offsets), (len(offsets) - 1, self._classes))

    def _add_phrases(self, trees: list[Tree], job: "Job") -> None:
        """Each distinct phrase whose label is a class becomes a row, which is held back if its sentence is."""
        places = {str(label): place for place, label in enumerate(job.task.classes.tolist())}
        own_places = self.targets.places
        # Unless the roots agree with the rows' labels, the brackets hold something else, such as parts of speech.
        if any(places.get(tree.nodes[-1][0]) != own_places[row] for row, tree in enumerate(trees) if tree.nodes):
            return
        seen = {(" ".join(tree.text.split()), place) for tree, place in zip(trees, own_places.tolist(), strict=True)}
        found, texts = [], []
        for row in [*np.flatnonzero(self.first).tolist(), *np.flatnonzero(self.own & ~self.first).tolist()]:
            for label, start, end in trees[row].nodes[:-1]:
                phrase, place = trees[row].text[start:end], places.get(label)
                if (
                    place is not None
                    and job.class_weights[place]
                    and (key := (" ".join(phrase.split()), place)) not in seen
                ):
                    seen.add(key)
                    found.append((row, place))
                    texts.append(phrase)
        rows, labels = np.array(found, np.int64).reshape(-1, 2).T
        weights = self.weights[rows] * job.class_weights[labels] / job.class_weights[own_places[rows]]
        self._add(texts, Targets(labels, np.arange(len(rows) + 1)), weights, rows)
