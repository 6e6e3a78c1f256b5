"""The epochs: their learning rates, and when to stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from convlet.training.loop.distributed import ProcessGroup
from convlet.training.loop.trainer import Trainer

_PATIENCE = 2
_ANNEALING_FRACTION = 0.3
_BEST, _RESULT = "best ", "result "


class State(NamedTuple):
    """All that a run needs to resume: the steps taken, the fraction of the work that they are, and the arrays."""

    steps: int
    done: float
    arrays: dict[str, np.ndarray]


class Schedule:
    """A restored schedule goes through its epochs from the start, and skips the steps and results that it has.

    Attributes:
        epoch: how many epochs are behind the trainer's present weights.
    """

    def __init__(
        self,
        trainer: Trainer,
        epochs: int,
        random: np.random.Generator,
        progress: Callable[[float], None],
        group: ProcessGroup,
    ) -> None:
        self._trainer, self._epochs, self._random, self._progress, self._group = (
            trainer,
            epochs,
            random,
            progress,
            group,
        )
        self.epoch = 0
        self._epochs_run = 0  # Including those that were undone.
        self._steps, self._done, self._best_weights = 0, 0.0, dict[str, np.ndarray]()
        self._results, self._results_used = dict[str, np.ndarray](), 0

    @contextmanager
    def state(self) -> Iterator[State]:
        """Give another thread the state, which stays as it is during the block."""
        if not self._trainer.weights_lock.acquire(timeout=5):
            raise TimeoutError("the weights are still changing")
        try:
            best = {_BEST + name: array for name, array in self._best_weights.items()}
            yield State(self._trainer.steps, self._done, self._trainer.state_dict() | best | self._results)
        finally:
            self._trainer.weights_lock.release()

    def restore(self, state: State) -> None:
        self._trainer.load_state_dict(state.arrays)
        self._trainer.steps, self._done, arrays = state.steps, state.done, state.arrays.items()
        self._best_weights = {name.removeprefix(_BEST): array for name, array in arrays if name.startswith(_BEST)}
        self._results = {name: array for name, array in arrays if name.startswith(_RESULT)}

    def match_rank_zero(self) -> None:
        """Start from where rank 0 is, which may have read a checkpoint."""

        def current() -> State:
            with self.state() as state:
                return state

        if self._group.size > 1:
            self.restore(self._group.from_rank_zero(current))

    def remembered(self, measure: Callable[[], np.ndarray]) -> np.ndarray:
        """Return rank 0's `measure()`, which may depend on the present weights, or what it gave before a resumption."""
        name, self._results_used = f"{_RESULT}{self._results_used}", self._results_used + 1
        if name not in self._results:
            self._results[name] = self._group.from_rank_zero(measure)
        return self._results[name]

    @property
    def _has_caught_up(self) -> bool:
        return self._steps >= self._trainer.steps

    def _rate(self, epoch: int) -> float:
        return self._trainer.recipe.learning_rate * (1 - epoch / self._epochs if self._trainer.recipe.decay else 1)

    def _run_epoch(self, rows: np.ndarray, first_rate: float, last_rate: float) -> None:
        batches = self._trainer.batches(rows, self._random)
        for number, batch in enumerate(batches):
            if self._has_caught_up:
                done = number / len(batches)
                self._trainer.step(batch, first_rate + (last_rate - first_rate) * done)
                self._done = (self._epochs_run + done) / self._epochs
                self._progress(self._done)
            self._steps += 1
        self.epoch += 1
        self._epochs_run += 1

    def _search(self, rows: np.ndarray, epochs: int, patience: int, acceptable: Callable[[], bool]) -> None:
        """Train, then go back to the last epoch that was acceptable."""
        best_epoch = 0
        while self.epoch < min(epochs, best_epoch + patience):
            self._run_epoch(rows, self._rate(self.epoch), self._rate(self.epoch + 1))
            if acceptable():
                best_epoch = self.epoch
                if self._has_caught_up:
                    self._best_weights = {name: array.copy() for name, array in self._trainer.weights().items()}
        with self._trainer.weights_lock:
            if self._has_caught_up:
                self._trainer.set_weights(self._best_weights)
            self._best_weights = {}
        self.epoch = best_epoch

    def run_all(self, rows: np.ndarray) -> None:
        for epoch in range(self._epochs):
            self._run_epoch(rows, self._rate(epoch), self._rate(epoch + 1))

    def keep_best(self, rows: np.ndarray, validation_score: Callable[[], float]) -> None:
        """Run every epoch and keep the one with the best score, as the papers do. A tie goes to the later one."""
        scores = []

        def is_best() -> bool:
            scores.append(validation_score())
            return scores[-1] >= max(scores)

        self._search(rows, self._epochs, self._epochs, is_best)

    def run_until_overfitting(
        self, rows: np.ndarray, validation_losses: Callable[[], np.ndarray], may_stop_early: bool
    ) -> None:
        """Train until the validation loss is clearly past its lowest, leaving some epochs for `anneal`."""
        best = np.empty(0)

        def is_near_best() -> bool:
            nonlocal best
            losses = validation_losses()
            if not len(best) or losses.mean() < best.mean():
                best = losses
            # Within one standard error: with few validation rows, noise would otherwise stop training early.
            return not may_stop_early or (losses - best).mean() <= (losses - best).std() / np.sqrt(len(losses))

        epochs = self._epochs
        self._search(rows, max(1, epochs - max(1, round(epochs * _ANNEALING_FRACTION))), _PATIENCE, is_near_best)

    def anneal(self, rows: np.ndarray) -> None:
        """Take the learning rate from where `run_until_overfitting` left it down to 0."""
        planned = max(1, round(self.epoch * _ANNEALING_FRACTION / (1 - _ANNEALING_FRACTION)))
        epochs, rate = min(planned, self._epochs - self._epochs_run), self._rate(self.epoch)
        for left in range(epochs, 0, -1):
            self._run_epoch(rows, rate * left / epochs, rate * (left - 1) / epochs)
