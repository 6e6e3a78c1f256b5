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


class Explanation(list[Span]):
    """The spans of `text`, in order."""

    def __init__(self, spans: Iterable[Span] = (), text: str = "", label: Any = None) -> None:
        super().__init__(spans)
        self.text, self.label = text, label

    def notable(self, most: int | None = None) -> list[Span]:
        """Return the spans that have a fair part of the strongest one's weight, the strongest first."""
        ranked = sorted(self, key=lambda span: -abs(span.weight))[:most]
        return [span for span in ranked if abs(span.weight) > _NOTABLE * abs(ranked[0].weight)]

    def parts(self) -> Iterator[tuple[str, float]]:
        """Yield all of the text, with a weight of 0 between the notable spans."""
        position = 0
        for start, end, weight in sorted(self.notable()):
            yield from ((self.text[position:start], 0.0), (self.text[start:end], weight))
            position = end
        yield self.text[position:], 0.0

    def to_json(self, most: int) -> list[dict[str, Any]]:
        return [
            {"text": self.text[start:end], "start": start, "end": end, "weight": round(weight, 3)}
            for start, end, weight in self.notable(most)
        ]

    def _repr_html_(self) -> str:
        marks = (
            f'<mark style="background: {_COLOURS[weight > 0]}" title="{weight:+.2f}">{escape(part)}</mark>'
            if weight
            else escape(part)
            for part, weight in self.parts()
        )
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(str(self.label))}</b>: {"".join(marks)}</div>'

    def highlighted(self) -> "Text":
        from rich.text import Text

        styles = {True: "bold green", False: "underline red"}
        return Text.assemble(
            *((printable(part), styles[weight > 0] if weight else "") for part, weight in self.parts())
        )

    def __rich__(self) -> "Text":
        from rich.text import Text

        return Text.assemble((printable(str(self.label)), "bold"), ": ", self.highlighted())


class Explanations(list[Any]):
    """An `Explanation` for each row or, for pairs, a tuple of two."""

    def _flat(self) -> list[Explanation]:
        return [each for row in self for each in (row if isinstance(row, tuple) else [row])]

    def to_json(self, most: int) -> list[Any]:
        """Return, for each text, at most so many notable phrases."""
        return [[side.to_json(most) for side in row] if isinstance(row, tuple) else row.to_json(most) for row in self]

    def _repr_html_(self) -> str:
        return "".join(each._repr_html_() for each in self._flat())

    def __rich__(self) -> Any:
        from rich.console import Group

        return Group(*self._flat())
