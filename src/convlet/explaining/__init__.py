"""Why a text got its label."""

from convlet.explaining.explain import explain, explanations_of
from convlet.explaining.explanation import Explanation, Explanations, Span

__all__ = ["Explanation", "Explanations", "Span", "explain", "explanations_of"]
