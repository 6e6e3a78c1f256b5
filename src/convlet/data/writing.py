"""Writing rows as CSV, TSV or JSON lines."""

import csv
import gzip
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import write_array_header_1_0

from convlet.data.examples import spelled
from convlet.data.source import inner_suffix
from convlet.data.table import ABSENT
from convlet.errors import SettingError
from convlet.support.files import replacing

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
_FORMULA_STARTS = frozenset("=+-@\t\r")
_SIGNED_NUMBER = re.compile(r"[-+](\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")


def free_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """`wanted`, with a suffix on each name that is taken in any letter case."""
    used, names = {name.strip().casefold() for name in taken}, []
    for base in wanted:
        name, number = base, 1
        while name.casefold() in used:
            number += 1
            name = f"{base}_{number}"
        used.add(name.casefold())
        names.append(name)
    return names


class RowWriter:
    """Without a separator it writes JSON lines, which keep every value exactly.

    Attributes:
        guarded: how many cells got a leading apostrophe, so that a spreadsheet will not run them as formulas.
    """

    def __init__(self, stream: IO[str], separator: str | None, columns: list[str], raw_cells: bool) -> None:
        self._stream, self._separator, self._raw_cells, self.guarded = stream, separator, raw_cells, 0
        self._keys = columns if len(set(columns)) == len(columns) else free_names(columns, [])
        if separator and columns:
            self.write([columns])

    def _cell(self, value: Any) -> str:
        cell = spelled(value)
        if cell[:1] in _FORMULA_STARTS and not self._raw_cells and not _SIGNED_NUMBER.fullmatch(cell):
            self.guarded += 1
            return f"'{cell}"
        return cell

    def write(self, rows: Sequence[Sequence[Any]]) -> None:
        if self._separator:
            # Before Python 3.13, csv quotes a CR in a cell only if the line ending holds one.
            csv.writer(_LineFeeds(self._stream), delimiter=self._separator, lineterminator="\r\n").writerows(
                [cell if type(cell) is str and cell[:1] not in _FORMULA_STARTS else self._cell(cell) for cell in row]
                for row in rows
            )
        else:
            objects = (
                {key: cell for key, cell in zip(self._keys, row, strict=True) if cell is not ABSENT} for row in rows
            )
            self._stream.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in objects)
        self._stream.flush()


class _LineFeeds:
    """Ends each row that `csv` writes with LF, so that `cut` and `sort` see no CR."""

    def __init__(self, stream: IO[str]) -> None:
        self._write = stream.write

    def write(self, row: str) -> None:
        self._write(row[:-2] + "\n")


@contextmanager
def open_writer(path: Path | None, columns: list[str] | None, raw_cells: bool) -> Iterator[RowWriter]:
    """Write to `path`, which appears only when it is complete, or else CSV to standard output. Always in UTF-8.

    Without `columns` it writes bare lines with tabs, whatever the extension.
    """
    suffix = ".tsv" if columns is None else inner_suffix(path) if path else ""
    if suffix not in _SEPARATORS:
        raise SettingError(f"Cannot write {path}: the extension picks the format. Use .csv, .tsv or .jsonl.")
    with ExitStack() as stack:
        binary: Any = stack.enter_context(replacing(path)) if path else sys.stdout.buffer
        if path and path.suffix.lower() == ".gz":
            binary = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=6, fileobj=binary, mtime=0))
        # A lone surrogate, which JSON input can hold, comes out as its JSON escape.
        stream = io.TextIOWrapper(binary, "utf-8", "backslashreplace", newline="")
        stack.callback(stream.detach)
        yield RowWriter(stream, _SEPARATORS[suffix], columns or [], raw_cells)


def write_matrix(path: Path, parts: Iterable[np.ndarray], width: int) -> int:
    """Write float32 rows as a .npy file without holding them all. Return their number."""
    rows = 0
    with replacing(path) as stream:
        # NumPy pads the header so that the number of rows can be written over it afterwards.
        write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (0, width)})
        for part in parts:
            stream.write(part.astype("<f4").tobytes())
            rows += len(part)
        stream.seek(0)
        write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)})
    return rows
