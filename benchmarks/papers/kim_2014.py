"""Rerun table 2 of Kim (2014): four variants of TextCNN on seven sets."""

from benchmarks.papers.reproduction import CROSS_VALIDATED, FOLDS, Cell, Reproduction, accuracy, all_texts
from convlet import TextClassifier

SETS = "mr", "sst1", "sst2", "subj", "trec", "cr", "mpqa"
PUBLISHED = {
    "rand": (76.1, 45.0, 82.7, 89.6, 91.2, 79.8, 83.4),
    "static": (81.0, 45.5, 86.8, 93.0, 92.8, 84.7, 89.6),
    "non-static": (81.5, 48.0, 87.2, 93.4, 93.6, 84.3, 89.5),
    "multichannel": (81.1, 47.4, 88.1, 93.2, 92.2, 85.0, 89.4),
}
TORCH_RERUN = {  # harvardnlp/sent-conv-torch
    "rand": (75.9, 42.2, 83.5, 89.2, 88.2, 78.3, 84.6),
    "static": (80.5, 44.8, 85.6, 93.0, 91.8, 83.3, 89.6),
    "non-static": (81.3, 46.7, 87.0, 93.4, 92.8, 84.4, 89.7),
    "multichannel": (80.8, 44.6, 87.1, 93.2, 91.8, 83.7, 89.6),
}


def run(reproduction, variant, name, number):
    split = reproduction.split(name, number)
    # As in Kim's code, the random vectors too are drawn beforehand for the words of all splits.
    vectors = reproduction.vectors_file(name, all_texts(split), "random" if variant == "rand" else None)
    network = "kim-non-static" if variant == "rand" else f"kim-{variant}"
    return accuracy(TextClassifier(network, vectors=vectors), split, number)


def main():
    reproduction = Reproduction(__doc__, SETS, run)

    def cell(variant, name, figure):
        folds = FOLDS if variant == "non-static" else min(FOLDS, max(3, reproduction.runs))
        runs = folds if name in CROSS_VALIDATED else reproduction.runs
        return Cell((variant, reproduction.available_set(name)), runs, str(figure))

    rows = {
        variant: [cell(variant, name, figure) for name, figure in zip(SETS, figures, strict=True)]
        for variant, figures in PUBLISHED.items()
    }
    means = reproduction.print_table("Accuracy, %: ours ± the standard deviation (Kim's)", ["CNN", *SETS], rows)
    gaps = [
        (ours - min(figures), f"{variant} on {name}")
        for variant, row in means.items()
        for name, ours, *figures in zip(SETS, row, PUBLISHED[variant], TORCH_RERUN[variant], strict=True)
    ]
    worst = ", ".join(f"{name} {gap:+.1f}" for gap, name in sorted(gaps)[:3])
    print(f"\nThe worst cells, against the lower of Kim's figure and the Torch rerun's: {worst}.")


if __name__ == "__main__":
    main()
