"""Reading Parquet files in batches of bounded size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from convlet.data.read.source import DataSource
from convlet.data.table import Block, Table, check_width
from convlet.errors import DataError

MAX_GROUP_BYTES, MAX_ROW_BYTES = 2**32, 100_000_000
_MAX_BLOCK_ROWS = 4096
_BATCH_BYTES = 2**23  # The size of a batch in which every row reaches its upper bound.


def _values(column: Any) -> list[Any]:
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):  # Python has no nanoseconds, and no year after 9999.
        return column.cast("string").to_pylist()


def _longest_entry(array: Any) -> int:
    """Return the size in bytes of the longest value in the array's dictionaries, at any depth."""
    if hasattr(array, "dictionary"):
        from pyarrow import compute

        return compute.max(compute.binary_length(array.dictionary.cast("large_binary"))).as_py() or 0
    if hasattr(array, "values"):
        return _longest_entry(array.values)
    return max(map(_longest_entry, array.flatten()), default=0) if hasattr(array, "field") else 0


def _row_bytes(group: Any, first_row: Callable[[str], Any]) -> int:
    """Estimate an upper bound on a decoded row's size. A dictionary stores a value once for any number of rows."""
    total = 0
    for column in map(group.column, range(group.num_columns)):
        values = -(-column.num_values // group.num_rows)
        total += column.total_uncompressed_size // group.num_rows + 8 * values
        if total > MAX_ROW_BYTES:
            break
        if "DELTA_BYTE_ARRAY" in column.encodings:  # Each value may repeat the one before, of unknown length.
            total += min(column.total_uncompressed_size, _BATCH_BYTES // 16)
        elif column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page:
            total += values * _longest_entry(first_row(column.path_in_schema))
    return total


def read_parquet(source: DataSource) -> Table:
    import pyarrow
    from pyarrow import parquet

    @contextmanager
    def open_parquet() -> Iterator[Callable[..., Any]]:
        try:
            with source.open() as stream:
                yield partial(parquet.ParquetFile, stream, buffer_size=2**20, pre_buffer=False)
        except MemoryError:
            raise
        except (pyarrow.ArrowException, OSError, UnicodeError, KeyError) as error:
            raise DataError(f"{source.name} is a damaged or truncated Parquet file ({error}). Copy it again.") from None

    with open_parquet() as reader:
        schema, metadata = (file := reader()).schema_arrow, file.metadata
    check_width(source.name, len(schema))
    groups = {index: group for index in range(metadata.num_row_groups) if (group := metadata.row_group(index)).num_rows}
    if any(group.total_byte_size > MAX_GROUP_BYTES for group in groups.values()):
        raise DataError(f"{source.name} has a row group of over {MAX_GROUP_BYTES:,} bytes. Write it in smaller ones.")

    def batches(reader: Callable[..., Any], index: int) -> Iterator[Any]:
        def first_row(path: str) -> Any:
            file = reader(metadata=metadata, read_dictionary=[path])
            return next(file.iter_batches(1, [index], [path], use_threads=False), [None])[0]

        if (row_bytes := _row_bytes(groups[index], first_row)) > MAX_ROW_BYTES:
            raise DataError(f"{source.name} has rows of over {MAX_ROW_BYTES:,} bytes. Split them, or drop a column.")
        size = min(1 + _BATCH_BYTES // row_bytes, _MAX_BLOCK_ROWS) if row_bytes else _MAX_BLOCK_ROWS
        return reader(metadata=metadata).iter_batches(size, [index], use_threads=False)

    def blocks() -> Iterator[Block]:
        rows_read = 0
        with open_parquet() as reader:
            for batch in chain.from_iterable(batches(reader, index) for index in groups):
                rows = list(map(list, zip(*map(_values, batch.columns), strict=True)))
                yield Block(list(range(rows_read + 1, rows_read + 1 + len(rows))), rows)
                rows_read += len(rows)

    return Table("Parquet", schema.names or ["text"], blocks(), location="row {}".format, types=schema.types)
