"""The default vectors: WordLlama's token table, read from its wheel so that nothing is downloaded."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from convlet.errors import TrainingError
from convlet.support.arrays import pack_strings, quantise
from convlet.text.alphabet import Alphabet
from convlet.text.pieces import BYTE_PIECES, WORD_START, Pieces
from convlet.text.tokeniser import tokenise

WORD_NORM = 5.0
_FULL_STRENGTH = 18.0  # About the length of a rare content word in WordLlama's table.
_SPECIAL_TOKENS = 3


@cache
def default_pieces() -> Pieces:
    # Importing wordllama would set the root logger's level, and its loader looks online.
    spec = find_spec("wordllama")
    if spec is None or spec.origin is None:
        raise TrainingError("The default vectors are not installed. Install convlet with its [train] extra.")
    folder = Path(spec.origin).parent
    numbers = json.loads((folder / "tokenizers/l2_supercat_tokenizer_config.json").read_bytes())["model"]["vocab"]
    names = sorted(numbers, key=numbers.get)[_SPECIAL_TOKENS:]
    rows = {name: row for row, name in enumerate(names[:BYTE_PIECES])} | _reachable(names)
    table = load_file(folder / "weights/l2_supercat_256.safetensors")["embedding.weight"][_SPECIAL_TOKENS:]
    vectors = table[list(rows.values())].astype(np.float32)
    strengths = np.linalg.norm(vectors, axis=1)
    values, scales = quantise(vectors)
    return Pieces(
        {
            "pieces/names": pack_strings(rows),
            "pieces/vectors": values,
            "pieces/scales": scales * WORD_NORM / strengths,
            "pieces/strengths": strengths / _FULL_STRENGTH,
            "pieces/norm": np.array([WORD_NORM], np.float32),
        }
    )


def _reachable(names: list[str]) -> dict[str, int]:
    """The pieces that can occur in a folded token, with their rows, in merging order."""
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
