"""From the body of a request to that of its answer."""

import json
import warnings
from functools import lru_cache, partial
from operator import add
from typing import Any

from convlet.errors import ConvletWarning, DataError
from convlet.explaining import explain
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.tasks import SingleLabel
from convlet.text.mentions import Mention

MAX_TEXTS, MAX_EXPLAINED_CHARACTERS, MAX_TOP = 10_000, 200_000, 100
_OPTIONS = {"top": int, "explain": bool, "precision": float, "threshold": float, "parents": str}
_SHOWN_PHRASES = 20
_EXAMPLES: dict[str, list[Any]] = {
    "text": ["Where is my parcel?"],
    "pair": [["A man sings", "Someone is singing"]],
    "relation": ["The <e1>fire</e1> was caused by <e2>fuel</e2>."],
}


class TooLarge(DataError):
    """A request is past one of the limits."""


def schema_of(kind: str) -> dict[str, Any]:
    """OpenAPI's description of `POST /predict`."""
    asked = {
        "texts": {
            "type": "array",
            "maxItems": MAX_TEXTS,
            "items": {"type": "array", "items": {"type": "string"}} if kind == "pair" else {"type": "string"},
        },
        "top": {
            "type": "integer",
            "minimum": 1,
            "maximum": MAX_TOP,
            "description": "Also give this many likeliest labels.",
        },
        "explain": {"type": "boolean", "description": "Also give the phrases for and against the label."},
        "precision": {"type": "number", "description": "Give null where the model is too unsure for this precision."},
        "threshold": {"type": "number", "description": "Give null where the confidence is under this."},
        "parents": {"type": "string", "description": "Back off to the start of a label, up to this separator."},
    }
    answer = {
        "type": "object",
        "properties": {"label": {}, "confidence": {}, "top": {"type": "array"}, "explanation": {"type": "array"}},
    }

    def body(properties: dict[str, Any], **more: Any) -> dict[str, Any]:
        schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
        return {"content": {"application/json": {"schema": schema, **more}}}

    faults = {
        "400": "The body is not JSON",
        "401": "The token is wrong",
        "413": "Too large",
        "422": "The texts cannot be used",
    }
    return {
        "summary": "Label some texts",
        "requestBody": {"required": True, **body(asked, example={"texts": _EXAMPLES[kind]})},
        "responses": {
            "200": {
                "description": "One for each text, in order",
                **body({"predictions": {"type": "array", "items": answer}}),
            }
        }
        | {status: {"description": fault, **body({"detail": {"type": "string"}})} for status, fault in faults.items()},
    }


def _fits(value: Any, kind: type) -> bool:
    """JSON writes the number 1.0 as 1."""
    return value is None or type(value) is kind or (type(value), kind) == (int, float)


def _mention(row: Any) -> Any:
    if not (isinstance(row, dict) and row.keys() <= set(Mention._fields)):
        return row
    return Mention(row.get("text"), row.get("head"), row.get("tail"), row.get("bag"))  # type: ignore[arg-type]


class Responder:
    """`defaults` stand for the options that a request leaves out."""

    def __init__(self, model: Model, n_jobs: int | None, **defaults: Any) -> None:
        self._model, self._n_jobs, self._defaults = model, n_jobs, defaults
        self._answerer = lru_cache(64)(partial(Answerer, model))
        self._usual = self._answerer(1, **defaults)
        if self._usual.shortfall:
            warnings.warn(self._usual.shortfall, ConvletWarning, stacklevel=1)
        # Most of a usual answer's bytes are known beforehand.
        self._starts = [b'{"label":%s,"confidence":' % json.dumps(label).encode() for label in self._usual.labels]
        self._ends = [b"%r}" % (step / 10_000) for step in range(10_001)]
        self({"texts": _EXAMPLES[model.inputs.kind], "explain": True})  # So that no request waits for the compiler.

    def _checked(self, request: Any) -> list[Any]:
        if type(request) is not dict or type(texts := request.get("texts")) is not list:
            example = json.dumps({"texts": _EXAMPLES[self._model.inputs.kind]})
            raise DataError(f'The body must be an object whose "texts" is a list, such as {example}.')
        if len(texts) > MAX_TEXTS:
            raise TooLarge(f"There are {len(texts):,} texts, and the limit is {MAX_TEXTS:,}. Send them in parts.")
        for name, value in request.items() if len(request) > 1 else ():
            if name != "texts" and (name not in _OPTIONS or not _fits(value, _OPTIONS[name])):
                allowed = ", ".join(f"{option} ({kind.__name__})" for option, kind in _OPTIONS.items())
                raise DataError(f"{name[:40]!r} is no option, or has the wrong type. The options are: {allowed}.")
        return list(map(_mention, texts)) if self._model.inputs.kind == "relation" else texts

    def __call__(self, request: Any) -> tuple[bytes, int, int]:
        """The answer, the number of texts, and the number of those that are empty and so get no label."""
        rows, is_single = self._checked(request), isinstance(self._model.task, SingleLabel)
        scores = self._model.scores(rows, self._n_jobs)
        empty = self._model.empty_rows(scores).tolist()
        if len(request) == 1 and is_single and not (empty or self._usual.shortfall):
            places, shares = self._usual.ranks(rows, scores)[0]
            steps = (shares * 10_000 + 0.5).astype(int).tolist()
            parts = map(add, map(self._starts.__getitem__, places.tolist()), map(self._ends.__getitem__, steps))
            return b'{"predictions":[%s]}' % b",".join(parts), len(rows), 0

        # A request's own way of abstaining replaces the server's, whichever that is.
        cuts = dict.fromkeys(("precision", "threshold")) if request.keys() & {"precision", "threshold"} else {}
        options = self._defaults | cuts | request
        top = 1 if options.get("top") is None else min(options["top"], MAX_TOP)
        answerer = self._answerer(1, options.get("precision"), options.get("parents"), options.get("threshold"))
        labels, confidences = answerer.answers(rows, scores)
        answers = [
            {"label": label, "confidence": confidence} for label, confidence in zip(labels, confidences, strict=True)
        ]
        if top != 1:
            for answer, own in zip(answers, self._answerer(top).likeliest(scores), strict=True):
                answer["top"] = [{"label": label, "confidence": confidence} for label, confidence in own]
        if options.get("explain"):
            if sum(map(len, self._model.inputs.texts_of(rows))) > MAX_EXPLAINED_CHARACTERS:
                raise TooLarge(f"At most {MAX_EXPLAINED_CHARACTERS:,} characters are explained at once. Send fewer.")
            for answer, own in zip(
                answers, explain(self._model, rows, n_jobs=self._n_jobs).to_json(_SHOWN_PHRASES), strict=True
            ):
                answer["explanation"] = own
        for row in empty:
            answers[row] |= {"label": None, "confidence": None} | ({"top": []} if top != 1 else {})
        reply = {"predictions": answers} | ({"warning": answerer.shortfall} if answerer.shortfall else {})
        return json.dumps(reply, separators=(",", ":")).encode(), len(rows), len(empty)
