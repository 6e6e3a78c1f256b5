"""Going on from an older model: its settings, its labels and its weights."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.networks import Network, settings_of
from convlet.networks.recipe import TRAINING_SETTINGS
from convlet.support.arrays import Arrays
from convlet.tasks import MultiLabel, Regression, SingleLabel, Targets, Task, encode_labels
from convlet.tasks.label_structure import LABEL_LISTS
from convlet.tasks.labels import look_alikes, read_labels
from convlet.text.corpus import Corpus
from convlet.text.inputs import Kind

_BY_ROWS = "epochs", "batch_size"


def inherited_settings(older: Model, model: str, kind: Kind, asked: Mapping[str, Any]) -> dict[str, Any]:
    """All but those that suit only the number of rows that it had. Those that shaped its weights cannot be changed."""
    if (model, kind) != (older.header["model"], older.inputs.kind):
        raise SettingError(
            f"The older model is {older.header['model']!r} for {older.inputs.kind}s, so it cannot go on as {model!r} "
            f"for {kind}s. Give it the same, or train a new one."
        )
    recipe = asdict(older.network.recipe)
    for name, value in asked.items():
        # A model keeps its vectors' names without their folders.
        sides = [[Path(part).name for part in v.split("+")] if name == "vectors" else v for v in (value, recipe[name])]
        if name not in TRAINING_SETTINGS and sides[0] != sides[1]:
            raise SettingError(f"The older model has {name}={recipe[name]!r}, and that cannot change. Leave it out.")
    recipe["learning_rate"] /= 1 if older.header["training"].get("continued") else 2  # Less of it is then forgotten.
    return {name: recipe[name] for name in settings_of(model, kind) if name not in _BY_ROWS}


def _refuse_look_alikes(older: list[Any], classes: list[Any]) -> None:
    """Two spellings of one class would share its rows, and the model would be sure of neither."""
    known = set(older)
    for group in look_alikes(classes):
        old, new = ([label for label in group if (label in known) == is_old] for is_old in (True, False))
        if old and new:
            raise DataError(
                f"The new label {new[0]!r} and the older model's {old[0]!r} look alike. If they are one class, "
                f"spell it {old[0]!r} in the new rows. If they are two, give the new one a clearly different name."
            )


def encode_with_older(older: Task, labels: Any, count: int) -> tuple[Task, Targets]:
    """The task has the older classes too."""
    rows = read_labels(labels, count, multi_hot=isinstance(older, MultiLabel) and older.as_matrix)
    known = older.classes.tolist()
    if isinstance(older, Regression):
        task, targets = Regression.encode([*rows, *known], count + len(known))
        return task, targets.select(np.arange(count))
    if isinstance(older, SingleLabel) and isinstance(rows[0], LABEL_LISTS):
        raise DataError("The older model gives one label for each text, and these have several. Train a new one.")
    if isinstance(older, MultiLabel):
        if isinstance(rows, np.ndarray) and older.as_matrix and rows.shape[1] >= len(known):
            return MultiLabel.encode_matrix(rows)
        rows, known = older.lists_of(rows, count), [known]
    else:
        older.lists_of(rows, count)  # Refuses labels of another type.
    found, targets = encode_labels([*rows, *known], count + len(known))
    _refuse_look_alikes(older.classes.tolist(), found.classes.tolist())
    return found, targets.select(np.arange(count))


def places_of(older: Task, task: Task) -> np.ndarray:
    """Where each of the older classes now is."""
    if isinstance(task, Regression):
        return np.arange(len(task.classes))
    places = {label: place for place, label in enumerate(task.classes.tolist())}
    return np.array([places[label] for label in older.classes.tolist()])


def output_layer(older: Model) -> dict[str, np.ndarray]:
    """As it was trained, before it was scaled to blend with the n-gram term."""
    blend, arrays = older.header["training"].get("blend", {"network": 1, "shift": 0}), older.arrays
    bias = (arrays["output.bias"] - blend["shift"]) / blend["network"]
    return {"output.weight": arrays["output.weight"] / blend["network"], "output.bias": bias}


def carry_weights(older: Model, classes: np.ndarray, network: Network, corpus: Corpus, weights: Arrays) -> None:
    """Write the older weights over the starting ones. `classes` is what `places_of` gives."""
    entries = [*corpus.words[: network.words - len(corpus.ngrams)], *corpus.ngrams.tolist()]
    rows = {entry: row for row, entry in enumerate([*older.words, *older.arrays["ngram_keys"].tolist()])}
    now, then = (
        np.array([(row, rows[entry]) for row, entry in enumerate(entries) if entry in rows], int).reshape(-1, 2).T
    )
    output = output_layer(older)
    for name, parameter in network.parameters().items():
        values = older.arrays[name]
        if parameter.per_word:
            weights[name][now] = values[then] * older.arrays[f"{name}.scales"][then, None]
        elif name in output:
            weights[name][classes] = output[name]
        else:
            weights[name][...] = values


def shares_with_older(older: Model, places: np.ndarray, shares: np.ndarray, rows: int) -> np.ndarray:
    """Each class's share of all the `rows` that both runs have learnt from, given its `shares` of the new ones."""
    earlier = older.header["training"].get("rows", 0) / rows
    shares = shares * (1 - earlier)
    shares[places] += earlier * older.arrays["class_shares"]
    return shares
