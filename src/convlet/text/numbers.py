"""Numbers as people write them: with a currency, a percent sign, thousands separators or a decimal comma."""

import math
import re
from collections.abc import Iterable

_PLACEHOLDERS = {"-", "--", "?", "??", "na", "n/a", "#n/a", "nan", "none", "null", "nil", "\\n", "tbd", "todo"}
_PLACEHOLDERS |= {"unknown", "missing", "unlabeled", "unlabelled"}
_DECORATION = re.compile(r"[$€£¥₹%]|(?<=\d)[\s'’](?=\d{3}\b)")
_COMMA_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d*)?")  # India groups by two.
_POINT_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MAX_LENGTH = 100


def is_placeholder(cell: str) -> bool:
    """Return whether the cell is a common way to write a missing value."""
    return cell.casefold() in _PLACEHOLDERS


def _bare(cell: str) -> str:
    return _DECORATION.sub("", cell).strip().replace("−", "-") if len(cell) <= _MAX_LENGTH else ""


def is_ambiguous(cell: str) -> bool:
    """Return whether the cell's one comma or point may part either thousands or decimals, as in 1,250."""
    return _AMBIGUOUS.fullmatch(_bare(cell)) is not None


def parse_number(cell: str, decimal_comma: bool = False) -> float | None:
    """Return the cell as a finite number, or None. Only for one such as 1,250 does `decimal_comma` matter."""
    bare = _bare(cell)
    if _AMBIGUOUS.fullmatch(bare):
        bare = bare.replace(",", "." if decimal_comma else "")
    elif _COMMA_GROUPS.fullmatch(bare):
        bare = bare.replace(",", "")
    elif _POINT_GROUPS.fullmatch(bare):
        bare = bare.replace(".", "")
    try:
        value = float(bare.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in bare else None


def has_decimal_commas(cells: Iterable[str]) -> bool:
    """Return whether any cell has a comma that can only be a decimal one."""
    with_commas = (cell for cell in cells if "," in cell and parse_number(cell) is not None)
    return any(not _COMMA_GROUPS.fullmatch(_bare(cell)) for cell in with_commas)
