"""The JSON that annotation tools and corpora export, as plain rows. Each format turns one object into one row."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from convlet.data.table import to_json

Object = dict[str, Any]

_LABEL_STUDIO_COLUMNS = "id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"
_DOCCANO_COLUMNS = "id", "text", "label", "Comments"


def _objects(value: Any) -> list[Object]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def _choices(labels: Any) -> Any:
    """A list would make the task multi-label. This form does so only if some row has other than one label."""
    return {"choices": labels} if type(labels) is list else labels


def _answer(value: Any) -> Any:
    """Return what one control of Label Studio says of a whole text, or None if it marks a span or takes free text."""
    if type(value) is not dict or "start" in value:
        return None
    if type(paths := value.get("taxonomy")) is list:
        return _choices(["/".join(map(str, path)) if type(path) is list else path for path in paths])
    if type(choices := value.get("choices")) is list:
        return _choices(sorted(choices, key=str))
    return value.get("rating", value.get("number"))


def _label_studio_answers(task: Object) -> Object:
    """Return each control's answer: the ground truth, or else the commonest, and of those the latest."""
    annotations = _objects(task.get("annotations", task.get("completions")))
    annotations = [each for each in reversed(annotations) if not (each.get("was_cancelled") or each.get("skipped"))]
    answers: dict[str, list[Any]] = {}
    for annotation in [each for each in annotations if each.get("ground_truth")] or annotations:
        for result in _objects(annotation.get("result")):
            if (answer := _answer(result.get("value"))) is not None:
                answers.setdefault(str(result.get("from_name", "label")), []).append(answer)
    votes = {name: Counter(map(to_json, given)) for name, given in answers.items()}
    return {name: max(given, key=lambda answer: votes[name][to_json(answer)]) for name, given in answers.items()}


def _is_label_studio(task: Object) -> bool:
    is_annotated = not task.keys().isdisjoint(("annotations", "completions", "predictions"))
    return type(task.get("data")) is dict and (is_annotated or task.keys() <= {"id", "data", "meta"})


def _label_studio(task: Object) -> Object:
    answers, data = _label_studio_answers(task), task["data"] if type(task.get("data")) is dict else {}
    return {key: task[key] for key in task.keys() & {"id"}} | data | answers


def _doccano(row: Object) -> Object:
    """An empty list is a text that nobody has labelled yet."""
    return row | {"label": _choices(row.get("label") or None)}


def _prodigy(row: Object) -> Object:
    is_exclusive = type(config := row.get("config")) is dict and config.get("choice_style") == "single"
    return row | {"accept": None if is_exclusive and not row.get("accept") else _choices(row.get("accept"))}


def _tacred(row: Object) -> Object:
    """The names let the reader of entities find the positions, and check them."""

    def name(role: str) -> str | None:
        tokens, start, end = row.get("token"), row.get(f"{role}_start"), row.get(f"{role}_end")
        is_valid = type(tokens) is list and type(start) is int and type(end) is int
        return " ".join(map(str, tokens[start : end + 1])) if is_valid else None  # type: ignore[index, operator]

    return row | {"subj": name("subj"), "obj": name("obj")}


class Export(NamedTuple):
    """A tool's format, which `matches` the first object of a file.

    Attributes:
        is_for_labels: whether `flatten` changes only the labels, so that other commands can copy the rows as they are.
        labels: gives the names of the columns that an object has labels in.
    """

    name: str
    matches: Callable[[Object], bool]
    flatten: Callable[[Object], Object]
    is_for_labels: bool = False
    labels: Callable[[Object], Any] = lambda _: ()
    texts: tuple[str, ...] = ()


LABEL_STUDIO = Export("Label Studio", _is_label_studio, _label_studio, labels=_label_studio_answers)
EXPORTS = (
    LABEL_STUDIO,
    Export(
        "doccano",
        lambda row: type(row.get("label")) is list and ("Comments" in row or row.keys() == {"id", "data", "label"}),
        _doccano,
        is_for_labels=True,
    ),
    Export("Prodigy", lambda row: row.keys() >= {"answer", "options"}, _prodigy, is_for_labels=True),
    Export(
        "TACRED",
        lambda row: row.keys() >= {"token", "subj_start", "subj_end", "obj_start", "obj_end"},
        _tacred,
        texts=("token",),
    ),
)


def bookkeeping_columns(columns: list[str]) -> tuple[str, ...]:
    """Return the columns that a tool adds for its own use: Label Studio in CSV and JSON-MIN, and doccano."""
    if {"annotation_id", "annotator"} <= set(columns):
        return _LABEL_STUDIO_COLUMNS
    return ("Comments",) * (set(_DOCCANO_COLUMNS) <= set(columns))
