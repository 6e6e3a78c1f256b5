"""Choosing how a model splits text, and which words and pretrained vectors it keeps."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.networks import network_named
from convlet.networks.recipe import Recipe
from convlet.text.alphabet import Alphabet
from convlet.text.corpus import Corpus
from convlet.text.mentions import EDGES, last_words
from convlet.text.pieces import Pieces
from convlet.text.sequences import ngram_keys
from convlet.text.vocabulary import Vocabulary
from convlet.training import privacy
from convlet.training.config import TrainingConfig
from convlet.training.label_names import with_label_names, words_of_names
from convlet.training.training_set import TrainingSet
from convlet.vectors.coverage import Coverage
from convlet.vectors.reduction import reduced, with_norm
from convlet.vectors.selection import Selection, select
from convlet.vectors.sources import VectorSource, sources_of
from convlet.vectors.wordnet import hypernyms_for


class VocabularyChoice(NamedTuple):
    """The rows may have gained the labels' names. `coverage` has an item for each source of vectors."""

    rows: TrainingSet
    corpus: Corpus
    vocabulary: Vocabulary
    coverage: list[Coverage]


def choose_vocabulary(rows: TrainingSet, config: TrainingConfig, recipe: Recipe) -> VocabularyChoice:
    """Tokenise the texts. A warm start keeps the initial model's alphabet and pretrained vectors."""
    vocabulary, sources, selections = config.start.vocabulary, list[VectorSource](), list[Selection | None]()
    if vocabulary is None:
        sources = [] if recipe.vectors == "random" else sources_of(recipe.vectors)
        rows, alphabet, selections = _with_word_lists(rows, sources, recipe)
        nouns = last_words(rows.texts, alphabet) if config.template.layout.hypernyms else None
        vocabulary = Vocabulary(alphabet, [], hypernyms=None if nouns is None else hypernyms_for(nouns))
    corpus = Corpus.from_texts(rows.texts, vocabulary.alphabet, vocabulary.words, recipe.max_words)
    if not corpus.offsets[rows.n_user_texts]:
        raise DataError("Every text is empty. Check that the texts come from the right column.")
    corpus = replace(corpus, sources=rows.sources)
    is_shared, pieces = privacy.shared_words(corpus, set(vocabulary.words)), vocabulary.pieces
    if sources:
        words = privacy.without_rare_numbers(corpus.words, is_shared)
        chosen = list(zip(sources, selections, strict=True))
        tables = [each.table if each else source.table(words, vocabulary.alphabet) for source, each in chosen]
        if config.teacher_vectors:
            tables.append(config.teacher_vectors.table((), vocabulary.alphabet))
        origins = [(source.public_name, each.found if each else None) for source, each in chosen]
        pieces = _resized(Pieces(tables), config, recipe)
    else:
        recorded = config.start.model.record.coverage if config.start.model else ()
        origins = [(each["source"], each.get("languages")) for each in recorded]
    coverage = [
        Coverage.of(name, table, corpus, languages)
        for (name, languages), table in zip(origins, pieces.tables if pieces else (), strict=False)
    ]
    corpus, keys = privacy.with_kept_words_first(corpus, is_shared, pieces), vocabulary.ngram_keys
    if sizes := [size for size in config.template.layout.ngram_sizes if size > 1]:
        commonest = corpus.commonest_ngrams(partial(ngram_keys, sizes=sizes), recipe.max_words)
        keys = np.append(keys, commonest[~np.isin(commonest, keys)])[: recipe.max_words]
    words = corpus.words[: corpus.kept][: recipe.max_words]
    return VocabularyChoice(rows, corpus, replace(vocabulary, words=words, pieces=pieces, ngram_keys=keys), coverage)


def _with_word_lists(
    rows: TrainingSet, sources: list[VectorSource], recipe: Recipe
) -> tuple[TrainingSet, Alphabet, list[Selection | None]]:
    """Choose each source's word lists, if it has any. They decide how unspaced text is split, and what a name means."""
    alphabet = Alphabet.from_unicode().splitting(recipe.tokens)
    alphabet = alphabet.with_singles(EDGES) if recipe.markers else alphabet
    alphabet = alphabet.with_singles(rows.inputs.schema.reserved) if rows.inputs.schema else alphabet
    uses_names = recipe.label_names and rows.inputs.kind == "text" and rows.task.has_labels and not rows.n_synthetic
    # Labels are often in English, whatever the texts are in.
    name_words = list(chain(*words_of_names(rows.task, alphabet))) if uses_names else []
    selections = [
        select(source.distilled, rows.texts, rows.n_user_texts, recipe.languages, name_words)
        if source.has_lists
        else None
        for source in sources
    ]
    for selection in filter(None, selections):
        alphabet = selection.extended(alphabet, joins_words=recipe.tokens == "words")
    if uses_names and (first := next(filter(None, selections), None)):
        rows = with_label_names(rows, alphabet, first.table.whole_words)
    return rows, alphabet, selections


def _resized(pieces: Pieces, config: TrainingConfig, recipe: Recipe) -> Pieces:
    default = network_named(config.architecture, config.kind).dimensions_from(pieces.dimensions, recipe)
    return with_norm(reduced(pieces, config.settings.get("dimensions", default)), recipe.vector_length)
