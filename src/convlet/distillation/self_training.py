"""Training from the labels' descriptions, from unlabelled texts, or from both beside any labelled rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from convlet.distillation.pseudo_labels import pseudo_logits
from convlet.distillation.student import is_better
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.support.messages import counted
from convlet.tasks.abstention import Calibration
from convlet.tasks.label_structure import LABEL_LISTS
from convlet.text.duplicates import duplicate_key
from convlet.text.inputs import Inputs
from convlet.text.records import as_records, is_missing
from convlet.text.strings import as_list
from convlet.training import Dataset, Monitor, TrainingConfig, fit
from convlet.training.dataset import checked_weights
from convlet.training.label_names import name_as_text
from convlet.training.monitor import SILENT
from convlet.training.soft_labels import SoftLabels

MAX_UNLABELLED = 30_000
_MODEL_WEIGHT, _HALF_WEIGHT_ROWS = 3, 50
_MIN_VALIDATED_ROWS = 100  # Of fewer, none are held out.


class Sources(NamedTuple):
    """All that there is to learn from.

    Attributes:
        dataset: the labelled rows, and then one for each description. Those have a weight only if the rest are too
            few to validate on, so that no score is ever measured on a description.
        unlabelled: parsed texts.
    """

    dataset: Dataset
    n_labelled: int
    unlabelled: Sequence[str]

    @property
    def descriptions(self) -> np.ndarray:
        """The indices of their rows."""
        return np.arange(self.n_labelled, self.dataset.n_train)

    @property
    def has_description_rows(self) -> bool:
        """Whether the descriptions count as labelled rows of the dataset, which then has no validation split."""
        return bool(self.dataset.weights[self.descriptions].any())


def checked_descriptions(descriptions: Any) -> dict[Any, str]:
    """Return each label's name and sentence as one text. A list of labels stands for their names alone."""
    if not isinstance(descriptions, Mapping):
        descriptions = dict.fromkeys(as_list(descriptions, "descriptions"))
    texts = {}
    for label, sentence in descriptions.items():
        if not isinstance(sentence, str | None):
            raise DataError(f"The description of {label!r} is a {type(sentence).__name__}. Make it a string, or None.")
        texts[label] = f"{name_as_text(label)} {sentence or ''}".strip()
        if not any(map(str.isalpha, texts[label])):
            raise DataError(f"The label {label!r} has no words in its name. Give it a description.")
    return texts


def checked_sources(
    config: TrainingConfig,
    rows: Any,
    labels: Any,
    descriptions: Any = None,
    unlabelled: Any = None,
    sample_weight: Any = None,
    class_weight: Any = None,
) -> Sources:
    """A row whose label is None is unlabelled, as all are if `labels` is."""
    if config.kind != "text" or config.start.model:
        raise SettingError(
            "Descriptions, and unlabelled rows without a teacher, are for a new classifier of texts or records."
        )
    rows = list(rows) if isinstance(rows, Iterator) else rows
    schema = config.start.schema(config.kind, rows)
    inputs = Inputs("text", config.template.recipe.tokens, schema=schema)
    rows = list(as_records(rows)) if schema else as_list(rows, "texts")
    labels = [None] * len(rows) if labels is None else as_list(labels, "labels")
    if len(labels) != len(rows):
        raise DataError(f"There are {len(rows):,} texts but {len(labels):,} labels. Give each a label or None.")
    texts, is_labelled = inputs.checked(rows).texts, [not is_missing(label) for label in labels]
    others = [*(text for text, known in zip(texts, is_labelled, strict=True) if not known)]
    others += inputs.checked(unlabelled).texts if unlabelled is not None else []
    rows, labels = list(compress(rows, is_labelled)), list(compress(labels, is_labelled))
    weights = list(compress(checked_weights(sample_weight, len(is_labelled)), is_labelled))

    described = checked_descriptions({} if descriptions is None else descriptions)
    if not (rows or described):
        raise DataError("No row has a label. Label some, or describe the labels with `descriptions`.")
    if schema and schema.main is None and described:
        raise DataError("Descriptions are compared with text, and every column holds numbers. Label some rows instead.")
    are_lists = any(isinstance(label, LABEL_LISTS) for label in labels[:1])
    are_enough = len(rows) >= _MIN_VALIDATED_ROWS and (are_lists or len(set(map(str, labels))) > 1)
    n_labelled = len(rows)
    for label, text in described.items():
        rows.append({name: text * (at == schema.main) for at, name in enumerate(schema.names)} if schema else text)
        labels.append([label] if are_lists else label)
        weights.append(not are_enough)
    return Sources(Dataset.checked(config, rows, labels, weights, class_weight, schema=schema), n_labelled, others)


