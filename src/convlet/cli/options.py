"""The options that several commands share."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from convlet.data.read.examples import DataFile
from convlet.data.read.formats import Format
from convlet.data.read.header import NO_HEADER
from convlet.data.table import ModelSchema, ReadOptions, Split
from convlet.errors import SettingError
from convlet.support.messages import say

ModelPath = Annotated[Path, Parameter(help="A model file that `convlet train` wrote.")]
_DATA, _OUTPUT = Parameter(allow_leading_hyphen=True), Parameter(name=["--output", "-o"])
DataPath = Annotated[Path, _DATA]
OptionalDataPath = Annotated[Path | None, _DATA]
Output = Annotated[Path, _OUTPUT]
OptionalOutput = Annotated[Path | None, _OUTPUT]
Threads = Annotated[int | None, Parameter(help="The most threads to use. Default: all cores.")]
Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=100_000))]
AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON object.")]


@Parameter(name="*", group="Reading DATA (an ordinary file needs none of these)")
@dataclass(kw_only=True, frozen=True)
class ReadingOptions:
    """How to read a data file.

    Parameters
    ----------
    text
        The column of texts, by name, by number from 1, or in JSON by a path such as data.text. Given twice, the two
        columns of a pair. Default: every column of prose.
    column
        One column of a record: text, categories or numbers. May be repeated. If none of them is text, they are added
        to the columns of prose.
    label
        The column of labels, by name or by number from 1. Given several times, a 0/1 column for each label.
    label_separator
        What stands between several labels in one cell, or `none`. Default: detected.
    header
        The number of the line or row that names the columns, or `none`. Default: detected.
    sheet
        The sheet of a workbook. Default: the only one that holds texts.
    format
        The file's format. Default: told from its name and contents.
    encoding
        The file's encoding, such as utf-8, cp1252 or gb18030. Default: detected.
    """

    text: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    column: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    label: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    label_separator: str | None = None
    header: str | None = None
    sheet: str | None = None
    format: Format | None = None
    encoding: str | None = None

    def _header_number(self) -> int | None:
        if self.header is None:
            return None
        if not re.fullmatch(r"(?i)none|[1-9]\d{0,9}", self.header):
            raise SettingError(f"--header is {self.header!r}. Give the number of its line, counted from 1, or none.")
        return int(self.header) if self.header.isdecimal() else NO_HEADER

    def open(
        self,
        path: Path,
        labelled: bool,
        schema: ModelSchema | None = None,
        entities: bool = True,
        split: Split = "train",
        **more: Any,
    ) -> DataFile:
        """`more` are other fields of `ReadOptions`."""
        if len(self.text) > 2 or (len(self.text) == 2 and self.column):
            raise SettingError(
                f"--text is given {len(self.text)} times. Name one column, or the two of a pair. For the columns of a "
                "record, use --column."
            )
        n_named = len(self.text) + len(self.column)
        if schema and not schema.record and n_named and n_named != 1 + (schema.kind == "pair"):
            fault = (
                "compares two texts. Give --text twice" if schema.kind == "pair" else "reads one text. Give --text once"
            )
            raise SettingError(f"The model {fault}.")
        options = ReadOptions(
            labelled, self.text, self.label, self.label_separator, schema, entities, split, self.sheet
        )
        options = replace(options, header=self._header_number(), record=self.column, **more)
        data = DataFile(path, options, self.format, self.encoding)
        say(data.describe())
        return data


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class AbstentionOptions:
    """When to give a label.

    Parameters
    ----------
    precision
        Give a label only where the model is sure enough for this fraction of those given to be right, such as 0.95.
        Texts that are off topic get none.
    threshold
        Give a label only where its confidence is at least this, such as 0.8. It promises no precision.
    parents
        The separator in labels such as LOC:city. With --precision or --threshold, give LOC where only that is sure.
    """

    precision: float | None = None
    threshold: float | None = None
    parents: str | None = None


def parse_size(size: str) -> int:
    """Return a size in bytes. A kB is 1,000 of them and a KiB 1,024."""
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([kmg])(i?))?b?", size.strip().lower())):
        raise SettingError(f"The size is {size!r}. Give one such as 1MB, 2.5MB or 500kB.")
    return round(float(match[1]) * (1024 if match[3] else 1000) ** " kmg".index(match[2] or " "))
