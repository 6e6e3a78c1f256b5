"""The token table of a Hugging Face model."""

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from convlet.errors import DataError
from convlet.support.extras import needed
from convlet.vectors.table import Entry

_TABLE = re.compile(r"(.*\.)?(word_embeddings|wte|embed_tokens|embed_in|tok_embeddings|shared|embeddings?)(\.weight)?")
_FILES = "tokenizer.json", "model.safetensors"
# A byte-level tokeniser spells the bytes that are not printable with the characters from 256 on.
_BYTES = dict(enumerate([*range(33), *range(127, 161), 173], 256))


def _files(name: str) -> list[Path]:
    if Path(name).is_dir():
        return [Path(name) / file for file in _FILES]
    hub = needed("huggingface_hub", "vectors", "Reading a Hugging Face model")
    try:
        return [Path(hub.hf_hub_download(name, file)) for file in _FILES]
    except Exception as error:  # The hub's errors and those of its HTTP client share no base.
        raise DataError(
            f"The vectors {name!r} are no file or spaCy model here, and {' and '.join(_FILES)} could not be fetched "
            f"from the Hugging Face model of that name ({type(error).__name__}). Check the name and the connection."
        ) from None


def _piece(token: str, marks: str) -> tuple[str, bool]:
    """A token's text, and whether it continues a word. Each kind of tokeniser marks that in its own way."""
    if marks == "##":
        return token.removeprefix("##"), token.startswith("##")
    if marks == "Ġ":
        token = token.translate(_BYTES).encode("latin-1", "replace").decode(errors="replace").replace(" ", "▁")
    return token.removeprefix("▁"), not token.startswith("▁")


def _marks_of(tokens: Collection[str]) -> str:
    return max(("##", "Ġ", "▁"), key=lambda mark: sum(token.startswith(mark) for token in tokens))


def whole_words(tokens: Collection[str]) -> list[str]:
    """The tokens of a vocabulary that can start a word, without their marks."""
    marks = _marks_of(tokens)
    return [text for text, continues in (_piece(token, marks) for token in tokens) if not continues]


def hub_entries(name: str) -> Iterator[Entry]:
    """`name` is on the hub or is a folder. The model's layers are not run."""
    tokeniser_file, weights_file = _files(name)
    try:
        vocabulary = json.loads(tokeniser_file.read_bytes())["model"]["vocab"]
        rows = vocabulary if isinstance(vocabulary, dict) else {token: row for row, (token, _) in enumerate(vocabulary)}
        with safe_open(weights_file, "pt") as weights:  # NumPy has no bfloat16.
            table = weights.get_tensor(next(filter(_TABLE.fullmatch, weights.keys()))).float().numpy()
        mean = table[list(rows.values())].mean(axis=0)
    except (OSError, ValueError, LookupError, TypeError, StopIteration, SafetensorError) as error:
        raise DataError(f"Found no token table in {' and '.join(_FILES)} of {name}: {error!r}.") from None
    marks = _marks_of(rows)
    for token, row in sorted(rows.items(), key=itemgetter(1)):
        text, continues = _piece(token, marks)
        # What all tokens share says nothing about any of them.
        yield Entry(text, partial(np.subtract, table[row], mean), continues)
