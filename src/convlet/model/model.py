"""A trained model, as typed parts that each save and load themselves."""

from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from convlet.errors import ModelFileError
from convlet.model import file
from convlet.model.prediction import Extras, Prediction
from convlet.model.predictor import Predictor, step_sizes
from convlet.model.record import TrainingRecord
from convlet.model.relations import RelationPredictor
from convlet.model.typicality import Typicality
from convlet.networks import Network, build
from convlet.networks.recipe import Recipe
from convlet.networks.settings import checked_settings
from convlet.ngrams.weights import NgramWeights
from convlet.ops.weights import Weights
from convlet.support.arrays import Arrays, checked, require
from convlet.support.threads import thread_count
from convlet.tasks import Relation, Task, task_from_json
from convlet.tasks.abstention import Calibration
from convlet.text.inputs import KINDS, Inputs, ParsedRows
from convlet.text.record_schema import RecordSchema
from convlet.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """It never changes, so threads can share it. `dataclasses.replace` makes a changed copy.

    Attributes:
        architecture: the network's name, such as "auto".
        class_prior: shape (classes,), each class's frequency in training, which is the answer for an empty text.
        is_packed: whether the file's arrays are compressed.
        format: the version of the file that it came from.
    """

    architecture: str
    inputs: Inputs
    vocabulary: Vocabulary
    network: Network
    weights: Weights
    ngrams: NgramWeights | None
    task: Task
    class_prior: np.ndarray
    calibration: Calibration
    typicality: Typicality
    record: TrainingRecord
    is_packed: bool = False
    format: int = file.FORMAT_VERSION
    _predictor: Predictor | None = field(default=None, init=False, repr=False)

    # Prediction

    def predictor(self, n_jobs: int | None = None) -> Predictor:
        """Return the tables and kernels that run this model. The first call builds them, in up to `n_jobs` threads."""
        if (predictor := self._predictor) is None:
            predictor = (RelationPredictor if isinstance(self.task, Relation) else Predictor)(
                self, thread_count(n_jobs)
            )
            object.__setattr__(self, "_predictor", predictor)
        return predictor

    def parse(self, rows: Any) -> ParsedRows:
        return self.inputs.parse(rows, self.task.classes)

    def run(self, rows: Any, n_jobs: int | None = None, **extras: Unpack[Extras]) -> Prediction:
        """Return all that abstention, explanation and evaluation need."""
        return self.predictor(n_jobs).run(rows, n_jobs, **extras)

    def predict(self, rows: Any, n_jobs: int | None = None) -> Any:
        return self.predictor(n_jobs).decode(rows, self.task.answers, n_jobs)

    def label_lists(self, rows: Any, n_jobs: int | None = None) -> list[list[Any]]:
        return self.predictor(n_jobs).decode(rows, self.task.label_lists, n_jobs)

    def probabilities(self, rows: Any, n_jobs: int | None = None) -> np.ndarray:
        return self.predictor(n_jobs).decode(rows, self.task.probabilities, n_jobs)

    def logits(self, rows: Any, n_jobs: int | None = None) -> np.ndarray:
        return self.predictor(n_jobs).decode(rows, np.ndarray.copy, n_jobs)

    def embed(self, rows: Any, n_jobs: int | None = None) -> np.ndarray:
        """Return the vectors that the output layer sees, shape (rows, features)."""
        return self.predictor(n_jobs).embed(rows, n_jobs)

    # Changed copies

    def with_step_sizes(self, n_jobs: int | None = None) -> "Model":
        """Return the model with the quantisation steps that suit its weights. New weights need this before use."""
        steps = step_sizes(self.network, self.weights, self.vocabulary.pieces, thread_count(n_jobs))
        return replace(self, weights=replace(self.weights, step_sizes=steps))

    def with_record(self, **changes: Any) -> "Model":
        return replace(self, record=replace(self.record, **changes))

    def reordered(self, order: np.ndarray) -> "Model":
        """Return the model with the class `order[i]` as its class i."""
        output = {name: self.weights.dense[name][order] for name in ("output.weight", "output.bias")}
        return replace(
            self,
            weights=replace(self.weights, dense={**self.weights.dense, **output}),
            ngrams=self.ngrams and self.ngrams.reordered(order),
            task=self.task.reordered(order),
            class_prior=self.class_prior[order],
            typicality=self.typicality.reordered(order),
        )

    # Saving and loading

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the header and the arrays of the model's file."""
        header: dict[str, Any] = {
            "model": self.architecture,
            "recipe": asdict(self.network.recipe),
            "inputs": {"kind": self.inputs.kind, "treebank": self.inputs.is_treebank, **self.task.inputs_json()},
            "task": self.task.to_json(),
            "calibration": self.calibration.to_json(),
            "typicality": self.typicality.to_json(),
            "training": self.record.to_json(),
        }
        if self.inputs.schema:
            header["schema"] = self.inputs.schema.to_json()
        arrays = {"class_shares": self.class_prior}
        for part in self.vocabulary, self.weights, self.ngrams, self.typicality:
            arrays |= part.to_arrays() if part else {}
        return header | ({"packed": True} if self.is_packed else {}), arrays

    @staticmethod
    def from_stored(header: dict[str, Any], arrays: Arrays) -> "Model":
        architecture, kind = header["model"], header["inputs"]["kind"]
        require(kind in KINDS, "its kind of input is not valid")
        recipe, task = Recipe(**checked_settings(header["recipe"])), task_from_json(header["task"], header["inputs"])
        layout, n_classes = build(architecture, kind, recipe).layout, len(task.classes)
        vocabulary = Vocabulary.from_arrays(arrays, recipe.vectors != "random", layout.hypernyms)
        network = build(architecture, kind, recipe, vocabulary.size, n_classes)
        pieces = vocabulary.pieces if kind == "text" and not layout.ngram_sizes else None
        schema = RecordSchema.from_json(header["schema"]) if "schema" in header else None
        require(kind == "text" or not schema, "it has columns, but is not for texts")
        return Model(
            architecture=architecture,
            inputs=Inputs(kind, recipe.tokens, bool(header["inputs"]["treebank"]), layout.trees, schema),
            vocabulary=vocabulary,
            network=network,
            weights=Weights.from_arrays(network.parameters(), arrays),
            ngrams=NgramWeights.from_arrays(arrays, n_classes) if recipe.ngrams else None,
            task=task,
            class_prior=checked(arrays, "class_shares", np.float64, n_classes),
            calibration=Calibration.from_json(header["calibration"]),
            typicality=Typicality.from_stored(header["typicality"], arrays, n_classes, pieces),
            record=TrainingRecord.from_json(header["training"]),
            is_packed=bool(header.get("packed")),
        )

    @staticmethod
    def load(path: str | PathLike[str], n_jobs: int | None = None) -> "Model":
        path, threads = Path(path).expanduser(), thread_count(n_jobs)
        version, header, arrays = file.read(path)
        try:
            model = replace(Model.from_stored(*file.migrated(version, header, arrays)), format=version)
            model.predictor(threads)  # Building the tables is the last check that the parts fit together.
        except ModelFileError as error:
            raise file.damaged(path, error) from None
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
            raise file.damaged(path, f"its header is not valid ({type(error).__name__}: {error})") from None
        return model

    def save(self, path: str | PathLike[str]) -> None:
        file.write(Path(path).expanduser(), *self.to_stored())

    def file_size(self) -> int:
        return len(file.contents(*self.to_stored()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_stored, self.to_stored()
