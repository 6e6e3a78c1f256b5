"""The setting `vectors`: which sources it names, and the vectors that training starts from."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convlet.errors import SettingError
from convlet.text.alphabet import Alphabet
from convlet.text.pieces import Pieces
from convlet.vectors.default import default_entries, default_table
from convlet.vectors.files import file_entries
from convlet.vectors.hub import hub_entries
from convlet.vectors.spacy_model import package_folder, spacy_entries
from convlet.vectors.table import Entry, table_from

# Anything else is a mistyped path, which should not be sent to a server.
_HUB_NAME = re.compile(r"([A-Za-z0-9][\w-]*/[\w-]+|[A-Za-z0-9]+-[\w-]+)(\.\d[\w-]*)*", re.ASCII)
_SPACY_NAME = re.compile(r"[a-z]{2,3}_(core|ent|dep)_\w+")


class Source(NamedTuple):
    name: str
    entries: Callable[[], Iterator[Entry]]

    @property
    def public_name(self) -> str:
        """Without a user's folders, which a model that is passed on should not reveal."""
        path = Path(self.name.removeprefix("spacy:").removeprefix("hf:")).expanduser()
        return (path.name if path.name not in ("", "random") else "file") if path.exists() else self.name


def _source(name: str) -> Source:
    kind, _, rest = name.partition(":")
    path = Path(name).expanduser()
    if name == "default":
        return Source(name, default_entries)
    if path.is_dir():
        return Source(name, partial(spacy_entries if (path / "meta.json").exists() else hub_entries, str(path)))
    if path.exists():
        return Source(name, partial(file_entries, path))
    if rest and kind in ("spacy", "hf"):
        return Source(name, partial(spacy_entries if kind == "spacy" else hub_entries, rest))
    with suppress(FileNotFoundError):
        if _SPACY_NAME.fullmatch(name) or package_folder(name):
            return Source(name, partial(spacy_entries, name))
    if _HUB_NAME.fullmatch(name) and not ("/" in name and path.parent.is_dir()):
        return Source(name, partial(hub_entries, name))
    raise SettingError(
        f"There are no vectors {name!r}. Give 'default', 'random', the path of a word2vec, GloVe or .vec file, "
        "spacy:NAME, hf:NAME, or several of them but 'random' joined by +."
    )


def sources_of(spec: str) -> list[Source]:
    """Nothing is read yet. A plus inside the name of a file that exists is part of that name."""
    parts, sources = spec.split("+"), []
    while parts:
        paths = (size for size in range(len(parts), 1, -1) if Path("+".join(parts[:size])).expanduser().exists())
        size = next(paths, 1)
        sources.append(_source("+".join(parts[:size]).strip() or "+"))
        del parts[:size]
    return sources


def files_of(spec: str) -> list[Path]:
    return [] if spec == "random" else [Path(source.name).expanduser() for source in sources_of(spec)]


def pieces_for(spec: str, words: Sequence[str], alphabet: Alphabet) -> Pieces:
    return Pieces(
        [
            default_table() if name == "default" else table_from(entries(), words, alphabet, name)
            for name, entries in sources_of(spec)
        ]
    )


def starting_vectors(pieces: Pieces, words: Sequence[str], unknown: str, random: np.random.Generator) -> np.ndarray:
    """Where a source lacks a word, its part is zero or, as Kim does it, uniform with the variance of the others."""
    vectors = pieces.vectors_of(words)
    if unknown == "random":
        for part in np.split(vectors, pieces.columns[1:-1], axis=1):
            if (lacking := ~part.any(axis=1)).any():
                spread = 0.25 if lacking.all() else np.sqrt(3) * part[~lacking].std()
                part[lacking] = random.uniform(-spread, spread, (lacking.sum(), part.shape[1]))
    return vectors
