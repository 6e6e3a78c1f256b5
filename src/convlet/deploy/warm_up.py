"""Running a model once in each way, so that nothing later waits for the compiler."""

import io
from typing import Any

from convlet.data.cells import parse_rows
from convlet.data.write.text_formats import DelimitedWriter
from convlet.explaining import explanations_of
from convlet.model import Model
from convlet.text.tokeniser import scan

EXAMPLES: dict[str, list[Any]] = {
    "text": ["Where is my parcel?"],
    "pair": [["A man sings", "Someone is singing"]],
    "relation": ["The <e1>fire</e1> was caused by <e2>fuel</e2>."],
}
_UNSEEN_WORD = "zxqvjkw"


def warm_up(model: Model) -> None:
    """Compile, or load from the cache, the kernels for predicting, abstaining, explaining and embedding."""
    [row] = EXAMPLES[model.inputs.kind]
    rows = [f"{row} {_UNSEEN_WORD}" if isinstance(row, str) else [*row[:-1], f"{row[-1]} {_UNSEEN_WORD}"]]
    model.predict(rows, 1)
    model.embed(rows, 1)
    explanations_of(model, model.run(rows, 1, typicality=True, attributions=True), 1).to_json(1)


def warm_up_files(model: Model) -> None:
    """Do as `warm_up`, and also for reading and writing CSV."""
    warm_up(model)
    cells = parse_rows(b"text\n", ord(","), ord('"'), False, 1)[0].cells
    DelimitedWriter(io.BytesIO(), ",", ["text"], raw_cells=False)
    scan(cells.texts(), model.vocabulary.alphabet)
