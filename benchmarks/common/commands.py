"""These functions run Python or `convlet` in a subprocess."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.common.timing import timed

CHECKOUT = Path(__file__).parents[2]
# A child's peak memory starts from its parent's, so a fresh, small interpreter stands between.
_PRINT_PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def run_python(*arguments, **options):
    """Return the standard output. `options` go to `subprocess.run`."""
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, **options)
    if process.returncode:
        raise RuntimeError(process.stderr.decode())
    return process.stdout


def run_convlet(*arguments, **options):
    return run_python("-m", "convlet", *arguments, **options)


def cost_of_python(*arguments):
    """Return the time and the peak memory of a run. The memory includes the pages of mapped files."""
    peak, seconds = timed(lambda: run_python("-c", _PRINT_PEAK_MEMORY, sys.executable, *arguments))
    return Cost(seconds, int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9)


@contextmanager
def python_server(*arguments):
    """Start a server that prints its URL on standard error, and yield that URL and the process id."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], stderr=subprocess.PIPE, text=True) as process:
        try:
            # A message about compiling may come first.
            yield re.search(r"http\S+", next(line for line in process.stderr if "http://" in line))[0], process.pid
        finally:
            process.terminate()


def convlet_server(model_path):
    return python_server("-m", "convlet", "serve", model_path, "--port", 0)
