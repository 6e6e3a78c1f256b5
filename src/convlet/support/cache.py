"""Long jobs keep what they need to resume in the user's cache folder."""

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

_MAX_AGE_SECONDS = 30 * 24 * 3600


def cache_folder(name: str) -> Path:
    """Return the path of a folder in the cache, without creating it."""
    from platformdirs import user_cache_path

    return user_cache_path("convlet", appauthor=False) / name


def digest_of(metadata: Any, arrays: Iterable[np.ndarray | None] = ()) -> str:
    """Return a hash of the arrays and of `metadata`, which must be serialisable as JSON."""
    digest = hashlib.sha256(json.dumps(metadata).encode())
    for array in arrays:
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def clear_stale(folder: Path, pattern: str = "*") -> None:
    """Delete the matching files that have not changed for 30 days."""
    with suppress(OSError):
        for path in folder.glob(pattern):
            if time.time() - path.stat().st_mtime > _MAX_AGE_SECONDS:
                path.unlink()


def cache_file(folder: str, name: str) -> Path | None:
    """Create or touch a file in the cache and return its path, or None if the cache is not writable."""
    clear_stale(directory := cache_folder(folder))
    with suppress(OSError):
        directory.mkdir(0o700, parents=True, exist_ok=True)
        (directory / name).touch()
        return directory / name
    return None


class Journal(dict[str, Any]):
    """A dict that appends each entry to a file as it is set, so that an interrupted job loses no result."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            with suppress(ValueError):  # The last line may be truncated.
                super().__setitem__(*json.loads(line))

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if self._path:
            with self._path.open("a") as file:
                file.write("\n" + json.dumps([key, value]))
