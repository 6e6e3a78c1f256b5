"""Treebanks hold bracketed trees, such as `(3 (2 a) (3 (3 lovely) (2 film)))`.

A tree is read as a text of the same length, in which the labels are blank and each bracket is a control character. The
tokeniser takes those for spaces, so spans still point into the original, and a phrase is a slice.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.kernels.jit import kernel

_SAMPLED_TEXTS = 100_000
MAX_DEPTH = 500
_OPEN, _CLOSE = "\x1c", "\x1d"
_OPEN_CODE, _CLOSE_CODE = ord(_OPEN), ord(_CLOSE)
_BRACKET = re.compile(r"\(([^\s()]*)|\)")
_STARTS_NESTED = re.compile(r"\s*\([^\s()]*\s*\([^\s()]+\s")
_LONE_LEAF = re.compile(r"\s*\(([^\s()]+)\s+[^\s()][^()]*\)\s*")
_ESCAPES = {"-LRB-": "(    ", "-RRB-": ")    ", "\\/": " /", "\\*": " *"}


class Tree(NamedTuple):
    text: str
    nodes: list[tuple[str, int, int]]  # Each node's label and span. The root is last.


def parse(text: str) -> Tree:
    """Parse a tree, or raise a ValueError that says what is wrong with it."""
    parts: list[str] = []
    nodes: list[tuple[str, int, int]] = []
    stack: list[tuple[str, int]] = []
    position, after_close = 0, False
    for bracket in _BRACKET.finditer(text):
        between, closes = text[position : bracket.start()], bracket[1] is None
        if not stack and (nodes or closes):
            raise ValueError(f"it goes on after its last bracket has closed, at character {bracket.start()}")
        if bool(between.strip()) != (closes and not after_close):
            raise ValueError(f"a word must stand as (label word), before character {bracket.start()}")
        position, after_close = bracket.end(), closes
        parts += between, _CLOSE if closes else _OPEN.ljust(len(bracket[0]))
        if closes:
            nodes.append((*stack.pop(), position))
        else:
            stack.append((bracket[1], bracket.start()))
        if len(stack) > MAX_DEPTH:
            raise ValueError(f"it is more than {MAX_DEPTH} brackets deep")
    if stack or not nodes or text[position:].strip():
        raise ValueError("a bracket is never closed" if stack else "it has words outside its brackets")
    marked = "".join(parts) + text[position:]
    for escape, plain in _ESCAPES.items():
        marked = marked.replace(escape, plain)
    return Tree(marked, nodes)


def looks_nested(text: str) -> bool:
    return _STARTS_NESTED.match(text) is not None


def is_treebank(texts: Iterable[str]) -> bool:
    nested = Counter(map(looks_nested, islice(texts, _SAMPLED_TEXTS)))
    return nested[True] > nested[False]


def without_brackets(tree: str) -> str:
    return _BRACKET.sub(" ", tree)


def read_trees(texts: Iterable[str], labels: Collection[str], strict: bool) -> list[Tree]:
    """Parse each text. A plain one becomes a tree without nodes, as does "(5 stars)" unless 5 is among `labels`.

    A text that only starts like a tree is an error if `strict`, and otherwise plain.
    """
    trees = []
    for position, text in enumerate(texts):
        leaf, tree = _LONE_LEAF.fullmatch(text), Tree(text, [])
        if looks_nested(text) or (leaf and leaf[1] in labels):
            try:
                tree = parse(text)
            except ValueError as error:
                if strict:
                    raise DataError(f"The tree at position {position} is broken: {error}. Mend it.") from None
        trees.append(tree)
    return trees


@kernel
def fill_depths(
    codes: np.ndarray,
    text_starts: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
    depths: np.ndarray,
) -> None:
    """Write to `depths`, shape (n_tokens,), how many brackets hold both each token and the one before."""
    for text in range(len(offsets) - 1):
        depth, position = 0, text_starts[text]
        for token in range(offsets[text], offsets[text + 1]):
            lowest = depth
            for code in codes[position : starts[token]]:
                depth += (code == _OPEN_CODE) - (code == _CLOSE_CODE)
                lowest = min(lowest, depth)
            depths[token] = min(max(lowest, 0), MAX_DEPTH)
            position = ends[token]
