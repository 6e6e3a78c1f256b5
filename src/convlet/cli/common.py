"""The options and messages that several commands share."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from convlet.data.examples import DataFile, Examples, spelled
from convlet.data.formats import Format
from convlet.data.table import Wanted
from convlet.errors import SettingError
from convlet.support.files import check_writable

if TYPE_CHECKING:
    from convlet.runtime import Model

ModelPath = Annotated[Path, Parameter(help="A model file that `convlet train` wrote.")]
Threads = Annotated[int | None, Parameter(help="The most threads to use. Default: all cores.")]
AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON object.")]
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@Parameter(name="*", group="Reading DATA (an ordinary file needs none of these)")
@dataclass(kw_only=True, frozen=True)
class Reading:
    """How to read a data file.

    Parameters
    ----------
    text
        The column of texts, by name or by number from 1.
    label
        The column of labels, by name or by number from 1.
    format
        The file's format. Default: told from its name and contents.
    encoding
        The file's encoding, such as utf-8, cp1252 or gb18030. Default: detected.
    """

    text: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    label: str | None = None
    format: Format | None = None
    encoding: str | None = None

    def open(self, path: Path, labelled: bool, model: "Model | None" = None) -> DataFile:
        if len(self.text) > 1:
            raise SettingError("--text is given twice, but these models read one text per row. Name one column.")
        record = model.header["training"] if model else {}
        wanted = Wanted(
            labelled,
            self.text[0] if self.text else None,
            self.label,
            record.get("text_column"),
            record.get("label_column"),
            spellings(model.task.classes.tolist()) if model else (),
        )
        data = DataFile(path, wanted, self.format, self.encoding)
        say(data.describe())
        return data


def spellings(classes: Sequence[Any]) -> dict[str, Any]:
    """The ways in which a file may spell each class."""
    ways: dict[str, Any] = {}
    for label in classes:
        if isinstance(label, str):
            ways[label.strip()] = label
        else:  # Such as 1 and 1.0, or True, true and TRUE.
            forms = str(label), str(label).lower(), str(label).upper(), str(int(label)), f"{int(label)}.0"
            ways |= dict.fromkeys(forms, label)
    return ways | {spelled(label): label for label in classes}


def printable(text: str) -> str:
    """Users' text must not drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def first_few(items: Iterable[Any], most: int = 5) -> str:
    shown = list(map(repr, items))
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def report_skipped(examples: Examples, lacking: str) -> None:
    if examples.skipped:
        say(f"Skipped {counted(len(examples.skipped), 'row')} with no {lacking} (line {first_few(examples.skipped)}).")


def held_out_score(record: dict[str, Any]) -> str:
    if not (score := record.get("held_out")):
        return "none, because no rows were held out"
    return f"{score['metric']} {score['value']:.1%} on {counted(score['rows'], 'row')}"


def check_output(output: Path, *inputs: Path | None) -> None:
    check_writable(output)
    for path in inputs:
        if path and path.is_file() and output.exists() and output.samefile(path):
            raise SettingError(f"-o {output} is also an input, and would be overwritten. Choose another name.")
