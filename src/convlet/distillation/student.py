"""Training with and without a teacher's soft labels, and keeping the better model."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from convlet.errors import SettingError
from convlet.metrics import Score
from convlet.model import Model
from convlet.support.arrays import pack_strings, unpack_strings
from convlet.support.cache import cache_file, digest_of
from convlet.support.extras import import_extra
from convlet.support.files import atomic_write
from convlet.support.messages import counted, duration
from convlet.text.duplicates import duplicate_key
from convlet.text.trees import is_treebank, read_trees
from convlet.training import Dataset, Monitor, TrainingConfig, fit
from convlet.training.devices import in_torch, resources_for
from convlet.training.monitor import SILENT
from convlet.training.soft_labels import SoftLabels
from convlet.vectors.entries import Entry
from convlet.vectors.sources import VectorSource

if TYPE_CHECKING:
    from convlet.distillation.teachers import Teacher, WordVectors

Row = tuple[str, ...]

_COPIES_OF_EACH, _MAX_COPIES, _MAX_COPIED_CHARACTERS = 20, 100_000, 10_000_000
_STUDENT_WIDTHS = 1, 2, 3, 4, 5
_TIMED_ROWS, _LONGEST_READ = 100, 1200
_MIN_VALIDATION_ROWS, _LARGER_FRACTION = 600, 0.2  # On a tenth of a small set, luck would pick the model.
_TEACHER_DONE, _BASELINE_DONE = 0.85, 0.87  # Of the progress.


def _rows(texts: list[str], width: int) -> list[Row]:
    if is_treebank(texts):
        texts = [" ".join(tree.text.split()) for tree in read_trees(texts, (), strict=False)]
    return list(zip(*(texts[side::width] for side in range(width)), strict=True))


def _seconds_per_row(teacher: "Teacher", rows: Sequence[Row]) -> float:
    """Time rows of one middling length, which is what a real batch has."""
    lengths = np.array([min(sum(map(len, row)), _LONGEST_READ) for row in rows])
    sample = [rows[row] for row in np.argsort(abs(lengths - lengths.mean()))[:_TIMED_ROWS]]
    teacher.transformer.outputs(sample[:8])
    started = time.perf_counter()
    teacher.transformer.outputs(sample)
    return (time.perf_counter() - started) / len(sample)


class _Outputs(NamedTuple):
    logits: np.ndarray
    word_vectors: "WordVectors | None"


def _outputs(teacher: "Teacher", rows: Sequence[Row], unlabelled: int, key: str, monitor: Monitor) -> _Outputs:
    """Return the teacher's logits and word vectors, from the cache if they are there."""
    from convlet.distillation.teachers import WordVectors

    path = cache_file("teachers", f"{digest_of([key, teacher.transformer.identity, rows])}.safetensors")
    with suppress(OSError, SafetensorError):
        if path:
            arrays = safetensors.numpy.load_file(path)
            monitor.say("The teacher's outputs are in the cache.")
            has_words = "words" in arrays
            words = WordVectors(unpack_strings(arrays, "words"), arrays["vectors"]) if has_words else None
            return _Outputs(arrays["logits"], words)
    total, done = teacher.cost + len(rows), 0.0
    monitor.say(f"The teacher will take about {duration(total * _seconds_per_row(teacher, rows))}.")

    def advance(work: float) -> None:
        nonlocal done
        done += work
        monitor.progress(done / total)

    teacher.fit(advance)
    teacher.transformer.finish_training()
    logits = np.ascontiguousarray(teacher.logits(rows, unlabelled, advance))
    words = teacher.word_vectors() if len(rows[0]) == 1 else None
    arrays = {"logits": logits} | ({"words": pack_strings(words.words), "vectors": words.vectors} if words else {})
    with suppress(OSError):
        if path:
            with atomic_write(path) as stream:
                stream.write(safetensors.numpy.save(arrays))
    return _Outputs(logits, words)


def _student_config(config: TrainingConfig, words: "WordVectors | None") -> TrainingConfig:
    """Give `auto` the teacher's word vectors and wider filters, unless the user has chosen otherwise.

    With a teacher that reads word order, there are enough rows to learn longer phrases from.
    """
    if not (words and config.architecture == "auto"):
        return config
    if "widths" not in config.settings:
        config = config.with_settings({"widths": _STUDENT_WIDTHS})
    if config.settings.keys() & {"vectors", "dimensions"}:
        return config
    entries = [Entry(word, vector.copy) for word, vector in zip(*words, strict=True)]
    return replace(config, teacher_vectors=VectorSource("the teacher", entries.__iter__))


