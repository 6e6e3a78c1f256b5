"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from convlet.data.source import Source
from convlet.data.table import BLOCK_CHARACTERS, Block, Table, check_width
from convlet.errors import DataError

MAX_GROUP_BYTES = 2**32
_MOST_BLOCK_ROWS = 4096


def _values(column: Any) -> list[Any]:
    try:
        return column.to_pylist()
    except (ValueError, OverflowError):  # Python has no nanoseconds, and no year after 9999.
        return column.cast("string").to_pylist()


def read_parquet(source: Source) -> Table:
    import pyarrow
    from pyarrow import parquet

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with source.open() as stream:
                yield parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise DataError(f"{source.name} is a damaged or cut Parquet file ({error}). Copy it again.") from None

    with opened() as file:
        schema, groups = file.schema_arrow, list(map(file.metadata.row_group, range(file.num_row_groups)))
    check_width(source.name, len(schema))
    if any(group.total_byte_size > MAX_GROUP_BYTES for group in groups):
        raise DataError(f"{source.name} has a row group of over {MAX_GROUP_BYTES:,} bytes. Write it in smaller ones.")
    row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)

    def blocks() -> Iterator[Block]:
        done, size = 0, min(1 + BLOCK_CHARACTERS // max(row_bytes, len(schema), 1), _MOST_BLOCK_ROWS)
        with opened() as file:
            for batch in file.iter_batches(size, use_threads=False):
                rows = list(map(list, zip(*map(_values, batch.columns), strict=True)))
                yield Block(list(range(done + 1, done + 1 + len(rows))), rows)
                done += len(rows)

    return Table("Parquet", schema.names or ["text"], blocks(), place="row {}".format, types=schema.types)
