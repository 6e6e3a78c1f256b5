"""The files of a folder, a zip archive or a tar archive."""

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

from convlet.data.read.source import Source, encoding_of
from convlet.errors import ConvletError, DataError

MAX_UNPACKED_BYTES = 2_000_000_000
MAX_MEMBERS = 500_000
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "_success", "icon\r"}
_MAX_TAR_HEADER = 10_000_000
_UTF8_NAME = 0x800
_DAMAGE = (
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
    """A file: the names of its folders and its own, where its bytes are, and the archive that they came from."""

    names: tuple[str, ...]
    path: Path
    archive: Source | None = None

    @property
    def name(self) -> str:
        return "/".join(self.names)


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def _names(parts: Iterable[str]) -> tuple[str, ...]:
    # macOS stores an accent as a character of its own.
    return tuple(unicodedata.normalize("NFC", part) for part in parts if part not in ("", ".", ".."))


def members_of_folder(folder: Path) -> list[Member]:
    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    members, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:  # A link has led back.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_litter(name))
        paths = (Path(parent, name) for name in files if not _is_litter(name))
        members += [Member(_names(path.relative_to(folder).parts), path) for path in paths if path.is_file()]
    return sorted(members)


def _check_size(source: Source, sizes: Iterable[int]) -> None:
    total = 0
    for count, size in enumerate(sizes, 1):
        if (total := total + size) > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
            raise DataError(
                f"{source.name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes or {MAX_MEMBERS:,} files. "
                "If it is an archive, unpack it and give the folder. If it is a workbook, save it as CSV."
            )


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """The archive's bytes. What a damaged one raises in the block becomes a `DataError`."""
    try:
        with source.open() as stream:
            yield stream
    except ConvletError:
        raise
    except _DAMAGE as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # Such as a full disk.
            raise
        raise DataError(f"{source.name} is a damaged or cut archive or workbook ({error}). Copy it again.") from None


def _unpacked(source: Source, entries: Iterator[tuple[str, Callable[[], Any]]]) -> list[Member]:
    """Each file is written under a number, so that no name in an archive can lead out of the scratch folder."""
    members: list[Member] = []
    for name, open_entry in entries:
        if (names := _names(name.replace("\\", "/").split("/"))) and not any(map(_is_litter, names)):
            members.append(Member(names, source.scratch / str(len(members)), source))
            with open_entry() as entry, members[-1].path.open("wb") as copy:
                shutil.copyfileobj(entry, copy)
    return sorted(members)


def _zip_entries(archive: zipfile.ZipFile, encoding: str | None) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
    # Names that are not marked as UTF-8 are in the code page of whoever packed them. zipfile takes it for DOS's.
    unmarked = {entry: entry.filename.encode("cp437") for entry in archive.filelist if not entry.flag_bits & _UTF8_NAME}
    encoding = encoding_of(b"\n".join(unmarked.values())) if encoding in (None, "utf-16") else encoding
    for entry in archive.filelist:
        is_foreign = entry in unmarked and encoding not in (None, "cp1252", "windows-1252")
        if not entry.filename.endswith(("/", "\\")):
            yield unmarked[entry].decode(str(encoding)) if is_foreign else entry.filename, partial(archive.open, entry)


def members_of_zip(source: Source) -> list[Member] | None:
    """None, if it is a workbook."""
    with opened(source) as stream, zipfile.ZipFile(stream) as archive:
        _check_size(source, (entry.file_size for entry in archive.filelist))
        if any(entry.flag_bits & 1 for entry in archive.filelist):
            raise DataError(f"{source.name} is protected by a password. Unpack it, and give the folder.")
        if {"[Content_Types].xml", "META-INF/manifest.xml"}.isdisjoint(archive.namelist()):
            return _unpacked(source, _zip_entries(archive, source.named_encoding))
        return None


class _TarEntry(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, whatever size it claims."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's source names this as the hook for subclasses.
        if self.type in b"LKxXg" and self.size > _MAX_TAR_HEADER:
            raise ValueError(f"a header is over {_MAX_TAR_HEADER:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def members_of_tar(source: Source) -> list[Member]:
    with opened(source) as stream, tarfile.open(fileobj=stream, tarinfo=_TarEntry) as archive:
        _check_size(source, (entry.size for entry in archive))
        files = (entry for entry in archive if entry.isfile() or entry.islnk())
        members = _unpacked(source, ((entry.name, partial(archive.extractfile, entry)) for entry in files))
        stream.read(2**20)  # gzip checks its sum only at the end, and tarfile stops short of that.
        return members
