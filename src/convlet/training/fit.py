"""One training run, from checked rows to a model."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

import convlet
from convlet.errors import DataError
from convlet.metrics import evaluate
from convlet.networks import network_named
from convlet.ops.tables import stored_weights
from convlet.runtime import Model
from convlet.support.arrays import pack_strings, select_ragged
from convlet.tasks import MultiLabel, Targets
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.training.blend import NETWORK_ALONE, best_threshold, fit_blend, usual_blend
from convlet.training.holdout import held_out_rows
from convlet.training.linear import LinearTerm, features_for, fit_linear_term
from convlet.training.losses import loss_for
from convlet.training.options import Options
from convlet.training.schedule import Progress, Schedule
from convlet.training.trainer import Trainer, single_threaded_libraries

if TYPE_CHECKING:
    from convlet.training.job import Job


def fit(job: "Job", options: Options, progress: Progress) -> Model:
    with single_threaded_libraries():
        run = _Run(job, options)
        run.train(progress)
        model = run.model()
    progress(1.0)
    return model


class _Run:
    def __init__(self, job: "Job", options: Options) -> None:
        self._task, self._options, self._random = job.task, options, np.random.default_rng(options.seed)
        used = np.flatnonzero(job.weights)
        texts, self._weights = [job.texts[row] for row in used.tolist()], job.weights[used]
        targets = Targets(*select_ragged(*job.targets, used))
        classes = len(job.task.classes)
        self._targets = sparse.csr_array((np.ones(len(targets.places), bool), *targets), (len(texts), classes))

        # The rows that may be trained on, and of those, the ones to train on while others are held out.
        self._own = np.arange(len(texts)) < len(texts) - job.dev_rows
        held = ~self._own if job.dev_rows else held_out_rows(texts, targets, options.validation_fraction, self._random)
        self._held, self._first = np.flatnonzero(held), ~held
        self._held_labels = Targets(*select_ragged(*targets, self._held)).lists(job.task.classes)
        self._shares = self._targets.T @ (self._weights * self._own).astype(np.float64) / self._weights[self._own].sum()

        self._recipe, self._pieces = options.recipe(int(self._own.sum()))
        self._alphabet = Alphabet.from_unicode()
        self._corpus = Corpus.from_texts(texts, self._alphabet)
        if not self._corpus.lengths[self._own].any():
            raise DataError("Every text is empty. Check that the texts come from the right column.")
        words = min(len(self._corpus.words), self._recipe.max_words)
        self._network = network_named(options.model)(self._recipe, words, classes)
        self._loss = loss_for(job.task, self._targets, self._weights)
        self._trainer = Trainer(self._network, self._corpus, self._pieces, self._loss, options.threads, self._random)
        if isinstance(job.task, MultiLabel):  # Most labels are rare, and learning that first would waste epochs.
            self._trainer.weights["output.bias"][:] = job.task.scores_for(self._shares.clip(1e-4, 1 - 1e-4))
        self._features = features_for(self._corpus, words, classes) if self._recipe.ngrams else None
        self._linear: LinearTerm | None = None
        self._blend = usual_blend(job.task) if self._features else NETWORK_ALONE
        self._record: dict[str, Any] = {"convlet": convlet.__version__}
        # Kept so that `clone(load(path))` trains as this run did.
        fraction, weight = options.validation_fraction, job.class_weight
        asked = {"random_state": options.seed, "validation_fraction": fraction, "class_weight": weight}
        self._record["asked"] = options.settings | asked

    def _fit_linear_term(self, chosen: np.ndarray) -> None:
        if self._features:
            weights, threads = self._weights * chosen, self._options.threads
            self._linear = fit_linear_term(self._features, self._targets, weights, threads, self._random)

    def _held_out_scores(self) -> tuple[np.ndarray, np.ndarray]:
        network = self._trainer.scores(self._held)
        if not np.isfinite(network).all():
            raise self._trainer.divergence()
        return network, self._linear.scores(self._held) if self._linear else np.zeros_like(network)

    def _held_out_losses(self) -> np.ndarray:
        # Measured after rescaling, because growing confidence raises the raw loss long before accuracy falls.
        return fit_blend(*self._held_out_scores(), self._held, self._loss, usual_blend(self._task))[1]

    def _settle(self) -> float:
        """Let the held-out rows choose the blend and the threshold for the present weights. Return their score."""
        parts = self._held_out_scores()
        if self._linear:
            self._blend = fit_blend(*parts, self._held, self._loss, usual_blend(self._task))[0]
        scores = self._blend.scores(*parts)
        if isinstance(self._task, MultiLabel):
            self._task.threshold = best_threshold(scores, self._targets[self._held].toarray())
        result = evaluate(self._held_labels, self._task.label_lists(scores))
        several = isinstance(self._task, MultiLabel)
        metric, value = ("micro-F1", result.micro_f1) if several else ("accuracy", result.accuracy)
        self._record["held_out"] = {"metric": metric, "value": value, "rows": result.rows}
        return value

    def train(self, progress: Progress) -> None:
        progress(0.0)
        schedule, rows = Schedule(self._trainer, self._random, progress), np.flatnonzero(self._first)
        self._fit_linear_term(self._first)
        if not len(self._held):
            schedule.run_all(rows)
        elif self._recipe.stopping == "best":
            schedule.keep_best(rows, self._settle)
            self._settle()
        elif self._own.all():
            schedule.probe(rows, self._held_out_losses)
            self._settle()
            # The held-out rows have done their work. They count twice now, having missed the earlier epochs.
            schedule.finish(np.concatenate([rows, self._held, self._held]))
            self._fit_linear_term(self._own)
            rows = np.flatnonzero(self._own)
        else:
            schedule.probe(rows, self._held_out_losses)
            schedule.finish(rows)
            self._settle()
        self._record |= {"rows": len(rows), "epochs": schedule.epochs}

    def model(self) -> Model:
        weights = self._trainer.weights
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise self._trainer.divergence()
        arrays = stored_weights(self._network.parameters(), weights)
        arrays["output.weight"] *= self._blend.network
        arrays["output.bias"] = arrays["output.bias"] * self._blend.network + self._blend.shift
        arrays |= {"vocabulary": pack_strings(self._corpus.words[: self._network.words]), "class_shares": self._shares}
        arrays |= self._alphabet.to_arrays()
        arrays |= self._pieces.to_arrays() if self._pieces else {}
        arrays |= self._linear.arrays(self._blend.ngrams) if self._linear else {}
        header = {"model": self._options.model, "recipe": asdict(self._recipe), "task": self._task.to_json()}
        self._record["blend"] = self._blend._asdict()
        return Model(header | {"training": self._record}, arrays, fresh=True, n_jobs=self._options.threads)
