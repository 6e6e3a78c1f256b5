"""Reading a file that may be gzipped, and writing one so that it appears whole or not at all."""

import errno
import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from convlet.errors import DataError, SettingError


@contextmanager
def unzipped(path: Path, name: str) -> Iterator[Any]:
    """The file's bytes. Errors call it `name`."""
    try:
        with path.open("rb") as stream:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{name} is a damaged or cut gzip file ({error}). Copy it again.") from None
    except OSError as error:
        if error.filename is None or Path(error.filename) != path:
            raise  # Such as a full disk, where the bytes are being copied.
        raise DataError(f"Cannot read {name}: {error.strerror}. Check the path.") from None


def check_writable(path: Path) -> None:
    """Refuse a destination that cannot work, so that callers can find out before a long job."""
    if path.is_dir():
        raise SettingError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise SettingError(f"Cannot write {path}: the folder {path.parent} does not exist. Create it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SettingError(f"Cannot write {path}: permission denied. Choose another place.")


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once the block has ended without an error.

    A `durable` one is on the disk by then, so that neither a late "disk full" nor a power cut loses both files.
    """
    check_writable(path)
    if path.exists() and not path.is_file():  # A device or a pipe is written to, never replaced.
        with path.open("wb") as stream:
            yield stream
        return
    name, path = path, path.resolve()
    draft = path.with_name(f".convlet-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, f"Cannot write {name}: {error.strerror}. Free some space.") from None
        raise
    finally:
        draft.unlink(missing_ok=True)
