"""Writing results: rows in the format that a file's extension names, and matrices."""

import gzip
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import write_array_header_1_0

from convlet.data.read.source import inner_suffix
from convlet.data.table import Columns
from convlet.data.write.text_formats import DelimitedWriter, JsonWriter
from convlet.data.write.typed_formats import ParquetWriter, WorkbookWriter
from convlet.errors import SettingError
from convlet.support.files import replacing
from convlet.support.threads import stream_in_threads

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
_JSON, _TYPED = (".json", ".jsonl", ".ndjson"), (".parquet", ".xlsx")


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


def check_table_name(path: Path) -> None:
    if inner_suffix(path.name) not in (*_SEPARATORS, *_JSON) and path.suffix.lower() not in _TYPED:
        raise SettingError(
            f"Cannot write {path}: the extension picks the format. Use .csv, .tsv, .jsonl, .json, .parquet or .xlsx."
        )


def write_rows[Part](
    path: Path | None,
    names: list[str] | None,
    parts: Iterable[Part],
    columns_of: Callable[[Part], Columns],
    threads: int = 1,
    raw_cells: bool = False,
    types: Sequence[Any] = (),
) -> list[str]:
    """Write the rows of each part in turn, while threads work on the next. Return what the user should be told.

    They go to `path`, which appears only when it is complete, or else as CSV to standard output. Text is in UTF-8.
    Without `names` they are bare lines with tabs, whatever the extension. `types` are as `ParquetWriter` takes them.
    """
    suffix = ".tsv" if names is None else inner_suffix(path.name) if path else ""
    if path and names is not None:
        check_table_name(path)
    keys = list(names or ())
    keys = keys if len(set(keys)) == len(keys) else free_names(keys, [])
    with ExitStack() as stack:
        stream: Any = stack.enter_context(replacing(path)) if path else sys.stdout.buffer
        if path and path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0))
        writer: DelimitedWriter | JsonWriter | ParquetWriter | WorkbookWriter
        if suffix in _SEPARATORS:
            writer = DelimitedWriter(stream, _SEPARATORS[suffix], names, raw_cells)
        elif suffix in _JSON:
            writer = JsonWriter(stream, keys, as_list=suffix == ".json")
        else:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="convlet-")))
            is_sheet = suffix == ".xlsx"
            writer = (
                WorkbookWriter(stream, scratch, names or [])
                if is_sheet
                else ParquetWriter(stream, scratch, keys, types)
            )

        def put(prepared: Any) -> None:
            writer.put(prepared)
            if not path:
                stream.flush()

        stream_in_threads(lambda part: writer.prepare(columns_of(part)), parts, put, threads)
        return writer.finish()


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
