"""Files are read whether gzipped or not, and are written atomically."""

import errno
import gzip
import os
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from convlet.errors import DataError, SettingError

_DRAFT = ".convlet-{}.part"
_RENAME_SECONDS = 60


@contextmanager
def unzipped(path: Path, name: str) -> Iterator[Any]:
    """Yield a binary stream of the file, decompressed if it is gzipped. Errors call the file `name`."""
    try:
        with path.open("rb") as stream:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{name} is a damaged or truncated gzip file ({error}). Copy it again.") from None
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
    if path.exists() and not os.access(path, os.W_OK):
        raise SettingError(f"Cannot write {path}: permission denied. Choose another place.")
    # A file is replaced by a new one beside it, which takes a writable folder.
    if not _is_device(path) and not os.access(folder := path.resolve().parent, os.W_OK | os.X_OK):
        raise SettingError(f"Cannot write {path}: permission denied in the folder {folder}. Choose another place.")


def _is_device(path: Path) -> bool:
    """Return whether the path is a device or a pipe, which is written to and never replaced."""
    return path.exists() and not path.is_file()


def _lock(stream: BinaryIO, wait: bool) -> None:
    """Lock a file until it is closed or the process ends. Windows needs no lock, as it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB * (not wait))


def _clear_stale_drafts(folder: Path) -> None:
    """Delete the temporary files of processes that were killed while they wrote."""
    for draft in folder.glob(_DRAFT.format("*")):
        with suppress(OSError), ExitStack() as stack:
            if sys.platform == "win32":
                # A draft is closed there before it is renamed, so a recent one may still be in use.
                if time.time() - draft.stat().st_mtime < _RENAME_SECONDS:
                    continue
            elif draft.is_file():
                _lock(stack.enter_context(draft.open("r+b")), wait=False)
            draft.unlink()


@contextmanager
def _draft_in(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Yield a new, locked temporary file, which is deleted afterwards unless it was renamed."""
    while True:
        draft = folder / _DRAFT.format(os.urandom(6).hex())
        try:
            with draft.open("xb") as stream:
                with suppress(OSError):  # Where a file system has no locks, no draft is taken for stale either.
                    _lock(stream, wait=True)
                if draft.exists():  # Another process may have cleared it before it was locked.
                    yield draft, stream
                    return
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` once the block has ended without an error.

    It is on the disk by then, so that neither a late "disk full" nor a power cut loses both files.
    """
    check_writable(path)
    if _is_device(path):
        with path.open("wb") as stream:
            yield stream
        return
    name, path = path, path.resolve()
    _clear_stale_drafts(path.parent)
    try:
        with _draft_in(path.parent) as (draft, stream):
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if sys.platform == "win32":  # It does not rename an open file. Elsewhere, closing would end the lock.
                stream.close()
            draft.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, f"Cannot write {name}: {error.strerror}. Free some space.") from None
        if sys.platform == "win32" and isinstance(error, PermissionError) and error.filename2:
            remedy = "Close the program that has it open."  # Windows does not replace an open file.
            raise OSError(error.errno, f"Cannot write {name}: {error.strerror}. {remedy}") from None
        raise
