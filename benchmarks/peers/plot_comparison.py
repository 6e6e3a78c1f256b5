"""Draw accuracy against speed, from the table that `benchmarks.peers.compare_prediction` printed."""

import argparse
from collections import defaultdict
from pathlib import Path

from matplotlib import pyplot

MARKERS = {
    "convlet": ("*", "tab:red", 260),
    "model2vec": ("s", "tab:blue", 55),
    "fastertext": ("o", "black", 55),
    "fasttext-turbo": ("^", "dimgrey", 55),
    "fasttext-community": ("D", "darkgrey", 45),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a file with the Markdown table")
    parser.add_argument("output", help="the PNG file to write")
    options = parser.parse_args()
    sets = defaultdict(list)
    for line in Path(options.table).read_text("utf-8").splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) == 6 and cells[1] in MARKERS:
            sets[cells[0]].append((cells[1], int(cells[4].replace(",", "")) / 1000, float(cells[3])))
    figure, panels = pyplot.subplots(1, len(sets), figsize=(11, 3.1), layout="constrained")
    for panel, (name, points) in zip(panels, sets.items(), strict=True):
        for library, speed, accuracy in reversed(points):
            marker, colour, size = MARKERS[library]
            panel.scatter(speed, accuracy, size, colour, marker=marker, label=library)
        panel.margins(0.15)
        panel.set(title=name, xlabel="thousand texts a second", xlim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("accuracy, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(MARKERS), frameon=False)
    figure.savefig(options.output, dpi=90)


if __name__ == "__main__":
    main()
