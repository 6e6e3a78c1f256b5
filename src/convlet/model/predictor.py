"""From a user's rows to a model's outputs."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from convlet.kernels import int16_layer
from convlet.model.attribution import Attributor
from convlet.model.prediction import Extras, Prediction, WeightedSpans
from convlet.model.runner import Runner, Workspace
from convlet.model.typicality import Familiarity, FamiliarityMeter, logit_margins
from convlet.networks import Network, Pair
from convlet.networks.auto_relations import AutoRelations
from convlet.ngrams.scorer import NgramScorer
from convlet.ops.flat.eager import Constants
from convlet.ops.fused.piecewise_tables import PiecewiseTableOps
from convlet.ops.fused.plan import Columns
from convlet.ops.fused.tables import TableOps
from convlet.ops.weights import Weights
from convlet.support.arrays import offsets_of
from convlet.text.arrow import as_texts
from convlet.text.inputs import ParsedRows
from convlet.text.pieces import Pieces

if TYPE_CHECKING:
    from convlet.model.model import Model


def _is_fused(network: Network, weights: Weights) -> bool:
    """A model for relations that was saved without step sizes keeps the answers that it gave in float32."""
    return network.is_fused and not (isinstance(network, AutoRelations) and weights.step_sizes == {})


def _sentence_vector(network: Network, ops: TableOps) -> Columns:
    if _is_fused(network, ops.weights):
        return network.encode(ops)  # type: ignore[arg-type]
    constants = Constants(ops)
    if isinstance(network, Pair):
        texts = _sentence_vector(network.encoder, ops)
        return constants.columns(network.compare, network.size, texts, network.layout.texts_per_row)
    return constants.columns(network.encode, network.size)


def step_sizes(network: Network, weights: Weights, pieces: Pieces | None, threads: int) -> dict[str, np.ndarray]:
    """Choose the quantisation steps of a network's fused convolutions and of its large dense layers."""
    ops = PiecewiseTableOps(network.parameters(), Weights(weights.embeddings, weights.dense), pieces, threads)
    _sentence_vector(network, ops)
    steps = {name: table.steps for name, table in ops.tables.items()}
    layers = ["output"] * (network.outputs >= int16_layer.MIN_OUTPUTS) + ["vectors"] * isinstance(network, Pair)
    return steps | {name: int16_layer.steps_for(weights.dense[f"{name}.weight"]) for name in layers}


class Predictor:
    """A model's tables, with the kernels that run over them. It keeps no reference to the model itself."""

    def __init__(self, model: "Model", threads: int) -> None:
        assert model.weights.step_sizes is not None
        network, vocabulary = model.network, model.vocabulary
        self._task, self._inputs, self._typicality = model.task, model.inputs, model.typicality
        self._has_plain_inputs = model.inputs.are_plain
        self._empty_logits = model.task.logits_for(model.class_prior).astype(np.float32)
        self._meter = FamiliarityMeter(vocabulary, model.typicality.centroids, bool(network.recipe.languages))

        ops = PiecewiseTableOps(network.parameters(), model.weights, vocabulary.pieces, threads)
        sentence = _sentence_vector(network, ops)
        logits = network.classify(ops, sentence)  # type: ignore[arg-type]
        ngrams, has_columns = None, model.inputs.schema is not None
        if model.ngrams:
            ngrams = NgramScorer(model.ngrams, vocabulary.size, vocabulary.listed_words, has_columns)
        is_fused = _is_fused(network.encoder if isinstance(network, Pair) else network, model.weights)
        self._embedder = Runner(vocabulary, network.layout, sentence, is_fused)
        self._scorer = Runner(vocabulary, network.layout, logits, is_fused, ngrams, self._empty_logits)
        self.attributor = Attributor.of(network, ops, self._scorer)

    def _parse(self, rows: Any) -> ParsedRows:
        if not self._has_plain_inputs or isinstance(rows, ParsedRows):
            return self._inputs.parse(rows, self._task.classes)
        # Checking each text would be a good part of predicting it, so the runner does that only after an error.
        texts = as_texts(rows)
        return ParsedRows(texts, texts)

    def decode(self, rows: Any, decode: Callable[[np.ndarray], Any], n_jobs: int | None) -> Any:
        """Return `decode(logits)`, which is applied to one chunk at a time, and so never needs all logits at once."""
        texts = rows if self._has_plain_inputs and type(rows) is list else self._parse(rows).texts
        return self._scorer.run(texts, lambda workspace: decode(workspace.outputs), n_jobs)

    def text_logits(self, texts: Sequence[str], n_jobs: int | None) -> np.ndarray:
        """Return the logits of texts that are already parsed. A mention's are its own, and not its bag's."""
        return self._scorer.run(texts, Workspace.copy_outputs, n_jobs)

    def embed(self, rows: Any, n_jobs: int | None) -> np.ndarray:
        return self._embedder.run(self._parse(rows).texts, Workspace.copy_outputs, n_jobs)

    def run(self, rows: Any, n_jobs: int | None, **extras: Unpack[Extras]) -> Prediction:
        """Tokenise and convolve each text once, and gather the parts of a `Prediction` that are asked for."""
        parsed, attributor = self._parse(rows), self.attributor if extras.get("attributions") else None
        explained_class = extras.get("explained_class")

        def finish(workspace: Workspace) -> tuple[Any, ...]:
            logits, tokens = workspace.copy_outputs(), None
            if attributor:
                explained = logits.argmax(axis=1) if explained_class is None else np.full(len(logits), explained_class)
                tokens = attributor.attribute(workspace, self._task.explained_gradient(logits, explained))
            return logits, self._meter.measure(workspace) if extras.get("typicality") else None, tokens

        runner = attributor.runner if attributor else self._scorer
        logits, familiarity, tokens = runner.run(parsed.texts, finish, n_jobs)
        spans = tokens and WeightedSpans(tokens.spans, tokens.weights, offsets_of(tokens.counts))
        return self._prediction(parsed, logits, familiarity, attributions=spans)

    def _prediction(
        self, parsed: ParsedRows, logits: np.ndarray, familiarity: Familiarity | None, **parts: Any
    ) -> Prediction:
        # The empty rows alone have exactly the prior's logits.
        empty_rows = (logits[:, 0] == self._empty_logits[0]).nonzero()[0]
        if len(empty_rows):
            empty_rows = empty_rows[(logits[empty_rows] == self._empty_logits).all(axis=1)]
        decisions = self._task.decisions(logits)
        if familiarity is None:
            return Prediction(parsed, logits, decisions, empty_rows, **parts)
        margins = logit_margins(logits)
        margins[empty_rows] = 0  # Theirs show only the prior.
        log_confidences = self._task.log_confidences(decisions, len(logits))
        scores = self._typicality.scores(margins, log_confidences, familiarity.similarities)
        return Prediction(parsed, logits, decisions, empty_rows, familiarity.has_known_words, scores, **parts)
