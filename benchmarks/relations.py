"""Test scores for relations: SemEval, bags, and Chinese."""

import csv
from pathlib import Path

import numpy as np
from peers import relation_svm
from relation_sets import in_noisy_bags, load_relations
from report import arguments, print_row, spread, start_table

from convlet import RelationClassifier
from convlet.metrics import held_out_curve, semeval_f1

# Chosen with --dev.
BEST_VECTORS = {"vectors": "default+en_core_web_lg+google-bert/bert-base-uncased", "dimensions": 800}
BEST_VECTORS |= {"adversarial": 0.8, "word_rate": 0.7, "batch_size": 64, "epochs": 11}
# The paper's sizes, with Adam so that the 72 runs stay short. A bag is several sentences, so its batches are smaller.
PCNN = {"dimensions": 50, "optimiser": "adam", "learning_rate": 0.004, "decay": True, "validation_fraction": 0}
BY_SENTENCE, BY_BAG = {"epochs": 5}, {"epochs": 10, "batch_size": 16}


def negative_of(model):
    return model.classes_[model.model_.negative]


class Bench:
    def __init__(self, options):
        self.options = options

    def parts(self, name):
        return load_relations(name, self.options.data, self.options.dev)

    def fitted(self, train, model, **settings):
        for seed in range(self.options.seeds):
            yield RelationClassifier(model, random_state=seed, n_jobs=1, **settings).fit(*train)

    def f1(self, name, model, **settings):
        train, (mentions, labels) = self.parts(name)
        models = self.fitted(train, model, **settings)
        return spread([100 * semeval_f1(labels, each.predict(mentions).tolist(), negative_of(each)) for each in models])

    def semeval(self):
        start_table("SemEval-2010 Task 8: the official macro-F1", "Model", "F1")
        print_row("`auto`", self.f1("semeval2010", "auto"))
        print_row("`zeng`, defaults", self.f1("semeval2010", "zeng"))
        print_row("`pcnn`, defaults", self.f1("semeval2010", "pcnn"))

    def vectors(self):
        start_table("The same, with the best vectors", "Model", "F1")
        print_row("`auto`, tuned, with three sources joined", self.f1("semeval2010", "auto", **BEST_VECTORS))

    def chinese(self):
        sets, cells = ("sanwen", "opennre_people_text"), []
        start_table("Chinese: macro-F1 without the negative class", "Model", *sets)
        print_row("`auto`", *(self.f1(name, "auto") for name in sets))
        for train, (mentions, labels) in map(self.parts, sets):
            cells.append(f"{100 * semeval_f1(labels, relation_svm(*train).predict(mentions).tolist(), 'unknown'):.1f}")
        print_row("TF-IDF and SVM, with entity markers", *cells)

    def bags(self):
        sets = {name: self.parts(name) for name in ("nyt10_subset", "gids")}
        train, test = self.parts("semeval2010")
        sets["SemEval, planted noise"] = in_noisy_bags(*train, wrong=2), in_noisy_bags(*test, wrong=0)
        start_table("Bags: the area under precision and recall", "Encoder", "`bags`", *sets)
        points = [("set", "encoder", "bags", "recall", "precision")]
        for encoder in "CNN", "PCNN":
            for selector in None, "one", "average", "attention":
                cells, settings = [], PCNN | (BY_BAG if selector else BY_SENTENCE)
                for name, (train, test) in sets.items():
                    models = self.fitted(train, "pcnn", piecewise=encoder == "PCNN", bags=selector, **settings)
                    curves = [curve_of(model, *test) for model in models]
                    cells.append(spread([curve.auc for curve in curves], digits=3))
                    for recall in np.arange(1, 20) / 20:
                        at = [c.precision[c.recall.searchsorted(recall)] for c in curves if c.recall[-1] >= recall]
                        points += [(name, encoder, selector or "none", recall, round(np.mean(at), 3))] if at else []
                print_row(encoder, selector or "none", *cells)
        if self.options.curves:
            with self.options.curves.open("w", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(points)


def curve_of(model, mentions, labels):
    bags, verdicts = model.model_.verdicts(mentions, 1)
    return held_out_curve(verdicts.rankings, model.classes_.tolist(), bags, labels, negative_of(model))


def main():
    parser = arguments(__doc__, ["semeval", "vectors", "chinese", "bags"])
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to average")
    parser.add_argument("--dev", action="store_true", help="score on a fifth of the training bags, to choose settings")
    parser.add_argument("--curves", type=Path, help="a CSV file for the bags' curves, which plot_curves.py draws")
    bench = Bench(parser.parse_args())
    for part in bench.options.only:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
