"""Draw each library's speed on each set, from the table that `benchmarks.peers.compare_prediction` printed."""

import argparse
from pathlib import Path

from matplotlib import pyplot

MARKERS = {
    "convlet": ("*", "tab:red", 170),
    "model2vec": ("s", "tab:blue", 40),
    "fastertext": ("o", "black", 40),
    "fasttext-turbo": ("^", "dimgrey", 40),
    "fasttext-community": ("D", "darkgrey", 30),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a file with the Markdown table")
    parser.add_argument("output", help="the PNG file to write")
    options = parser.parse_args()
    lines = [line for line in Path(options.table).read_text("utf-8").splitlines() if line.startswith("|")]
    header, _, *cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    rows = [dict(zip(header, row, strict=True)) for row in cells]
    rates = {library: [int(row[library].replace(",", "")) for row in rows] for library in MARKERS}
    fastest_peer = list(map(max, *(rates[library] for library in MARKERS if library != "convlet")))
    figure, panel = pyplot.subplots(figsize=(11, 3.6), layout="constrained")
    for library, (marker, colour, size) in MARKERS.items():
        shares = [rate / fastest for rate, fastest in zip(rates[library], fastest_peer, strict=True)]
        panel.scatter([row["Texts"] for row in rows], shares, size, colour, marker=marker, label=library)
    panel.axhline(1, color="lightgrey", zorder=0)
    panel.set(ylabel="speed; the fastest peer is 1", ylim=(0, None))
    panel.spines[["top", "right"]].set_visible(False)
    pyplot.setp(panel.get_xticklabels(), rotation=30, horizontalalignment="right")
    figure.legend(loc="outside upper center", ncols=len(MARKERS), frameon=False)
    figure.savefig(options.output, dpi=90)


if __name__ == "__main__":
    main()
