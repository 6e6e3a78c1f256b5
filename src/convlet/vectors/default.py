"""The default vectors are WordLlama's embedding matrix, read from its wheel so that nothing is downloaded."""

import json
from collections.abc import Collection, Iterator
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from convlet.errors import TrainingError
from convlet.text.alphabet import Alphabet
from convlet.text.piece_table import BYTE_PIECES, WORD_START, PieceTable
from convlet.text.tokeniser import tokenise
from convlet.vectors.entries import Entry, table_of

_FULL_STRENGTH = 18.0  # This is about the norm of a rare content word in WordLlama's matrix.
_SPECIAL_TOKENS = 3


@cache
def _folder() -> Path:
    # Importing wordllama would set the root logger's level, and its loader looks online.
    spec = find_spec("wordllama")
    if spec is None or spec.origin is None:
        raise TrainingError(
            "The default vectors are in the package wordllama, which is missing. Install convlet again."
        )
    return Path(spec.origin).parent


@cache
def _rows() -> dict[str, int]:
    """Return each piece's row in WordLlama's embedding matrix."""
    token_ids = json.loads((_folder() / "tokenizers/l2_supercat_tokenizer_config.json").read_bytes())["model"]["vocab"]
    names = sorted(token_ids, key=token_ids.get)[_SPECIAL_TOKENS:]
    return {name: row for row, name in enumerate(names[:BYTE_PIECES])} | _reachable(names)


def default_words() -> Collection[str]:
    """Return the names of the pieces, without loading their vectors. A whole word's starts with `WORD_START`."""
    return _rows().keys()


@cache
def default_table() -> PieceTable:
    rows = _rows()
    embeddings = load_file(_folder() / "weights/l2_supercat_256.safetensors")["embedding.weight"][_SPECIAL_TOKENS:]
    vectors = embeddings[list(rows.values())].astype(np.float32)
    return table_of(rows, vectors, np.linalg.norm(vectors, axis=1) / _FULL_STRENGTH, merges=True)


def default_entries() -> Iterator[Entry]:
    table = default_table()
    for row, name in enumerate(table.names):
        vector = partial(table.vectors[row].astype, np.float32)
        yield Entry(name.removeprefix(WORD_START), vector, is_continuation=not name.startswith(WORD_START))


def _reachable(names: list[str]) -> dict[str, int]:
    """Return the pieces that can occur in a folded token, with their rows, in merge order."""
    bodies = [name.removeprefix(WORD_START) for name in names]
    exact, capitalised = {WORD_START: names.index(WORD_START)}, dict[str, int]()
    for row, tokens in enumerate(tokenise(bodies, Alphabet.from_unicode())):
        folded = tokens[0][0] if len(tokens) == 1 else None
        if folded == bodies[row]:
            exact[names[row]] = row
        elif names[row].startswith(WORD_START) and folded == bodies[row].lower():
            capitalised.setdefault(names[row].lower(), row)
    # Names such as "France" have a piece only with a capital. They merge last, so other words split as they did.
    return exact | {name: row for name, row in capitalised.items() if name not in exact}
