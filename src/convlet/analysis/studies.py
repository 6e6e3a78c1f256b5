"""A hyperparameter search keeps its trials in a journal file or a database."""

import re
import time
from pathlib import Path
from typing import Any

from convlet.errors import SettingError
from convlet.support.cache import cache_file
from convlet.support.files import check_writable

_ATTEMPTS = 4  # Workers that start together race to create a new database's tables, and all but one fail.
_SECRET = re.compile(r"(?<=://)[^/]*@|(?<=\?).*")


def _journal(optuna: Any, path: Path) -> Any:
    """Return Optuna's storage for a journal file, with a plain file as its lock.

    The default lock is a symbolic link, which needs a privilege on Windows and dangles if the path is relative. Optuna
    takes over the lock of a killed worker after 30 seconds, but waits for ever on a dangling link, so that is deleted.
    """
    lock_file = Path(f"{path}.lock")
    if lock_file.is_symlink() and not lock_file.exists():
        lock_file.unlink(missing_ok=True)
    journal = optuna.storages.journal
    return optuna.storages.JournalStorage(journal.JournalFileBackend(str(path), journal.JournalFileOpenLock(str(path))))


def _storage(optuna: Any, name: str, storage: str | None) -> Any:
    if storage and "://" in storage:
        return optuna.storages.RDBStorage(storage)
    path = Path(storage).expanduser() if storage else cache_file("tuning", f"{name}.log")
    return path and _journal(optuna, path.resolve())  # Workers that name one file in different ways share its lock.


def _check_journal(path: Path) -> None:
    check_writable(path)
    if path.exists():
        with path.open("rb") as stream:
            if not b'{"op_code"'.startswith(stream.read(10)):
                raise SettingError(f"{path} holds something other than trials. Name a new file, or a database's URL.")


def open_study(optuna: Any, name: str, storage: str | None, pruner: Any) -> Any:
    """Create or resume a study in `storage`, which is a database's URL, a file, or None for the user's cache."""
    if storage and "://" not in storage:
        _check_journal(Path(storage).expanduser())
    for attempt in range(_ATTEMPTS):
        try:
            backend = _storage(optuna, name, storage)
            return optuna.create_study(storage=backend, pruner=pruner, study_name=name, load_if_exists=True)
        except Exception as error:  # Optuna's, SQLAlchemy's and each driver's errors share no base.
            if not storage:
                raise
            reason = str(error.__cause__ or error).strip().splitlines()[0][:200]
            time.sleep(0.2 * attempt)
    raise SettingError(
        f"Cannot keep the trials in {_SECRET.sub('', storage or '')} ({_SECRET.sub('', reason)}). Check the URL, that "
        "the database exists and that its driver is installed."
    )
