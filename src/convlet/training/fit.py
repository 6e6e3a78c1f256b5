"""One training run, from checked rows to a model."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import convlet
from convlet.errors import DataError
from convlet.model import Model
from convlet.model.typicality import Typicality
from convlet.networks import Network, build, network_named
from convlet.ops.fused.tables import stored_weights
from convlet.support.arrays import pack_strings
from convlet.support.cache import digest_of
from convlet.tasks import MultiLabel, Regression, SingleLabel
from convlet.tasks.abstention import Calibration
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.text.mentions import EDGES, last_words
from convlet.text.pieces import Pieces
from convlet.text.reader import Layout, Reader
from convlet.training import privacy
from convlet.training.blend import NETWORK_ALONE, Blend, usual_blend
from convlet.training.calibration import Validation
from convlet.training.devices import training_on
from convlet.training.loop.bag_selector import Selector
from convlet.training.loop.checkpoint import Checkpoint
from convlet.training.loop.cpu import KernelTrainer
from convlet.training.loop.distributed import Team
from convlet.training.loop.schedule import Schedule
from convlet.training.loop.trainer import Course, Trainer, library_threads
from convlet.training.losses import Loss
from convlet.training.mention_rows import MentionRows
from convlet.training.ngram_learner import NgramLearner
from convlet.training.older_model import carry_weights, places_of, shares_with_older
from convlet.training.options import Options
from convlet.training.progress import Progress, progress_between
from convlet.training.rows import Rows
from convlet.training.run_calibration import calibrate_run
from convlet.training.splits import CALIBRATION_FOLDS, folds_of
from convlet.training.verdict import verdict_on
from convlet.vectors.coverage import coverage_of
from convlet.vectors.reduction import at_length, reduced
from convlet.vectors.sources import pieces_for
from convlet.vectors.wordnet import hypernyms_for

if TYPE_CHECKING:
    from convlet.training.job import Job

# The temperature is fitted on models that have trained less than the final one, whose logits are larger.
_LOGIT_SCALE_AFTER_FINISHING, _LOGIT_SCALE_AFTER_FOLDS = 0.95, 0.84
_FOLD_EPOCH_FRACTION = 0.85  # The last epochs add little, and the folds are most of a small fit's time.


def fit(job: "Job", progress: Progress, say: Callable[[str], None], checkpoint: Checkpoint | None) -> Model:
    options = job.options
    # The CPU's dropout does not use torch's generator, which other threads' fits may be sharing.
    with library_threads(1), nullcontext() if options.device == "cpu" else training_on(options.device, options.seed):
        run = _Run(job, say)
        run.train(progress, checkpoint)
        model = options.team.from_leader(run.model)
    progress(1.0)
    return model


def _trainer_for(course: Course, weights: dict[str, np.ndarray], options: Options) -> Trainer:
    if options.device == "cpu":
        return KernelTrainer(course, weights, options)
    from convlet.training.loop.gpu import GpuTrainer

    return GpuTrainer(course, weights, options)


class _Run:
    def __init__(self, job: "Job", say: Callable[[str], None]) -> None:
        self._task, self._options, self._say, self._watch = job.task, job.options, say, job.watch
        options, classes, older = job.options, len(job.task.classes), job.options.older
        self._random = np.random.default_rng(options.seed)
        self._record: dict[str, Any] = {"convlet": convlet.__version__} | job.record
        # Kept so that `clone(load(path))` trains as this run did.
        fraction, weight = options.validation_fraction, job.class_weight
        asked = {"random_state": options.seed, "validation_fraction": fraction, "class_weight": weight}
        self._record["asked"] = (
            options.settings | asked | ({} if job.asked_negative is None else {"negative": job.asked_negative})
        )

        self._rows = rows = (MentionRows if options.kind == "relation" else Rows)(job, self._random)
        if rows.phrases:
            say(f"The trees give {rows.phrases:,} labelled phrases to learn from as well.")
        self._recipe = options.recipe(int(rows.own.sum()))
        self._alphabet = Alphabet.from_unicode().splitting(self._recipe.tokens)
        if self._recipe.markers:
            self._alphabet = self._alphabet.with_singles(EDGES)
        self._alphabet = older.alphabet if older else self._alphabet
        corpus = Corpus.from_texts(rows.texts, self._alphabet, older.words if older else (), self._recipe.max_words)
        if not corpus.offsets[rows.own_texts]:
            raise DataError("Every text is empty. Check that the texts come from the right column.")
        corpus = replace(corpus, sources=rows.sources)
        is_shared = privacy.shared_words(corpus, set(older.words if older else ()))
        self._pieces = older.pieces if older else None
        if not older and self._recipe.vectors != "random":
            self._pieces = self._load_vectors(corpus, privacy.without_rare_numbers(corpus.words, is_shared))
        corpus = privacy.with_kept_words_first(corpus, is_shared, self._pieces)
        layout, most = build(options.model, options.kind, self._recipe).layout, self._recipe.max_words
        self._hypernyms = older.reader.hypernyms if older else None
        if layout.hypernyms and not older:
            self._hypernyms = hypernyms_for(last_words(rows.texts, self._alphabet))
        with_known = replace(corpus, ngrams=older.arrays["ngram_keys"]) if older else corpus
        arranged = with_known.arranged(rows.texts, self._alphabet, self._pieces, layout, most, self._hypernyms)
        self._corpus = privacy.with_numbers_by_shape(replace(arranged, bags=rows.bags))
        self._words = arranged.words[: corpus.kept][:most]
        self._network = build(
            options.model, options.kind, self._recipe, len(self._words) + len(arranged.ngrams), classes
        )
        self._network.check_size()

        self._loss, self._negative = Loss(job.task, rows.soft, rows.weights), job.negative
        self._places = places = places_of(older.task if older else job.task, job.task)
        self._trainer = self._new_trainer(self._network, options, self._random)

        # The leader alone fits the n-gram term, judges, and makes the model.
        has_term = self._recipe.ngrams and not options.team.rank
        self._ngrams = NgramLearner(corpus, rows, self._words, options, places) if has_term else None
        self._usual = usual_blend(job.task) if self._ngrams else NETWORK_ALONE
        if older and self._ngrams and self._ngrams.older:
            self._usual = Blend(**older.header["training"]["blend"])
        self._blend, self._validation = self._usual, Validation.from_json([[]] * len(Validation._fields))
        self._cross_validates = job.cross_validates()

    def _new_trainer(self, network: Network, options: Options, random: np.random.Generator) -> Trainer:
        rows, older = self._rows, options.older
        selector = Selector(network, rows.targets.places, self._negative) if self._recipe.bags else None
        course = Course(network, self._corpus, self._pieces, self._loss, selector)
        weights = course.starting_weights(random)
        if isinstance(self._task, MultiLabel):  # Most labels are rare, and learning that first would waste epochs.
            weights["output.bias"][:] = self._task.scores_for(rows.shares.clip(1e-4, 1 - 1e-4))
        if older:
            carry_weights(older, self._places, network, self._corpus, weights)
        return _trainer_for(course, weights, options)

    def _load_vectors(self, corpus: Corpus, words: list[str]) -> Pieces:
        """Also settles the recipe's dimensions, and the names that the model keeps of the sources."""
        pieces = pieces_for(self._recipe.vectors, words, self._alphabet)
        coverage = coverage_of(self._recipe.vectors, pieces, corpus, self._say)
        self._record["coverage"] = [source._asdict() for source in coverage]
        usual = network_named(self._options.model, self._options.kind).dimensions_from(pieces.dimensions, self._recipe)
        names = "+".join(source.source for source in coverage)
        self._recipe = replace(self._recipe, vectors=names, dimensions=self._options.settings.get("dimensions", usual))
        if "vectors" in self._record["asked"]:
            self._record["asked"]["vectors"] = names
        return at_length(reduced(pieces, self._recipe.dimensions), self._recipe.vector_length)

    def _fit_ngrams(self, used: np.ndarray) -> None:
        if self._ngrams:
            self._ngrams.fit(used, self._random)

    def _scores(self, trainer: Trainer, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's logits and the n-gram term's."""
        if not np.isfinite(network := trainer.scores(rows)).all():
            raise trainer.divergence()
        return network, self._ngrams.scores(rows) if self._ngrams else np.zeros_like(network)

    def _judged(self, rows: np.ndarray, scores: tuple[np.ndarray, np.ndarray], calibrates: bool) -> dict[str, Any]:
        return verdict_on(self._task, self._rows, rows, scores, self._loss, self._usual, self._negative, calibrates)

    def _verdict(self, calibrates: bool = False) -> dict[str, Any]:
        held = self._rows.held
        return self._options.team.from_leader(lambda: self._judged(held, self._scores(self._trainer, held), calibrates))

    def _after_epoch(self, schedule: Schedule) -> dict[str, Any]:
        verdict = schedule.remembered(self._verdict)
        self._record.setdefault("curve", []).append([round(verdict["held_out"][key], 4) for key in ("value", "loss")])
        self._watch(verdict["held_out"]["loss"])
        return verdict

    def _adopt(self, verdict: dict[str, Any]) -> None:
        self._blend = Blend(*verdict["blend"])
        if "validation" in verdict:
            self._validation = Validation.from_json(verdict["validation"])
        if isinstance(self._task, MultiLabel):
            self._task = replace(self._task, thresholds=np.array(verdict["thresholds"]))

    def _settle(self, schedule: Schedule) -> None:
        self._adopt(verdict := schedule.remembered(lambda: self._verdict(calibrates=True)))
        self._record["held_out"] = verdict["held_out"]

    def _out_of_fold(self, epochs: int, progress: Progress) -> dict[str, Any]:
        """The verdict on all rows, each scored by a model that was trained as the real one but without its fold."""
        rows, options = self._rows, replace(self._options, team=Team())
        random = np.random.default_rng(options.seed)
        folds = folds_of(rows.groups, rows.targets, CALIBRATION_FOLDS, random)
        scored = rows.for_calibration(np.arange(len(folds)))
        network = replace(self._network, recipe=replace(self._recipe, epochs=round(_FOLD_EPOCH_FRACTION * epochs)))
        term, scores = self._ngrams and self._ngrams.term, np.empty((2, len(scored), len(self._task.classes)), "f")
        for fold in range(CALIBRATION_FOLDS):
            is_trained = (rows.parents < 0) | (folds[rows.parents] != fold)
            trainer, is_scored = self._new_trainer(network, options, random), folds[scored] == fold
            schedule = Schedule(trainer, random, lambda done, fold=fold: progress((fold + done) / CALIBRATION_FOLDS))  # type: ignore[misc]
            schedule.run_all(np.flatnonzero(is_trained))
            if self._ngrams:
                self._ngrams.fit(is_trained, random)
            scores[:, is_scored] = self._scores(trainer, scored[is_scored])
        if self._ngrams and term:
            self._ngrams.term = term
        return self._judged(scored, (scores[0], scores[1]), calibrates=True)

    def _schedule(self, progress: Progress, checkpoint: Checkpoint | None) -> Schedule:
        schedule, options = Schedule(self._trainer, self._random, progress), self._options
        if checkpoint or options.team.size > 1:
            options.team.check_same(digest := self._digest())
            if checkpoint and not options.team.rank:
                how = digest, options.threads, options.team.size, options.device.partition(":")[0]
                checkpoint.follow(schedule, digest_of(how, self._trainer.weights().values()))
            schedule.match_leader(options.team)
        return schedule

    def _digest(self) -> str:
        """Of what is to be learnt, and with which settings."""
        rows, corpus = self._rows, self._corpus
        facts = self._record, self._options.model, asdict(self._recipe), self._negative
        inputs = corpus.ids, corpus.offsets, corpus.depths, corpus.bags, pack_strings(corpus.words)
        given = corpus.row_features if self._network.layout.entities else None  # A pair's follow from its texts.
        targets = rows.soft.data, rows.soft.indices, rows.soft.indptr, rows.weights, rows.first, rows.own
        return digest_of(facts, (*inputs, given, *targets))

    def train(self, progress: Progress, checkpoint: Checkpoint | None) -> None:
        stage = partial(progress_between, progress, checkpoint)
        own_share = 1 / CALIBRATION_FOLDS if self._cross_validates else 1
        schedule, rows = self._schedule(stage(0, own_share), checkpoint), np.flatnonzero(self._rows.first)
        # A teacher's lessons are too many to overfit, so a rise in the held-out loss is only noise.
        may_stop = not self._rows.lessons or bool(self._options.older)
        progress(0.0)
        self._fit_ngrams(self._rows.first)
        if not len(self._rows.held):
            schedule.run_all(rows)
        elif self._recipe.stopping == "best":
            schedule.keep_best(rows, lambda: self._after_epoch(schedule)["held_out"]["value"])
            self._settle(schedule)
        elif self._rows.own.all():
            schedule.probe(rows, lambda: np.array(self._after_epoch(schedule)["losses"]), may_stop)
            self._settle(schedule)
            # The held-out rows have done their work. They count twice now, having missed the earlier epochs.
            late = np.flatnonzero(~self._rows.first)
            schedule.finish(np.concatenate([rows, late, late]))
            self._fit_ngrams(self._rows.own)
            rows = np.flatnonzero(self._rows.own)
            self._temper(_LOGIT_SCALE_AFTER_FINISHING)
        else:
            schedule.probe(rows, lambda: np.array(self._after_epoch(schedule)["losses"]), may_stop)
            schedule.finish(rows)
            self._settle(schedule)
        if self._cross_validates:
            folded = partial(self._out_of_fold, schedule.epochs, stage(own_share, 1))
            self._adopt(self._options.team.from_leader(folded))
            self._temper(_LOGIT_SCALE_AFTER_FOLDS)
        earlier = self._options.older.header["training"].get("rows", 0) if self._options.older else 0
        made_up = self._rows.lessons + self._rows.reversed
        self._record |= {"rows": earlier + len(rows) - made_up, "epochs": schedule.epochs}

    def _temper(self, factor: float) -> None:
        if isinstance(self._task, SingleLabel) and not self._recipe.bags:
            self._blend = Blend(*(factor * part for part in self._blend))

    def _calibration(self, shares: np.ndarray) -> tuple[Calibration, Typicality]:
        if isinstance(self._task, Regression):
            return Calibration.lacking("too few"), Typicality()
        reader = None
        if self._pieces and self._options.kind == "text":
            reader = Reader(self._alphabet, self._words, np.empty(0, np.uint64), self._pieces, Layout())
        return calibrate_run(self._rows, self._validation, self._options, reader, self._places, shares)

    def model(self) -> Model:
        weights = self._trainer.weights()
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise self._trainer.divergence()
        arrays = stored_weights(self._network.parameters(), weights)
        order = self._task.classes.argsort()  # Training had numbers in the order of their spelling.
        arrays["output.weight"] = arrays["output.weight"][order] * self._blend.network
        arrays["output.bias"] = arrays["output.bias"][order] * self._blend.network + self._blend.shift
        arrays |= {"vocabulary": pack_strings(self._words), "ngram_keys": self._corpus.ngrams}
        shares, older = self._rows.shares, self._options.older
        shares = shares_with_older(older, self._places, shares, self._record["rows"]) if older else shares
        arrays |= {"class_shares": shares[order], **self._alphabet.to_arrays()}
        arrays |= self._pieces.to_arrays() if self._pieces else {}
        arrays |= self._hypernyms.arrays if self._hypernyms else {}
        arrays |= self._ngrams.term.reordered(order).arrays(self._blend.ngrams) if self._ngrams else {}
        calibration, typicality = self._calibration(shares)
        arrays |= {name: array[order] for name, array in typicality.to_arrays().items()}
        if "held_out" in self._record and calibration.reason == "continued":
            self._record["held_out"] = self._record["held_out"] | {"partial": True}
        header: dict[str, Any] = {
            "model": self._options.model,
            "recipe": asdict(self._recipe),
            "calibration": calibration.to_json(),
            "typicality": typicality.to_json(),
            "task": self._task.reordered(order).to_json(),
        }
        negative = None if self._negative is None else order.tolist().index(self._negative)
        header["inputs"] = {"kind": self._options.kind, "treebank": self._rows.is_treebank, "negative": negative}
        if isinstance(self._rows, MentionRows):
            header["inputs"]["directions"] = self._rows.directions.to_json(order)
        self._record["blend"] = self._blend._asdict()
        return Model(header | {"training": self._record}, arrays, fresh=True, n_jobs=self._options.threads)
