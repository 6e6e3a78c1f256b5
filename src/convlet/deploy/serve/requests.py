"""From the body of a request to that of its answer."""

import json
import warnings
from functools import lru_cache, partial
from operator import add
from typing import Any

import numpy as np
from pydantic import ValidationError

from convlet.deploy.serve.gate import TooLarge
from convlet.deploy.serve.schema import MAX_TEXTS, MAX_TOP, Request
from convlet.deploy.warm_up import example_rows, warm_up
from convlet.errors import ConvletWarning, DataError
from convlet.explaining import explain, explanations_of
from convlet.model import Model, Prediction
from convlet.model.answers import Answerer
from convlet.text.mentions import Mention

MAX_EXPLAINED_CHARACTERS = 200_000
_SHOWN_PHRASES = 20


def _mention(row: Any) -> Any:
    if not (isinstance(row, dict) and row.keys() <= set(Mention._fields)):
        return row
    return Mention(row.get("text"), row.get("head"), row.get("tail"), row.get("bag"))  # type: ignore[arg-type]


class Responder:
    """`defaults` stand for the options that a request leaves out."""

    def __init__(self, model: Model, n_jobs: int | None, **defaults: Any) -> None:
        self._model, self._n_jobs, self._defaults = model, n_jobs, defaults
        self._answerer = lru_cache(64)(partial(Answerer, model, 1))
        self._default = self._answerer(**defaults)
        if self._default.shortfall:
            warnings.warn(self._default.shortfall, ConvletWarning, stacklevel=1)
        # Most of an ordinary reply's bytes are known beforehand.
        self._starts = [b'{"label":%s,"confidence":' % json.dumps(label).encode() for label in self._default.labels]
        self._ends = [b"%r}" % (step / 10_000) for step in range(10_001)]
        warm_up(model)

    def _checked_rows(self, request: Any) -> list[Any]:
        if type(request) is not dict or type(texts := request.get("texts")) is not list:
            example = json.dumps({"texts": example_rows(self._model.inputs)})
            raise DataError(f'The body must be an object whose "texts" is a list, such as {example}.')
        if len(texts) > MAX_TEXTS:
            raise TooLarge(f"There are {len(texts):,} texts, and the limit is {MAX_TEXTS:,}. Send them in parts.")
        try:
            if len(request) > 1:
                Request.model_validate(request)
        except ValidationError as error:
            fault, options = error.errors()[0], ", ".join(list(Request.model_fields)[1:])
            name = "".join(map(str, fault["loc"]))[:40]
            if fault["type"] == "extra_forbidden":
                raise DataError(f"{name!r} is no option. The options are: {options}.") from None
            raise DataError(f"The option {name!r} is refused: {fault['msg']}.") from None
        return list(map(_mention, texts)) if self._model.inputs.kind == "relation" else texts

    def __call__(self, request: Any) -> tuple[bytes, int, int]:
        """Return the reply, the number of texts, and the number of those that are empty and so get no label."""
        rows: Any = self._checked_rows(request)
        answerer = self._default
        if len(request) > 1:
            # A request's own way of abstaining replaces the server's, whichever that is.
            cleared = dict.fromkeys(("precision", "threshold")) if request.keys() & {"precision", "threshold"} else {}
            options = self._defaults | cleared | request
            answerer = self._answerer(options.get("precision"), options.get("parents"), options.get("threshold"))
        if explains := bool(request.get("explain")):
            rows = self._model.parse(rows)
            if sum(map(len, rows.texts)) > MAX_EXPLAINED_CHARACTERS:
                raise TooLarge(f"At most {MAX_EXPLAINED_CHARACTERS:,} characters are explained at once. Send fewer.")
        prediction = answerer.run(rows, self._n_jobs, attributions=explains)
        if len(request) == 1 and answerer.n_ranks and not (len(prediction.empty_rows) or answerer.shortfall):
            indices, confidences = answerer.ranks(prediction)[0]
            steps = (confidences * 10_000 + 0.5).astype(int).tolist()
            parts = map(add, map(self._starts.__getitem__, indices.tolist()), map(self._ends.__getitem__, steps))
            return b'{"predictions":[%s]}' % b",".join(parts), len(steps), 0
        answers = self._answers(prediction, answerer, 1 if request.get("top") is None else request["top"], explains)
        reply = {"predictions": answers} | ({"warning": answerer.shortfall} if answerer.shortfall else {})
        return json.dumps(reply, separators=(",", ":")).encode(), len(answers), len(prediction.empty_rows)

    def _answers(self, prediction: Prediction, answerer: Answerer, top: int, explains: bool) -> list[dict[str, Any]]:
        answers = list(map(_answer, *answerer.answers(prediction)))
        if top != 1:
            for answer, labels, confidences in zip(answers, *self._likeliest(prediction.logits, top), strict=True):
                answer["top"] = list(map(_answer, labels, confidences))
        if explains:
            self._explain(answers, prediction, answerer)
        for row in prediction.empty_rows.tolist():
            answers[row].pop("explained", None)
            answers[row] |= _answer(None, None) | ({"top": []} if top != 1 else {})
        return answers

    def _explain(self, answers: list[dict[str, Any]], prediction: Prediction, answerer: Answerer) -> None:
        """Add each answer's phrases, the label that they are about, and the reason for withholding any."""
        model, task = self._model, self._model.task
        explanations = explanations_of(model, prediction, self._n_jobs).to_json(_SHOWN_PHRASES)
        likeliest = task.classes[prediction.logits.argmax(axis=1)].tolist()
        for row, (answer, reason) in enumerate(zip(answers, answerer.reasons(prediction), strict=True)):
            label, explanation = likeliest[row], explanations[row]
            # Each of several labels has its own threshold, so the likeliest need not be among those given.
            if task.is_multi_label and answer["label"] and label not in answer["label"]:
                label = answer["label"][0]
                alone = explain(model, [prediction.parsed.rows[row]], label, n_jobs=self._n_jobs)
                [explanation] = alone.to_json(_SHOWN_PHRASES)
            answer["explanation"] = explanation
            answer |= ({"explained": label} if task.has_labels else {}) | ({"reason": reason} if reason else {})

    def _likeliest(self, logits: np.ndarray, top: int) -> tuple[list[list[Any]], list[list[float]]]:
        """Return each row's `top` labels and their probabilities. A score has none."""
        if top < 1:
            raise DataError(f"top is {top}. Give 1 or more.")
        task = self._model.task
        order = np.argsort(-logits, axis=1, kind="stable")[:, : min(top, MAX_TOP) * task.has_labels]
        return task.classes[order].tolist(), np.take_along_axis(task.probabilities(logits), order, 1).round(4).tolist()


def _answer(label: Any, confidence: Any) -> dict[str, Any]:
    return {"label": label, "confidence": confidence}
