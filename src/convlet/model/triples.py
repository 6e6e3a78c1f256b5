"""Every related pair among the entities of a text."""

from collections.abc import Iterator
from itertools import combinations, permutations
from typing import Any, NamedTuple

from convlet.errors import DataError
from convlet.metrics.relations import direction_of
from convlet.model.model import Model
from convlet.tasks import Relation
from convlet.tasks.directions import Directions
from convlet.text.mentions import Mention, Span, mention_of

MAX_CHARACTERS = 200_000_000  # Each pair reads the whole of its text.


class Entity(NamedTuple):
    text: str
    start: int
    end: int


class Triple(NamedTuple):
    head: Entity
    relation: Any
    tail: Entity
    confidence: float


def _passages(text: Any, spans: Any) -> Iterator[tuple[str, int, list[Span]]]:
    """Yield each passage with its start and its entities. A spaCy `Doc` is taken one sentence at a time."""
    if isinstance(text, str):
        if spans is None:
            raise DataError("Give the entities' spans, such as [(0, 3), (8, 11)], or a spaCy Doc that has entities.")
        yield text, 0, list(spans)
        return
    if not hasattr(text, "ents"):
        raise DataError(f"The text is of type {type(text).__name__}. Give one string, or a spaCy Doc.")
    if spans is not None or not text.has_annotation("SENT_START"):
        chosen = text.ents if spans is None else spans
        yield (
            text.text,
            0,
            [(span.start_char, span.end_char) if hasattr(span, "start_char") else span for span in chosen],
        )
        return
    for sentence in text.sents:
        start = sentence.start_char
        yield sentence.text, start, [(entity.start_char - start, entity.end_char - start) for entity in sentence.ents]


def _reads_in_text_order(task: Relation) -> bool:
    """Return whether one prediction settles both directions of a pair."""
    if task.directions:
        return task.directions.text_order
    # A model that recorded no orders, and whose labels tell the direction, is presumed to have had e1 before e2.
    return all(direction_of(label)[1] for index, label in enumerate(task.classes) if index != task.negative)


def _without_reversed_duplicates(triples: list[Triple], directions: Directions) -> list[Triple]:
    """Drop the less confident of a pair's two answers, unless it is a fact of its own.

    `triples` has the most confident first.
    """
    symmetric = {direction_of(label)[0] for label in directions.classes[directions.symmetric].tolist()}
    best_by_pair, kept = dict[frozenset[Entity], Triple](), []
    for triple in triples:
        best = best_by_pair.setdefault(frozenset((triple.head, triple.tail)), triple)
        if triple.relation == best.relation:
            stays = triple is best or (triple.relation in symmetric and triple.head != best.head)
        else:
            stays = directions.negative is not None  # Without a negative, the wrong way round has to get some label.
        if stays:
            kept.append(triple)
    return kept


def triples_in(model: Model, text: Any, spans: Any, n_jobs: int | None) -> list[Triple]:
    """Return the triples, the most confident first. A label such as `X(e2,e1)` becomes X, from head to tail."""
    task = model.task
    assert isinstance(task, Relation)
    pairs_of = combinations if _reads_in_text_order(task) else permutations
    mentions, starts = list[Mention](), []
    for passage, start, entities in _passages(text, spans):
        checked = (mention_of(Mention(passage, span, span), position).head for position, span in enumerate(entities))
        entities = sorted({(int(first), int(last)) for first, last in checked})
        if len(entities) ** 2 * len(passage) > MAX_CHARACTERS:
            raise DataError(
                f"A text of {len(passage):,} characters has {len(entities):,} entities, and so too many pairs. "
                "Give it one sentence or paragraph at a time."
            )
        for head, tail in pairs_of(entities, 2):
            mentions.append(Mention(passage, head, tail, bag=len(mentions)))
            starts.append(start)
    triples = []
    for mention, start, probabilities in zip(mentions, starts, model.probabilities(mentions, n_jobs), strict=True):
        if (index := int(probabilities.argmax())) != task.negative:
            relation, direction = direction_of(task.classes.tolist()[index])
            ends = [Entity(mention.text[first:last], start + first, start + last) for first, last in mention[1:3]]
            source, target = ends[:: direction or 1]
            triples.append(Triple(source, relation, target, float(probabilities[index])))
    triples.sort(key=lambda triple: -triple.confidence)
    return _without_reversed_duplicates(triples, task.directions) if task.directions else triples
