"""Every related pair among the entities of a passage."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import batched, chain, combinations, compress, permutations
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import SettingError
from convlet.extraction.passages import Passage
from convlet.metrics.relations import direction_of
from convlet.model import Model
from convlet.model.answers import confidence_threshold
from convlet.support.messages import first_few
from convlet.tasks import Relation
from convlet.tasks.entity_types import canonical_type
from convlet.text.inputs import ParsedRows
from convlet.text.mentions import Mention, with_edges
from convlet.text.strings import check_texts

_BATCH_CHARACTERS, _BATCH_PAIRS = 20_000_000, 20_000


class _TextSpan(NamedTuple):
    text: str
    start: int
    end: int


class Entity(_TextSpan):
    """The tuple (text, start, end). Its `type` is an attribute only."""

    type: str | None = None


class Triple(NamedTuple):
    head: Entity
    relation: Any
    tail: Entity
    confidence: float


def most_confident_first(triples: list[Triple]) -> list[Triple]:
    return sorted(triples, key=lambda triple: -triple.confidence) if len(triples) > 1 else triples


class _Pair(NamedTuple):
    """`passage` is an index, and `allowed` a mask of the relations that the entities' types allow."""

    passage: int
    first: Entity
    second: Entity
    allowed: np.ndarray


def _reads_in_text_order(task: Relation) -> bool:
    """Return whether one prediction settles both directions of a pair."""
    if task.directions:
        return task.directions.text_order
    # A model that recorded no orders, and whose labels tell the direction, is presumed to have had e1 before e2.
    return all(direction_of(label)[1] for index, label in enumerate(task.classes) if index != task.negative)


