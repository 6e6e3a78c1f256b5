"""Escaping formulas: a leading apostrophe keeps a spreadsheet from running a cell of CSV or TSV.

A formula gets one, and so does a formula that already has some. So removing one restores every cell exactly.
"""

import re

import numpy as np

_FORMULA_PREFIXES = "=+-@\t\r＝＋－＠"
_APOSTROPHE = ord("'")
_UNIT = r"(?<=\d)[eE][-+]?\d+|(?:(?<=\d)|(?<=\d ))[A-Za-z]{1,3}"  # An exponent, or a currency's code.
# Signs alone, and signed numbers, amounts and phone numbers. With no name before a bracket, these can call nothing.
_HARMLESS = rf"[-+/]++|[=@]|[-+](?:[-\d .,:/%()$]|€|£|¥|₹|₽|₩|\xc2\xa0)*+(?:{_UNIT})?"
_FORMULA = re.compile(rf"'*+(?!(?:{_HARMLESS})\Z)(?:{'|'.join(map(re.escape, _FORMULA_PREFIXES))})".encode())
_MAY_START_FORMULA = np.isin(range(256), [_APOSTROPHE, *(start.encode()[0] for start in _FORMULA_PREFIXES)])


def _first_bytes(data: bytes, starts: np.ndarray) -> np.ndarray:
    return np.frombuffer(data or b" ", np.uint8).take(starts, mode="clip")


def _formulas_among(candidates: np.ndarray, data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    spans = starts[candidates].tolist(), ends[candidates].tolist()
    candidates[candidates] = [bool(_FORMULA.match(data, *span)) for span in zip(*spans, strict=True)]
    return candidates


def needs_escape(data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a mask of the cells `data[starts[i]:ends[i]]` that need an apostrophe, in the shape of `starts`."""
    return _formulas_among(_MAY_START_FORMULA[_first_bytes(data, starts)], data, starts, ends)


def is_escaped(data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return a mask of the cells that are formulas behind an apostrophe."""
    return _formulas_among(_first_bytes(data, starts) == _APOSTROPHE, data, starts, ends)
