"""A model as one ONNX file, whose metadata holds the labels and the tokeniser's tables."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

from convlet.errors import SettingError
from convlet.model import Model
from convlet.support.extras import needed
from convlet.support.files import replacing
from convlet.tasks import MultiLabel

_OPSET = 18
_MOST_BYTES = 2_000_000_000  # Of one protobuf message.
_AXES = {"ids": ("tokens",), "pieces": ("tokens", "pieces"), "terms": ("terms",), "counts": ("terms",)}


def _tokeniser(model: Model) -> dict[str, Any]:
    """Keys are in hexadecimal, because JavaScript's numbers have too few digits for them."""
    alphabet, arrays, layout = model.alphabet, model.arrays, model.network.layout

    def keys(name: str) -> list[str]:
        return [f"{key:x}" for key in arrays[name].tolist()] if name in arrays else []

    tables = model.pieces.tables if model.pieces else ()
    return {
        "run_starts": alphabet.run_starts.tolist(),
        "run_kinds": alphabet.run_kinds.tolist(),
        "folds": {fold[0]: fold[1:] for fold in alphabet.folds},
        "compositions": {rule[:2]: rule[2] for rule in alphabet.compositions},
        "words": model.words,
        "ngram_sizes": sorted(set(layout.ngram_sizes)),
        "ngrams": keys("ngram_keys"),
        "pieces": [{"names": table.names, "merges": table.merges} for table in tables],
        "term_words": len(arrays["ngrams/factors"]) - len(arrays["ngrams/keys"]) if model.ngrams else 0,
        "terms": keys("ngrams/keys"),
        "hypernyms": dict(zip(keys("hypernyms/keys"), arrays["hypernyms/numbers"].tolist(), strict=True))
        if layout.hypernyms
        else {},
    }


def export(model: Model, path: Path) -> None:
    layout, task = model.network.layout, model.task
    if layout.trees or layout.pairs:
        raise SettingError(
            "ONNX has no form for a network that follows a tree, nor for the way in which a pair's words are matched. "
            "Ship the model file itself, or use `convlet serve`."
        )
    if model.ngrams and len(model.arrays["ngrams/factors"]) * len(task.classes) > _MOST_BYTES / 2:
        raise SettingError("With so many classes, the n-gram term is too large for ONNX. Compress the model first.")
    torch, _ = needed("torch", "export", "Exporting"), needed("onnxscript", "export", "Exporting")
    from convlet.deploy.onnx.graph import Graph

    graph, sizes = Graph(model).eval(), {"texts": 3, "tokens": 211, "pieces": 5, "terms": 7}
    axes = [("texts", *_AXES.get(name, ())) for name in graph.inputs]
    shapes = [
        [sizes[axis] for axis in own] + [layout.features_per_row] * (name == "entities")
        for name, own in zip(graph.inputs, axes, strict=True)
    ]
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                graph,
                tuple(torch.ones(shape, dtype=torch.int64) for shape in shapes),
                input_names=list(graph.inputs),
                output_names=["probabilities"],
                dynamic_shapes=(tuple(dict(enumerate(own)) for own in axes),),
                opset_version=_OPSET,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    proto = program.model_proto
    for part in (
        proto.graph,
        *proto.graph.node,
        *proto.graph.value_info,
        *proto.graph.input,
        *proto.graph.output,
        *proto.graph.initializer,
    ):
        del part.metadata_props[:]  # They hold the paths of this machine's source files.
    facts = {"labels": task.classes.tolist(), "task": task.name, "tokeniser": _tokeniser(model)}
    facts |= {"thresholds": task.probabilities(task.thresholds).tolist()} if isinstance(task, MultiLabel) else {}
    if (directions := model.orientation.directions) and directions.text_order:
        facts["swapped_labels"] = directions.destinations()[1].tolist()
    for name, value in facts.items():
        proto.metadata_props.add(key=name, value=json.dumps(value))
    with replacing(path) as stream:
        stream.write(proto.SerializeToString())