def _teacher_labels(
    dataset: Dataset, config: TrainingConfig, name: str, unlabelled: Sequence[str], copies: int | None, monitor: Monitor
) -> tuple[SoftLabels, "WordVectors | None", dict[str, Any]]:
    """Return the teacher's soft labels, its word vectors, and what the model is to record of it.

    The teacher is fitted on no validation label, and the student learns from no validation text.
    """
    import torch

    from convlet.distillation.copies import altered_copies
    from convlet.distillation.teachers import LabelledRows, teacher_for

    width, task, split = (
        dataset.inputs.texts_per_row,
        dataset.task,
        dataset.split(config.validation_fraction, config.seed),
    )
    rows = _rows(list(dataset.texts), width)

    def readable(rows: Iterable[Row]) -> list[Any]:
        return [tuple(map(dataset.inputs.readable, row)) for row in rows]

    train, validation = (
        LabelledRows(readable(rows[row] for row in part), dataset.targets.select(part)) for part in split
    )
    seen = set(map(duplicate_key, rows))

    def unseen(candidates: Sequence[Row]) -> list[Row]:
        new = {key: row for row in candidates if (key := duplicate_key(row)) not in seen and all(map(str.strip, row))}
        seen.update(new)
        return list(new.values())

    with (
        resources_for(config.device, config.seed, config.threads, with_torch=True, seeds_torch=True),
        torch.enable_grad(),
    ):
        teacher = teacher_for(name, task, train, validation, config.seed, in_torch(config.device))
        monitor.say(f"The teacher {name} is {teacher.description}.")
        real = unseen(_rows(list(unlabelled), width))
        sources = [*(rows[row] for row in split[0]), *real]
        count = _default_copies(sources) if copies is None else copies
        altered = unseen(altered_copies(sources, count, teacher.transformer.words, config.seed) if count else [])
        if not (real or altered):
            raise SettingError("The teacher has nothing to label. Give it unlabelled texts, or copies above 0.")
        monitor.say(f"It labels {counted(len(real), 'unlabelled text')} and {len(altered):,} altered copies.")
        digest = digest_of([dataset.digest(), split[0].tolist(), config.seed])
        logits, words = _outputs(
            teacher, [*map(tuple, validation.rows), *readable([*real, *altered])], len(real), digest, monitor
        )

    on_validation, logits = np.split(logits, [len(validation.rows)])
    record: dict[str, Any] = {"name": PurePath(name).name, "lessons": len(logits)}
    if validation.rows:
        record["teacher"] = task.score(on_validation, validation.targets).to_json()
    texts = [text for row in (*real, *altered) for text in row]
    labels = SoftLabels.of(texts, task, logits / teacher.temperature, np.arange(len(task.classes)))
    return labels._replace(n_real_texts=width * len(real)), words, record


def _default_copies(rows: Sequence[Row]) -> int:
    mean_length = sum(len(text) for row in rows for text in row) / len(rows) + 1
    return min(_COPIES_OF_EACH * len(rows), _MAX_COPIES, round(_MAX_COPIED_CHARACTERS / mean_length))


def is_better(student: Score, baseline: Score) -> bool:
    """The loss counts too, because a metric on a few hundred rows is mostly noise."""
    standard_error = (max(baseline.value, 0) * (1 - baseline.value) / baseline.rows) ** 0.5
    has_less_loss = (student.loss or 0) < (baseline.loss or 0)
    return student.value > baseline.value or (has_less_loss and student.value >= baseline.value - standard_error)


def distil(
    dataset: Dataset,
    config: TrainingConfig,
    teacher: str,
    unlabelled: Any = None,
    copies: int | None = None,
    monitor: Monitor = SILENT,
) -> Model:
    """Return the student or, if it is no better on the validation rows, a baseline that had no teacher."""
    if config.kind == "relation" or config.start.model:
        raise SettingError("A teacher is for new models of texts or pairs, not for relations or a warm start.")
    if copies is not None and not (isinstance(copies, int) and 0 <= copies <= 10_000_000):
        raise SettingError(f"copies is {copies!r}, but it must be an integer from 0 to 10,000,000.")
    import_extra("torch", "teacher", "A teacher")
    is_small = config.validation_fraction is None and len(dataset.rows) < _MIN_VALIDATION_ROWS / _LARGER_FRACTION
    if is_small and len(dataset.split(None, config.seed)[1]):
        config = replace(config, validation_fraction=_LARGER_FRACTION)
    texts = dataset.inputs.checked(unlabelled).texts if unlabelled is not None else []
    label = partial(_teacher_labels, dataset, config, teacher, texts, copies, monitor.between(0, _TEACHER_DONE))
    labels, words, record = monitor.supervise(lambda: config.process_group.from_rank_zero(label))

    baseline = fit(dataset, config, monitor.between(_TEACHER_DONE, _BASELINE_DONE)) if "teacher" in record else None
    quiet = replace(monitor.between(_BASELINE_DONE, 1), say=SILENT.say)
    student = fit(dataset, _student_config(config, words), quiet, labels)
    if "widths" not in config.settings:  # The record has the user's own settings, as an estimator gets them back.
        parameters = {name: value for name, value in student.record.parameters.items() if name != "widths"}
        student = student.with_record(parameters=parameters)
    if not (baseline and baseline.record.validation_score and student.record.validation_score):
        monitor.say("No rows were held out, so the student is kept without a comparison.")
        return student.with_record(distillation=record | {"kept": "student"})
    scores = student.record.validation_score, baseline.record.validation_score
    for name, score in zip(("teacher", "student", "baseline"), (Score(**record["teacher"]), *scores), strict=True):
        monitor.say(f"Held out, {name}: {score}, loss {score.loss:.3f}.")
    record |= {"student": scores[0].to_json(), "untaught": scores[1].to_json()}  # The model file's name for a baseline.
    if is_better(*scores):
        return student.with_record(distillation=record | {"kept": "student"})
    monitor.say("The teacher did not help, so the baseline without distillation is kept.")
    return baseline.with_record(distillation=record | {"kept": "untaught"})
