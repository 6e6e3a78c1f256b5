"""A label's name, if it is made of words, is one more row of its class. That helps most where the rows are few."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from convlet.tasks import Targets, Task
from convlet.text.alphabet import Alphabet, is_unspaced
from convlet.text.tokeniser import tokenise
from convlet.training.training_set import TrainingSet

_SEPARATOR = re.compile(r"[_/.:|>-]+|(?<=[a-z])(?=[A-Z])")


def name_as_text(label: Any) -> str:
    return _SEPARATOR.sub(" ", label) if isinstance(label, str) else ""


def words_of_names(task: Task, alphabet: Alphabet) -> list[list[str]]:
    """Return the words of each class's name, but for those that all the names have, such as "label"."""
    names = [
        [word for word, _, _ in tokens if word[0].isalpha() and (len(word) > 1 or is_unspaced(word))]
        for tokens in tokenise(list(map(name_as_text, task.classes.tolist())), alphabet)
    ]
    shared = set.intersection(*map(set, names))
    return [[word for word in words if word not in shared] for words in names]


def with_label_names(rows: TrainingSet, alphabet: Alphabet, known: Collection[str]) -> TrainingSet:
    """Add the names in which most words are `known`, if most names are such. Otherwise they are probably codes."""
    names = words_of_names(rows.task, alphabet)
    is_in_words = np.array([2 * sum(word in known for word in words) > len(words) for words in names])
    classes = np.flatnonzero(is_in_words & (rows.class_frequencies() > 0))  # A class of weight 0 is not to be learnt.
    if 2 * len(classes) <= len(names):
        return rows
    texts, targets = [" ".join(names[index]) for index in classes], Targets.one_per_row(classes)
    return rows.with_rows(texts, targets, np.ones(len(texts)), np.full(len(texts), -1), targets)
