"""The forms in which rows may be given: texts, lists of tokens, bracketed trees, pairs, mentions and records."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.text.mentions import marked_texts, mention_rows
from convlet.text.record_schema import RecordSchema
from convlet.text.records import as_records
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
    if not (set(map(type, rows)) <= {tuple, list} and set(map(len, rows)) == {2}):
        for position, row in enumerate(rows):
            if not isinstance(row, tuple | list | np.ndarray) or len(row) != 2:
                raise DataError(f"The item at position {position} is not two texts. {_PAIR_FORM}")
    return list(chain.from_iterable(rows))


def _spaced(text: Any) -> Any:
    if isinstance(text, list | tuple | np.ndarray) and all(isinstance(token, str) for token in text):
        return " ".join("_".join(token.split()) for token in text)
    return text


class ParsedRows(NamedTuple):
    """A user's rows, checked once.

    Attributes:
        rows: texts, pairs, mentions or records.
        texts: what the tokeniser is to see: a pair's two texts in turn, a marked mention, a record's text,
            or a tree's words.
    """

    rows: Sequence[Any]
    texts: Sequence[str]


class Inputs(NamedTuple):
    """The form of the rows that a model takes.

    Attributes:
        tokens: the setting of that name.
        is_treebank: whether the model was trained on bracketed trees.
        reads_trees: whether its network follows a tree's shape.
        schema: its columns, if the rows are records. Their kind is then "text".
    """

    kind: Kind
    tokens: str
    is_treebank: bool = False
    reads_trees: bool = False
    schema: RecordSchema | None = None

    @property
    def texts_per_row(self) -> int:
        return 2 if self.kind == "pair" else 1

    @property
    def are_plain(self) -> bool:
        """Whether the rows go to the tokeniser as they are."""
        return self.kind == "text" and not (
            self.is_treebank or self.reads_trees or self.schema or self.tokens == "spaces"
        )

    def checked(self, rows: Any) -> ParsedRows:
        """Check the rows. Bracketed trees stay as they are written."""
        if self.schema:
            return ParsedRows(records := as_records(rows, self.schema.names), self.schema.texts(records))
        if self.kind == "relation":
            return ParsedRows(rows := mention_rows(rows), marked_texts(rows))
        are_pairs = self.kind == "pair"
        texts = _pair_texts(rows) if are_pairs else as_list(rows, "texts")
        if self.tokens == "spaces":
            texts = list(map(_spaced, texts))
        check_texts(texts, are_pairs)
        return ParsedRows(list(zip(texts[::2], texts[1::2], strict=True)) if are_pairs else texts, texts)

    def readable(self, text: str) -> str:
        """Return one of the parsed texts, or a part of one, without the tokens that only a model of records knows."""
        return self.schema.readable(text) if self.schema else text

    def of_texts(self, texts: Sequence[str]) -> Any:
        """Return a model's own synthetic texts in a form that it takes as rows."""
        return ParsedRows(texts, texts) if self.schema else texts

    def trees_of(self, texts: Iterable[str], classes: np.ndarray) -> list[Tree] | None:
        """Parse the texts as trees, if the model reads them so."""
        if not (self.is_treebank or self.reads_trees):
            return None
        return read_trees(texts, set(map(str, classes.tolist())), strict=self.is_treebank)

    def parse(self, rows: Any, classes: np.ndarray) -> ParsedRows:
        if isinstance(rows, ParsedRows):
            return rows
        parsed = self.checked(rows)
        trees = self.trees_of(parsed.texts, classes)
        return parsed if trees is None else parsed._replace(texts=[tree.text for tree in trees])
