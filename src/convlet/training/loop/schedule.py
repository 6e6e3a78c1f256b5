"""The epochs: their learning rates, and when to stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from convlet.support.arrays import Arrays
from convlet.training.loop.distributed import Team
from convlet.training.loop.trainer import Trainer
from convlet.training.progress import Progress

_PATIENCE = 2
_FINISHING_SHARE = 0.3
_KEPT = "kept "


class Schedule:
    """A restored one goes through its epochs from the start, and skips the steps and scores that it already has."""

    def __init__(self, trainer: Trainer, random: np.random.Generator, progress: Progress) -> None:
        self._trainer, self._recipe, self._random, self._progress = trainer, trainer.recipe, random, progress
        self.epochs = 0  # Behind the trainer's present weights.
        self._passes = 0  # Including epochs that were undone.
        self._steps, self._done, self._kept = 0, 0.0, dict[str, np.ndarray]()
        self._results, self._results_used = list[Any](), 0

    @contextmanager
    def state(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """For another thread: the counters and the arrays, which stay as they are during the block."""
        if not self._trainer.changing.acquire(timeout=5):
            raise TimeoutError("the weights are still changing")
        try:
            counters = {"steps": self._trainer.steps, "results": list(self._results), "done": self._done}
            yield counters, self._trainer.memory() | {_KEPT + name: array for name, array in self._kept.items()}
        finally:
            self._trainer.changing.release()

    def restore(self, counters: dict[str, Any], arrays: Arrays) -> None:
        self._trainer.restore(arrays)
        self._trainer.steps, self._results, self._done = counters["steps"], counters["results"], counters["done"]
        self._kept = {name.removeprefix(_KEPT): array for name, array in arrays.items() if name.startswith(_KEPT)}

    def match_leader(self, team: Team) -> None:
        """Start from where the team's leader is, which may have read a checkpoint."""

        def state() -> tuple[dict[str, Any], dict[str, Any]]:
            with self.state() as own:
                return own

        if team.size > 1:
            self.restore(*team.from_leader(state))

    def remembered(self, measure: Callable[[], Any]) -> Any:
        """`measure()`, which may depend on the present weights, and has to be fit for JSON."""
        if self._results_used == len(self._results):
            self._results.append(measure())
        self._results_used += 1
        return self._results[self._results_used - 1]

    @property
    def _has_caught_up(self) -> bool:
        return self._steps >= self._trainer.steps

    def _rate(self, epoch: int) -> float:
        return self._recipe.learning_rate * (1 - epoch / self._recipe.epochs if self._recipe.decay else 1)

    def _epoch(self, rows: np.ndarray, first_rate: float, last_rate: float) -> None:
        batches = self._trainer.batches(rows, self._random)
        for number, batch in enumerate(batches):
            if self._has_caught_up:
                done = number / len(batches)
                self._trainer.step(batch, first_rate + (last_rate - first_rate) * done)
                self._done = (self._passes + done) / self._recipe.epochs
                self._progress(self._done)
            self._steps += 1
        self.epochs += 1
        self._passes += 1

    def _search(self, rows: np.ndarray, epochs: int, patience: int, acceptable: Callable[[], bool]) -> None:
        """Train, then go back to the last epoch that was acceptable."""
        kept_epoch = 0
        while self.epochs < min(epochs, kept_epoch + patience):
            self._epoch(rows, self._rate(self.epochs), self._rate(self.epochs + 1))
            if acceptable():
                kept_epoch = self.epochs
                if self._has_caught_up:
                    self._kept = {name: array.copy() for name, array in self._trainer.weights().items()}
        with self._trainer.changing:
            if self._has_caught_up:
                self._trainer.set_weights(self._kept)
            self._kept = {}
        self.epochs = kept_epoch

    def run_all(self, rows: np.ndarray) -> None:
        for epoch in range(self._recipe.epochs):
            self._epoch(rows, self._rate(epoch), self._rate(epoch + 1))

    def keep_best(self, rows: np.ndarray, held_out_score: Callable[[], float]) -> None:
        """Run every epoch and keep the one with the best score, as the papers do. A tie goes to the later one."""
        scores = []

        def is_best() -> bool:
            scores.append(held_out_score())
            return scores[-1] >= max(scores)

        self._search(rows, self._recipe.epochs, self._recipe.epochs, is_best)

    def probe(self, rows: np.ndarray, held_out_losses: Callable[[], np.ndarray], may_stop: bool) -> None:
        """Train until the held-out loss is clearly past its lowest, leaving some epochs for `finish`."""
        best = np.empty(0)

        def is_near_best() -> bool:
            nonlocal best
            losses = held_out_losses()
            if not len(best) or losses.mean() < best.mean():
                best = losses
            # Within one standard error: with few held-out rows, noise would otherwise stop training early.
            return not may_stop or (losses - best).mean() <= (losses - best).std() / np.sqrt(len(losses))

        epochs = self._recipe.epochs
        self._search(rows, max(1, epochs - max(1, round(epochs * _FINISHING_SHARE))), _PATIENCE, is_near_best)

    def finish(self, rows: np.ndarray) -> None:
        """Take the learning rate from where `probe` left it down to 0."""
        wanted = max(1, round(self.epochs * _FINISHING_SHARE / (1 - _FINISHING_SHARE)))
        epochs, rate = min(wanted, self._recipe.epochs - self._passes), self._rate(self.epochs)
        for left in range(epochs, 0, -1):
            self._epoch(rows, rate * left / epochs, rate * (left - 1) / epochs)
