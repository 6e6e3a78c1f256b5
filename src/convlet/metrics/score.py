"""The one figure that sums up a model on some labelled rows."""

from typing import Any, NamedTuple


class Score(NamedTuple):
    """A task's primary metric, and the mean loss, which is far less noisy.

    Attributes:
        partial: whether the rows had only some of the model's classes.
    """

    metric: str
    value: float
    rows: int
    loss: float | None = None  # Early files did not keep it.
    partial: bool = False

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None and value is not False}

    def __str__(self) -> str:
        return f"{self.metric} {format_metric(self.metric, self.value)}"


def format_metric(metric: str, value: float) -> str:
    return format(value, "z.3f" if metric.startswith("Pearson") else "z.1%")