def _unlabelled_texts(sources: Sources, seed: int) -> list[str]:
    """Return a sample of the distinct ones. A copy of a validation text would flatter the score."""
    known, random = set(map(duplicate_key, sources.dataset.texts)), np.random.default_rng(seed)
    sample = (sources.unlabelled[row] for row in random.permutation(len(sources.unlabelled))[: 2 * MAX_UNLABELLED])
    texts = {key: text for text in sample if (key := duplicate_key(text)) and key not in known}
    return list(texts.values())[:MAX_UNLABELLED]


def _description_labels(sources: Sources) -> SoftLabels | None:
    """Return the descriptions as rows that are only ever trained on, unless they are in the dataset already."""
    if sources.has_description_rows or not len(rows := sources.descriptions):
        return None
    targets = sources.dataset.targets.select(rows)
    return SoftLabels([sources.dataset.texts[row] for row in rows], targets, targets, saw_labels=False)


def _pseudo_labels(sources: Sources, config: TrainingConfig, texts: list[str], monitor: Monitor) -> SoftLabels:
    """No validation row takes part, so that those can tell whether the labels help."""
    dataset = sources.dataset
    train = dataset.split(config.validation_fraction, config.seed)[0]
    rows = np.union1d(train, sources.descriptions)
    examples = [dataset.texts[row] for row in rows.tolist()]
    targets = dataset.targets.select(rows).to_dense(len(dataset.task.classes))
    logits = pseudo_logits(texts, examples, targets, config.template.recipe.languages)
    if sources.n_labelled:  # The clusters alone fall behind a trained model as the labelled rows grow.
        weight = _MODEL_WEIGHT * sources.n_labelled / (sources.n_labelled + _HALF_WEIGHT_ROWS)
        model = fit(dataset.subset(train), replace(config, validation_fraction=0), monitor)
        of_model = model.logits(model.inputs.of_texts(texts), config.threads)
        logits[:, model.task.indices_in(dataset.task)] += weight * of_model
    labels = SoftLabels.of(texts, dataset.task, logits, np.arange(len(dataset.task.classes)))
    labels = labels._replace(n_real_texts=len(texts))
    if not (described := _description_labels(sources)):
        return labels
    hard, soft = (ours.followed_by(described.targets) for ours in (labels.targets, labels.soft_targets))
    return labels._replace(texts=texts + described.texts, targets=hard, soft_targets=soft)


def self_train(sources: Sources, config: TrainingConfig, monitor: Monitor = SILENT) -> Model:
    """Return a model that has learnt from the unlabelled texts, unless the validation rows favour one that has not."""
    dataset, asked = sources.dataset, config.validation_fraction
    config = replace(config, validation_fraction=0) if sources.has_description_rows else config
    texts = _unlabelled_texts(sources, config.seed)
    if texts and not dataset.task.is_single_label:
        monitor.say("With several labels per text, unlabelled texts are of use only to a teacher. They are left out.")
    can_compare = len(dataset.split(config.validation_fraction, config.seed)[1]) > 0
    uses_texts = bool(texts) and dataset.task.is_single_label
    baseline_done, models = 1 if not uses_texts else 0.25 * can_compare, {}
    if baseline_done:
        models["baseline"] = fit(dataset, config, monitor.between(0, baseline_done), _description_labels(sources))
    if uses_texts:
        monitor.say(f"Labelling {counted(len(texts), 'unlabelled text')} by their likeness to each class's examples.")
        labels = _pseudo_labels(sources, config, texts, replace(monitor.between(baseline_done, 0.5), say=SILENT.say))
        rest = replace(monitor.between(0.5, 1), say=SILENT.say if models else monitor.say)
        models["student"] = fit(dataset, config, rest, labels)
    kept = "student" if uses_texts else "baseline"
    if len(scores := [model.record.validation_score for model in models.values()]) == 2 and all(scores):
        kept = "student" if is_better(scores[1], scores[0]) else "baseline"  # type: ignore[arg-type]
        verdict = "They are used" if kept == "student" else "They did not help, and are not used"
        monitor.say(f"Held out: {scores[1]} with the unlabelled texts, and {scores[0]} without. {verdict}.")
    model = models[kept]
    if sources.has_description_rows:  # They are no labelled rows, and the user did not turn validation off.
        parameters = {**model.record.parameters, "validation_fraction": asked}
        model = model.with_record(rows=sources.n_labelled, parameters=parameters)
        model = (
            model if dataset.n_dev else replace(model, calibration=Calibration.lacking("too few", sources.n_labelled))
        )
    return model
