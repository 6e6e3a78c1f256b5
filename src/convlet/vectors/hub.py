"""The input embeddings of a Hugging Face model serve as word vectors."""

import json
import re
from collections.abc import Collection, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from convlet.errors import DataError
from convlet.support.extras import import_extra
from convlet.vectors.entries import Entry

_EMBEDDINGS_NAME = re.compile(
    r"(.*\.)?(word_embeddings|wte|embed_tokens|embed_in|tok_embeddings|shared|embeddings?)(\.weight)?"
)
_FILES = "tokenizer.json", "model.safetensors"
# A byte-level tokeniser spells the bytes that are not printable with the characters from 256 on.
_BYTES = dict(enumerate([*range(33), *range(127, 161), 173], 256))


def _model_files(name: str) -> list[Path]:
    if Path(name).is_dir():
        return [Path(name) / file for file in _FILES]
    hub = import_extra("huggingface_hub", "vectors", "Reading a Hugging Face model")
    try:
        return [Path(hub.hf_hub_download(name, file)) for file in _FILES]
    except Exception as error:  # The hub's errors and those of its HTTP client share no base.
        raise DataError(
            f"The vectors {name!r} are no file or spaCy model here, and {' and '.join(_FILES)} could not be fetched "
            f"from the Hugging Face model of that name ({type(error).__name__}). Check the name and the connection."
        ) from None


def _piece(token: str, marker: str) -> tuple[str, bool]:
    """Return a token's text, and whether it continues a word. Each kind of tokeniser marks that in its own way."""
    if marker == "##":
        return token.removeprefix("##"), token.startswith("##")
    if marker == "Ġ":
        token = token.translate(_BYTES).encode("latin-1", "replace").decode(errors="replace").replace(" ", "▁")
    return token.removeprefix("▁"), not token.startswith("▁")


def _marker_of(tokens: Collection[str]) -> str:
    """Return the word-boundary marker of WordPiece, byte-level BPE or SentencePiece, whichever is commonest."""
    return max(("##", "Ġ", "▁"), key=lambda marker: sum(token.startswith(marker) for token in tokens))


def whole_words(tokens: Collection[str]) -> list[str]:
    """Return the tokens of a vocabulary that can start a word, without their markers."""
    marker = _marker_of(tokens)
    return [text for text, is_continuation in (_piece(token, marker) for token in tokens) if not is_continuation]


def hub_entries(name: str) -> Iterator[Entry]:
    """Yield the entries of a model on the hub or in a folder. Its layers are not run."""
    tokeniser_file, weights_file = _model_files(name)
    try:
        vocabulary = json.loads(tokeniser_file.read_bytes())["model"]["vocab"]
        rows = vocabulary if isinstance(vocabulary, dict) else {token: row for row, (token, _) in enumerate(vocabulary)}
        with safe_open(weights_file, "pt") as weights:  # NumPy has no bfloat16.
            embeddings = weights.get_tensor(next(filter(_EMBEDDINGS_NAME.fullmatch, weights.keys()))).float().numpy()
        mean = embeddings[list(rows.values())].mean(axis=0)
    except (OSError, ValueError, LookupError, TypeError, StopIteration, SafetensorError) as error:
        raise DataError(f"Found no token table in {' and '.join(_FILES)} of {name}: {error!r}.") from None
    marker = _marker_of(rows)
    for token, row in sorted(rows.items(), key=itemgetter(1)):
        text, is_continuation = _piece(token, marker)
        # What all tokens share says nothing about any of them.
        yield Entry(text, partial(np.subtract, embeddings[row], mean), is_continuation)
