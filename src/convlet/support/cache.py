"""The user's cache folder, where long jobs keep what they can go on from."""

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

_KEPT_SECONDS = 30 * 24 * 3600


def cache_folder(name: str) -> Path:
    """It may not exist yet."""
    from platformdirs import user_cache_path

    return user_cache_path("convlet", appauthor=False) / name


def digest_of(facts: Any, arrays: Iterable[np.ndarray | None] = ()) -> str:
    """`facts` have to be fit for JSON."""
    digest = hashlib.sha256(json.dumps(facts).encode())
    for array in arrays:
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def clear_stale(folder: Path, pattern: str = "*") -> None:
    with suppress(OSError):
        for path in folder.glob(pattern):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()


def cache_file(folder: str, name: str) -> Path | None:
    """None, if nothing can be written there."""
    clear_stale(place := cache_folder(folder))
    with suppress(OSError):
        place.mkdir(0o700, parents=True, exist_ok=True)
        (place / name).touch()
        return place / name
    return None


class Journal(dict[str, Any]):
    """Results by their keys. Each is added to a file as it is set, so a job that is stopped loses none."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            with suppress(ValueError):  # The last may be cut.
                super().__setitem__(*json.loads(line))

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if self._path:
            with self._path.open("a") as file:
                file.write("\n" + json.dumps([key, value]))
