"""The three kinds of teacher: a trained classifier, a sentence encoder under a new head, and a fine-tuned encoder."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from convlet.distillation.labels import matched_outputs
from convlet.distillation.pretrained import Pretrained, Row
from convlet.distillation.sentence_model import SentenceModel, is_sentence_encoder
from convlet.distillation.source import Source
from convlet.distillation.transformer import Transformer, is_classifier
from convlet.metrics.headline import headline
from convlet.tasks import MultiLabel, Regression, SingleLabel, Targets, Task
from convlet.training.losses import Loss

Advance = Callable[[float], None]  # Called with work that is done, counted in rows that pass forwards once.

_TRIAL_ROWS = 200
_PENALTIES = 1e-1, 2e-2, 4e-3, 1e-3
_BATCH_ROWS, _LEARNING_RATE, _WARM_UP = 32, 5e-5, 0.1
_FEWEST_STEPS, _MOST_STEPS, _MOST_EPOCHS = 500, 3000, 10
_BACKWARD_COST = 2.8
_NEIGHBOURS, _MOST_NEIGHBOURS = 10, 20_000


class Labelled(NamedTuple):
    rows: list[Row]
    targets: Targets


class Classifier:
    """Used as it is.

    Attributes:
        softness: divides its logits. A large model is nearly always sure, which would hide what it knows.
    """

    description, softness = "a classifier that is already trained", 2.0

    transformer: Pretrained

    def __init__(self, source: Source, device: str, task: Task, train: Labelled, held: Labelled, seed: int) -> None:
        self._task, self._train, self._held, self._seed = task, train, held, seed
        self._load(source, device)

    def _load(self, source: Source, device: str) -> None:
        self.transformer = transformer = Transformer(source, device)
        labels, (rows, targets) = transformer.config.id2label, self._train
        is_regression = isinstance(self._task, Regression)
        if len(labels) == 1 and (is_regression or len(self._task.classes) > 1):
            raise source.refusal("gives one score, on a scale of its own", "Choose a plain encoder.")
        if is_regression:
            raise source.refusal("gives labels, not scores", "Choose a plain encoder.")

        def trial() -> tuple[np.ndarray, np.ndarray]:
            single = np.random.default_rng(0).permutation(np.flatnonzero(np.diff(targets.offsets)))[:_TRIAL_ROWS]
            return transformer.outputs([rows[row] for row in single]), targets.places[targets.offsets[single]]

        outputs = [labels[place] for place in range(len(labels))]
        self._outputs = matched_outputs(source.name, outputs, self._task.classes.tolist(), trial)

    @property
    def cost(self) -> float:
        """That of `fit`, as `Advance` counts."""
        return 0

    def fit(self, advance: Advance) -> None:
        pass

    def scores(self, rows: Sequence[Row], unlabelled: int, advance: Advance) -> np.ndarray:
        """`rows` are the held-out ones, then so many `unlabelled` ones, and then the altered copies."""
        return self.transformer.outputs(rows, advance)[:, self._outputs]

    def _loss(self, labelled: Labelled) -> Loss:
        (places, offsets, amounts), count = labelled.targets, len(labelled.rows)
        amounts = np.ones(len(places), bool) if amounts is None else amounts
        matrix = sparse.csr_array((amounts, places, offsets), (count, len(self._task.classes)))
        return Loss(self._task, matrix, np.ones(count, np.float32))


class SentenceEncoder(Classifier):
    """Logistic regression on its frozen vectors, with the penalty that suits the held-out rows."""

    description, softness = "a sentence encoder, which gets a new head", 1.0

    def _load(self, source: Source, device: str) -> None:
        self.transformer = model = SentenceModel(source, device)
        if model.prompt:
            self.description += f" and the prompt {model.prompt!r}"

    @property
    def cost(self) -> float:
        return len(self._train.rows) + len(self._held.rows)

    def fit(self, advance: Advance) -> None:
        vectors = torch.from_numpy(self.transformer.outputs(self._train.rows + self._held.rows, advance))
        # Encoders differ in how much all their vectors share.
        self._centre, self._spread = vectors.mean(dim=0), (vectors - vectors.mean(dim=0)).norm(dim=1).mean() + 1e-9
        train, held = ((vectors - self._centre) / self._spread).split([len(self._train.rows), len(self._held.rows)])
        head, loss, found = torch.zeros(train.shape[1] + 1, len(self._task.classes)), self._loss(self._train), []
        for penalty in _PENALTIES if len(held) else _PENALTIES[1:2]:
            head = head.detach().clone().requires_grad_()
            optimiser = torch.optim.LBFGS([head], max_iter=100, history_size=10, line_search_fn="strong_wolfe")

            def objective(head: torch.Tensor = head, penalty: float = penalty) -> torch.Tensor:
                total = (
                    loss(train @ head[1:] + head[0], np.arange(len(train))).sum()
                    + penalty / 2 * head[1:].square().sum()
                )
                head.grad = torch.autograd.grad(total / len(train), head)[0]
                return total.detach() / len(train)

            optimiser.step(objective)
            head = head.detach()
            found.append((self._loss(self._held)(held @ head[1:] + head[0], np.arange(len(held))).sum().item(), head))
        self._head = min(found, key=lambda each: each[0])[1]

    def _neighbours_mean(self, vectors: torch.Tensor, shares: np.ndarray, real: slice) -> np.ndarray:
        """The mean of `shares` over each vector's nearest among the `real` ones."""
        others, own = torch.nn.functional.normalize(vectors[real][:_MOST_NEIGHBOURS]), shares[real]
        nearest = ((part @ others.T).topk(_NEIGHBOURS).indices.numpy() for part in vectors.split(1000))
        return np.concatenate([own[places].mean(axis=1) for places in nearest])

    def scores(self, rows: Sequence[Row], unlabelled: int, advance: Advance) -> np.ndarray:
        """Texts that are alike mostly share their label. So where the held-out rows bear that out, half of each answer
        is that of the nearest unlabelled texts."""
        vectors = (torch.from_numpy(self.transformer.outputs(rows, advance)) - self._centre) / self._spread
        scores, held, task = (vectors @ self._head[1:] + self._head[0]).numpy(), len(self._held.rows), self._task
        if not (held and isinstance(task, SingleLabel) and unlabelled >= _NEIGHBOURS * len(task.classes)):
            return scores
        shares = task.probabilities(scores).astype(np.float32)
        smooth = task.scores_for(shares + self._neighbours_mean(vectors, shares, slice(held, held + unlabelled)))

        def loss(choice: tuple[np.ndarray, float]) -> float:
            return headline(task, self._held.targets, choice[0][:held] * choice[1], None).losses.mean()

        best, sharpness = min(product((scores, smooth), (1.0, 1.3, 1.7)), key=loss)
        return best * np.float32(sharpness)


