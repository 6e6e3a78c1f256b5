"""The command line and the Markdown tables of the benchmarks."""

import argparse
from pathlib import Path
from statistics import fmean


def arguments(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets (see docs/benchmarks.md)")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="run just these")
    return parser


def start_table(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def spread(scores, digits=1):
    """The mean, with the range."""
    return f"{fmean(scores):.{digits}f} ({min(scores):.{digits}f}-{max(scores):.{digits}f})"
