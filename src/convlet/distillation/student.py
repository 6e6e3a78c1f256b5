"""Training with and without a teacher's lessons, and keeping the better model."""

import copy
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from convlet.data.checks import as_read
from convlet.errors import SettingError
from convlet.metrics.headline import headline, shown
from convlet.model import Model
from convlet.support.cache import cache_file, digest_of
from convlet.support.files import replacing
from convlet.support.messages import counted, duration
from convlet.text.inputs import Inputs
from convlet.text.trees import is_treebank, read_trees
from convlet.training import Checkpoint, Job
from convlet.training.devices import in_torch, training_on
from convlet.training.lessons import Lessons
from convlet.training.progress import Progress, progress_between

if TYPE_CHECKING:
    from convlet.distillation.teachers import Classifier

Row = tuple[str, ...]

_COPIES_OF_EACH, _MOST_COPIES, _MOST_COPIED_CHARACTERS = 20, 100_000, 10_000_000
_TIMED_ROWS, _LONGEST_READ = 100, 1200
_ROWS_TO_JUDGE, _LARGER_SHARE = 600, 0.2  # On the usual tenth of a small set, luck would pick the model.
_TEACHERS_SHARE, _UNTAUGHT_SHARE = 0.85, 0.02  # Of the progress.


def _rows(texts: list[str], width: int) -> list[Row]:
    if is_treebank(texts):
        texts = [" ".join(tree.text.split()) for tree in read_trees(texts, (), strict=False)]
    return list(zip(*(texts[side::width] for side in range(width)), strict=True))


def _seconds_per_row(teacher: "Classifier", rows: Sequence[Row]) -> float:
    """Timed on rows of one middling length, as a real batch is."""
    lengths = np.array([min(sum(map(len, row)), _LONGEST_READ) for row in rows])
    sample = [rows[row] for row in np.argsort(abs(lengths - lengths.mean()))[:_TIMED_ROWS]]
    teacher.transformer.outputs(sample[:8])
    started = time.perf_counter()
    teacher.transformer.outputs(sample)
    return (time.perf_counter() - started) / len(sample)


def _scores(
    teacher: "Classifier",
    rows: Sequence[Row],
    unlabelled: int,
    key: str,
    progress: Progress,
    say: Callable[[str], None],
) -> np.ndarray:
    """The teacher's logits, from the cache if they are there."""
    path = cache_file("teachers", f"{digest_of([key, teacher.transformer.identity, rows])}.npy")
    with suppress(OSError, ValueError, EOFError):
        if path:
            scores = np.load(path)
            say("The teacher's outputs are in the cache.")
            return scores
    total, done = teacher.cost + len(rows), 0.0
    say(f"The teacher will take about {duration(total * _seconds_per_row(teacher, rows))}.")

    def advance(work: float) -> None:
        nonlocal done
        done += work
        progress(done / total)

    teacher.fit(advance)
    scores = teacher.scores(rows, unlabelled, advance)
    with suppress(OSError):
        if path:
            with replacing(path) as stream:
                np.save(stream, scores)
    return scores


