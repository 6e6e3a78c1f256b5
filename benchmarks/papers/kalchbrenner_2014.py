"""Rerun tables 1 and 2 of Kalchbrenner, Grefenstette and Blunsom (2014): DCNN and its baselines."""

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.common.data_sets import Split
from benchmarks.common.task_sets import load_with_dev
from benchmarks.papers.reproduction import Cell, Reproduction, accuracy
from convlet import TextClassifier

SETS = "sst1", "sst2", "trec"
PAPERS_SIZES = {"sst1": {"widths": (10, 7), "maps": (6, 12), "k": 5}, "sst2": {}, "trec": {"widths": 8, "maps": 5}}
# The steps from the paper's recipe to the defaults, as changes to the defaults.
ABLATION = {
    "the paper's recipe": {"preset": "paper"},
    "Adam and random vectors": {"vectors": "random", "word_rate": 1, "learning_rate": 0.004, "adversarial": 0},
    "and the adversarial pass": {"vectors": "random", "word_rate": 1, "learning_rate": 0.004, "adversarial": 0.05},
    "default vectors, cut to 48 dimensions": {"projection": 0, "dimensions": 48},
    "all 128 dimensions": {"projection": 0},
    "a learnt projection to 48 (the defaults)": {},
    "a learnt rotation of all 128": {"projection": 128},
}
BASELINES = {"naive Bayes": (1, MultinomialNB), "naive Bayes, bigrams": (2, MultinomialNB), "SVM": (1, LinearSVC)}
PUBLISHED = {
    "`dcnn`": ("48.5", "86.8", "93.0"),
    "`dcnn`, the paper's recipe": ("48.5", "86.8", "93.0"),
    "`rntn`": ("45.7", "85.4", None),
    "`max-tdnn`": ("37.4", "77.1*", "84.4*"),
    "`nbow`": ("42.4*", "80.5*", "88.2*"),
    "naive Bayes": ("41.0*", "81.8*", None),
    "naive Bayes, bigrams": ("41.9*", "83.1*", None),
    "SVM": ("40.7*", "79.4*", None),
}


def run(reproduction, row, name, settings, number):
    if row == "ablation":
        train, _, dev = load_with_dev(name, reproduction.data)
        return accuracy(TextClassifier("dcnn", **settings), Split(train, dev), number)
    split = reproduction.split(name, number)
    if row not in BASELINES:
        return accuracy(TextClassifier(row.split("`")[1], **settings), split, number)
    max_ngram, classifier = BASELINES[row]
    vectoriser = CountVectorizer(token_pattern=r"\S+", ngram_range=(1, max_ngram))
    candidates = [LinearSVC(C=cost) for cost in (0.003, 0.01, 0.03, 0.1)] if classifier is LinearSVC else [classifier()]
    models = [make_pipeline(vectoriser, candidate).fit(*split.train) for candidate in candidates]
    return 100 * max(models, key=lambda model: model.score(*split.dev)).score(*split.test)


def main():
    reproduction = Reproduction(__doc__, SETS, run)

    def cell(row, name, figure):
        if figure is None or (row == "`rntn`" and not reproduction.has_trees):
            return None
        if row in BASELINES:
            return Cell((row, f"{name} sentences", {}), 1, figure)
        settings = {"preset": "paper"} | PAPERS_SIZES[name] if "paper" in row else {}
        if name == "trec" and row != "`dcnn`":  # The one set for which the paper starts from pretrained vectors.
            settings |= {"vectors": reproduction.vectors, "dimensions": 32}
        return Cell((row, reproduction.available_set(name), settings), reproduction.runs, figure)

    rows = {
        row: [cell(row, name, figure) for name, figure in zip(SETS, figures, strict=True)]
        for row, figures in PUBLISHED.items()
    }
    reproduction.print_table("Accuracy, %: ours ± the standard deviation (published)", ["Model", *SETS], rows)
    sets = "sst2 sentences", "trec"
    rows = {
        step: [Cell(("ablation", name, settings), reproduction.runs) for name in sets]
        for step, settings in ABLATION.items()
    }
    reproduction.print_table("DCNN: accuracy on the validation rows, %", ["Training", *sets], rows, with_mean=False)


if __name__ == "__main__":
    main()
