"""Extraction for the inputs of the Python interface: strings with spans, or spaCy's `Doc`s."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import batched, repeat, zip_longest
from typing import Any

from convlet.errors import ConvletWarning, DataError
from convlet.extraction.passages import Passage, passages_of, passages_of_doc
from convlet.extraction.triples import Extractor, Triple, most_confident_first
from convlet.support.collector import collector_paused

_BATCH_TEXTS = 2000
_MISSING: Any = object()


def is_one_text(text: Any) -> bool:
    return isinstance(text, str) or hasattr(text, "ents") or not isinstance(text, Iterable)


def _passages(text: Any, spans: Any) -> list[Passage]:
    if _MISSING is text or _MISSING is spans:
        raise ValueError("the texts and the lists of spans differ in number. Give one list for each text")
    if not (isinstance(text, str) or hasattr(text, "has_annotation")):
        raise ValueError(f"it is of type {type(text).__name__}. Give a string, or a spaCy Doc")
    if spans is None and not isinstance(text, str):
        return passages_of_doc(text, [0])
    if not isinstance(spans, Iterable):
        raise ValueError("it has no entities. Give their spans, such as [(0, 3), (8, 11)], or a spaCy Doc")
    return passages_of(getattr(text, "text", text), spans, [0])


class _Documents:
    """Yields each text's passages, and counts the `Doc`s that have no entities."""

    def __init__(self, texts: Iterable[Any], spans: Iterable[Any] | None) -> None:
        self._rows = zip(texts, repeat(None)) if spans is None else zip_longest(texts, spans, fillvalue=_MISSING)
        self._n_texts = self._n_empty = 0
        self._is_annotated = False

    def __iter__(self) -> Iterator[list[Passage]]:
        for position, (text, spans) in enumerate(self._rows):
            try:
                passages = _passages(text, spans)
            except ValueError as fault:
                raise DataError(f"The text at position {position} cannot be used: {fault}.") from None
            self._n_texts += 1
            if spans is None:
                self._n_empty += not passages
                self._is_annotated |= text.has_annotation("ENT_IOB")
            yield passages

    def lack_of_entities(self) -> str:
        if not self._n_empty:
            return ""
        which = "The Doc has" if self._n_texts == 1 else f"{self._n_empty:,} of the {self._n_texts:,} Docs have"
        remedy = "" if self._is_annotated else " Use a pipeline with an entity recogniser, or give the spans."
        return f"{which} no entities, and so no triples.{remedy}"


def extract(extractor: Extractor, texts: Iterable[Any], spans: Iterable[Any] | None) -> list[list[Triple]]:
    """Return each text's triples, the most confident first."""
    documents, by_text = _Documents(texts, spans), []
    for batch in batched(documents, _BATCH_TEXTS, strict=False):
        with collector_paused():  # So many new objects would set off collections that take longer than the model.
            for triples in extractor.triples(batch):
                by_text.append(most_confident_first([triple for _, triple in triples]))
    mismatch = extractor.type_mismatch()
    remedy = " If they are the same, use rename_types. To allow any types, use ignore_types." * bool(mismatch)
    for message in filter(None, (extractor.shortfall, documents.lack_of_entities(), mismatch + remedy)):
        warnings.warn(message, ConvletWarning, stacklevel=3)
    return by_text
