"""Zeng, Liu, Lai, Zhou and Zhao 2014: the ablation of table 3, and the window and layer sizes of figure 3."""

from data_sets import columns
from relation_sets import load_relations
from reproduction import Cell, Reproduction

from convlet import RelationClassifier
from convlet.metrics import semeval_f1

PAPERS = {"dimensions": 50}
# Chosen on a fifth of the training rows.
TUNED = {
    "optimiser": "adam",
    "learning_rate": 0.002,
    "batch_size": 64,
    "adversarial": 0.7,
    "hidden": 200,
    "word_rate": 0.5,
}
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


def run(bench, settings, cross_validated, number):
    train, test = load_relations("semeval2010", bench.data, False)
    vectors = bench.vectors_for("semeval2010", [mention.text for mention in train[0] + test[0]], fill=False)
    if cross_validated:
        rows = list(enumerate(zip(*train, strict=True)))
        train, test = (columns(row for at, row in rows if (at % _FOLDS == number % _FOLDS) == side) for side in (0, 1))
    model = RelationClassifier("zeng", vectors=vectors, random_state=number, n_jobs=1, **settings).fit(*train)
    return 100 * semeval_f1(test[1], model.predict(test[0]).tolist())


def main():
    bench = Reproduction(__doc__, ["semeval2010"], run)
    rows = {
        features: [Cell((own | {"features": features}, False), bench.runs, str(figure)) for own in (PAPERS, TUNED)]
        for features, figure in PUBLISHED.items()
    }
    title = "The official F1 on the test rows: ours ± the standard deviation (Zeng's)"
    bench.table(title, ["Features", "the paper's sizes", "tuned"], rows, with_mean=False)
    for setting, values in CURVES.items():
        usual = {"widths": 3, "maps": 200, "hidden": 100, "features": "WF,PF"} | PAPERS
        cells = [Cell((usual | {setting: value}, True), min(bench.runs, _FOLDS)) for value in values]
        bench.table(
            "F1 of WF and PF, across folds of the training rows", [f"`{setting}`", *values], {"F1": cells}, False
        )


if __name__ == "__main__":
    main()
