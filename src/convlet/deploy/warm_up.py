"""Running a model once in each way, so that nothing later waits for the compiler."""

import io
from typing import Any

from convlet.data.cells import parse_rows
from convlet.data.write.text_formats import DelimitedWriter
from convlet.explaining import explanations_of
from convlet.model import Model
from convlet.text.inputs import Inputs
from convlet.text.tokeniser import scan

_EXAMPLES: dict[str, list[Any]] = {
    "text": ["Where is my parcel?"],
    "pair": [["A man sings", "Someone is singing"]],
    "relation": ["The <e1>fire</e1> was caused by <e2>fuel</e2>."],
}
_UNSEEN_WORD = "zxqvjkw"


def example_rows(inputs: Inputs) -> list[Any]:
    """Return one row of the form that a model takes, in a list."""
    if not inputs.schema:
        return _EXAMPLES[inputs.kind]
    cells = {"text": _EXAMPLES["text"][0], "category": "", "number": 1}
    return [{column.name: cells[column.kind] for column in inputs.schema.columns}]


def _example(model: Model) -> list[Any]:
    [row] = example_rows(model.inputs)
    if isinstance(row, dict):
        return [{name: f"{cell} {_UNSEEN_WORD}" if isinstance(cell, str) else cell for name, cell in row.items()}]
    return [f"{row} {_UNSEEN_WORD}" if isinstance(row, str) else [*row[:-1], f"{row[-1]} {_UNSEEN_WORD}"]]


def warm_up_prediction(model: Model) -> None:
    """Compile, or load from the cache, the kernels for predicting and abstaining, and for reading and writing CSV."""
    model.run(_example(model), 1, typicality=True)
    scan(parse_rows(b"text\n", ord(","), ord('"'), False, 1)[0].cells.texts(), model.vocabulary.alphabet)
    DelimitedWriter(io.BytesIO(), ",", ["text"], raw_cells=False)


def warm_up(model: Model) -> None:
    """Do as `warm_up_prediction`, and also for explaining and embedding."""
    warm_up_prediction(model)
    model.embed(_example(model), 1)
    explanations_of(model, model.run(_example(model), 1, attributions=True), 1).to_json(1)
