"""Searching for settings within a budget of time."""

import json
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

import convlet
from convlet.analysis.bounds import Bounds
from convlet.analysis.search_space import Space
from convlet.analysis.studies import open_study
from convlet.errors import DataError, SettingError, TrainingError
from convlet.metrics import format_metric
from convlet.model import Model
from convlet.support.cache import digest_of
from convlet.support.extras import import_extra
from convlet.support.messages import as_typed, counted, duration
from convlet.training import Dataset, Monitor, TrainingConfig, fit
from convlet.training.cross_validation import FOLDS, cross_validates

_VALIDATION_FRACTION, _MAX_VALIDATION_ROWS, _MAX_SEARCH_ROWS = 0.2, 5000, 50_000
_FINAL_MARGIN, _SAVING_SECONDS = 1.25, 0.7
_PENALTY = 10  # On the loss, for each doubling past a bound.


class _OutOfTime(Exception):
    pass


class _Search:
    """The final model's validation rows take no part. A fraction of the others chooses among the trials."""

    def __init__(
        self,
        dataset: Dataset,
        config: TrainingConfig,
        end: float,
        bounds: Bounds,
        say: Callable[[str], None],
        storage: str | None,
    ) -> None:
        self._optuna, self._end, self._bounds, self._say = import_extra("optuna", "tune", "Tuning"), end, bounds, say
        seen, unseen = dataset.split(config.validation_fraction, config.seed)
        fraction = min(_VALIDATION_FRACTION, _MAX_VALIDATION_ROWS / len(seen))
        train, validation = (seen[part] for part in dataset.subset(seen).split(fraction, config.seed))
        if not len(unseen) or not len(validation):
            raise DataError("Tuning needs rows to hold out: about 100 rows or more, and validation_fraction above 0.")
        train = np.sort(np.random.default_rng(0).permutation(train)[:_MAX_SEARCH_ROWS])
        self._dataset, self._config = dataset.subset(train, validation), replace(config, cross_validate=False)
        self._rows, self._growth = len(train), dataset.n_train / len(train)
        self._step_fraction = 0.0  # The fraction of the latest trial's time that its steps took.
        self._fold_runs = FOLDS - 1 if cross_validates(dataset, config) else 0
        self.space = Space(config, self._rows, is_bound=bounds != Bounds())
        self._study = self._open(
            digest_of([convlet.__version__, dataset.digest(), config.fingerprint(), vars(bounds)]), storage
        )

    def _open(self, name: str, storage: str | None) -> Any:
        optuna = self._optuna
        # Nothing is cut short in its first third, where a run that learns slowly and well looks bad.
        pruner = optuna.pruners.PercentilePruner(60, n_startup_trials=4, n_warmup_steps=3)
        study = open_study(optuna, name, storage, pruner)
        # Workers with one seed would all try the same, as they would without a guess at how the open trials end.
        seed = None if storage else (self._config.seed + len(study.trials)) % 2**32
        sampling = {"n_startup_trials": 4, "multivariate": True, "constant_liar": bool(storage)}
        study.sampler = optuna.samplers.TPESampler(seed=seed, **sampling)
        tried = [trial.params for trial in study.trials if trial.state.name in ("COMPLETE", "PRUNED")]
        if tried:
            self._say(f"Resuming after {counted(len(tried), 'trial')}.")
        if storage and any(trial.state.name == "RUNNING" for trial in study.trials):
            self._say("Other workers have trials under way.")
        taken = [trial.system_attrs.get("fixed_params") for trial in study.trials if self._is_taken(trial, storage)]
        for guess in self.space.first_guesses():
            if guess not in tried + taken:
                study.enqueue_trial(guess)
        return study

    def _is_taken(self, trial: Any, storage: str | None) -> bool:
        """A worker that dies leaves its trial running, so an old one counts as dropped."""
        if storage and trial.state.name == "RUNNING":
            return abs(time.time() - trial.datetime_start.timestamp()) < self._end - time.monotonic()
        return trial.state.name == "WAITING"

    @property
    def finished(self) -> list[Any]:
        return [trial for trial in self._study.get_trials(deepcopy=False) if trial.state.name == "COMPLETE"]

    def _final_seconds(self, seconds: float) -> float:
        """Estimate the time on all rows, after a trial of so many `seconds`. The folds repeat only the steps."""
        return seconds * (1 + self._fold_runs * self._step_fraction) * self._growth * _FINAL_MARGIN + _SAVING_SECONDS

    def best(self) -> Any:
        """Return the trial with the least loss, if that is clearly less than with the defaults and its score is no
        lower, and otherwise the defaults' trial. Return None if no trial keeps the bounds."""
        left = self._end - time.monotonic()
        feasible = [trial for trial in self.finished if trial.user_attrs["excess"] <= 1]
        baseline = next((trial for trial in feasible if trial.params == self.space.start), None)
        if baseline is None and self._bounds == Bounds():  # Another worker has them still, so nothing can be compared.
            return None
        in_time = [
            trial for trial in feasible if self._final_seconds(trial.user_attrs["seconds"]) / _FINAL_MARGIN < left
        ]
        for trial in sorted(in_time or feasible, key=lambda trial: trial.value):
            if baseline is None:
                return trial
            gains = np.subtract(baseline.user_attrs["losses"], trial.user_attrs["losses"])
            if (
                gains.mean() > gains.std() / np.sqrt(len(gains))
                and trial.user_attrs["value"] >= baseline.user_attrs["value"]
            ):
                return trial
        return baseline

    def _try(self, trial: Any, deadline: float) -> None:
        config = self._config.with_settings(self.space.settings(trial.params, self._rows))
        started, reported, times = time.monotonic(), [0.0], list[float]()

        def keep_time(done: float) -> None:
            spent = time.monotonic() - started
            times.append(spent)
            # Set-up and the first step, which loads the kernels, say nothing of the rest.
            rest = (spent - times[min(1, len(times) - 1)]) * (1 - done) / done if done > 0.3 else 0
            reported[0], whole = done, spent + rest
            # A trial is of use only if there is time left to train on all rows with its settings.
            if started + spent > deadline or started + whole + self._final_seconds(whole) / _FINAL_MARGIN > self._end:
                raise _OutOfTime

        steps: set[int] = set()

        def on_epoch(loss: float) -> None:
            if (step := round(10 * reported[0])) not in steps:
                steps.add(step)
                trial.report(loss, step)
                if trial.should_prune() and self._bounds == Bounds():
                    raise self._optuna.TrialPruned

        model, rows = fit(self._dataset, config, Monitor(keep_time, on_epoch=on_epoch)), self._dataset.rows
        validation = np.arange(self._rows, len(rows))
        task, logits = self._dataset.predicted_by(model, validation, config.threads)
        seconds, targets = time.monotonic() - started, self._dataset.targets.select(validation)
        score, losses = task.score(logits, targets), task.loss(logits, targets)[0]
        self._step_fraction = float(np.median(np.diff(times))) * len(times) / seconds
        excess = self._bounds.excess(model, list(rows[self._rows :]), self._growth)
        results = {"seconds": seconds, "excess": excess, "value": score.value, "losses": losses.round(3).tolist()}
        for name, value in (results | {"metric": score.metric}).items():
            trial.set_user_attr(name, value)
        ended = self._study.tell(trial, float(losses.mean()) + _PENALTY * np.log2(max(excess, 1)) + (excess > 1))
        bound = f", but {excess:.2f} times the bound" if excess > 1 else ""
        self._say(f"Trial {trial.number + 1}: {self.describe(ended)}{bound}.")

    def describe(self, trial: Any) -> str:
        metric, value, losses = (trial.user_attrs[name] for name in ("metric", "value", "losses"))
        return f"{metric} {format_metric(metric, value)}, loss {np.mean(losses):.3f}"

    def run(self) -> None:
        states = self._optuna.trial.TrialState
        while self.space.ranges or not self.finished:
            best, times = self.best(), [trial.user_attrs["seconds"] for trial in self.finished]
            deadline = self._end - (self._final_seconds(best.user_attrs["seconds"]) if best else 0)
            quickest = min(times, default=0)
            if time.monotonic() + quickest > min(deadline, self._end - self._final_seconds(quickest)):
                return
            trial = self._study.ask(self.space.ranges)
            try:
                self._try(trial, deadline)
            except self._optuna.TrialPruned:
                self._study.tell(trial, state=states.PRUNED)
            except (_OutOfTime, TrainingError, SettingError):
                self._study.tell(trial, state=states.FAIL)
                if trial.params == self.space.start:
                    return

    @property
    def trials(self) -> int:
        return sum(trial.state.name in ("COMPLETE", "PRUNED") for trial in self._study.get_trials(deepcopy=False))


