"""The sensitivity analysis of Zhang and Wallace (2015): one setting at a time, over several seeds."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

import convlet
from convlet.analysis.charts import Chart, Series
from convlet.analysis.pages import render
from convlet.analysis.significance import FALSE_ALARM_RATE, Gap, Scores, blocks_of, gaps, jackknife
from convlet.errors import DataError, SettingError, TrainingError
from convlet.networks import settings_of
from convlet.ops.interface import ACTIVATIONS
from convlet.support.cache import Journal, cache_file, digest_of
from convlet.support.messages import as_typed, counted, duration
from convlet.training import Dataset, Monitor, TrainingConfig, fit

_TEST_FRACTION = 0.2

Changes = dict[str, Any]  # The settings that differ from the baseline's.


class Factor(NamedTuple):
    title: str
    setting: str
    values: Sequence[Any]


FACTORS = {
    "vectors": Factor("Word vectors", "vectors", ()),
    "width": Factor("One width", "widths", [(1,), (2,), (3,), (5,), (7,), (10,)]),
    "widths": Factor("Widths combined", "widths", [(1, 2, 3), (2, 3, 4), (3, 4, 5), (3, 3, 3), (7, 8, 9)]),
    "maps": Factor("Maps of each width", "maps", (10, 50, 100, 200, 600)),
    "activation": Factor("Activation", "activation", ACTIVATIONS),
    "pooling": Factor("Pooling", "pooling", ("max", "k-max", "local", "average")),
    "dropout": Factor("Dropout", "dropout", (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)),
    "norm": Factor("Norm cap (0 is none)", "max_norm", (1.0, 3.0, 10.0, 0.0)),
}


class Run(NamedTuple):
    """One training. Scores are in percent, and `left_out` has those without each block of the test rows."""

    metric: str
    score: float
    left_out: list[float]
    seconds: float


class Result(NamedTuple):
    """One value of a setting. It has no `gap` if it is the baseline's own, or if under two of its runs finished."""

    name: str
    scores: list[float]
    seconds: float
    gap: Gap | None


