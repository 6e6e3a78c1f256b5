"""Predictions as columns of a Spark DataFrame."""

import warnings
from collections.abc import Sequence
from os import PathLike
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from convlet.data.arrow import texts_of
from convlet.data.write.files import free_names
from convlet.errors import ConvletWarning, SettingError
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.support.extras import needed
from convlet.tasks import MultiLabel, Regression, SingleLabel

__all__ = ["with_predictions"]

_SHIPPED = WeakKeyDictionary[Model, tuple[Any, Any]]()  # Each model's context and its broadcast there.


def _labels(answerer: Answerer) -> Any:
    try:
        return pa.array(answerer.labels)
    except (pa.ArrowException, OverflowError):  # Numbers with parents, or too large for Spark.
        return pa.array([None if label is None else str(label) for label in answerer.labels])


def _answers(model: Model, columns: Sequence[Any], options: dict[str, Any]) -> Any:
    """For one Arrow batch. Spark runs a worker for each core, so each keeps to one thread."""
    present = np.logical_and.reduce([column.is_valid().to_numpy(zero_copy_only=False) for column in columns])
    sides = [texts_of(column if present.all() else column.filter(present)) for column in columns]
    rows, answerer = sides[0] if len(sides) == 1 else list(zip(*sides, strict=True)), Answerer(model, **options)
    if isinstance(model.task, SingleLabel):
        places, confidences = answerer.best(rows, n_jobs=1)
        found = [_labels(answerer).take(places), pa.array(confidences)]
    else:
        pairs = zip(answerer.answers(rows, model.scores(rows, 1)), _types(model, answerer), strict=True)
        found = [pa.array(values, kind) for values, kind in pairs]
    if not present.all():
        found = [column.take(pa.array(present.cumsum() - 1, mask=~present)) for column in found]
    return pa.StructArray.from_arrays(found, ["label", "confidence"])


def _types(model: Model, answerer: Answerer) -> list[Any]:
    kinds = [pa.float64() if isinstance(model.task, Regression) else _labels(answerer).type, pa.float64()]
    return list(map(pa.list_, kinds)) if isinstance(model.task, MultiLabel) else kinds


def _broadcast(model: Model, session: Any) -> Any:
    """A worker unpickles a broadcast, and so loads the model, only once."""
    if type(session).__module__.startswith("pyspark.sql.connect"):
        raise SettingError("Spark Connect cannot broadcast a model. Use a classic session, as spark-submit starts.")
    if _SHIPPED.get(model, [None])[0] is not (context := session.sparkContext):
        _SHIPPED[model] = context, context.broadcast(model)
    return _SHIPPED[model][1]


def with_predictions(
    frame: Any,
    model: Any,
    text: str | Sequence[str] = "text",
    precision: float | None = None,
    parents: str | None = None,
    threshold: float | None = None,
) -> Any:
    """`frame` with the columns `prediction` and `confidence`, both null in a row whose text is null.

    `model` is a fitted estimator or the path of a model file. `text` names the column of texts, or the two of a pair.
    """
    needed("pyspark", "spark", "Spark")
    from pyspark.sql import functions
    from pyspark.sql.pandas.types import from_arrow_type

    loaded = Model.load(model) if isinstance(model, str | PathLike) else model._fitted()
    names, wanted = [text] if isinstance(text, str) else list(text), 2 if loaded.inputs.kind == "pair" else 1
    known = {name.casefold() for name in frame.columns}
    if len(names) != wanted or not known.issuperset(map(str.casefold, names)):
        raise SettingError(f"text is {text!r}, but it must name {wanted} of the columns: {', '.join(frame.columns)}.")
    if loaded.network.recipe.bags:
        raise SettingError("A bag's rows may be in different partitions. Use `convlet predict`, or train without bags.")
    options: dict[str, Any] = {"precision": precision, "parents": parents, "threshold": threshold}
    if (answerer := Answerer(loaded, **options)).shortfall:
        warnings.warn(answerer.shortfall, ConvletWarning, stacklevel=2)
    fields = zip(("label", "confidence"), _types(loaded, answerer), strict=True)
    shipped = _broadcast(loaded, frame.sparkSession)

    def predict(*columns: pa.Array) -> pa.Array:
        return _answers(shipped.value, columns, options)

    texts = (functions.col(f"`{name.replace('`', '``')}`").cast("string") for name in names)
    answer = functions.arrow_udf(predict, from_arrow_type(pa.struct(fields)))(*texts)
    label, confidence = free_names(["prediction", "confidence"], frame.columns)
    return frame.select("*", answer["label"].alias(label), answer["confidence"].alias(confidence))