def tune(
    dataset: Dataset,
    config: TrainingConfig,
    minutes: Any,
    bounds: Bounds,
    started: float | None = None,
    say: Callable[[str], None] = lambda line: None,
    storage: str | None = None,
) -> Model:
    """Return the model with the best settings found. `started` is when the budget began, by `time.monotonic`.

    Workers with the same dataset, config and `storage` share their trials.
    """
    if not (isinstance(minutes, Real) and 0 < float(minutes) < 1e6):
        raise SettingError(f"minutes is {minutes!r}. Give a number above 0.")
    if config.start.model:
        raise SettingError("Tuning trains new models. Leave out warm_start.")
    end, logging = (started or time.monotonic()) + 60 * float(minutes), import_extra("optuna", "tune", "Tuning").logging
    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="optuna")
            warnings.filterwarnings("ignore", message=".*experimental")
            search = _Search(dataset, config, end, bounds, say, storage)
            search.run()
    finally:
        logging.set_verbosity(level)
    if (best := search.best()) is None and bounds != Bounds():
        nearest = min((trial.user_attrs["excess"] for trial in search.finished), default=None)
        outcome = f"the nearest took {nearest:.2f} times as much" if nearest else "there was no time for one"
        raise TrainingError(f"No trial kept the bounds: {outcome}. Loosen them, or run the same again to go on.")
    settings = search.space.settings(best.params, dataset.n_train) if best else {}
    if best is None:
        say(
            f"{duration(60 * float(minutes))} is too short for a search on these rows, so the usual settings are taken."
        )
    else:
        chosen = " ".join(f"--set {name}={as_typed(value)}" for name, value in settings.items())
        outcome = f"the best is {chosen}" if settings else "none is clearly better than the usual settings"
        say(f"Of {counted(search.trials, 'trial')}, {outcome}: {search.describe(best)}.")
    model = fit(dataset, config.with_settings(settings), Monitor(say=say))
    model = model.with_record(tuning={"trials": search.trials, "settings": json.loads(json.dumps(settings))})
    if (excess := Bounds(bounds.size).excess(model, [])) > 1:
        raise TrainingError(f"On all rows the model takes {excess:.2f} times the size. Give a slightly smaller one.")
    return model
