"""Sentences with two marked entities.

Inside convlet a mention is its text with a control character at each edge of each entity. The tokeniser takes those for
spaces or, with the setting `markers`, for tokens. So an edge inside a word splits it, and entities may touch,
nest or overlap.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from convlet.errors import DataError
from convlet.kernels.jit import kernel
from convlet.text.alphabet import Alphabet
from convlet.text.strings import as_list, check_texts
from convlet.text.tokeniser import tokenise

Span = tuple[int, int]
EDGES = "\x01\x02\x03\x04"  # The head's start and end, then the tail's.
_BLANK_EDGES = str.maketrans(EDGES, "    ")
_HAS_EDGE = re.compile(f"[{EDGES}]")
_SWAPPED_EDGES = str.maketrans(EDGES, EDGES[2:] + EDGES[:2])
_ADJACENT_EDGES = re.compile(f"[{EDGES}]{{2,}}")
_TAG = re.compile(r"<(/?)e([12])>", re.IGNORECASE)
_TAGS = "<e1>", "</e1>", "<e2>", "</e2>"
_ROWS_AT_ONCE = 256
_INTEGERS = int, np.integer


class Mention(NamedTuple):
    """A text with the spans of two entities, counted in characters from 0 and without the end.

    A span is (start, end), or (start, end, type). Mentions with the same `bag` are evidence for one fact. By
    default that is the two entities' strings.
    """

    text: str
    head: Span | tuple[int, int, str]
    tail: Span | tuple[int, int, str]
    bag: Hashable | None = None


def has_tags(text: str) -> bool:
    return _TAG.search(text) is not None


def from_tags(tagged: str) -> Mention:
    """Parse `<e1>...</e1>` round the head and `<e2>...</e2>` round the tail, or raise ValueError with the fault."""
    edges, removed = dict[int, int](), 0
    for tag in _TAG.finditer(tagged):
        if (edge := 2 * (tag[2] == "2") + bool(tag[1])) in edges:
            raise ValueError(f"it has {tag[0]} twice")
        edges[edge], removed = tag.start() - removed, removed + len(tag[0])
    if missing := [tag for edge, tag in enumerate(_TAGS) if edge not in edges]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return Mention(_TAG.sub("", tagged), (edges[0], edges[1]), (edges[2], edges[3]))


def type_of(span: Sequence[Any]) -> str | None:
    """Return the entity's type, if its span has one."""
    return (span[2] or "").strip() or None if len(span) > 2 else None


def with_type(span: Sequence[Any], name: str) -> Span | tuple[int, int, str]:
    return (span[0], span[1], name) if name else (span[0], span[1])


def check_span(text: str, span: Any, role: str) -> None:
    """Raise ValueError with the fault, unless the span holds some of the text."""
    try:
        start, end, *rest = span
        fits = isinstance(start, _INTEGERS) and isinstance(end, _INTEGERS)
        fits &= not rest or (len(rest) == 1 and isinstance(rest[0], str | None))
    except (TypeError, ValueError):
        fits = False
    if not (fits and 0 <= start < end <= len(text) and text[start:end].strip()):
        raise ValueError(f"its {role} span {span!r} holds none of its {len(text):,} characters, or leaves them")


def check_spans(mention: Mention) -> None:
    check_span(mention.text, mention.head, "head")
    check_span(mention.text, mention.tail, "tail")


def with_edges(mention: Mention) -> str:
    text, parts, position = mention.text, list[str](), 0
    if _HAS_EDGE.search(text):
        text = text.translate(_BLANK_EDGES)
    for cut, edge in sorted(zip((*mention.head[:2], *mention.tail[:2]), EDGES, strict=True)):
        parts += text[position:cut], edge
        position = cut
    return "".join(parts) + text[position:]


def mention_of(row: Any, position: int) -> Mention:
    """Check a row as users give it, and return it as a `Mention`."""
    if not isinstance(row, str | Mention) or (isinstance(row, Mention) and not isinstance(row.text, str)):
        raise DataError(
            f"The row at position {position} is {'missing' if row is None or row != row else repr(row)[:80]}. "
            "Give a Mention, or a string such as 'The <e1>fire</e1> was caused by <e2>fuel</e2>.'"
        )
    try:
        check_spans(mention := from_tags(row) if isinstance(row, str) else row)
    except ValueError as fault:
        text = row if isinstance(row, str) else row.text
        raise DataError(
            f"The row at position {position}, {text[:80]!r}, cannot be used: {fault}. Put <e1></e1> round the head and "
            "<e2></e2> round the tail, or count a Mention's spans in characters from 0, without the end."
        ) from None
    return mention


