"""Formats that convlet does not read. They are refused by name, or their lines would be taken for texts and labels."""

import re

from convlet.data.read.source import DataSource
from convlet.errors import DataError

_BY_SIGNATURE = {
    b"%PDF-": "a PDF",
    b"SQLite format 3": "an SQLite database",
    b"{\\rtf": "an RTF document",
    b"ARROW1": "a Feather or Arrow file",
    b"$FL2": "an SPSS file",
    b"<stata_dta>": "a Stata file",
    b"\x93NUMPY": "a NumPy array",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
}
_BY_SUFFIX = {
    **dict.fromkeys((".yml", ".yaml"), "YAML"),
    **dict.fromkeys((".html", ".htm"), "HTML"),
    **dict.fromkeys((".conll", ".conllu"), "CoNLL"),
    **dict.fromkeys((".eml", ".mbox"), "a mail file"),
    **dict.fromkeys((".srt", ".vtt"), "a file of subtitles"),
    **{f".{name.lower()}": name for name in ("ARFF", "XML", "SQL", "TOML", "INI")},
}
_BY_LINES = {
    "Weka's ARFF": r"\A(?:%.*\n)*@(?i:relation)\s.*\n(?:%.*\n)*@(?i:attribute)\s",
    "HTML": r"\A\s*<(?i:!doctype html|html|table)[\s>]",
    "XML": r"\A\s*(?:<\?xml\s|<[\w:-]+(?: [^<>\n]*)?>\s*\n\s*<\w)",
    "YAML": r"\A(?:(?:#|---|[\w-]+: ).*\n)*(?:[\w-]+:\s*\n(?: *- | +[\w-]+:)|- [\w-]+: .*\n +[\w-]+:)",
    "SQL": r"\A(?:(?:--|/\*|SET |DROP |BEGIN|PRAGMA |USE ).*\n)*(?:CREATE TABLE .*\(|INSERT INTO .*VALUES)",
    "Rasa's Markdown": r"\A(?:<!--.*\n)*## intent:",
    "a Markdown table": r"\A(?:.*\n){0,3}\|.*\|\s*\n\|(?: *:?-+:? *\|)+\s*\n",
}
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 50, 500


def unsupported_error(name: str, format: str) -> DataError:
    return DataError(f"{name} is {format}, which convlet does not read. Save its rows as CSV, xlsx, Parquet or JSON.")


def check_signature(name: str, start: bytes) -> None:
    if format := next((format for signature, format in _BY_SIGNATURE.items() if start.startswith(signature)), None):
        raise unsupported_error(name, format)


def check_text_format(source: DataSource) -> None:
    lines = source.first_lines[:_SNIFFED_LINES]
    start = "".join(line[:_SNIFFED_CHARACTERS].rstrip("\r\n") + "\n" for line in lines)
    by_lines = (format for format, pattern in _BY_LINES.items() if re.search(pattern, start))
    if format := next(by_lines, None) or _BY_SUFFIX.get(source.suffix):
        raise unsupported_error(source.name, format)
