"""The `convlet` command. Results go to standard output and messages to standard error."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from convlet import __version__
from convlet.cli.common import say
from convlet.errors import ConvletError, ConvletWarning

_BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def _app() -> App:
    app = App(
        name="convlet",
        help="Train a text classifier from a file of labelled texts, and run it in microseconds.",
        help_epilogue="Start with: `convlet train data.csv -o model.convlet`",
        version=__version__,
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    for order, name in enumerate(("train", "predict", "evaluate", "embed", "info", "vectors")):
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
    try:
        with warnings.catch_warnings(action="once", category=ConvletWarning):
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            _app()(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:  # Already printed.
        return _BAD_INPUT
    except ConvletError as error:
        say(f"Error: {error}")
        return _BAD_INPUT
    except KeyboardInterrupt:
        say("Interrupted.")
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (OSError, MemoryError) as error:
        say(f"Error: {str(error) or 'out of memory'}")
        return 1
    return 0


def run() -> None:
    """The program's entry point."""
    # numba and torch make many lasting objects. Sweeping them, while importing and again on the way out, would be a
    # large part of a short command's time.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)
