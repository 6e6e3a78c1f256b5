"""The word vectors of a spaCy pipeline are read from its vocabulary."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path

from convlet.errors import DataError
from convlet.support.extras import import_extra
from convlet.vectors.entries import Entry


def spacy_entries(name: str) -> Iterator[Entry]:
    """Yield the entries of an installed pipeline or its folder. None of the pipeline's code runs."""
    spacy = import_extra("spacy", "vectors", "Reading a spaCy model")
    try:
        folder = Path(name) if Path(name).is_dir() else package_folder(name)
        vocabulary = spacy.vocab.Vocab().from_disk(next(folder.glob("**/vocab")))
    except (OSError, StopIteration, ValueError):
        raise DataError(f"There is no spaCy model {name!r} here. Install it: python -m spacy download {name}") from None
    vectors = vocabulary.vectors
    if not vectors.key2row:
        raise DataError(f"The spaCy model {name} has no table of word vectors. Use one that ends in _md or _lg.")
    for key, row in sorted(vectors.key2row.items(), key=itemgetter(1)):
        if key in vocabulary.strings:
            yield Entry(vocabulary.strings[key], partial(vectors.data.__getitem__, row))


def package_folder(name: str) -> Path:
    """Return the folder of an installed pipeline, without importing it."""
    spec = find_spec(name) if name.isidentifier() else None
    if spec is None or spec.origin is None or not Path(spec.origin).with_name("meta.json").is_file():
        raise FileNotFoundError(name)
    return Path(spec.origin).parent
