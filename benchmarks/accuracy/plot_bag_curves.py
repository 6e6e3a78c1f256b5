"""Draw the precision-recall curves that `benchmarks.accuracy.relations --curves` wrote."""

import argparse

import pandas as pd
from matplotlib import pyplot

COLOURS = {"none": "grey", "one": "tab:blue", "average": "tab:orange", "attention": "tab:green"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curves", help="the CSV file of curves")
    parser.add_argument("output", help="the PNG file to write")
    options = parser.parse_args()
    sets = pd.read_csv(options.curves).groupby("set", sort=False)
    figure, panels = pyplot.subplots(1, len(sets), figsize=(12, 3.8), layout="constrained")
    for panel, (name, points) in zip(panels, sets, strict=True):
        for (encoder, bags), curve in points.groupby(["encoder", "bags"], sort=False):
            style = {"color": COLOURS[bags], "linestyle": "-" if encoder == "PCNN" else ":"}
            panel.plot(curve["recall"], curve["precision"], label=f"{encoder}, {bags}", **style)
        panel.set(title=name, xlabel="recall", ylabel="precision")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(options.output, dpi=80)


if __name__ == "__main__":
    main()
