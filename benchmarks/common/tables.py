"""The benchmarks print their results as Markdown tables."""

from statistics import fmean


def start_table(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row("---", *["---:"] * (len(columns) - 1))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def percent(fraction):
    return f"{100 * fraction:.1f}"


def mean_and_range(scores, digits=1):
    return f"{fmean(scores):.{digits}f} ({min(scores):.{digits}f}-{max(scores):.{digits}f})"
