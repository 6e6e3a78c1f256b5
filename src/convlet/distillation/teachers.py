"""The three kinds of teacher: a trained classifier, a sentence encoder under a new head, and a fine-tuned encoder."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from convlet.distillation.labels import matched_outputs
from convlet.distillation.pretrained import Pretrained, Row
from convlet.distillation.sentence_model import SentenceModel, is_sentence_encoder
from convlet.distillation.source import ModelFiles
from convlet.distillation.transformer import Transformer, is_classifier
from convlet.tasks import Targets, Task
from convlet.vectors.reduction import principal_components

Advance = Callable[[float], None]  # Called with work that is done, counted in rows that pass forwards once.

_TRIAL_ROWS = 200
_PENALTIES = 1e-1, 2e-2, 4e-3, 1e-3
_BATCH_ROWS, _LEARNING_RATE, _WARM_UP = 32, 5e-5, 0.1
_MIN_STEPS, _MAX_STEPS, _MAX_EPOCHS = 500, 3000, 10
_BACKWARD_COST = 2.8
_NEIGHBOURS, _MAX_NEIGHBOURS = 10, 20_000
_MAX_WORDS, _WORD_DIMENSIONS = 30_000, 32


class WordVectors(NamedTuple):
    words: list[str]
    vectors: np.ndarray


class LabelledRows(NamedTuple):
    rows: list[Row]
    targets: Targets


class Teacher:
    """A trained classifier, which is used as it is. The other teachers first fit one.

    Attributes:
        temperature: divides its logits. A large model is nearly always confident, which would hide what it knows.
    """

    description, temperature = "a classifier that is already trained", 2.0

    transformer: Pretrained

    def __init__(
        self, source: ModelFiles, device: str, task: Task, train: LabelledRows, validation: LabelledRows, seed: int
    ) -> None:
        self._task, self._train, self._validation, self._seed = task, train, validation, seed
        self._load(source, device)

    def _load(self, source: ModelFiles, device: str) -> None:
        self.transformer = transformer = Transformer(source, device)
        labels, (rows, targets) = transformer.config.id2label, self._train
        is_regression = not self._task.has_labels
        if len(labels) == 1 and (is_regression or len(self._task.classes) > 1):
            raise source.refusal("gives one score, on a scale of its own", "Choose a plain encoder.")
        if is_regression:
            raise source.refusal("gives labels, not scores", "Choose a plain encoder.")

        def trial() -> tuple[np.ndarray, np.ndarray]:
            single = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(targets.offsets)))[:_TRIAL_ROWS]
            return transformer.outputs([rows[row] for row in single]), targets.first_indices[single]

        outputs = [labels[index] for index in range(len(labels))]
        self._outputs = matched_outputs(source.name, outputs, self._task.classes.tolist(), trial)

    @property
    def cost(self) -> float:
        """The work that `fit` takes, as `Advance` counts it."""
        return 0

    def fit(self, advance: Advance) -> None:
        pass

    def word_vectors(self) -> WordVectors | None:
        """Return what the fitted teacher makes of each word of its own vocabulary, in a few principal components.

        They tell the student about words that no labelled text has. A sentence encoder is not trained for the task, so
        its vectors would add little to the default ones.
        """
        transformer = self.transformer
        if not (isinstance(transformer, Transformer) and transformer.gives_word_vectors):
            return None
        if len(words := list(filter(str.isalpha, transformer.words))[:_MAX_WORDS]) <= _WORD_DIMENSIONS:
            return None
        states = transformer.word_vectors(words)
        vectors = principal_components(states - states.mean(axis=0), _WORD_DIMENSIONS)
        # The first component is most of the variance, and would leave little room for the others.
        return WordVectors(words, vectors / np.sqrt(vectors.std(axis=0).clip(1e-9)))

    def logits(self, rows: Sequence[Row], unlabelled: int, advance: Advance) -> np.ndarray:
        """`rows` are the validation ones, then so many `unlabelled` ones, and then the altered copies."""
        return self.transformer.outputs(rows, advance)[:, self._outputs]

    def _losses(self, logits: torch.Tensor, targets: Targets) -> torch.Tensor:
        return self._task.tensor_loss(
            logits.float(), torch.from_numpy(targets.to_dense(logits.shape[1])).to(logits.device)
        )


class SentenceEncoderTeacher(Teacher):
    """A logistic regression on an encoder's frozen vectors, with the penalty that suits the validation rows."""

    description, temperature = "a sentence encoder, which gets a new head", 1.0

    def _load(self, source: ModelFiles, device: str) -> None:
        self.transformer = model = SentenceModel(source, device)
        if model.prompt:
            self.description += f" and the prompt {model.prompt!r}"

    @property
    def cost(self) -> float:
        return len(self._train.rows) + len(self._validation.rows)

    def fit(self, advance: Advance) -> None:
        vectors = torch.from_numpy(self.transformer.outputs(self._train.rows + self._validation.rows, advance))
        # Encoders differ in how much all their vectors share.
        self._centre, self._scale = vectors.mean(dim=0), (vectors - vectors.mean(dim=0)).norm(dim=1).mean() + 1e-9
        train, validation = ((vectors - self._centre) / self._scale).split(
            [len(self._train.rows), len(self._validation.rows)]
        )
        head, candidates = torch.zeros(train.shape[1] + 1, len(self._task.classes)), []
        for penalty in _PENALTIES if len(validation) else _PENALTIES[1:2]:
            head = head.detach().clone().requires_grad_()
            optimiser = torch.optim.LBFGS([head], max_iter=100, history_size=10, line_search_fn="strong_wolfe")

            def objective(head: torch.Tensor = head, penalty: float = penalty) -> torch.Tensor:
                total = (
                    self._losses(train @ head[1:] + head[0], self._train.targets).sum()
                    + penalty / 2 * head[1:].square().sum()
                )
                head.grad = torch.autograd.grad(total / len(train), head)[0]
                return total.detach() / len(train)

            optimiser.step(objective)
            head = head.detach()
            candidates.append(
                (self._losses(validation @ head[1:] + head[0], self._validation.targets).sum().item(), head)
            )
        self._head = min(candidates, key=lambda each: each[0])[1]

    def _neighbours_mean(self, vectors: torch.Tensor, probabilities: np.ndarray, real: slice) -> np.ndarray:
        """Return the mean of `probabilities` over each vector's nearest among the `real` ones."""
        others, real_probabilities = torch.nn.functional.normalize(vectors[real][:_MAX_NEIGHBOURS]), probabilities[real]
        nearest = ((part @ others.T).topk(_NEIGHBOURS).indices.numpy() for part in vectors.split(1000))
        return np.concatenate([real_probabilities[indices].mean(axis=1) for indices in nearest])

    def logits(self, rows: Sequence[Row], unlabelled: int, advance: Advance) -> np.ndarray:
        """Texts that are alike mostly share their label. Where the validation rows bear that out, half of each answer
        is that of the nearest unlabelled texts."""
        vectors = (torch.from_numpy(self.transformer.outputs(rows, advance)) - self._centre) / self._scale
        logits, validation, task = (
            (vectors @ self._head[1:] + self._head[0]).numpy(),
            len(self._validation.rows),
            self._task,
        )
        if not (validation and task.is_single_label and unlabelled >= _NEIGHBOURS * len(task.classes)):
            return logits
        probabilities = task.probabilities(logits).astype(np.float32)
        smooth = task.logits_for(
            probabilities + self._neighbours_mean(vectors, probabilities, slice(validation, validation + unlabelled))
        )

        def loss(choice: tuple[np.ndarray, float]) -> float:
            return task.loss(choice[0][:validation] * choice[1], self._validation.targets)[0].mean()

        best, sharpness = min(product((logits, smooth), (1.0, 1.3, 1.7)), key=loss)
        return best * np.float32(sharpness)


