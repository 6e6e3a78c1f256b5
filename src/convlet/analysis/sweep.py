"""The sensitivity analysis of Zhang and Wallace (2015): one setting at a time, over several seeds."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any, NamedTuple

import convlet
from convlet.analysis.charts import Chart, Series
from convlet.analysis.pages import render
from convlet.errors import DataError, SettingError, TrainingError
from convlet.networks import settings_of
from convlet.ops.interface import ACTIVATIONS
from convlet.support.cache import Journal, cache_file, digest_of
from convlet.support.messages import as_typed, counted, duration
from convlet.training import Job

_TEST_SHARE = 0.2
# Each factor's title, its setting and its values.
FACTORS: dict[str, tuple[str, str, Sequence[Any]]] = {
    "vectors": ("Word vectors", "vectors", ()),
    "width": ("One width", "widths", [(1,), (2,), (3,), (5,), (7,), (10,)]),
    "widths": ("Widths combined", "widths", [(1, 2, 3), (2, 3, 4), (3, 4, 5), (3, 3, 3), (7, 8, 9)]),
    "maps": ("Maps of each width", "maps", (10, 50, 100, 200, 600)),
    "activation": ("Activation", "activation", ACTIVATIONS),
    "pooling": ("Pooling", "pooling", ("max", "k-max", "local", "average")),
    "dropout": ("Dropout", "dropout", (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)),
    "norm": ("Norm cap (0 is none)", "max_norm", (1.0, 3.0, 10.0, 0.0)),
}


class Result(NamedTuple):
    name: str
    scores: list[float]  # In percent, by seed.
    seconds: float


class Sweep:
    """Runs that are done are kept in the cache, so a second call goes on."""

    def __init__(self, job: Job, factors: Sequence[str], seeds: int) -> None:
        if seeds < 2:
            raise SettingError(
                f"There is {counted(seeds, 'seed')}, and it takes two to show the noise. Give 2 or more."
            )
        options, self._seeds = job.options, seeds
        train, test = job.with_options(validation_fraction=_TEST_SHARE).split()
        if not len(test):
            raise DataError("There are too few rows to set some aside for scoring. Add more.")
        self._whole, self._test, self._job = job, test, job.part(train)
        self._usual, allowed = asdict(options.recipe(len(train))), settings_of(options.model, options.kind)
        is_textcnn = options.model == "auto" or options.model.startswith("kim")
        self._factors = {
            FACTORS[name][0]: self._variants(*FACTORS[name][1:])
            for name in factors
            if FACTORS[name][1] in allowed and (is_textcnn or FACTORS[name][1] not in ("widths", "maps"))
        }
        key = digest_of([convlet.__version__, job.digest(), options.facts()])
        self._done = Journal(cache_file("sweeps", f"{key}.jsonl"))

    def _variants(self, setting: str, values: Sequence[Any]) -> dict[str, dict[str, Any]]:
        if setting != "vectors":
            return {as_typed(value).removesuffix(".0"): {setting: value} for value in values}
        own = self._usual["vectors"]
        sources = dict.fromkeys(["random", "default", *own.split("+"), own])
        named = {
            "+".join(Path(part).name for part in source.split("+"))[-18:]: {"vectors": source} for source in sources
        }
        return named | ({} if own == "random" else {"frozen": {"word_rate": 0.0}})

    def _key(self, changes: dict[str, Any], seed: int) -> str:
        return json.dumps([{name: value for name, value in changes.items() if value != self._usual[name]}, seed])

    def run(self, progress: Callable[[float], None], say: Callable[[str], None]) -> None:
        variants = [{}, *(changes for factor in self._factors.values() for changes in factor.values())]
        runs = {self._key(changes, seed): (changes, seed) for seed in range(self._seeds) for changes in variants}
        left = {key: run for key, run in runs.items() if key not in self._done}
        finished, began = 0, time.monotonic()

        def report(done: float) -> None:
            progress((finished + done) / len(left))

        for key, (changes, seed) in left.items():
            job, started = self._job.with_settings(changes), time.monotonic()
            try:
                found = self._whole.headline(job.with_options(seed=job.options.seed + seed).run(report), self._test)
                self._done[key] = found.metric, 100 * found.value, time.monotonic() - started
            except TrainingError:  # The cube often diverges.
                self._done[key] = None
            if (finished := finished + 1) == 1:
                say(f"{counted(len(left), 'run')} will take about {duration(len(left) * (time.monotonic() - began))}.")

    def result(self, name: str, changes: dict[str, Any]) -> Result | None:
        runs = [run for seed in range(self._seeds) if (run := self._done[self._key(changes, seed)])]
        return Result(name, [run[1] for run in runs], fmean(run[2] for run in runs)) if runs else None

    def page(self, name: str) -> str:
        if (usual := self.result("", {})) is None:
            raise TrainingError("Training diverged with the settings that were given. Lower the learning_rate.")
        found = {
            title: list(filter(None, map(self.result, variants, variants.values())))
            for title, variants in self._factors.items()
        }
        results, mean = [usual, *(result for own in found.values() for result in own)], fmean(usual.scores)
        # The median, because a setting that barely learns varies far more.
        spread = median([stdev(each.scores) for each in results if len(each.scores) > 1] or [0])
        noise, metric = 2 * spread * (2 / self._seeds) ** 0.5, next(run[0] for run in self._done.values() if run)
        factors = [
            {
                "title": title,
                "results": own,
                "verdict": _verdict(own, mean, noise),
                "chart": _chart(own, metric, mean, noise),
            }
            for title, own in found.items()
        ]
        sizes = {"rows": len(self._job.weights), "test_rows": len(self._test), "seeds": self._seeds}
        model = self._job.options.model
        return render(
            "sweep.html", name=name, model=model, metric=metric, mean=mean, noise=noise, factors=factors, **sizes
        )


def _verdict(results: list[Result], mean: float, noise: float) -> str:
    gaps = {result.name: fmean(result.scores) - mean for result in results}
    sides = {
        word: [f"{name} ({gap:+.1f})" for name, gap in gaps.items() if sign * gap > noise]
        for word, sign in (("Better", 1), ("Worse", -1))
    }
    return " ".join(f"{word}: {', '.join(names)}." for word, names in sides.items() if names) or "All within the noise."


def _chart(results: list[Result], metric: str, mean: float, noise: float) -> Chart:
    series = [
        Series("band", [(0, mean - noise), (0, mean + noise)]),
        Series("dots", [(place + 0.12, score) for place, result in enumerate(results) for score in result.scores]),
        Series("marks", [(place, fmean(result.scores)) for place, result in enumerate(results)]),
    ]
    return Chart("", f"{metric}, %", series, [result.name for result in results], [mean - 2, mean + 2])
