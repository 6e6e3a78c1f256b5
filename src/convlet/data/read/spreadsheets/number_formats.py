"""Excel's number formats (ECMA-376, part 1, 18.8.30 and 18.8.31), as an English Excel shows them."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NamedTuple

from convlet.data.table import FormattedCell

# Excel shows the short dates, 14 and 22, and the East Asian ones in the reader's own style. ISO's is never misread.
_BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?", 13: "# ??/??"},
    **dict.fromkeys([14, *range(27, 32), 36, *range(50, 59)], "yyyy-mm-dd"),
    **{15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 22: "yyyy-mm-dd hh:mm"},
    **dict.fromkeys([20, 32, 34], "h:mm"),
    **dict.fromkeys([21, 33, 35], "h:mm:ss"),
    **dict.fromkeys([5, 6, 37, 38, 41, 42], "#,##0;(#,##0)"),
    **dict.fromkeys([7, 8, 39, 40, 43, 44], "#,##0.00;(#,##0.00)"),
    **{45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "##0.0E+0"},
}
_MAX_CODE_LENGTH = 255  # Excel's own limit.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|a/p|e[-+]|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+\.?\d*)\]")
_COMPARISONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "=": eq, "<>": ne}
_TIME_UNIT = re.compile(r"([ymdhs])\1*|\[([hms])\2*\]", re.IGNORECASE)
_FRACTION = re.compile(r"([#0?,]+ +)?[#0?]+/([#0?]+|[1-9]\d*)")
_PADDING = {"0": "0", "?": " ", "#": ""}
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DAYS_FROM_1900_TO_1904, _LAST_DAY = 1462, 2_958_465
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def general_number(value: float) -> int | float:
    """Round a number as the General format does, which hides the noise that makes 0.1 + 0.2 differ from 0.3."""
    if value.is_integer() and abs(value) < 1e15:
        return int(value)
    if (rounded := float(f"{value:.12g}")) == float(f"{value:.15g}"):
        value = rounded
    return int(Decimal(repr(value))) if value.is_integer() and abs(value) < 1e21 else value


def _literal(token: str) -> str:
    if token[0] == "[":  # A currency such as [$€-407]. Colours and conditions show nothing.
        return token[2:-1].rsplit("-", 1)[0] if token.startswith("[$") else ""
    if len(token) == 1:
        return token
    return {'"': token[1:-1], "\\": token[1:], "_": " ", "*": ""}.get(token[0], token)


def _integer_part(tokens: list[str], digits: str) -> str:
    """Fill the placeholders with digits from the right. The first placeholder takes all that are left."""
    slots = [index for index, token in enumerate(tokens) if token in _PADDING]
    parts = [
        "" if token == "," and slots and index > slots[0] else _literal(token) for index, token in enumerate(tokens)
    ]
    if not slots:
        return "".join(parts) + digits
    if "," in tokens[slots[0] : slots[-1]]:
        digits = digits.rjust(tokens.count("0"), "0")
        parts[slots[0] : slots[-1] + 1] = [re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)]
        return "".join(parts)
    for slot in reversed(slots):
        taken, digits = (digits, "") if slot == slots[0] else (digits[-1:], digits[:-1])
        parts[slot] = taken or _PADDING[tokens[slot]]
    return "".join(parts)


def _fixed(tokens: list[str], value: Decimal) -> str:
    point = tokens.index(".") if "." in tokens else len(tokens)
    decimals = tokens[point + 1 :]
    rounded = _EXACT.quantize(value, Decimal(1).scaleb(-sum(token in _PADDING for token in decimals)))
    integer, _, fraction = f"{rounded:f}".partition(".")
    digits = iter(fraction.rstrip("0"))
    parts = (next(digits, _PADDING[t]) if t in _PADDING else _literal(t) for t in decimals if t != ",")
    return _integer_part(tokens[:point], integer.lstrip("0")) + "." * (point < len(tokens)) + "".join(parts)


def _scientific(tokens: list[str], exponent_index: int, value: Decimal) -> str:
    """Format with an exponent, which is a multiple of the number of placeholders before the point."""
    mantissa = tokens[:exponent_index]
    point = mantissa.index(".") if "." in mantissa else exponent_index
    step, decimals = (sum(token in _PADDING for token in part) for part in (mantissa[:point], mantissa[point:]))
    step = max(step, 1)
    exponent = value.adjusted() // step * step if value else 0
    if _EXACT.quantize(value.scaleb(-exponent), Decimal(1).scaleb(-decimals)) >= 10**step:
        exponent += step
    sign = "-" if exponent < 0 else tokens[exponent_index][1].replace("-", "")
    formatted = _fixed(mantissa, value.scaleb(-exponent))
    return (
        f"{formatted}{tokens[exponent_index][0]}{sign}{_integer_part(tokens[exponent_index + 1 :], str(abs(exponent)))}"
    )


def _fraction(match: re.Match[str], value: Decimal) -> str:
    if match[2][0] in _PADDING:
        numerator, denominator = Fraction(value).limit_denominator(10 ** len(match[2]) - 1).as_integer_ratio()
    else:
        numerator, denominator = round(value * int(match[2])), int(match[2])
    integer, numerator = divmod(numerator, denominator) if match[1] else (0, numerator)
    formatted = f"{integer or ''} {numerator}/{denominator}" if numerator or not match[1] else str(integer)
    return match.string[: match.start()] + formatted + match.string[match.end() :]


def _number(tokens: list[str], value: float) -> str:
    slots = [index for index, token in enumerate(tokens) if token in _PADDING]
    if not slots:
        return "".join(str(general_number(value)) if t.lower() in ("general", "@") else _literal(t) for t in tokens)
    # Each comma after the last placeholder divides by a thousand. Excel keeps 15 digits.
    thousands = next((count for count, token in enumerate([*tokens[slots[-1] + 1 :], ""]) if token != ","))
    number = Decimal(f"{value:.15g}").scaleb(2 * tokens.count("%") - 3 * thousands)
    if "/" in tokens and (form := _FRACTION.search("".join(map(_literal, tokens)))):
        return _fraction(form, number)
    exponent_index = next((index for index, token in enumerate(tokens) if token.lower() in ("e+", "e-")), None)
    return _fixed(tokens, number) if exponent_index is None else _scientific(tokens, exponent_index, number)


def _time_units(tokens: list[str]) -> dict[int, str]:
    """Return the unit of each token that has one. An m is minutes beside hours or seconds, or else the month, M."""
    units = {index: token.strip("[")[0].lower() for index, token in enumerate(tokens) if _TIME_UNIT.fullmatch(token)}
    around = ["", *units.values(), ""]
    for (index, unit), before, after in zip(list(units.items()), around, around[2:], strict=False):
        if unit == "m" and tokens[index][0] != "[" and (len(tokens[index]) > 2 or (before != "h" and after != "s")):
            units[index] = "M"
    return units


def _date(tokens: list[str], units: dict[int, str], days: float) -> str:
    decimals = min(tokens.count("0"), 3) if "s" in units.values() else 0
    seconds, fraction = divmod(round(days * 86_400 * 10**decimals), 10**decimals)
    # Excel counts a 29 February 1900.
    moment = datetime(1899, 12, 30 if days >= 60 else 31) + timedelta(seconds=seconds)
    is_12_hour, digits = any(t.lower() in ("am/pm", "a/p") for t in tokens), iter(f"{fraction:0{decimals}}")
    values = {"y": moment.year, "M": moment.month, "d": moment.day, "m": moment.minute, "s": moment.second}
    values["h"] = (moment.hour - 1) % 12 + 1 if is_12_hour else moment.hour

    def format_token(token: str, unit: str | None) -> str:
        if unit is None:
            if token.lower() in ("am/pm", "a/p"):
                return token.split("/")[moment.hour >= 12]
            return next(digits, "0") if token == "0" and decimals else _literal(token)
        if token[0] == "[":
            return str(seconds // _SECONDS[unit]).zfill(len(token) - 2)
        if unit == "y":
            return str(moment.year)[0 if len(token) > 2 else 2 :]
        if len(token) > 2 and unit in "Md":
            name = _MONTHS.split()[moment.month - 1] if unit == "M" else _DAYS.split()[moment.weekday()]
            return name[: {3: 3, 5: 1 if unit == "M" else None}.get(len(token))]
        return str(values[unit]).zfill(min(len(token), 2))

    return "".join(format_token(token, units.get(index)) for index, token in enumerate(tokens))


class _Section(NamedTuple):
    """One of the parts of a format between its semicolons."""

    tokens: list[str]
    time_units: dict[int, str]
    compare: Callable[[float, float], bool]  # The section applies to a value if `compare(value, bound)`.
    bound: float
    shows_sign: bool


@lru_cache(1024)
def _sections(code: str) -> list[_Section]:
    """Parse a format. Sections without conditions are for positive numbers, negative numbers and zero, in turn."""
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:_MAX_CODE_LENGTH]):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    parts = [tokens for tokens in parts[:3] if "@" not in tokens] or [["General"]]
    default_conditions = {1: [], 2: [(">=", "0")], 3: [(">", "0"), ("<", "0")]}[len(parts)]
    conditions = [
        next((match.groups() for t in tokens if (match := _CONDITION.fullmatch(t))), None) for tokens in parts
    ]
    sections = []
    for index, (tokens, condition) in enumerate(zip(parts, conditions, strict=True)):
        sign, bound = condition or (default_conditions[index] if index < len(default_conditions) else ("<>", "nan"))
        is_for_negatives = (index == 1 and not any(conditions)) or (sign == "<" and float(bound) <= 0)
        sections.append(_Section(tokens, _time_units(tokens), _COMPARISONS[sign], float(bound), not is_for_negatives))
    return sections


def format_number(value: float, number_format: str | int, uses_1904_dates: bool = False) -> Any:
    """Return a `FormattedCell`, or the bare number if it has no format. An integer format is a built-in's id."""
    code = _BUILT_IN.get(number_format, "General") if isinstance(number_format, int) else number_format
    if code.lower() in ("general", "@", ""):
        return general_number(value)
    section = next((section for section in _sections(code) if section.compare(value, section.bound)), None)
    if section is None:
        return general_number(value)
    if section.time_units:
        if uses_1904_dates and not {"y", "M", "d"}.isdisjoint(section.time_units.values()):
            value += _DAYS_FROM_1900_TO_1904
        if abs(value) >= _LAST_DAY or (value < 0 and not uses_1904_dates):  # Excel shows ####.
            return general_number(value)
        text = _date(section.tokens, section.time_units, abs(value)).strip()
    else:
        text = _number(section.tokens, abs(value)).strip()
    is_negative = value < 0 and section.shows_sign and re.search("[1-9]", text.partition("/")[0])
    return FormattedCell.of(f"-{text}" if is_negative else text, value, number_format)
