"""The benchmarks share these command-line options."""

import argparse
import tempfile
from pathlib import Path


def argument_parser(description, parts, seeds=None, dev=False):
    """Return a parser with --data and --only. It has --seeds if that gets a default, and --dev if `dev` is true."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets (see docs/benchmarks.md)")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts), help="run just these")
    if seeds:
        parser.add_argument("--seeds", type=int, default=seeds, help="how many runs to average")
    if dev:
        parser.add_argument("--dev", action="store_true", help="score on validation rows, to choose settings")
    return parser


def run_parts(parts, options):
    """Call `parts[name](options)` for each name in --only, with an empty temporary folder in `options.scratch`."""
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            options.scratch = Path(folder)
            parts[name](options)
