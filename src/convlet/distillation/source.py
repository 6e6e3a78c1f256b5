"""Finding a teacher's files, in a folder or on the Hugging Face hub, and saying why they cannot be loaded."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from convlet.errors import SettingError
from convlet.support.extras import import_extra

MODULES_FILE, PROMPTS_FILE = "modules.json", "config_sentence_transformers.json"
_SETTINGS_FILES = ["config.json", MODULES_FILE, PROMPTS_FILE, "sentence_*_config.json"]
_LIBRARIES = "huggingface_hub", "transformers", "sentence_transformers"
# Part of every identity. Raise it when the same files would give other outputs, so that cached ones are not used.
_OUTPUTS_VERSION = 2


@contextmanager
def _quiet() -> Iterator[None]:
    """The libraries warn of what is meant, such as a new head, and their progress bars would break into ours."""
    bars = import_extra("transformers", "teacher", "A teacher").logging
    with ExitStack() as restore:
        for logger in map(logging.getLogger, _LIBRARIES):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        if bars.is_progress_bar_enabled():
            restore.callback(bars.enable_progress_bar)
            bars.disable_progress_bar()
        yield


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


class ModelFiles:
    """A model's files. Of one on the hub, only the settings are downloaded at first.

    Attributes:
        name: what the libraries load it by.
        folder: its own, or its snapshot in the hub's cache.
        options: for the libraries' loaders. They keep to this snapshot, and run no code of the model's own.
    """

    def __init__(self, name: str) -> None:
        self._hub = import_extra("huggingface_hub", "teacher", "A teacher")
        # A name on the hub must not pass through Path, which on Windows turns its slash round.
        expanded = os.path.expanduser(name)  # noqa: PTH111
        self.is_local = os.path.isdir(expanded)  # noqa: PTH112
        self.name = expanded if self.is_local else name
        self.folder = Path(expanded) if self.is_local else self._snapshot()
        self.options: dict[str, Any] = {
            "trust_remote_code": False,
            "local_files_only": self.is_local or not self._hub_answers(),
            "revision": None if self.is_local else self.folder.name,
        }
        if not (self.has("config.json") or self.has(MODULES_FILE)):
            raise self.refusal(
                f"has neither config.json nor {MODULES_FILE}",
                "Choose a model that was saved by transformers or sentence-transformers.",
            )

    def _snapshot(self) -> Path:
        with _quiet():
            try:
                return Path(self._hub.snapshot_download(self.name, allow_patterns=_SETTINGS_FILES))
            except Exception as error:  # The hub's errors and those of its HTTP client share no base.
                raise self.refusal(
                    f"is no folder with a model, or could not be downloaded from Hugging Face ({_first_line(error)})",
                    "Check the name and the connection.",
                ) from None

    def _hub_answers(self) -> bool:
        """Asked once, because the libraries would retry each optional file that is not cached, for minutes in all."""
        try:
            self._hub.model_info(self.name, timeout=self._hub.constants.HF_HUB_ETAG_TIMEOUT)
        except Exception:
            return False
        return True

    @property
    def identity(self) -> list[Any]:
        """A JSON value that changes with the model's files."""
        if not self.is_local:
            return [_OUTPUTS_VERSION, self.name, self.folder.name]  # A snapshot is named by its commit.
        files = [file for file in sorted(self.folder.rglob("*")) if file.is_file()]
        return [_OUTPUTS_VERSION, [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime) for file in files]]

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def may_be_uncached(self, file: str) -> bool:
        """Return whether the model may have a settings file that is not here. Offline, the cache holds only what
        some program has asked for."""
        if self.is_local or self.has(file):
            return False
        try:
            return any(entry.path == file for entry in self._hub.get_cached_repo_tree(self.name))
        except self._hub.errors.CachedRepoTreeNotFoundError:
            # The cache also remembers each file that the hub has said is not there.
            return self._hub.try_to_load_from_cache(self.name, file) is None

    def settings(self, file: str) -> dict[str, Any]:
        """Return the contents of a JSON file, which are empty if it is not there."""
        try:
            return dict(json.loads((self.folder / file).read_bytes())) if self.has(file) else {}
        except (OSError, TypeError, ValueError) as error:
            raise self.refusal(f"has a damaged {file} ({_first_line(error)})", "Save or download it again.") from None

    def refusal(self, reason: str, remedy: str) -> SettingError:
        return SettingError(f"The teacher {self.name} {reason}. {remedy}")

    def own_code_refusal(self) -> SettingError:
        return self.refusal(
            "needs code of its own, which convlet does not run",
            "Choose a model that loads without trust_remote_code.",
        )

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Keep the libraries quiet, and turn their errors, which are of every type, into a refusal."""
        with _quiet():
            try:
                yield
            except SettingError:
                raise
            except Exception as error:
                if "trust_remote_code" in str(error):
                    raise self.own_code_refusal() from None
                raise self.refusal(f"could not be loaded ({_first_line(error)})", self.remedy_for_files) from None

    @property
    def remedy_for_files(self) -> str:
        if self.is_local:
            return "Check that the folder holds the whole model, or choose another teacher."
        return "If it is only partly downloaded, run again with a connection. Otherwise choose another teacher."
