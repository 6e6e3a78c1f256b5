"""Excel's number formats (ECMA-376, part 1, 18.8.30 and 18.8.31), as an English Excel shows them."""

import operator
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from convlet.data.table import Displayed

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
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "=": "eq", "<>": "ne"}
_TIME_UNIT = re.compile(r"([ymdhs])\1*|\[([hms])\2*\]", re.IGNORECASE)
_FRACTION = re.compile(r"([#0?,]+ +)?[#0?]+/([#0?]+|[1-9]\d*)")
_PADDING = {"0": "0", "?": " ", "#": ""}
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DAYS_FROM_1900_TO_1904, _LAST_DAY = 1462, 2_958_465
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def general(value: float) -> int | float:
    """A number that has no format, without the noise that makes 0.1 + 0.2 differ from 0.3."""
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


def _whole_part(tokens: list[str], digits: str) -> str:
    """The digits fill the placeholders from the right, and the first placeholder takes all that are left."""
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
    whole, _, fraction = f"{rounded:f}".partition(".")
    digits = iter(fraction.rstrip("0"))
    parts = (next(digits, _PADDING[t]) if t in _PADDING else _literal(t) for t in decimals if t != ",")
    return _whole_part(tokens[:point], whole.lstrip("0")) + "." * (point < len(tokens)) + "".join(parts)


def _scientific(tokens: list[str], mark: int, value: Decimal) -> str:
    """With several placeholders before the point, the exponent is a multiple of their number."""
    mantissa = tokens[:mark]
    point = mantissa.index(".") if "." in mantissa else mark
    step, decimals = (sum(token in _PADDING for token in part) for part in (mantissa[:point], mantissa[point:]))
    step = max(step, 1)
    exponent = value.adjusted() // step * step if value else 0
    if _EXACT.quantize(value.scaleb(-exponent), Decimal(1).scaleb(-decimals)) >= 10**step:
        exponent += step
    sign = "-" if exponent < 0 else tokens[mark][1].replace("-", "")
    shown = _fixed(mantissa, value.scaleb(-exponent))
    return f"{shown}{tokens[mark][0]}{sign}{_whole_part(tokens[mark + 1 :], str(abs(exponent)))}"


def _fraction(form: re.Match[str], value: Decimal) -> str:
    if form[2][0] in _PADDING:
        numerator, denominator = Fraction(value).limit_denominator(10 ** len(form[2]) - 1).as_integer_ratio()
    else:
        numerator, denominator = round(value * int(form[2])), int(form[2])
    whole, numerator = divmod(numerator, denominator) if form[1] else (0, numerator)
    shown = f"{whole or ''} {numerator}/{denominator}" if numerator or not form[1] else str(whole)
    return form.string[: form.start()] + shown + form.string[form.end() :]


def _number(tokens: list[str], value: float) -> str:
    slots = [index for index, token in enumerate(tokens) if token in _PADDING]
    if not slots:
        return "".join(str(general(value)) if t.lower() in ("general", "@") else _literal(t) for t in tokens)
    # Each comma after the last placeholder divides by a thousand. Excel keeps 15 digits.
    thousands = next((at for at, token in enumerate([*tokens[slots[-1] + 1 :], ""]) if token != ","))
    number = Decimal(f"{value:.15g}").scaleb(2 * tokens.count("%") - 3 * thousands)
    if "/" in tokens and (form := _FRACTION.search("".join(map(_literal, tokens)))):
        return _fraction(form, number)
    mark = next((index for index, token in enumerate(tokens) if token.lower() in ("e+", "e-")), None)
    return _fixed(tokens, number) if mark is None else _scientific(tokens, mark, number)


def _time_units(tokens: list[str]) -> dict[int, str]:
    """The unit of each token that has one. An m is minutes next to hours or seconds, and otherwise the month, M."""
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
    has_halves, digits = any(t.lower() in ("am/pm", "a/p") for t in tokens), iter(f"{fraction:0{decimals}}")
    values = {"y": moment.year, "M": moment.month, "d": moment.day, "m": moment.minute, "s": moment.second}
    values["h"] = (moment.hour - 1) % 12 + 1 if has_halves else moment.hour

    def shown(token: str, unit: str | None) -> str:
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

    return "".join(shown(token, units.get(index)) for index, token in enumerate(tokens))


class _Section(NamedTuple):
    """One of the parts of a format between its semicolons."""

    tokens: list[str]
    time_units: dict[int, str]
    applies: Callable[[float], bool]
    shows_sign: bool


@lru_cache(1024)
def _sections(code: str) -> list[_Section]:
    """Without conditions, they are for positive numbers, negative numbers and zero."""
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code[:_MAX_CODE_LENGTH]):
        parts.append([]) if token == ";" else parts[-1].append(token)
    parts = [tokens for tokens in parts[:3] if "@" not in tokens] or [["General"]]
    usual = {1: [], 2: [(">=", "0")], 3: [(">", "0"), ("<", "0")]}[len(parts)]
    conditions = [
        next((found.groups() for t in tokens if (found := _CONDITION.fullmatch(t))), None) for tokens in parts
    ]
    sections = []
    for index, (tokens, own) in enumerate(zip(parts, conditions, strict=True)):
        sign, bound = own or (usual[index] if index < len(usual) else ("<>", "nan"))
        compare = getattr(operator, _COMPARISONS[sign])
        is_for_negatives = (index == 1 and not any(conditions)) or (sign == "<" and float(bound) <= 0)

        def applies(value: float, compare: Any = compare, bound: float = float(bound)) -> bool:
            return compare(value, bound)

        sections.append(_Section(tokens, _time_units(tokens), applies, not is_for_negatives))
    return sections


def displayed(value: float, number_format: str | int, counts_from_1904: bool = False) -> Any:
    """The number itself if it has no format, or else a `Displayed`. An integer format is the id of a built-in one."""
    code = _BUILT_IN.get(number_format, "General") if isinstance(number_format, int) else number_format
    if code.lower() in ("general", "@", ""):
        return general(value)
    if (section := next((section for section in _sections(code) if section.applies(value)), None)) is None:
        return general(value)
    if section.time_units:
        if counts_from_1904 and not {"y", "M", "d"}.isdisjoint(section.time_units.values()):
            value += _DAYS_FROM_1900_TO_1904
        if abs(value) >= _LAST_DAY or (value < 0 and not counts_from_1904):  # Excel shows ####.
            return general(value)
        text = _date(section.tokens, section.time_units, abs(value)).strip()
    else:
        text = _number(section.tokens, abs(value)).strip()
    is_negative = value < 0 and section.shows_sign and re.search("[1-9]", text.partition("/")[0])
    return Displayed.of(f"-{text}" if is_negative else text, value, number_format)
