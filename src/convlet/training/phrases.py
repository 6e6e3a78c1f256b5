"""The labelled phrases of a treebank, as more training rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlet.tasks import Targets
from convlet.text.trees import Tree
from convlet.training.training_set import TrainingSet


def with_phrases(rows: TrainingSet, trees: Sequence[Tree], class_weights: np.ndarray) -> TrainingSet:
    """Add each distinct phrase whose label is a class. It is kept out of training while its sentence is."""
    indices = {str(label): index for label, index in rows.task.class_indices().items()}
    sentences = list(zip(trees, rows.targets.indices.tolist(), strict=True))
    # Unless the roots agree with the rows' labels, the brackets hold something else, such as parts of speech.
    if any(indices.get(tree.nodes[-1][0]) != index for tree, index in sentences if tree.nodes):
        return rows
    seen = {(" ".join(tree.text.split()), index) for tree, index in sentences}
    texts, labelled = [], []
    for row in [*np.flatnonzero(rows.is_train).tolist(), *np.flatnonzero(rows.is_trainable & ~rows.is_train).tolist()]:
        for label, start, end in trees[row].nodes[:-1]:
            phrase, index = trees[row].text[start:end], indices.get(label)
            if index is not None and class_weights[index] and (key := (" ".join(phrase.split()), index)) not in seen:
                seen.add(key)
                texts.append(phrase)
                labelled.append((row, index))
    parents, classes = np.array(labelled, np.int64).reshape(-1, 2).T
    weights = rows.weights[parents] * class_weights[classes] / class_weights[rows.targets.indices[parents]]
    return rows.with_rows(texts, Targets.one_per_row(classes), weights, parents)


def weighted_by_length(rows: TrainingSet) -> TrainingSet:
    sizes = np.sqrt([len(text.split()) for text in rows.texts])
    return replace(rows, weights=(rows.weights * sizes / sizes.mean()).astype(np.float32))
