"""Running a command, with its time and its peak memory."""

import subprocess
import sys
import time
from typing import NamedTuple

# A child's peak memory starts from its parent's, so a fresh, small interpreter stands between.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def python(*words, **options):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, **options)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return done.stdout


def convlet(*words, **options):
    return python("-m", "convlet", *words, **options)


def cost_of(*words):
    """Of Python with these arguments. Memory counts the pages of mapped files too."""
    started, peak = time.perf_counter(), int(python("-c", _MEASURE, sys.executable, *words))
    return Cost(time.perf_counter() - started, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)