class Sweep:
    """Runs that are done are kept in the cache, so a second call resumes.

    Attributes:
        skipped: the factors that were asked for, but that the model does not have.
    """

    def __init__(self, dataset: Dataset, config: TrainingConfig, factors: Sequence[str], seeds: int) -> None:
        if seeds < 2:
            raise SettingError(
                f"There is {counted(seeds, 'seed')}, and it takes two to show the noise. Give 2 or more."
            )
        self._config, self._seeds = replace(config, cross_validate=False), seeds
        train, test = dataset.split(_TEST_FRACTION, config.seed)
        test_groups = dataset.groups[np.flatnonzero(dataset.weights).searchsorted(test)]
        self._blocks = blocks_of(test_groups, np.random.default_rng(0))
        if not self._blocks.any():
            raise DataError("There are too few rows to set some aside for scoring. Add more.")
        self._dataset, self._test, self._training_set = dataset, test, dataset.subset(train)
        self._baseline = asdict(config.recipe(len(train)))
        usable = {name: values for name, factor in FACTORS.items() if any((values := self._variants(factor)).values())}
        self._factors = {name: usable[name] for name in factors if name in usable}
        self.skipped = [name for name in factors if name not in usable]
        if not self._factors:
            raise SettingError(
                f"A sweep of the model {config.architecture!r} cannot vary {' or '.join(factors)}. "
                f"Give --only some of {', '.join(usable)}, or choose another --model."
            )
        key = digest_of([convlet.__version__, Run._fields, dataset.digest(), config.fingerprint()])
        self._done = Journal(cache_file("sweeps", f"{key}.jsonl"))

    def _variants(self, factor: Factor) -> dict[str, Changes]:
        """Return the values that this model can take, by the names that the page shows."""
        model, kind = self._config.architecture, self._config.kind
        is_textcnn = model == "auto" or model.startswith("kim")  # Elsewhere, widths and maps describe layers.
        if factor.setting not in settings_of(model, kind) or (factor.setting in ("widths", "maps") and not is_textcnn):
            return {}
        if factor.setting == "vectors":
            variants = self._vector_variants()
        else:
            variants = {as_typed(value).removesuffix(".0"): {factor.setting: value} for value in factor.values}
        return {
            name: {setting: value for setting, value in settings.items() if value != self._baseline[setting]}
            for name, settings in variants.items()
            if self._can_build(settings)
        }

    def _vector_variants(self) -> dict[str, dict[str, Any]]:
        baseline = self._baseline["vectors"]
        sources = dict.fromkeys(["random", "default", *baseline.split("+"), baseline])
        named = {
            "+".join(Path(part).name for part in source.split("+"))[-18:]: {"vectors": source} for source in sources
        }
        return named | ({} if baseline == "random" else {"frozen": {"word_rate": 0.0}})

    def _can_build(self, settings: dict[str, Any]) -> bool:
        try:
            self._config.with_settings(settings).template.check_size()
        except SettingError:
            return False
        return True

    def _train(self, changes: Changes, seed: int, progress: Callable[[float], None]) -> Run:
        config, started = replace(self._config.with_settings(changes), seed=self._config.seed + seed), time.monotonic()
        model = fit(self._training_set, config, Monitor(progress))
        seconds = time.monotonic() - started
        task, logits = self._dataset.predicted_by(model, self._test, config.threads)
        true, predicted = task.labels_of(self._dataset.targets.select(self._test)), task.label_lists(logits)

        def score(rows: np.ndarray) -> float:
            return 100 * task.metric([true[row] for row in rows], [predicted[row] for row in rows])

        return Run(task.metric_name, score(np.arange(len(true))), jackknife(score, self._blocks), seconds)

    def run(self, progress: Callable[[float], None], say: Callable[[str], None]) -> None:
        variants = [{}, *(changes for factor in self._factors.values() for changes in factor.values())]
        runs = {_key(changes, seed): (changes, seed) for seed in range(self._seeds) for changes in variants}
        left = {key: run for key, run in runs.items() if key not in self._done}
        finished, began = 0, time.monotonic()

        def report(done: float) -> None:
            progress((finished + done) / len(left))

        for key, (changes, seed) in left.items():
            try:
                self._done[key] = self._train(changes, seed, report)
            except TrainingError:  # The cube often diverges.
                self._done[key] = None
            except SettingError as error:  # Whether vectors have enough dimensions shows only once they are read.
                if not changes:
                    raise
                say(f"A run failed: {error}")
                self._done[key] = None
            if (finished := finished + 1) == 1:
                say(f"{counted(len(left), 'run')} will take about {duration(len(left) * (time.monotonic() - began))}.")

    def _runs(self, changes: Changes) -> list[Run]:
        """Return the runs that finished."""
        return [Run(*run) for seed in range(self._seeds) if (run := self._done[_key(changes, seed)])]

    def _results(self, variants: dict[str, Changes], comparisons: int) -> list[Result]:
        runs = {name: finished for name, changes in variants.items() if (finished := self._runs(changes))}
        compared = {name: _scores(finished) for name, finished in runs.items() if variants[name] and len(finished) > 1}
        differences = gaps(_scores(self._runs({})), list(compared.values()), comparisons)
        gap_of = dict(zip(compared, differences, strict=True))
        return [
            Result(name, [run.score for run in finished], fmean(run.seconds for run in finished), gap_of.get(name))
            for name, finished in runs.items()
        ]

    def _failures(self, variants: dict[str, Changes]) -> list[str]:
        failed = {name: self._seeds - len(self._runs(changes)) for name, changes in variants.items()}
        return [f"{name} ({count} of {self._seeds} runs)" for name, count in failed.items() if count]

    def page(self, name: str) -> str:
        if len(baseline := self._runs({})) < 2:
            raise TrainingError("Training diverged with the settings that were given. Lower the learning_rate.")
        metric, mean = baseline[0].metric, fmean(run.score for run in baseline)
        comparisons = sum(bool(changes) for variants in self._factors.values() for changes in variants.values())
        sections = []
        for factor_name, variants in self._factors.items():
            factor, results = FACTORS[factor_name], self._results(variants, comparisons)
            sections.append(
                {
                    "title": factor.title,
                    "baseline": self._baseline_value(factor.setting),
                    "results": results,
                    "summary": _summary(results),
                    "failures": self._failures(variants),
                    "chart": _chart(results, factor.setting, metric, mean),
                }
            )
        return render(
            "sweep.html",
            name=name,
            model=self._config.architecture,
            metric=metric,
            mean=mean,
            factors=sections,
            rows=len(self._training_set.rows),
            test_rows=len(self._test),
            seeds=self._seeds,
            comparisons=comparisons,
            one_in=round(1 / FALSE_ALARM_RATE),
        )

    def _baseline_value(self, setting: str) -> str:
        value = as_typed(self._baseline[setting])
        if setting == "vectors":  # A page that is passed on should not show the user's folders.
            value = "+".join(Path(part).name for part in value.split("+"))
        return f"{setting}={value.removesuffix('.0')}"


def _key(changes: Changes, seed: int) -> str:
    return json.dumps([changes, seed])


def _scores(runs: list[Run]) -> Scores:
    return Scores(np.array([run.score for run in runs]), np.array([run.left_out for run in runs]))


def _summary(results: list[Result]) -> str:
    clear = {result.name: result.gap.size for result in results if result.gap and result.gap.is_significant}
    sides = {
        word: [f"{name} ({size:+.1f})" for name, size in clear.items() if sign * size > 0]
        for word, sign in (("Better", 1), ("Worse", -1))
    }
    return " ".join(f"{word}: {', '.join(names)}." for word, names in sides.items() if names) or "All within the noise."


def _chart(results: list[Result], setting: str, metric: str, baseline: float) -> Chart:
    series = [Series("guide", [(-0.5, baseline), (len(results) - 0.5, baseline)])]
    lowest = -100 if metric.startswith("Pearson") else 0  # A bar past the possible scores would squeeze the chart.
    for position, result in enumerate(results):
        mean = fmean(result.scores)
        if result.gap:
            ends = np.clip([mean - result.gap.margin, mean + result.gap.margin], lowest, 100).tolist()
            series.append(Series("line", [(position, end) for end in ends]))
        series += (
            Series("dots", [(position + 0.12, score) for score in result.scores]),
            Series("marks", [(position, mean)]),
        )
    return Chart(setting, f"{metric}, %", series, [result.name for result in results], [baseline - 2, baseline + 2])
