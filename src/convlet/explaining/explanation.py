"""Spans with weights, and how they show in a notebook and in a terminal."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from convlet.support.messages import printable

if TYPE_CHECKING:
    from rich.text import Text

_NOTABLE = 0.2  # Of the strongest span's weight.
_COLOURS = {True: "#bfe6c8", False: "#f9cfc7"}


class Span(NamedTuple):
    """`text[start:end]` speaks for the label if `weight` is positive, and against it if negative."""

    start: int
    end: int
    weight: float


def _html_line(label: Any, html: str) -> str:
    # The classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(str(label))}</b>: {html}</div>'


class Explanation(list[Span]):
    """The spans of `text`, in order.

    Attributes:
        column: in a record, the name of the column whose cell `text` is.
        strongest: in a record, the largest absolute weight in any of its columns.
    """

    column: str | None = None
    strongest = 0.0

    def __init__(self, spans: Iterable[Span] = (), text: str = "", label: Any = None) -> None:
        super().__init__(spans)
        self.text, self.label = text, label

    def notable(self, most: int | None = None) -> list[Span]:
        """Return the spans that have a fair part of the strongest one's weight, the strongest first."""
        ranked = sorted(self, key=lambda span: -abs(span.weight))[:most]
        return [span for span in ranked if abs(span.weight) > _NOTABLE * (self.strongest or abs(ranked[0].weight))]

    def parts(self) -> Iterator[tuple[str, float]]:
        """Yield all of the text, with a weight of 0 between the notable spans."""
        position = 0
        for start, end, weight in sorted(self.notable()):
            yield from ((self.text[position:start], 0.0), (self.text[start:end], weight))
            position = end
        yield self.text[position:], 0.0

    def to_json(self, most: int) -> list[dict[str, Any]]:
        column = {} if self.column is None else {"column": self.column}
        return [
            {**column, "text": self.text[start:end], "start": start, "end": end, "weight": round(weight, 3)}
            for start, end, weight in self.notable(most)
        ]

    @property
    def caption(self) -> str:
        return "" if self.column is None else f"{self.column}: "

    def html(self) -> str:
        marks = (
            f'<mark style="background: {_COLOURS[weight > 0]}" title="{weight:+.2f}">{escape(part)}</mark>'
            if weight
            else escape(part)
            for part, weight in self.parts()
        )
        return f"<i>{escape(self.caption)}</i>" * bool(self.caption) + "".join(marks)

    def _repr_html_(self) -> str:
        return _html_line(self.label, self.html())

    def highlighted(self) -> "Text":
        from rich.text import Text

        styles = {True: "bold green", False: "underline red"}
        return Text.assemble(
            (printable(self.caption), "italic"),
            *((printable(part), styles[weight > 0] if weight else "") for part, weight in self.parts()),
        )

    def __rich__(self) -> "Text":
        from rich.text import Text

        return Text.assemble((printable(str(self.label)), "bold"), ": ", self.highlighted())


class RecordExplanation(dict[str, Explanation]):
    """An `Explanation` for each column of a record, by its name."""

    @property
    def label(self) -> Any:
        return next(iter(self.values())).label

    def to_json(self, most: int) -> list[dict[str, Any]]:
        """Return the notable phrases of all columns, the strongest first."""
        phrases = (phrase for cell in self.values() for phrase in cell.to_json(most))
        return sorted(phrases, key=lambda phrase: -abs(phrase["weight"]))[:most]

    def _repr_html_(self) -> str:
        return _html_line(self.label, " | ".join(cell.html() for cell in sides_of(self)))

    def __rich__(self) -> "Text":
        from rich.text import Text

        return Text.assemble((printable(str(self.label)), "bold"), ": ", highlighted(self))


def sides_of(row: Any) -> list[Explanation]:
    """Return the explanation of each text of a row: its only one, a pair's two, or a record's cells that are filled."""
    if isinstance(row, RecordExplanation):
        return [cell for cell in row.values() if cell.text.strip()]
    return list(row) if isinstance(row, tuple) else [row]


def highlighted(row: Any) -> "Text":
    from rich.text import Text

    return Text(" | ").join(side.highlighted() for side in sides_of(row))


class Explanations(list[Any]):
    """An `Explanation` for each row. For pairs there is a tuple of two, and for records a `RecordExplanation`."""

    def _flat(self) -> list[Any]:
        return [each for row in self for each in (row if isinstance(row, tuple) else [row])]

    def to_json(self, most: int) -> list[Any]:
        """Return, for each text, at most so many notable phrases."""
        return [[side.to_json(most) for side in row] if isinstance(row, tuple) else row.to_json(most) for row in self]

    def _repr_html_(self) -> str:
        return "".join(each._repr_html_() for each in self._flat())

    def __rich__(self) -> Any:
        from rich.console import Group

        return Group(*self._flat())
