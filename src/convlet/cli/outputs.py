"""Refusing an output that would destroy an input."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from convlet.errors import SettingError
from convlet.model.file import is_model
from convlet.support.files import check_writable


def _status(path: Path | None, stream: IO[str]) -> os.stat_result | None:
    """Return the status of a regular file. No path, or "-", stands for `stream`."""
    with suppress(OSError, ValueError):
        status = os.fstat(stream.fileno()) if path is None or str(path) == "-" else path.expanduser().stat()
        return status if stat.S_ISREG(status.st_mode) else None
    return None


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """No `output` means standard output, which a shell may have pointed at an input."""
    if output:
        check_writable(output)
    if not (written := _status(output, sys.stdout)):
        return
    for path in filter(None, inputs):
        is_inside = (
            output and path.is_dir() and output.resolve().is_relative_to(path.resolve()) and not is_model(output)
        )
        if is_inside or ((read := _status(path, sys.stdin)) and os.path.samestat(read, written)):
            name = f"-o {output}" if output else "The file on standard output"
            raise SettingError(f"{name} is also an input, and would be overwritten. Choose another name.")
