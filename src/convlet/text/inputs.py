"""The forms in which rows may be given: texts, lists of tokens, bracketed trees, pairs of those, and mentions."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.text.mentions import marked_texts, mention_rows
from convlet.text.strings import as_list, check_texts
from convlet.text.trees import Tree, read_trees

Kind = Literal["text", "pair", "relation"]
KINDS: tuple[Kind, ...] = "text", "pair", "relation"
_PAIR_FORM = "Give a list of pairs, such as [('a man sings', 'someone is singing')], or a table of two columns."


def _pair_texts(rows: Any) -> list[Any]:
    shape: tuple[int, ...] = getattr(rows, "shape", ())
    if len(shape) == 2:
        if shape[1] != 2:
            raise DataError(f"The pairs are a table of shape {shape}. {_PAIR_FORM}")
        return np.asarray(rows, dtype=object).ravel().tolist()
    if isinstance(rows, str | bytes):
        raise DataError(f"The pairs are one string. {_PAIR_FORM}")
    rows = as_list(rows, "pairs")
    for position, row in enumerate(rows):
        if not isinstance(row, tuple | list | np.ndarray) or len(row) != 2:
            raise DataError(f"The item at position {position} is not two texts. {_PAIR_FORM}")
    return [text for row in rows for text in row]


def _spaced(text: Any) -> Any:
    if isinstance(text, list | tuple | np.ndarray) and all(isinstance(token, str) for token in text):
        return " ".join("_".join(token.split()) for token in text)
    return text


class Inputs(NamedTuple):
    """What one model takes.

    Attributes:
        treebank: it was trained on bracketed trees.
        reads_trees: its network follows a tree's shape.
        tokens: the setting of that name.
    """

    kind: Kind
    treebank: bool
    reads_trees: bool
    tokens: str
    classes: np.ndarray

    @property
    def are_plain(self) -> bool:
        return self.kind == "text" and not (self.treebank or self.reads_trees or self.tokens == "spaces")

    @staticmethod
    def flat(rows: Any, kind: Kind, tokens: str) -> list[str]:
        """Checked texts, with each pair's two in turn."""
        if kind == "relation":
            return marked_texts(mention_rows(rows))
        pairs = kind == "pair"
        texts = _pair_texts(rows) if pairs else as_list(rows, "texts")
        if tokens == "spaces":
            texts = list(map(_spaced, texts))
        check_texts(texts, pairs)
        return texts

    def trees_of(self, texts: Iterable[str]) -> list[Tree]:
        return read_trees(texts, set(map(str, self.classes.tolist())), strict=self.treebank)

    def texts_of(self, rows: Any) -> list[str]:
        """The texts as the tokeniser is to see them."""
        texts = self.flat(rows, self.kind, self.tokens)
        return [tree.text for tree in self.trees_of(texts)] if self.treebank or self.reads_trees else texts


def rows_of(rows: Any, kind: Kind, tokens: str) -> list[Any]:
    """As a list of texts, of pairs or of mentions."""
    if kind == "relation":
        return mention_rows(rows)
    texts = Inputs.flat(rows, kind, tokens)
    return list(zip(texts[::2], texts[1::2], strict=True)) if kind == "pair" else texts