def _teach(
    job: Job, name: str, unlabelled: list[str], copies: int | None, progress: Progress, say: Callable[[str], None]
) -> tuple[Lessons, dict[str, Any]]:
    """The lessons, and what the model is to record of them. The teacher sees no held-out label, and the lessons no
    held-out text."""
    import torch

    from convlet.distillation.copies import altered_copies
    from convlet.distillation.teachers import Labelled, teacher_for
    from convlet.training.loop.trainer import library_threads

    options, width = job.options, 2 if job.options.kind == "pair" else 1
    rows, (first, held) = _rows(list(job.texts), width), job.split()
    train, test = (Labelled([rows[row] for row in part], job.targets.select(part)) for part in (first, held))
    with library_threads(options.threads), training_on(options.device, options.seed), torch.enable_grad():
        teacher = teacher_for(name, job.task, train, test, options.seed, in_torch(options.device))
        say(f"The teacher {name} is {teacher.description}.")
        seen = set(map(as_read, rows))
        fresh = {
            key: row
            for row in _rows(unlabelled, width)
            if (key := as_read(row)) not in seen and all(map(str.strip, row))
        }
        sources = [*map(tuple, train.rows), *fresh.values()]
        length = sum(len(text) for row in sources for text in row) / len(sources) + 1
        usual = min(_COPIES_OF_EACH * len(sources), _MOST_COPIES, round(_MOST_COPIED_CHARACTERS / length))
        count = usual if copies is None else copies
        made = altered_copies(sources, count, teacher.transformer.words, options.seed) if count else []
        seen |= fresh.keys()
        altered = {key: row for row in made if (key := as_read(row)) not in seen and all(map(str.strip, row))}
        if not (lessons := [*fresh.values(), *altered.values()]):
            raise SettingError("The teacher has nothing to label. Give it unlabelled texts, or copies above 0.")
        say(f"It labels {counted(len(fresh), 'unlabelled text')} and {len(altered):,} altered copies.")
        digest = digest_of([job.digest(), first.tolist(), options.seed])
        scores = _scores(teacher, [*map(tuple, test.rows), *lessons], len(fresh), digest, progress, say)
    record: dict[str, Any] = {"name": PurePath(name).name, "lessons": len(lessons)}
    if len(held):
        record["teacher"] = headline(job.task, test.targets, scores[: len(held)], None).to_json()
    texts, places = [text for row in lessons for text in row], np.arange(len(job.task.classes))
    taught = Lessons.of(texts, job.task, scores[len(held) :] / teacher.softness, places)
    return taught._replace(originals=width * len(fresh)), record


def distil(
    job: Job,
    teacher: str,
    unlabelled: Any = (),
    copies: int | None = None,
    progress: Progress = lambda done: None,
    say: Callable[[str], None] = lambda line: None,
    checkpoint: Checkpoint | None = None,
) -> Model:
    """The student or, if it is no better on the held-out rows, the untaught model."""
    if job.options.kind == "relation" or job.options.older:
        raise SettingError("A teacher is for new models of texts or pairs, not for relations or an older model.")
    if copies is not None and not (isinstance(copies, int) and 0 <= copies <= 10_000_000):
        raise SettingError(f"copies is {copies!r}, but it must be a whole number from 0 to 10,000,000.")
    if job.options.validation_fraction is None and len(job.rows) < _ROWS_TO_JUDGE / _LARGER_SHARE:
        job = job.with_options(validation_fraction=_LARGER_SHARE) if len(job.split()[1]) else job
    texts, taught = Inputs.flat(unlabelled, job.options.kind, job.options.recipe(1).tokens), copy.copy(job)

    stage = partial(progress_between, progress, checkpoint)

    def teach() -> tuple[Lessons, dict[str, Any]]:
        return job.options.team.from_leader(lambda: _teach(job, teacher, texts, copies, stage(0, _TEACHERS_SHARE), say))

    taught.lessons, record = checkpoint.supervise(teach) if checkpoint else teach()
    middle = _TEACHERS_SHARE + _UNTAUGHT_SHARE
    untaught = job.run(stage(_TEACHERS_SHARE, middle), say, checkpoint) if "teacher" in record else None
    model = taught.run(stage(middle, 1), checkpoint=checkpoint)
    if untaught is None:
        say("No rows were held out, so the student is kept without a comparison.")
    else:
        record["student"], record["untaught"] = ours, plain = [
            m.header["training"]["held_out"] for m in (model, untaught)
        ]
        for who in "teacher", "student", "untaught":
            metric, value, loss = (record[who][key] for key in ("metric", "value", "loss"))
            say(f"Held out, {who}: {metric} {shown(metric, value)}, loss {loss:.3f}.")
        # The loss counts too, because a score on a few hundred rows is mostly noise.
        error = (max(plain["value"], 0) * (1 - plain["value"]) / plain["rows"]) ** 0.5
        if ours["value"] <= plain["value"] and (
            ours["loss"] >= plain["loss"] or ours["value"] < plain["value"] - error
        ):
            model = untaught
            say("The teacher did not help, so the untaught model is kept.")
    model.header["training"]["teaching"] = record | {"kept": "untaught" if model is untaught else "student"}
    return model
