"""Where the entities of a file's texts come from: a spaCy pipeline, a list of names, or a column of spans."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from convlet.data.read.examples import RowBatch
from convlet.data.read.listings import read_entity_names
from convlet.data.read.spans import spans_in_cell
from convlet.errors import DataError, SettingError
from convlet.extraction.passages import Passage, passages_of, passages_of_doc
from convlet.support.extras import import_extra
from convlet.tasks.entity_types import canonical_type
from convlet.text.gazetteer import MAX_NAME_TOKENS, Gazetteer, Name, folded_names

# It yields the passages of each row in turn, and raises ValueError with the fault at a row that cannot be used.
EntitySource = Callable[[RowBatch], Iterable[list[Passage]]]

_MAX_ACRONYM_LENGTH = 3


def from_spacy(name: str) -> EntitySource:
    spacy = import_extra("spacy", "vectors", "Finding entities with spaCy")
    try:
        pipeline = spacy.load(name)
    except (OSError, ValueError, ImportError, AttributeError) as error:
        raise SettingError(
            f"spaCy cannot load {name!r}. Install it with `python -m spacy download {name}`. It said: {error}"
        ) from None
    assigned = {what for part in pipeline.pipe_names for what in pipeline.get_pipe_meta(part).assigns}
    if not assigned & {"doc.ents", "doc.spans"}:
        raise SettingError(f"The spaCy pipeline {name!r} finds no entities. Use one that does, such as en_core_web_sm.")

    def passages(batch: RowBatch) -> Iterator[list[Passage]]:
        limit = pipeline.max_length
        # spaCy cannot hash a lone surrogate.
        docs = pipeline.pipe(text.encode(errors="replace").decode() * (len(text) <= limit) for text in batch.texts)
        for text, doc in zip(batch.texts, docs, strict=True):
            if len(text) > limit:
                raise ValueError(f"it is over spaCy's limit of {limit:,} characters. Split it")
            yield passages_of_doc(doc, None)

    return passages


def _type_by_name(names: Sequence[Name], types: Sequence[str]) -> dict[Name, str | None]:
    """A name that is listed with several types gets none, and so fits any relation."""
    spellings = dict[Name, dict[str, str]]()
    for name, spelling in zip(names, types, strict=True):
        spellings.setdefault(name, {}).update({canonical_type(spelling): spelling} if spelling else {})
    return {name: next(iter(each.values())) if len(each) == 1 else None for name, each in spellings.items()}


def from_names(path: Path, encoding: str | None) -> EntitySource:
    spellings, types = zip(*read_entity_names(path, encoding), strict=True)
    names, non_acronyms = folded_names(spellings), set[Name]()
    for spelling, name in zip(spellings, names, strict=True):
        if len(name) > MAX_NAME_TOKENS:
            raise DataError(f"{path}: the name {spelling[:60]!r} has over {MAX_NAME_TOKENS} tokens. Give one a line.")
        if not (spelling.isupper() and len(spelling) <= _MAX_ACRONYM_LENGTH):
            non_acronyms.add(name)
    gazetteer, type_by_name = Gazetteer(names), _type_by_name(names, types)

    def passages(batch: RowBatch) -> Iterator[list[Passage]]:
        for text, matches in zip(batch.texts, gazetteer.find(batch.texts), strict=True):
            has_capitals = not text.islower()
            spans = (
                (start, end, type_by_name[name])
                for name, (start, end) in matches
                if name in non_acronyms or not (has_capitals and text[start:end].islower())  # "us" is not the US.
            )
            yield passages_of(text, spans)

    return passages


def from_column(column: int) -> EntitySource:
    def passages(batch: RowBatch) -> Iterator[list[Passage]]:
        for text, cell in zip(batch.texts, batch.columns[column], strict=True):
            yield passages_of(text, spans_in_cell(cell, text))

    return passages
