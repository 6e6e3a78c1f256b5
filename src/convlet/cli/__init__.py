"""The `convlet` command. Results go to standard output and messages to standard error."""

import errno
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from convlet import __version__
from convlet.errors import CheckFailed, ConvletError, ConvletWarning
from convlet.support.messages import say

_COMMANDS = (
    "train",
    "predict",
    "evaluate",
    "extract",
    "embed",
    "info",
    "label",
    "suggest",
    "compare",
    "drift",
    "audit",
    "tune",
    "sweep",
    "compress",
    "export",
    "serve",
    "compile",
    "vectors",
)
_REFUSED, _BAD_INPUT, _CHECK_FAILED, _INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 1, 2, 3, 130, 141, 143


class _Terminated(KeyboardInterrupt):
    """A batch system's way of pressing Ctrl-C."""


def _terminate(*_: object) -> None:
    raise _Terminated


def _is_closed_pipe(error: BaseException) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    is_invalid_write = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and is_invalid_write)


def _app(first_word: str) -> App:
    app = App(
        name="convlet",
        help="Train a text classifier from a file of labelled texts, and run it in microseconds.",
        help_epilogue="Start with: `convlet train data.csv -o model.convlet`",
        version=__version__,
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for order, name in enumerate([first_word] if first_word in _COMMANDS else _COMMANDS):
        # Imported here, inside `main`, so that Ctrl-C during the slow imports is quiet too.
        command = getattr(import_module(f"convlet.cli.{name}"), name)
        if isinstance(command, App):
            command.sort_key = order
            app.command(command)
        else:
            app.command(command, sort_key=order, help_epilogue="")
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    # Results are UTF-8 whatever the locale, like the files that convlet writes.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    words = sys.argv[1:] if arguments is None else arguments
    try:
        with warnings.catch_warnings(action="once", category=ConvletWarning):
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            _app(words[0] if words else "")(words, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:  # Already printed.
        return _BAD_INPUT
    except CheckFailed:
        return _CHECK_FAILED
    except ConvletError as error:
        say(f"Error: {error}")
        return _BAD_INPUT
    except KeyboardInterrupt as interrupt:
        say(f"Interrupted. {interrupt}".strip())
        return _TERMINATED if isinstance(interrupt, _Terminated) else _INTERRUPTED
    except (OSError, MemoryError) as error:
        if _is_closed_pipe(error):
            return _PIPE_CLOSED
        is_plain = isinstance(error, OSError) and error.strerror and not error.filename
        say(f"Error: {error.strerror if is_plain else str(error) or 'out of memory'}")  # type: ignore[union-attr]
        return _REFUSED
    return 0


def run() -> None:
    """Run the program, and exit with its status."""
    # numba and torch make many lasting objects. Sweeping them, while importing and again on the way out, would be a
    # large part of a short command's time.
    gc.set_threshold(200_000)
    # Nothing here wants OpenBLAS's threads, which would spin beside ours as it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, _terminate)
    status = main()
    # Threads may be deep in a kernel, and what is left for standard output may have nowhere to go.
    if status in (_REFUSED, _INTERRUPTED, _PIPE_CLOSED, _TERMINATED):
        gc.collect()  # Deletes the scratch folders.
        os._exit(status)
    gc.freeze()
    sys.exit(status)