def mention_rows(rows: Any) -> list[Any]:
    if isinstance(rows, Mention):
        raise DataError("The rows must be a list, not one Mention. For a single one, write [Mention(...)].")
    return as_list(rows, "rows")


def _marked_at_once(rows: Sequence[Any]) -> list[str] | None:
    """Mark the rows if all have well-formed tags. Parsing them one by one would take longer than the prediction."""
    if not rows or not all(type(row) is str for row in rows):
        return None
    joined = "\0".join(rows) + "\0"
    for tag, edge in zip(_TAGS, EDGES, strict=True):
        joined = joined.replace(tag, edge)
    data = np.frombuffer(joined.encode(errors="surrogatepass"), np.uint8)
    if len(positions := np.flatnonzero(data <= len(EDGES))) != 5 * len(rows):
        return None
    orders, initials = data[positions].reshape(-1, 5), data[positions.reshape(-1, 5)[:, :4:2] + 1]
    in_order = (orders == (1, 2, 3, 4, 0)).all(axis=1) | (orders == (3, 4, 1, 2, 0)).all(axis=1)
    # Any space starts with one of these bytes, and an entity that starts with one could be blank.
    maybe_blank = (initials <= ord(" ")) | np.isin(initials, (0xC2, 0xE1, 0xE2, 0xE3))
    return joined.split("\0")[:-1] if in_order.all() and not maybe_blank.any() else None


def marked_texts(rows: Sequence[Any]) -> list[str]:
    """Check the rows, and return their texts with `EDGES` in them."""
    texts = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE]
        texts += _marked_at_once(part) or [with_edges(mention_of(row, at)) for at, row in enumerate(part, start)]
    check_texts(texts)
    return texts


def are_tail_first(texts: Sequence[str]) -> np.ndarray:
    """Return a mask of the marked texts whose tail starts before the head, or starts with it and ends before it."""
    head, head_end, tail, tail_end = tuple(EDGES)
    together = head + tail
    orders = (
        text.find(tail_end) < text.find(head_end) if together in text else text.find(tail) < text.find(head)
        for text in texts
    )
    return np.fromiter(orders, bool, len(texts))


def with_roles_swapped(text: str) -> str:
    """Return a marked text with its head as the tail. Adjacent edges stay in the order of `EDGES`."""
    return _ADJACENT_EDGES.sub(lambda edges: "".join(sorted(edges[0])), text.translate(_SWAPPED_EDGES))


def swapped_where(texts: Sequence[str], mask: np.ndarray) -> list[str]:
    return [with_roles_swapped(text) if swap else text for text, swap in zip(texts, mask.tolist(), strict=True)]


def words_between(text: str) -> str:
    """Return what lies between the entities of a marked text, in lower case and with single spaces."""
    head, head_end, tail, tail_end = map(text.find, EDGES)
    return " ".join(text[min(head_end, tail_end) + 1 : max(head, tail)].casefold().split())


def bags_of(rows: Sequence[Any], texts: Sequence[str]) -> list[Hashable]:
    """Return each row's bag, given its marked text. By default that is the two entities' strings."""
    bags = [
        row.bag if isinstance(row, Mention) and row.bag is not None else _entities(text)
        for row, text in zip(rows, texts, strict=True)
    ]
    try:
        set(bags)
    except TypeError:
        raise DataError("A Mention's bag is a list or a dict. Make each a string, a number or a tuple.") from None
    return bags


def _entities(text: str) -> tuple[str, str]:
    head, head_end, tail, tail_end = map(text.find, EDGES)
    return _HAS_EDGE.sub("", text[head:head_end]).strip(), _HAS_EDGE.sub("", text[tail:tail_end]).strip()


def last_words(texts: Sequence[str], alphabet: Alphabet) -> list[str]:
    """Return the folded last token of each entity in marked texts."""
    entities = [
        text[text.index(start) + 1 : text.index(end)]
        for text in texts
        for start, end in (tuple(EDGES[:2]), tuple(EDGES[2:]))
    ]
    return [tokens[-1][0] for tokens in tokenise(entities, alphabet) if tokens]


@kernel
def find_entities(
    codes: np.ndarray, text_starts: np.ndarray, starts: np.ndarray, offsets: np.ndarray, positions: np.ndarray
) -> None:
    """Write how many tokens come before each of a text's `EDGES`. As tokens, they stay outside the entity."""
    for text in range(len(offsets) - 1):
        token = offsets[text]
        positions[text][:4] = 0
        for position, code in enumerate(codes[text_starts[text] : text_starts[text + 1]], text_starts[text]):
            if 1 <= code <= 4:
                while token < offsets[text + 1] and starts[token] < position + code % 2:
                    token += 1
                positions[text, code - 1] = token - offsets[text]
