"""A model as one ONNX file, whose metadata holds the labels and the tokeniser's tables."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from convlet.errors import SettingError
from convlet.model import Model
from convlet.support.extras import import_extra
from convlet.support.files import atomic_write
from convlet.tasks import MultiLabel, Relation

_OPSET = 18
_MAX_BYTES = 2_000_000_000  # Of one protobuf message.
_AXES = {"ids": ("tokens",), "pieces": ("tokens", "pieces"), "terms": ("terms",), "counts": ("terms",)}


def _tokeniser(model: Model) -> dict[str, Any]:
    """Keys are in hexadecimal, because JavaScript's numbers have too few digits for them."""
    vocabulary, ngrams = model.vocabulary, model.ngrams
    alphabet, hypernyms, tables = (
        vocabulary.alphabet,
        vocabulary.hypernyms,
        vocabulary.pieces.tables if vocabulary.pieces else (),
    )

    def in_hex(keys: np.ndarray) -> list[str]:
        return [f"{key:x}" for key in keys.tolist()]

    return {
        "run_starts": alphabet.run_starts.tolist(),
        "run_kinds": alphabet.run_kinds.tolist(),
        "folds": {fold[0]: fold[1:] for fold in alphabet.folds},
        "compositions": {rule[:2]: rule[2] for rule in alphabet.compositions},
        "lexicon": list(alphabet.lexicon),
        "words": vocabulary.words,
        "ngram_sizes": sorted(set(model.network.layout.ngram_sizes)),
        "ngrams": in_hex(vocabulary.ngram_keys),
        "pieces": [{"names": table.names, "splitting": table.splitting.name.lower()} for table in tables],
        "term_words": ngrams.n_words if ngrams else 0,
        "terms": in_hex(ngrams.keys) if ngrams else [],
        "hypernyms": dict(zip(in_hex(hypernyms.keys), hypernyms.ids.tolist(), strict=True)) if hypernyms else {},
    }


def export(model: Model, path: Path) -> None:
    layout, task = model.network.layout, model.task
    if layout.trees or layout.pairs:
        raise SettingError(
            "ONNX has no form for a network that follows a tree, nor for the way in which a pair's words are matched. "
            "Ship the model file itself, or use `convlet serve`."
        )
    if model.ngrams and len(model.ngrams.scales) * len(task.classes) > _MAX_BYTES / 2:
        raise SettingError("With so many classes, the n-gram term is too large for ONNX. Compress the model first.")
    torch, _ = import_extra("torch", "export", "Exporting"), import_extra("onnxscript", "export", "Exporting")
    from convlet.deploy.onnx.graph import Graph

    graph, sizes = Graph(model).eval(), {"texts": 3, "tokens": 211, "pieces": 5, "terms": 7}
    axes = [("texts", *_AXES.get(name, ())) for name in graph.inputs]
    shapes = [
        [sizes[axis] for axis in names] + [layout.features_per_row] * (name == "entities")
        for name, names in zip(graph.inputs, axes, strict=True)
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
                dynamic_shapes=(tuple(dict(enumerate(names)) for names in axes),),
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
    metadata = {"labels": task.classes.tolist(), "task": task.name, "tokeniser": _tokeniser(model)}
    metadata |= {"thresholds": task.probabilities(task.thresholds).tolist()} if isinstance(task, MultiLabel) else {}
    metadata |= {"record": model.inputs.schema.to_json()} if model.inputs.schema else {}
    if isinstance(task, Relation) and task.directions and task.directions.text_order:
        metadata["swapped_labels"] = task.directions.destinations()[1].tolist()
    for name, value in metadata.items():
        proto.metadata_props.add(key=name, value=json.dumps(value))
    with atomic_write(path) as stream:
        stream.write(proto.SerializeToString())
