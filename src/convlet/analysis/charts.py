"""The geometry of the pages' charts, which the template `chart.html` draws as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

WIDTH, HEIGHT = 440, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 424, 12, 214

Point = tuple[float, float]


class Series(NamedTuple):
    """A `band` spans the chart between the heights of its two points."""

    kind: Literal["line", "guide", "dots", "marks", "band"]
    points: Sequence[Point]


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that enclose the values."""
    low, high = min(values), max(values)
    rough = (high - low or abs(high) / 10 or 1) / 5
    step = min(size for factor in (1, 2, 5, 10) if (size := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step + 1e-9)
    return [round(tick * step, 10) for tick in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


@dataclass
class Chart:
    """With `names`, x counts them from 0. Charts that share their `heights` share a scale."""

    x_title: str
    y_title: str
    series: list[Series]
    names: Sequence[str] = ()
    heights: Sequence[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        points = [point for series in self.series for point in series.points] or [(0, 0)]
        self._ys = _ticks([*self.heights, *(y for _, y in points)])
        self._xs = [-0.5, len(self.names) - 0.5] if self.names else _ticks([x for x, _ in points])
        across: list[tuple[float, str]] = [*enumerate(self.names)] if self.names else [(x, f"{x:g}") for x in self._xs]
        self.x_ticks = [(self.position((x, 0))[0], name) for x, name in across]
        self.y_ticks = [(self.position((0, y))[1], f"{y:g}") for y in self._ys]
        self.size, self.frame = (WIDTH, HEIGHT), (_LEFT, _RIGHT, _TOP, _BOTTOM)

    def position(self, point: Point) -> Point:
        across, up = (
            (at - ticks[0]) / (ticks[-1] - ticks[0]) for at, ticks in zip(point, (self._xs, self._ys), strict=True)
        )
        return round(_LEFT + across * (_RIGHT - _LEFT), 1), round(_BOTTOM - up * (_BOTTOM - _TOP), 1)