class FineTunedTeacher(Teacher):
    """An encoder that is fine-tuned above its lowest third, which saves a third of the time."""

    description = "an encoder, which is fine-tuned"

    transformer: Transformer

    def _load(self, source: ModelFiles, device: str) -> None:
        self.transformer = Transformer(source, device, n_classes=len(self._task.classes))
        self.transformer.freeze_lowest_third()
        self._outputs, batches = np.arange(len(self._task.classes)), math.ceil(len(self._train.rows) / _BATCH_ROWS)
        self._steps = min(max(2 * batches, _MIN_STEPS), _MAX_EPOCHS * batches, _MAX_STEPS)

    @property
    def cost(self) -> float:
        return self._steps * min(_BATCH_ROWS, len(self._train.rows)) * _BACKWARD_COST

    def _batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        """Return batches that each have rows of about one length, so that little is padding."""
        random, batches = np.random.default_rng(self._seed), list[np.ndarray]()
        while len(batches) < self._steps:
            order = np.argsort(lengths * random.uniform(0.85, 1.15, len(lengths)))
            parts = np.array_split(order, math.ceil(len(order) / _BATCH_ROWS))
            batches += [parts[index] for index in random.permutation(len(parts))]
        return batches[: self._steps]

    def fit(self, advance: Advance) -> None:
        module, body, head = self.transformer.module.train(), list[torch.Tensor](), list[torch.Tensor]()
        for name, weights in module.named_parameters():
            (body if name.startswith(f"{module.base_model_prefix}.") else head).append(weights)
        groups: list[dict[str, Any]] = [
            {"params": body},
            {"params": head, "lr": 20 * _LEARNING_RATE},
        ]  # The head is new.
        optimiser = torch.optim.AdamW(groups, _LEARNING_RATE, fused=True)
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (_WARM_UP * self._steps + 1), 1 - step / self._steps)
        )
        encoded = self.transformer.encode(self._train.rows)
        for batch in self._batches(np.array([len(row["input_ids"]) for row in encoded])):
            logits = self.transformer.forward([encoded[row] for row in batch])
            self._losses(logits, self._train.targets.select(batch)).mean().backward()
            torch.nn.utils.clip_grad_norm_(body + head, 1.0)
            optimiser.step()
            rates.step()
            optimiser.zero_grad()
            advance(self.cost / self._steps)
        module.eval()


def teacher_for(
    name: str, task: Task, train: LabelledRows, validation: LabelledRows, seed: int, device: str
) -> Teacher:
    """Return the teacher, downloaded and checked but not yet fitted."""
    source, is_pair = ModelFiles(name), len(train.rows[0]) == 2
    if is_classifier(source):
        teacher_class = Teacher
    elif not is_pair and is_sentence_encoder(source):
        teacher_class = SentenceEncoderTeacher
    else:
        teacher_class = FineTunedTeacher
    teacher = teacher_class(source, device, task, train, validation, seed)
    teacher.temperature = teacher.temperature if task.is_single_label else 1.0
    return teacher
