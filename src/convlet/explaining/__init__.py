"""Why a text got its label."""

from convlet.explaining.explanation import Explanation, Explanations, Span
from convlet.explaining.reasons import explain

__all__ = ["Explanation", "Explanations", "Span", "explain"]
