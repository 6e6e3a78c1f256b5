"""Writing results: rows in the format that a file's extension names, and matrices."""

import gzip
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import write_array_header_1_0

from convlet.data.read.source import format_suffix
from convlet.data.table import Columns
from convlet.data.write.text_formats import DelimitedWriter, JsonWriter
from convlet.data.write.typed_formats import ParquetWriter, WorkbookWriter
from convlet.errors import SettingError
from convlet.support.files import atomic_write
from convlet.support.threads import stream_in_threads

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
_JSON_SUFFIXES = ".json", ".jsonl", ".ndjson"
_TYPED_SUFFIXES = ".parquet", ".xlsx"


def unique_names(proposed: Sequence[str], existing: Sequence[str]) -> list[str]:
    """Return the `proposed` names, with a numeric suffix on each that exists already in any letter case."""
    used, names = {name.strip().casefold() for name in existing}, []
    for base in proposed:
        name, number = base, 1
        while name.casefold() in used:
            number += 1
            name = f"{base}_{number}"
        used.add(name.casefold())
        names.append(name)
    return names


def check_output_format(path: Path) -> None:
    if format_suffix(path.name) not in (*_SEPARATORS, *_JSON_SUFFIXES) and path.suffix.lower() not in _TYPED_SUFFIXES:
        raise SettingError(
            f"Cannot write {path}: the extension picks the format. Use .csv, .tsv, .jsonl, .json, .parquet or .xlsx."
        )


def write_rows[Batch](
    path: Path | None,
    names: list[str] | None,
    batches: Iterable[Batch],
    columns_of: Callable[[Batch], Columns],
    threads: int = 1,
    raw_cells: bool = False,
    types: Sequence[Any] = (),
) -> list[str]:
    """Write each batch's rows in order while threads prepare the next ones, and return notes for the user.

    The rows go to `path`, which appears only when it is complete, or else as CSV to standard output. Text is in UTF-8.
    Without `names`, they are tab-separated lines with no header, whatever the extension. `types` are the Arrow types of
    the first columns, for Parquet.
    """
    suffix = ".tsv" if names is None else format_suffix(path.name) if path else ""
    if path and names is not None:
        check_output_format(path)
    keys = list(names or ())
    keys = keys if len(set(keys)) == len(keys) else unique_names(keys, [])
    with ExitStack() as stack:
        stream: Any = stack.enter_context(atomic_write(path)) if path else sys.stdout.buffer
        if path and path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0))
        writer: DelimitedWriter | JsonWriter | ParquetWriter | WorkbookWriter
        if suffix in _SEPARATORS:
            writer = DelimitedWriter(stream, _SEPARATORS[suffix], names, raw_cells)
        elif suffix in _JSON_SUFFIXES:
            writer = JsonWriter(stream, keys, as_list=suffix == ".json")
        elif suffix == ".xlsx":
            writer = WorkbookWriter(stream, names or [])
        else:
            writer = ParquetWriter(stream, keys, types)

        def write(prepared: Any) -> None:
            writer.write(prepared)
            if not path:
                stream.flush()

        stream_in_threads(lambda batch: writer.prepare(columns_of(batch)), batches, write, threads)
        return writer.finish()


def write_matrix(path: Path, batches: Iterable[np.ndarray], width: int) -> int:
    """Stream batches of shape (n_rows, width) to a float32 .npy file, and return the number of rows."""
    rows = 0
    with atomic_write(path) as stream:
        # NumPy pads the header so that the number of rows can be written over it afterwards.
        write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (0, width)})
        for batch in batches:
            stream.write(batch.astype("<f4").tobytes())
            rows += len(batch)
        stream.seek(0)
        write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (rows, width)})
    return rows


def labelled_header(names: list[str], added: Sequence[str]) -> list[str]:
    """Return a header that ends in exactly the `added` names. A column that training would take for one is renamed."""
    taken = {*added, "labels", "标签"}
    return unique_names(
        [*(f"{name}_before" if name.strip().casefold() in taken else name for name in names), *added], []
    )
