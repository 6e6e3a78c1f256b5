"""A word's nearest neighbours, by cosine."""

from collections.abc import Sequence
from heapq import nlargest
from operator import itemgetter

import numpy as np

from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.text.tokeniser import tokenise
from convlet.vectors.sources import sources_of
from convlet.vectors.table import in_chunks

Neighbours = list[tuple[str, float]]


def _nearest(word: str, vector: np.ndarray, words: Sequence[str], vectors: np.ndarray, top: int) -> Neighbours:
    vector, vectors = vector.astype(np.float64), vectors.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(vector)
    cosines = vectors @ vector / lengths.clip(1e-100)
    others = (row for row in np.flatnonzero(lengths).tolist() if words[row] != word)
    return [(words[row], round(float(cosines[row]), 4)) for row in nlargest(top, others, key=cosines.__getitem__)]


def neighbours_in_source(spec: str, word: str, top: int) -> Neighbours:
    """The source is read twice, so that a large one is never held. The word's own spelling wins over another case."""
    source, *others = sources_of(spec)
    if others:
        raise SettingError(f"{spec} is several sources. Give one.")
    found = None
    for entry in source.entries():
        if not entry.continues and entry.word.casefold() == word.casefold():
            found = entry if found is None or entry.word == word else found
            if entry.word == word:
                break
    if found is None:
        raise DataError(f"{spec} has no vector for {word!r}. Try a commoner word.")
    best: Neighbours = []
    for chunk in in_chunks(entry for entry in source.entries() if entry.word.strip() and not entry.continues):
        words, vectors = [entry.word for entry in chunk], np.stack([entry.vector() for entry in chunk])
        best = nlargest(top, best + _nearest(found.word, found.vector(), words, vectors, top), key=itemgetter(1))
    return best


def neighbours_in_model(model: Model, word: str, top: int) -> dict[str, Neighbours]:
    """Among the training words: "before" fine-tuning, if the model started from a vector for the word, and "after"."""
    [tokens] = tokenise([word], model.alphabet)
    if len(tokens) != 1:
        raise DataError(f"The model reads {word!r} as {len(tokens)} tokens. Give one.")
    word, words, found = tokens[0][0], model.words, {}
    vector = model.pieces.vectors_of([word])[0] if model.pieces else np.zeros(1)
    if model.pieces and vector.any():
        found["before"] = _nearest(word, vector, words, model.pieces.vectors_of(words), top)
    trained = (model.arrays["words"] * model.arrays["words.scales"][:, None])[: len(words)]
    if word in words:
        vector = trained[words.index(word)]
    if not vector.any():
        raise DataError(f"The model has no vector for {word!r}. Try a word from its training texts.")
    return found | {"after": _nearest(word, vector, words, trained, top)}
