"""A passage is a stretch of text within which every two entities are a candidate pair."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from convlet.text.mentions import check_span, type_of
from convlet.text.sentences import sentence_starts

MAX_CHARACTERS = 200_000_000  # Over all the pairs of a passage, each of which reads the whole of it.

TypedSpan = tuple[int, int, str | None]


class Passage(NamedTuple):
    """`start` is its offset in the whole text. The spans of its `entities` count from there, and are in order."""

    text: str
    start: int
    entities: list[TypedSpan]


def _typed_spans(text: str, spans: Iterable[Any]) -> list[TypedSpan]:
    """Return the distinct spans in order. Each is (start, end), (start, end, type) or a spaCy `Span`."""
    types = {}
    for span in spans:
        plain = (span.start_char, span.end_char, span.label_) if hasattr(span, "start_char") else span
        check_span(text, plain, "entity")
        types[int(plain[0]), int(plain[1])] = type_of(plain)
    return [(start, end, types[start, end]) for start, end in sorted(types)]


def passages_of(text: str, spans: Iterable[Any], starts: Sequence[int] | None = None) -> list[Passage]:
    """Cut a text at `starts`, by default into sentences, but never inside an entity. Return the parts that have any.

    Raises ValueError with the fault if a span does not fit, or if a part has too many pairs.
    """
    entities = _typed_spans(text, spans)
    if starts is None:
        starts = sentence_starts(text) if len(entities) > 1 else [0]
    if entities and len(starts) == 1:
        return [_passage(text, 0, len(text), entities)]
    cuts, reach, groups = [*starts, len(text)], 0, list[list[TypedSpan]]()
    for entity in entities:
        if not groups or cuts[bisect_right(cuts, entity[0]) - 1] >= reach:
            groups.append([])
        groups[-1].append(entity)
        reach = max(reach, entity[1])
    return [_passage(text, *_bounds(cuts, group), group) for group in groups]


def _bounds(cuts: list[int], entities: list[TypedSpan]) -> tuple[int, int]:
    """Return the cuts just before and just after some entities."""
    last = max(end for _, end, _ in entities)
    return cuts[bisect_right(cuts, entities[0][0]) - 1], cuts[bisect_right(cuts, last - 1)]


def _passage(text: str, start: int, end: int, entities: list[TypedSpan]) -> Passage:
    if len(entities) ** 2 * (end - start) > MAX_CHARACTERS:
        raise ValueError(
            f"a passage of {end - start:,} characters has {len(entities):,} entities, and so too many pairs. "
            "Give it one sentence at a time"
        )
    if start:
        entities = [(first - start, after - start, name) for first, after, name in entities]
    part = text[start:end]
    if part[-1].isspace():  # An entity may end in a space, which then stays.
        part = part[: max(len(part.rstrip()), *(after for _, after, _ in entities))]
    return Passage(part, start, entities)


def passages_of_doc(doc: Any, starts_by_default: Sequence[int] | None) -> list[Passage]:
    """Return a spaCy `Doc`'s entities by sentence or, if it has no sentences, as `passages_of` would."""
    has_sentences = doc.has_annotation("SENT_START")
    starts = [sentence.start_char for sentence in doc.sents] if has_sentences else starts_by_default
    return passages_of(doc.text, doc.ents, starts)