class Encoder(Classifier):
    """Fine-tuned, but for its embeddings and the lowest third of its layers, which saves a third of the time."""

    description = "an encoder, which is fine-tuned"

    transformer: Transformer

    def _load(self, source: Source, device: str) -> None:
        self.transformer = Transformer(source, device, n_classes=len(self._task.classes))
        self.transformer.freeze_lowest_third()
        self._outputs, batches = np.arange(len(self._task.classes)), math.ceil(len(self._train.rows) / _BATCH_ROWS)
        self._steps = min(max(2 * batches, _FEWEST_STEPS), _MOST_EPOCHS * batches, _MOST_STEPS)

    @property
    def cost(self) -> float:
        return self._steps * min(_BATCH_ROWS, len(self._train.rows)) * _BACKWARD_COST

    def _batches(self, lengths: np.ndarray) -> list[np.ndarray]:
        """Each has rows of about one length, so that little is padding."""
        random, batches = np.random.default_rng(self._seed), list[np.ndarray]()
        while len(batches) < self._steps:
            order = np.argsort(lengths * random.uniform(0.85, 1.15, len(lengths)))
            parts = np.array_split(order, math.ceil(len(order) / _BATCH_ROWS))
            batches += [parts[place] for place in random.permutation(len(parts))]
        return batches[: self._steps]

    def fit(self, advance: Advance) -> None:
        module, body, head = self.transformer.module.train(), list[torch.Tensor](), list[torch.Tensor]()
        for name, weights in module.named_parameters():
            (body if name.startswith(f"{module.base_model_prefix}.") else head).append(weights)
        groups: list[dict[str, Any]] = [
            {"params": body},
            {"params": head, "lr": 20 * _LEARNING_RATE},
        ]  # The head starts from nothing.
        optimiser = torch.optim.AdamW(groups, _LEARNING_RATE, fused=True)
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / (_WARM_UP * self._steps + 1), 1 - step / self._steps)
        )
        encoded, loss = self.transformer.encode(self._train.rows), self._loss(self._train)
        for batch in self._batches(np.array([len(row["input_ids"]) for row in encoded])):
            loss(self.transformer.forward([encoded[row] for row in batch]), batch).mean().backward()
            torch.nn.utils.clip_grad_norm_(body + head, 1.0)
            optimiser.step()
            rates.step()
            optimiser.zero_grad()
            advance(self.cost / self._steps)
        module.eval()


def teacher_for(name: str, task: Task, train: Labelled, held: Labelled, seed: int, device: str) -> Classifier:
    """It is downloaded and checked, but not yet fitted."""
    source, is_pair = Source(name), len(train.rows[0]) == 2
    if is_classifier(source):
        kind = Classifier
    elif not is_pair and is_sentence_encoder(source):
        kind = SentenceEncoder
    else:
        kind = Encoder
    teacher = kind(source, device, task, train, held, seed)
    teacher.softness = 1.0 if isinstance(task, MultiLabel | Regression) else teacher.softness
    return teacher
