"""Rerun table 2 of Lai, Xu, Liu and Zhao (2015): RCNN and its baselines, on the one of their sets that is at hand."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.papers.reproduction import Cell, Reproduction, accuracy, all_texts
from convlet import TextClassifier
from convlet.vectors.files import file_entries

_SGD = {"optimiser": "sgd", "learning_rate": 0.16, "batch_size": 16, "decay": True, "dropout": 0, "max_norm": 0}
_WINDOW = {"widths": 5, "convolution": "same", "activation": "tanh", "epochs": 10}
NETWORKS = {
    "window CNN": ("kim-non-static", {"preset": "paper"} | _SGD | _WINDOW),
    "`rcnn`, the paper's recipe": ("rcnn", {"preset": "paper"}),
    "`rcnn`": ("rcnn", {}),
}
PUBLISHED = {
    "words, logistic regression": "40.86*",
    "bigrams, logistic regression": "36.24*",
    "TF-IDF mean of the vectors": "32.70*",
    "window CNN": "46.35*",
    "`rcnn`, the paper's recipe": "47.21*",
    "`rcnn`": "47.21*",
}


def baseline_features(row, split, vectors):
    """Return a feature matrix for each part of the split."""
    size = 2 if row.startswith("bigrams") else 1
    vectoriser_class = TfidfVectorizer if "TF-IDF" in row else CountVectorizer
    vectoriser = vectoriser_class(token_pattern=r"\S+", ngram_range=(size, size)).fit(split.train.texts)
    matrices = [vectoriser.transform(part.texts) for part in split]
    if "TF-IDF" not in row:
        return matrices
    by_word = {entry.word: entry.vector() for entry in file_entries(vectors)}
    zero = np.zeros_like(next(iter(by_word.values())))
    embeddings = np.array([by_word.get(word, zero) for word in vectoriser.get_feature_names_out()])
    return [weights @ embeddings / weights.sum(axis=1).A.clip(1e-9) for weights in matrices]


def run(reproduction, row, name, network, number):
    split = reproduction.split(name, number)
    if row == "`rcnn`":
        return accuracy(TextClassifier("rcnn"), split, number)
    vectors = reproduction.vectors_file(name, all_texts(split), fill_unknown=False)
    if network:
        network_name, settings = network
        return accuracy(TextClassifier(network_name, vectors=vectors, dimensions=50, **settings), split, number)
    train, test, dev = zip(baseline_features(row, split, vectors), (part.labels for part in split), strict=True)
    models = [LogisticRegression(alpha=1 / cost, max_iter=500).fit(*train) for cost in (0.03, 0.1, 0.3, 1)]
    return 100 * max(models, key=lambda model: model.score(*dev)).score(*test)


def main():
    reproduction = Reproduction(__doc__, ["sst1"], run)
    rows = {}
    for row, figure in PUBLISHED.items():
        network = NETWORKS.get(row)
        rows[row] = [Cell((row, "sst1 sentences", network), reproduction.runs if network else 1, figure)]
    title = "SST-1 accuracy, %: ours ± the standard deviation (published)"
    reproduction.print_table(title, ["Model", "sst1"], rows, with_mean=False)


if __name__ == "__main__":
    main()
