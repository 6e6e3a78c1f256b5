"""Getting an estimator back from its file."""

from os import PathLike
from typing import Any

from convlet.estimators.pairs import PairClassifier, PairRegressor
from convlet.estimators.relations import RelationClassifier
from convlet.estimators.texts import TextClassifier, TextRegressor
from convlet.model import Model


def load(path: str | PathLike[str]) -> Any:
    """Open a model file, as the kind of estimator that saved it. Loading runs no code from it and needs no torch."""
    model = Model.load(path)
    classifiers = {"text": TextClassifier, "pair": PairClassifier, "relation": RelationClassifier}
    regressor = PairRegressor if model.inputs.kind == "pair" else TextRegressor
    estimator: Any = classifiers[model.inputs.kind] if model.task.has_labels else regressor
    stored, known = model.record.parameters, estimator().get_params()
    parameters = {
        name: (dict if name == "class_weight" else tuple)(value) if isinstance(value, list) else value
        for name, value in stored.items()
        if name in known
    }
    return estimator(model.architecture).set_params(**parameters)._adopt(model)
