"""Draw the curves that `relations.py --curves` wrote: plot_curves.py CURVES.csv OUT.png"""

import sys

import pandas as pd
from matplotlib import pyplot

COLOURS = {"none": "grey", "one": "tab:blue", "average": "tab:orange", "attention": "tab:green"}

if __name__ == "__main__":
    sets = pd.read_csv(sys.argv[1]).groupby("set", sort=False)
    figure, panels = pyplot.subplots(1, len(sets), figsize=(12, 3.8), layout="constrained")
    for panel, (name, points) in zip(panels, sets, strict=True):
        for (encoder, bags), curve in points.groupby(["encoder", "bags"], sort=False):
            style = {"color": COLOURS[bags], "linestyle": "-" if encoder == "PCNN" else ":"}
            panel.plot(curve["recall"], curve["precision"], label=f"{encoder}, {bags}", **style)
        panel.set(title=name, xlabel="recall", ylabel="precision")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(sys.argv[2], dpi=80)
