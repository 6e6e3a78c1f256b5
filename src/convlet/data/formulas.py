"""The apostrophe that keeps a spreadsheet from running a cell of CSV or TSV as a formula.

A formula gets one, and so does a formula that already has some. So taking one away gives back every cell exactly.
"""

import re

import numpy as np

_STARTS = "=+-@\t\r＝＋－＠"
_APOSTROPHE = ord("'")
_UNIT = r"(?<=\d)[eE][-+]?\d+|(?:(?<=\d)|(?<=\d ))[A-Za-z]{1,3}"  # An exponent, or a currency's code.
# Signs alone, and signed numbers, amounts and phone numbers. With no name before a bracket, these can call nothing.
_HARMLESS = rf"[-+/]++|[=@]|[-+](?:[-\d .,:/%()$]|€|£|¥|₹|₽|₩|\xc2\xa0)*+(?:{_UNIT})?"
_FORMULA = re.compile(rf"'*+(?!(?:{_HARMLESS})\Z)(?:{'|'.join(map(re.escape, _STARTS))})".encode())
_MAY_START = np.isin(range(256), [_APOSTROPHE, *(start.encode()[0] for start in _STARTS)])


def _first_bytes(data: bytes, starts: np.ndarray) -> np.ndarray:
    return np.frombuffer(data or b" ", np.uint8).take(starts, mode="clip")


def _formulas_among(candidates: np.ndarray, data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    spans = starts[candidates].tolist(), ends[candidates].tolist()
    candidates[candidates] = [bool(_FORMULA.match(data, *span)) for span in zip(*spans, strict=True)]
    return candidates


def needs_guard(data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A mask of the cells `data[starts[i]:ends[i]]` that get an apostrophe."""
    return _formulas_among(_MAY_START[_first_bytes(data, starts)], data, starts, ends)


def has_guard(data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A mask of the cells that got one."""
    return _formulas_among(_first_bytes(data, starts) == _APOSTROPHE, data, starts, ends)
