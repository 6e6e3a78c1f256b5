"""The model behind the page, which a thread trains again whenever there are new answers."""

import logging
import random
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from convlet.analysis.suggestions import suggest
from convlet.distillation.self_training import checked_sources, self_train
from convlet.errors import ConvletError
from convlet.labelling.answers import RANDOM, Answer
from convlet.labelling.inbox import Inbox
from convlet.model import Model
from convlet.training import TrainingConfig

_RANKED_ROWS, _UNLABELLED_ROWS, _QUEUED_ROWS = 20_000, 3000, 60
_ROWS_PER_CLASS = 5  # With fewer answers than this, the unlabelled texts add enough to be worth their time.


class Learnt(NamedTuple):
    """A model, and the ids of the rows that it would learn most from."""

    model: Model
    queue: list[str]


class Learner:
    """`latest` is None until there are two labels to tell apart. It never learns from the randomly drawn rows."""

    def __init__(self, inbox: Inbox, descriptions: Mapping[str, str], config: TrainingConfig) -> None:
        self._inbox, self._descriptions, self._random = inbox, descriptions, random.Random(config.seed)
        self._config = replace(config, validation_fraction=0, cross_validate=False)
        self.latest: Learnt | None = None
        self._pending: dict[str, Answer] | None = None
        self._is_training, self._changed = False, threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._is_training or self._pending is not None

    def learn(self, answers: dict[str, Answer]) -> None:
        """Ask for a new model. Of the requests that come while one is trained, only the last is met."""
        with self._changed:
            self._pending = answers
            self._changed.notify()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._is_training = False
                self._changed.wait_for(lambda: self._pending is not None)
                answers, self._is_training, self._pending = self._pending or {}, True, None
            try:
                self.latest = self._trained(answers)
            except ConvletError as error:  # The answers are safe, and labelling can go on with the last model.
                logging.getLogger("convlet").warning("Could not train on the answers: %s", error)

    def _sample(self, answers: Mapping[str, Answer], count: int) -> list[str]:
        ids = self._inbox.ids
        return [key for key in self._random.sample(ids, min(len(ids), count + len(answers))) if key not in answers][
            :count
        ]

    def _trained(self, answers: dict[str, Answer]) -> Learnt | None:
        inputs = self._inbox.inputs
        learnt = {key: answer.labels for key, answer in answers.items() if answer.origin != RANDOM and key in inputs}
        classes = set(self._descriptions).union(*learnt.values())
        if len(classes) < 2:
            return None
        are_lists = any(len(answer.labels) > 1 for answer in answers.values())
        unlabelled = self._sample(answers, _UNLABELLED_ROWS * (len(learnt) < _ROWS_PER_CLASS * len(classes)))
        labels: list[Any] = [each if are_lists else each[0] for each in learnt.values()]
        rows = [inputs[key] for key in (*learnt, *unlabelled)]
        sources = checked_sources(self._config, rows, labels + [None] * len(unlabelled), self._descriptions)
        model, ranked = self_train(sources, self._config), self._sample(answers, _RANKED_ROWS)
        queue = suggest(model, [inputs[key] for key in ranked], _QUEUED_ROWS, self._config.threads)
        return Learnt(model, [ranked[row] for row in queue.tolist()])
