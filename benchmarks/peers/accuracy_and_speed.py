"""Measure accuracy and prediction speed together, with few labels and with many, and draw the README's chart."""

from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.common.data_sets import SENTENCE_SETS, load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import percent, print_row, start_table
from benchmarks.peers.libraries import (
    ENGLISH_VECTORS,
    Library,
    convlet_model,
    fasttext_model,
    model2vec_model,
    parse_with_library_options,
    take_turns,
    train_fasttext,
)

ROWS_A_CLASS, ROUNDS = 16, 3
FEW, MANY = f"{ROWS_A_CLASS} labels a class", "all the labels"
# Each worker's name in the tables and the chart.
METHODS = {
    "convlet": "convlet",
    "transformer": "sentence transformer",
    "model2vec": "model2vec, frozen",
    "model2vec, fine-tuned": "model2vec, fine-tuned",
    "fastertext": "fastText",
    "svm": "TF-IDF and SVM",
}


def scores_of(libraries, name, split, fasttext_path, options):
    """Train each method, unless its model is there, and return its accuracy. Each worker keeps its model."""
    paths = {
        "convlet": convlet_model(libraries["convlet"], name, split, options),
        "model2vec": model2vec_model(libraries["model2vec"], name, split, options.work)[1],
        "fastertext": fasttext_path,
    }
    for key, arguments in ("transformer", ()), ("svm", ()), ("model2vec, fine-tuned", (ENGLISH_VECTORS,)):
        paths[key] = libraries[key].train_once(split.train, options.work / f"{key} {name}", *arguments)
    return {key: library.score(split.test, paths[key]) for key, library in libraries.items()}


def measure(libraries, name, options):
    """Return each method's accuracy and texts a second, with few labels and with many."""
    split = load_split(name, options.data)

    def with_rates(runs):
        _, seconds = take_turns(libraries, ROUNDS)
        return {key: (fmean(run[key] for run in runs), len(split.test.texts) / seconds[key]) for key in libraries}

    # A sample is too small to choose fastText's size on, so it gets the one that all the rows chose.
    setting, fasttext_path = fasttext_model(libraries["fastertext"], name, split, options.work)
    many = with_rates([scores_of(libraries, name, split, fasttext_path, options)])
    runs = []
    for seed in range(options.seeds):
        sample = split.sample_by_class(ROWS_A_CLASS, seed)
        fasttext_path = train_fasttext(sample.train, options.work / "fastText sample", setting)
        runs.append(scores_of(libraries, f"{name} sample {seed}", sample, fasttext_path, options))
    return {FEW: with_rates(runs), MANY: many}


def print_table(title, results):
    """Print each method's accuracy on each set. Return its mean accuracy and its geometric mean rate."""
    start_table(f"Accuracy, %, with {title}", "Method", *results, "mean", "texts a second")
    means = {}
    for key, method in METHODS.items():
        scores, rates = zip(*(result[key] for result in results.values()), strict=True)
        means[method] = fmean(scores), geometric_mean(rates)
        print_row(method, *map(percent, scores), percent(fmean(scores)), f"{geometric_mean(rates):,.0f}")
    return means


def draw(means, path):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, len(means), figsize=(10, 3.6), layout="constrained", sharex=True)
    for panel, (title, points) in zip(panels, means.items(), strict=True):
        for (method, (score, rate)), marker in zip(points.items(), "*oDs^v", strict=True):
            panel.scatter(rate, 100 * score, 220 if method == "convlet" else 50, marker=marker, label=method)
        panel.set(title=f"With {title}", xscale="log", xlabel="texts a second", ylabel="mean accuracy, %")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.margins(0.1)
        panel.grid(color="0.92")
        panel.set_axisbelow(True)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argument_parser(__doc__, SENTENCE_SETS, seeds=3)
    parser.add_argument("--chart", type=Path, help="the PNG file to draw")
    options = parse_with_library_options(parser)
    with ExitStack() as stack:
        libraries = {key: stack.enter_context(Library(key, options)) for key in METHODS}
        results = {name: measure(libraries, name, options) for name in options.only}
    means = {size: print_table(size, {name: results[name][size] for name in results}) for size in (FEW, MANY)}
    if options.chart:
        draw(means, options.chart)


if __name__ == "__main__":
    main()
