"""Measure the test scores for relations: on SemEval, on bags and in Chinese."""

from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.common.data_sets import Split, write_csv
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.relation_sets import in_noisy_bags, load_relations
from benchmarks.common.tables import mean_and_range, percent, print_row, start_table
from benchmarks.peers.svm import fit_relation_svm
from convlet import RelationClassifier
from convlet.metrics import held_out_curve, semeval_f1

# These were chosen with --dev.
BEST_VECTORS = {"vectors": "default+en_core_web_lg+google-bert/bert-base-uncased", "dimensions": 800}
BEST_VECTORS |= {"adversarial": 0.8, "word_rate": 0.7, "batch_size": 64, "epochs": 11}
# The paper's sizes, with Adam so that the 72 runs stay short. A bag is several sentences, so its batches are smaller.
PCNN = {"preset": "paper", "dimensions": 50, "optimiser": "adam", "learning_rate": 0.004, "decay": True}
PCNN |= {"validation_fraction": 0}
BY_SENTENCE, BY_BAG = {"epochs": 5}, {"epochs": 10, "batch_size": 16}


def negative_label(model):
    return model.model_.task.negative_label


def precision_recall_curve(model, examples):
    bags = model.model_.run(examples.texts, 1, bags=True).bags
    return held_out_curve(bags.rankings, model.classes_.tolist(), bags.of_rows, examples.labels, negative_label(model))


def fit_each_seed(network, train, seeds, **settings):
    for seed in range(seeds):
        yield RelationClassifier(network, random_state=seed, n_jobs=1, **settings).fit(*train)


def f1(network, name, options, **settings):
    """Return a cell with the mean and the range over the seeds."""
    train, test, _ = load_relations(name, options.data, options.dev)
    scores = [
        100 * semeval_f1(test.labels, model.predict(test.texts).tolist(), negative_label(model))
        for model in fit_each_seed(network, train, options.seeds, **settings)
    ]
    return mean_and_range(scores)


def semeval(options):
    start_table("SemEval-2010 Task 8: the official macro-F1", "Model", "F1")
    print_row("`auto`", f1("auto", "semeval2010", options))
    print_row("`zeng`, defaults", f1("zeng", "semeval2010", options))
    print_row("`pcnn`, defaults", f1("pcnn", "semeval2010", options))


def vectors(options):
    start_table("The same, with the best vectors", "Model", "F1")
    print_row("`auto`, tuned, with three sources joined", f1("auto", "semeval2010", options, **BEST_VECTORS))


def chinese(options):
    def svm_f1(name):
        train, test, _ = load_relations(name, options.data, options.dev)
        return percent(semeval_f1(test.labels, fit_relation_svm(*train).predict(test.texts).tolist(), "unknown"))

    sets = "sanwen", "opennre_people_text"
    start_table("Chinese: macro-F1 without the negative class", "Model", *sets)
    print_row("`auto`", *(f1("auto", name, options) for name in sets))
    print_row("TF-IDF and SVM, with entity markers", *map(svm_f1, sets))


def mean_curve(curves):
    """Yield (recall, mean precision) at each twentieth of recall, over the curves that reach it."""
    for recall in np.arange(1, 20) / 20:
        reaching = [curve for curve in curves if curve.recall[-1] >= recall]
        if reaching:
            yield recall, round(np.mean([curve.precision[curve.recall.searchsorted(recall)] for curve in reaching]), 3)


def bags(options):
    splits = {name: load_relations(name, options.data, options.dev) for name in ("nyt10_subset", "gids")}
    train, test, _ = load_relations("semeval2010", options.data, options.dev)
    splits["SemEval, planted noise"] = Split(in_noisy_bags(train, n_wrong=2), in_noisy_bags(test, n_wrong=0))
    start_table("Bags: the area under precision and recall", "Encoder", "`bags`", *splits)
    points = []
    for encoder, selector in product(("CNN", "PCNN"), (None, "one", "average", "attention")):
        settings = PCNN | (BY_BAG if selector else BY_SENTENCE) | {"piecewise": encoder == "PCNN", "bags": selector}
        cells = []
        for name, split in splits.items():
            models = fit_each_seed("pcnn", split.train, options.seeds, **settings)
            curves = [precision_recall_curve(model, split.test) for model in models]
            cells.append(mean_and_range([curve.auc for curve in curves], digits=3))
            points += [(name, encoder, selector or "none", *point) for point in mean_curve(curves)]
        print_row(encoder, selector or "none", *cells)
    if options.curves:
        write_csv(options.curves, ["set", "encoder", "bags", "recall", "precision"], points)


def main():
    parts = {"semeval": semeval, "vectors": vectors, "chinese": chinese, "bags": bags}
    parser = argument_parser(__doc__, parts, seeds=1, dev=True)
    parser.add_argument("--curves", type=Path, help="a CSV file for the bags' curves, which plot_bag_curves draws")
    run_parts(parts, parser.parse_args())


if __name__ == "__main__":
    main()
