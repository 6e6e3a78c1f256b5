"""Predictions as columns of a Spark DataFrame."""

import warnings
from collections.abc import Sequence
from itertools import chain
from os import PathLike
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from convlet.data.write.files import unique_names
from convlet.errors import ConvletWarning, SettingError
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.support.extras import import_extra
from convlet.support.messages import first_few
from convlet.text.arrow import encoded_texts
from convlet.text.records import Records

__all__ = ["with_predictions"]

_SHIPPED = WeakKeyDictionary[Model, tuple[Any, Any]]()  # Each model's context and its broadcast there.


def _labels(answerer: Answerer) -> Any:
    try:
        return pa.array(answerer.labels)
    except (pa.ArrowException, OverflowError):  # Numbers with parents, or too large for Spark.
        return pa.array([None if label is None else str(label) for label in answerer.labels])


def _texts_of(column: Any) -> Sequence[str]:
    """Invalid UTF-8, which Spark allows, becomes U+FFFD as it does there."""
    column = column.cast("large_binary")
    try:
        return encoded_texts(column.cast("large_string"))
    except ValueError:
        return [text.decode(errors="replace") for text in column.to_pylist()]


def _answers(model: Model, columns: Sequence[Any], options: dict[str, Any]) -> Any:
    """Answer one Arrow batch. Spark runs a worker for each core, so each keeps to one thread."""
    schema, is_valid = model.inputs.schema, [column.is_valid().to_numpy(zero_copy_only=False) for column in columns]
    present = np.any(is_valid, axis=0) if schema else np.all(is_valid, axis=0)
    sides = [_texts_of((column if present.all() else column.filter(present)).fill_null("")) for column in columns]
    if schema:
        rows: Sequence[Any] = Records(dict(zip(schema.names, sides, strict=True)), lambda _: "A row")
    else:
        rows = sides[0] if len(sides) == 1 else list(zip(*sides, strict=True))
    answerer = Answerer(model, **options)
    size = answerer.batch_rows
    predictions = (answerer.run(rows[start : start + size], 1) for start in range(0, len(rows) or 1, size))
    if answerer.n_ranks:
        indices, confidences = map(np.concatenate, zip(*(answerer.ranks(part)[0] for part in predictions), strict=True))
        outputs = [_labels(answerer).take(indices), pa.array(confidences)]
    else:
        parts = zip(*map(answerer.answers, predictions), strict=True)
        outputs = [
            pa.array([*chain(*values)], dtype) for values, dtype in zip(parts, _types(model, answerer), strict=True)
        ]
    if not present.all():
        outputs = [column.take(pa.array(present.cumsum() - 1, mask=~present)) for column in outputs]
    return pa.StructArray.from_arrays(outputs, ["label", "confidence"])


def _types(model: Model, answerer: Answerer) -> list[Any]:
    types = [_labels(answerer).type if model.task.has_labels else pa.float64(), pa.float64()]
    return list(map(pa.list_, types)) if model.task.is_multi_label else types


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
    text: str | Sequence[str] | None = None,
    precision: float | None = None,
    parents: str | None = None,
    threshold: float | None = None,
) -> Any:
    """Return `frame` with the columns `prediction` and `confidence`, both null in a row whose text is null.

    `model` is a fitted estimator or the path of a model file. `text` names the column of texts, or the two of a pair.
    A model of records finds its columns by their names, unless `text` lists others in their order.
    """
    import_extra("pyspark", "spark", "Spark")
    from pyspark.sql import functions
    from pyspark.sql.pandas.types import from_arrow_type

    loaded = Model.load(model) if isinstance(model, str | PathLike) else model._fitted()
    schema, known = loaded.inputs.schema, {name.casefold() for name in frame.columns}
    if schema and text is None and (missing := [name for name in schema.names if name.casefold() not in known]):
        raise SettingError(
            f"The frame lacks {first_few(missing)}, which the model reads. Add it, or list others as text."
        )
    text = (schema.names if schema else "text") if text is None else text
    names = [text] if isinstance(text, str) else list(text)
    count = len(schema.names) if schema else loaded.inputs.texts_per_row
    if len(names) != count or not known.issuperset(map(str.casefold, names)):
        raise SettingError(f"text is {text!r}, but it must name {count} of the columns: {', '.join(frame.columns)}.")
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
    label, confidence = unique_names(["prediction", "confidence"], frame.columns)
    return frame.select("*", answer["label"].alias(label), answer["confidence"].alias(confidence))
