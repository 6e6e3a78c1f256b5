"""From the teachers' vectors of each list's words to one space, and to the archive that keeps it."""

import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from convlet.distillation.word_vectors.quantiser import ProductQuantiser
from convlet.distillation.word_vectors.word_lists import Word
from convlet.support.arrays import Arrays, pack_strings
from convlet.support.files import atomic_write
from convlet.text.alphabet import Alphabet
from convlet.text.keys import keys_of
from convlet.text.tokeniser import tokenise
from convlet.vectors.distilled import INDEX, MEDIAN_NORM, STEPS_PER_DECADE, SUFFIX
from convlet.vectors.reduction import principal_axes

_SAMPLE_WORDS = 100_000
_PROFILE_TOKENS = 2000


class Embedded(NamedTuple):
    """A list's words, and each teacher's vectors of them, shape (words, its dimensions)."""

    words: list[Word]
    vectors: list[np.ndarray]


def _centred(embedded: Embedded) -> list[np.ndarray]:
    """Take out what all of a list's words share, which is mostly their language."""
    return [vectors.astype(np.float32) - vectors.mean(axis=0, dtype=np.float32) for vectors in embedded.vectors]


def _projection(sample: Sequence[np.ndarray], dimensions: int, n_parts: int) -> np.ndarray:
    """Return the matrix that takes the teachers' joined vectors to their principal components.

    Each teacher gets the same variance. The components are dealt out to the quantiser's parts, back and forth, so
    that the parts are equally hard to quantise (Ge et al. 2013).
    """
    weights = np.concatenate([np.full(part.shape[1], np.sqrt(len(part)) / np.linalg.norm(part)) for part in sample])
    joined = np.hstack(sample) * weights.astype(np.float32)
    components = principal_axes(joined, dimensions)
    components *= np.sign(components[abs(components).argmax(axis=0), np.arange(dimensions)])  # LAPACKs differ in signs.
    rounds = np.arange(dimensions).reshape(-1, n_parts)
    rounds[1::2] = rounds[1::2, ::-1]
    return (weights[:, None] * components[:, rounds.T.ravel()]).astype(np.float32)


def _rarities(frequencies: Sequence[float]) -> np.ndarray:
    return np.rint(np.log10(frequencies) * -STEPS_PER_DECADE).clip(0, 255).astype(np.uint8)


def _profile(words: Sequence[Word], simplified: Mapping[str, str]) -> Arrays:
    frequencies = Counter[str]()
    for word, tokens in zip(words, tokenise([word.name for word in words], Alphabet.from_unicode()), strict=True):
        frequencies.update({name: word.frequency for name, _, _ in tokens if name[0].isalpha()})
    commonest: dict[str, float] = dict(frequencies.most_common(_PROFILE_TOKENS))
    commonest = {old: commonest[new] for old, new in simplified.items() if new in commonest} | commonest
    return {"keys": keys_of(list(commonest)), "rarities": _rarities(list(commonest.values()))}


def build(
    lists: Mapping[str, Embedded], dimensions: int, size: int, simplified: Mapping[str, str]
) -> Iterator[tuple[str, Arrays]]:
    """Yield each file's name and arrays. A vector takes `size` bytes. `simplified` is for Chinese, if there is any."""
    random, per_list = np.random.default_rng(0), _SAMPLE_WORDS // len(lists)

    def sample_of(embedded: Embedded) -> list[np.ndarray]:
        rows = random.permutation(len(embedded.words))[:per_list]
        return [vectors[rows] for vectors in _centred(embedded)]

    sample = list(map(np.concatenate, zip(*map(sample_of, lists.values()), strict=True)))
    projection = _projection(sample, dimensions, size)
    quantiser = ProductQuantiser(np.hstack(sample) @ projection, size)
    index = {
        "codebook": quantiser.codebook,
        "lists": pack_strings(lists),
        "simplified": pack_strings(map("".join, simplified.items())),
    }
    for name, embedded in lists.items():
        vectors, words = np.hstack(_centred(embedded)) @ projection, embedded.words
        norms = np.linalg.norm(vectors, axis=1)
        yield (
            name,
            {
                "names": pack_strings(word.name for word in words),
                "codes": quantiser.encode(vectors),
                "norms": np.rint(norms * MEDIAN_NORM / np.median(norms)).clip(0, 255).astype(np.uint8),
                "rarities": _rarities([word.frequency for word in words]),
            },
        )
        index |= {f"{name}/{key}": array for key, array in _profile(words, simplified if name == "zh" else {}).items()}
    yield INDEX, index


def write_archive(path: Path, files: Iterator[tuple[str, Arrays]]) -> None:
    """The members have no dates, so that the same vectors give the same bytes."""
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, arrays in files:
            archive.writestr(zipfile.ZipInfo(name + SUFFIX), safetensors.numpy.save(dict(arrays)), zipfile.ZIP_DEFLATED)