class Extractor:
    """Finds triples. A label such as `X(e2,e1)` becomes X, from head to tail.

    Attributes:
        threshold: the least confidence of a triple, if there is one.
        shortfall: if no threshold supports the precision, a message that says why.
    """

    def __init__(
        self,
        model: Model,
        n_jobs: int | None,
        precision: float | None = None,
        threshold: float | None = None,
        rename_types: Mapping[str, str] | None = None,
        ignore_types: bool = False,
    ) -> None:
        if not isinstance(task := model.task, Relation):
            raise SettingError(
                f"The model is for {model.inputs.kind}s, and extracting needs one for relations. "
                "Train one on sentences with two marked entities."
            )
        calibration = model.calibration
        if precision is not None and len(calibration.points) and calibration.triples is None:
            raise SettingError(
                "The model was saved without the precision of its triples. Set a threshold, or train it again."
            )
        self.threshold, self.shortfall = confidence_threshold(
            calibration.triples or calibration, task.chance, precision, threshold
        )
        self._model, self._task, self._n_jobs = model, task, n_jobs
        self._types = None if ignore_types else task.entity_types
        self._seen_types, self._types_without_triples = set[str](), Counter[str]()
        self._renamed = {canonical_type(old): canonical_type(new) for old, new in (rename_types or {}).items()}
        self._meanings = list(map(direction_of, task.classes.tolist()))
        symmetric = np.flatnonzero(task.directions.symmetric) if task.directions else ()
        self._symmetric = {self._meanings[index][0] for index in symmetric}
        self._pairs_of = combinations if _reads_in_text_order(task) else permutations
        self._allowed = cache(self._allowed_relations)

    def _model_type(self, name: str | None) -> str | None:
        return self._renamed.get(canonical_type(name), canonical_type(name)) if name else None

    def _allowed_relations(self, first: str | None, second: str | None) -> np.ndarray | None:
        types, ends = self._types, (self._model_type(first), self._model_type(second))
        allowed = [
            index != self._task.negative and (types is None or types.allows(label, *ends))
            for index, label in enumerate(self._task.classes.tolist())
        ]
        return np.array(allowed) if any(allowed) else None

    def _candidates(self, passages: Sequence[Passage]) -> Iterator[_Pair]:
        for index, (text, offset, spans) in enumerate(passages):
            entities = []
            for start, end, name in spans:
                entities.append(entity := Entity(text[start:end], offset + start, offset + end))
                entity.type = name
                if name and self._types:
                    self._seen_types.add(name)
            for first, second in self._pairs_of(entities, 2):
                allowed = self._allowed(first.type, second.type)
                if allowed is not None and first.text.casefold() != second.text.casefold():
                    yield _Pair(index, first, second, allowed)

    def _related(self, passages: Sequence[Passage], pairs: Sequence[_Pair]) -> Iterator[tuple[int, Triple]]:
        mentions = list[Mention]()
        for index, head, tail, _ in pairs:
            text, offset, _ = passages[index]
            spans = (head.start - offset, head.end - offset), (tail.start - offset, tail.end - offset)
            mentions.append(Mention(text, *spans, bag=len(mentions)))
        check_texts(texts := list(map(with_edges, mentions)))  # The spans are checked already.
        probabilities = self._model.probabilities(ParsedRows(mentions, texts), self._n_jobs)
        # What the types rule out counts for "no relation". Shared among the rest, it would make a guess look sure.
        probabilities *= np.array([pair.allowed for pair in pairs])
        best, confidences = probabilities.argmax(axis=1), probabilities.max(axis=1)
        is_related = (confidences > 1 - probabilities.sum(axis=1)) & (confidences >= (self.threshold or 0))
        answers = zip(pairs, best.tolist(), confidences.tolist(), strict=True)
        for (index, first, second, _), label, confidence in compress(answers, is_related.tolist()):
            relation, direction = self._meanings[label]
            head, tail = (second, first) if direction == -1 else (first, second)
            yield index, Triple(head, relation, tail, confidence)

    def _without_reversed_duplicates(self, triples: list[Triple]) -> list[Triple]:
        """Drop the less confident of a pair's two answers, unless it is a fact of its own.

        `triples` has the most confident first.
        """
        if len(triples) < 2 or not self._task.directions:
            return triples
        best_by_pair, kept = dict[frozenset[Entity], Triple](), []
        for triple in triples:
            best = best_by_pair.setdefault(frozenset((triple.head, triple.tail)), triple)
            if triple.relation == best.relation:
                stays = triple is best or (triple.relation in self._symmetric and triple.head != best.head)
            else:  # Without a negative, the wrong way round has to get some label.
                stays = self._task.negative is not None
            if stays:
                kept.append(triple)
        return kept

    def triples(self, texts: Sequence[Sequence[Passage]]) -> list[list[tuple[Passage, Triple]]]:
        """Return each text's triples with their passages. Those of one passage have the most confident first."""
        by_passage = iter(self._triples_by_passage(list(chain.from_iterable(texts))))
        return [[(passage, triple) for passage in passages for triple in next(by_passage)] for passages in texts]

    def _triples_by_passage(self, passages: Sequence[Passage]) -> list[list[Triple]]:
        by_passage: list[list[Triple]] = [[] for _ in passages]
        longest = max((len(passage.text) for passage in passages), default=1)
        batch_size = min(_BATCH_PAIRS, 1 + _BATCH_CHARACTERS // longest)
        for pairs in batched(self._candidates(passages), batch_size, strict=False):
            for index, triple in self._related(passages, pairs):
                by_passage[index].append(triple)
        for passage, triples in zip(passages, by_passage, strict=True) if self._types else ():
            if not triples and len(passage.entities) > 1:
                self._types_without_triples.update(name for _, _, name in passage.entities if name)
        return [self._without_reversed_duplicates(most_confident_first(triples)) for triples in by_passage]

    def type_mismatch(self) -> str:
        """Return a message if passages may have had no triple because their types have other names, or else ""."""
        known = self._types.names if self._types else set()
        unknown = [name for name, _ in self._types_without_triples.most_common() if self._model_type(name) not in known]
        if not (unknown and (absent := known - set(map(self._model_type, self._seen_types)))):
            return ""
        return (
            f"Entities of the types {first_few(unknown, 10)} are in no triple, since the model was not trained on "
            f"those. None had its types {first_few(sorted(absent), 10)}."
        )
