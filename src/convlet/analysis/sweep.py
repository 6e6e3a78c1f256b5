"""The sensitivity analysis of Zhang and Wallace (2015): one setting at a time, over several seeds."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

import convlet
from convlet.analysis.charts import Chart, Series
from convlet.analysis.pages import render
from convlet.analysis.significance import FALSE_ALARM_RATE, Gap, Scores, blocks_of, gaps, jackknife
from convlet.errors import DataError, SettingError, TrainingError
from convlet.metrics.headline import headline
from convlet.networks import build, settings_of
from convlet.ops.interface import ACTIVATIONS
from convlet.support.cache import Journal, cache_file, digest_of
from convlet.support.messages import as_typed, counted, duration
from convlet.training import Job

_TEST_SHARE = 0.2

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
    """Runs that are done are kept in the cache, so a second call goes on.

    Attributes:
        skipped: the factors that were asked for, but that the model does not have.
    """

    def __init__(self, job: Job, factors: Sequence[str], seeds: int) -> None:
        if seeds < 2:
            raise SettingError(
                f"There is {counted(seeds, 'seed')}, and it takes two to show the noise. Give 2 or more."
            )
        options, self._seeds = job.options, seeds
        train, test = job.with_options(validation_fraction=_TEST_SHARE).split()
        self._blocks = blocks_of(job.groups()[np.flatnonzero(job.weights).searchsorted(test)], np.random.default_rng(0))
        if not self._blocks.any():
            raise DataError("There are too few rows to set some aside for scoring. Add more.")
        self._whole, self._test, self._job = job, test, job.part(train)
        self._baseline = asdict(options.recipe(len(train)))
        usable = {name: own for name, factor in FACTORS.items() if any((own := self._variants(factor)).values())}
        self._factors = {name: usable[name] for name in factors if name in usable}
        self.skipped = [name for name in factors if name not in usable]
        if not self._factors:
            raise SettingError(
                f"A sweep of the model {options.model!r} cannot vary {' or '.join(factors)}. "
                f"Give --only some of {', '.join(usable)}, or choose another --model."
            )
        key = digest_of([convlet.__version__, Run._fields, job.digest(), options.facts()])
        self._done = Journal(cache_file("sweeps", f"{key}.jsonl"))

    def _variants(self, factor: Factor) -> dict[str, Changes]:
        """The values that this model can take, by the names that the page shows."""
        model, kind = self._job.options.model, self._job.options.kind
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
        own = self._baseline["vectors"]
        sources = dict.fromkeys(["random", "default", *own.split("+"), own])
        named = {
            "+".join(Path(part).name for part in source.split("+"))[-18:]: {"vectors": source} for source in sources
        }
        return named | ({} if own == "random" else {"frozen": {"word_rate": 0.0}})

    def _can_build(self, settings: dict[str, Any]) -> bool:
        options = self._job.with_settings(settings).options
        try:
            build(options.model, options.kind, options.recipe(len(self._job.weights))).check_size()
        except SettingError:
            return False
        return True

    def _train(self, changes: Changes, seed: int, progress: Callable[[float], None]) -> Run:
        job, started = self._job.with_settings(changes), time.monotonic()
        model = job.with_options(seed=job.options.seed + seed).run(progress)
        seconds = time.monotonic() - started
        task, scores = self._whole.scores_of(model, self._test)
        targets, negative = self._whole.targets.select(self._test), self._whole.negative

        def score(rows: np.ndarray) -> float:
            return 100 * headline(task, targets.select(rows), scores[rows], negative).value

        found = headline(task, targets, scores, negative)
        return Run(found.metric, 100 * found.value, jackknife(score, self._blocks), seconds)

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
        """Those that finished."""
        return [Run(*run) for seed in range(self._seeds) if (run := self._done[_key(changes, seed)])]

    def _results(self, variants: dict[str, Changes], comparisons: int) -> list[Result]:
        runs = {name: own for name, changes in variants.items() if (own := self._runs(changes))}
        compared = {name: _scores(own) for name, own in runs.items() if variants[name] and len(own) > 1}
        found = gaps(_scores(self._runs({})), list(compared.values()), comparisons)
        gap_of = dict(zip(compared, found, strict=True))
        return [
            Result(name, [run.score for run in own], fmean(run.seconds for run in own), gap_of.get(name))
            for name, own in runs.items()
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
                    "verdict": _verdict(results),
                    "failures": self._failures(variants),
                    "chart": _chart(results, factor.setting, metric, mean),
                }
            )
        return render(
            "sweep.html",
            name=name,
            model=self._job.options.model,
            metric=metric,
            mean=mean,
            factors=sections,
            rows=len(self._job.weights),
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


def _verdict(results: list[Result]) -> str:
    clear = {result.name: result.gap.size for result in results if result.gap and result.gap.is_significant}
    sides = {
        word: [f"{name} ({size:+.1f})" for name, size in clear.items() if sign * size > 0]
        for word, sign in (("Better", 1), ("Worse", -1))
    }
    return " ".join(f"{word}: {', '.join(names)}." for word, names in sides.items() if names) or "All within the noise."


def _chart(results: list[Result], setting: str, metric: str, baseline: float) -> Chart:
    series = [Series("guide", [(-0.5, baseline), (len(results) - 0.5, baseline)])]
    lowest = -100 if metric.startswith("Pearson") else 0  # A bar past the possible scores would squeeze the chart.
    for place, result in enumerate(results):
        mean = fmean(result.scores)
        if result.gap:
            ends = np.clip([mean - result.gap.margin, mean + result.gap.margin], lowest, 100).tolist()
            series.append(Series("line", [(place, end) for end in ends]))
        series += Series("dots", [(place + 0.12, score) for score in result.scores]), Series("marks", [(place, mean)])
    return Chart(setting, f"{metric}, %", series, [result.name for result in results], [baseline - 2, baseline + 2])
