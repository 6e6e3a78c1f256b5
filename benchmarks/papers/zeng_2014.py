"""Rerun Zeng, Liu, Lai, Zhou and Zhao (2014): the ablation of table 3, and the window and layer sizes of figure 3."""

from benchmarks.common.relation_sets import load_relations
from benchmarks.papers.reproduction import Cell, Reproduction, all_texts
from convlet import RelationClassifier
from convlet.metrics import semeval_f1

PAPER = {"preset": "paper", "dimensions": 50}
PUBLISHED = {
    "L1": 34.7,
    "L1,L2": 53.1,
    "L1,L2,L3": 59.4,
    "L1,L2,L3,L4": 65.9,
    "L1,L2,L3,L4,L5": 73.3,
    "WF": 69.7,
    "WF,PF": 78.9,
    "L1,L2,L3,L4,L5,WF,PF": 82.7,
}
CURVES = {"widths": (1, 2, 3, 5, 7), "maps": (25, 50, 100, 200, 400), "hidden": (12, 25, 50, 100, 200)}
_FOLDS = 5


def run(reproduction, settings, cross_validated, number):
    split = load_relations("semeval2010", reproduction.data)
    if "preset" in settings:
        texts = [mention.text for mention in all_texts(split)]
        settings = settings | {"vectors": reproduction.vectors_file("semeval2010", texts, fill_unknown=False)}
    if cross_validated:
        split = split.train.fold(number % _FOLDS, _FOLDS)
    model = RelationClassifier("zeng", random_state=number, n_jobs=1, **settings).fit(*split.train)
    return 100 * semeval_f1(split.test.labels, model.predict(split.test.texts).tolist())


def main():
    reproduction = Reproduction(__doc__, ["semeval2010"], run)
    rows = {
        features: [
            Cell((settings | {"features": features}, False), reproduction.runs, str(figure)) for settings in ({}, PAPER)
        ]
        for features, figure in PUBLISHED.items()
    }
    title = "The official F1 on the test rows: ours ± the standard deviation (Zeng's)"
    reproduction.print_table(title, ["Features", "no other setting", "the paper's recipe"], rows, with_mean=False)
    defaults = {"widths": 3, "maps": 200, "hidden": 100, "features": "WF,PF"} | PAPER
    title = "F1 of WF and PF, across folds of the training rows"
    for setting, values in CURVES.items():
        cells = [Cell((defaults | {setting: value}, True), min(reproduction.runs, _FOLDS)) for value in values]
        reproduction.print_table(title, [f"`{setting}`", *values], {"F1": cells}, with_mean=False)


if __name__ == "__main__":
    main()
