"""Listing the files of a folder, a zip archive or a tar archive."""

import errno
import os
import shutil
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any, NamedTuple

from convlet.data.read.source import DataSource, detect_encoding
from convlet.errors import ConvletError, DataError

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_MEMBERS = 500_000
_JUNK_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "_success", "icon\r"}
_MAX_TAR_HEADER = 10_000_000
_UTF8_NAME_FLAG = 0x800
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    LZMAError,
    EOFError,
    OSError,
    ValueError,
    KeyError,
    RuntimeError,
)


class Member(NamedTuple):
    """A file in a folder or an archive. `names` are the parts of its relative path, and `path` has its bytes."""

    names: tuple[str, ...]
    path: Path
    archive: DataSource | None = None

    @property
    def name(self) -> str:
        return "/".join(self.names)


def _is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _JUNK_NAMES


def _normalise_parts(parts: Iterable[str]) -> tuple[str, ...]:
    # macOS stores names in decomposed form.
    return tuple(unicodedata.normalize("NFC", part) for part in parts if part not in ("", ".", ".."))


def members_of_folder(folder: Path) -> list[Member]:
    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    members, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # A symbolic link has made a cycle.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_junk(name))
        paths = (Path(parent, name) for name in files if not _is_junk(name))
        members += [Member(_normalise_parts(path.relative_to(folder).parts), path) for path in paths if path.is_file()]
    return sorted(members)


def _check_size(source: DataSource, sizes: Iterable[int]) -> None:
    total = 0
    for count, size in enumerate(sizes, 1):
        if (total := total + size) > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
            raise DataError(
                f"{source.name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} files. "
                "If it is an archive, unpack it and give the folder. If it is a workbook, save it as CSV."
            )


@contextmanager
def open_archive(source: DataSource) -> Iterator[IO[bytes]]:
    """Yield the archive's bytes, and turn the errors that a damaged one raises into a `DataError`."""
    try:
        with source.open() as stream:
            yield stream
    except ConvletError:
        raise
    except _CORRUPTION_ERRORS as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # Such as a full disk.
            raise
        raise DataError(
            f"{source.name} is a damaged or truncated archive or workbook ({error}). Copy it again."
        ) from None


def _extract(source: DataSource, entries: Iterator[tuple[str, Callable[[], Any]]]) -> list[Member]:
    """Write each file under a number, so that no name in an archive can lead out of the temporary folder."""
    members: list[Member] = []
    for name, open_entry in entries:
        if (names := _normalise_parts(name.replace("\\", "/").split("/"))) and not any(map(_is_junk, names)):
            members.append(Member(names, source.temp_dir / str(len(members)), source))
            with open_entry() as entry, members[-1].path.open("wb") as copy:
                shutil.copyfileobj(entry, copy)
    return sorted(members)


def _zip_entries(archive: zipfile.ZipFile, encoding: str | None) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
    # Names that are not marked as UTF-8 are in the code page of whoever packed them. zipfile takes it for DOS's.
    unmarked = {
        entry: entry.filename.encode("cp437") for entry in archive.filelist if not entry.flag_bits & _UTF8_NAME_FLAG
    }
    encoding = detect_encoding(b"\n".join(unmarked.values())) if encoding in (None, "utf-16") else encoding
    for entry in archive.filelist:
        needs_decoding = entry in unmarked and encoding not in (None, "cp1252", "windows-1252")
        if not entry.filename.endswith(("/", "\\")):
            name = unmarked[entry].decode(str(encoding)) if needs_decoding else entry.filename
            yield name, partial(archive.open, entry)


def members_of_zip(source: DataSource) -> list[Member] | None:
    """Extract the archive and return its files, or return None if it is a workbook."""
    with open_archive(source) as stream, zipfile.ZipFile(stream) as archive:
        _check_size(source, (entry.file_size for entry in archive.filelist))
        if any(entry.flag_bits & 1 for entry in archive.filelist):
            raise DataError(f"{source.name} is protected by a password. Unpack it, and give the folder.")
        if {"[Content_Types].xml", "META-INF/manifest.xml"}.isdisjoint(archive.namelist()):
            return _extract(source, _zip_entries(archive, source.explicit_encoding))
        return None


class _BoundedTarInfo(tarfile.TarInfo):
    """A tar entry with a bounded header. tarfile reads a long name or an extended header of any size."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's source names this as the hook for subclasses.
        if self.type in b"LKxXg" and self.size > _MAX_TAR_HEADER:
            raise ValueError(f"a header is over {_MAX_TAR_HEADER:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def members_of_tar(source: DataSource) -> list[Member]:
    with open_archive(source) as stream, tarfile.open(fileobj=stream, tarinfo=_BoundedTarInfo) as archive:
        _check_size(source, (entry.size for entry in archive))
        files = (entry for entry in archive if entry.isfile() or entry.islnk())
        members = _extract(source, ((entry.name, partial(archive.extractfile, entry)) for entry in files))
        stream.read(2**20)  # gzip verifies its checksum only at the end, and tarfile stops short of that.
        return members
