"""Lai, Xu, Liu and Zhao 2015, table 2: RCNN and its baselines, on the one of their sets that is at hand."""

import numpy as np
from reproduction import Cell, Reproduction, accuracy, all_texts
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from convlet import TextClassifier
from convlet.vectors.files import file_entries

_SGD = {"optimiser": "sgd", "learning_rate": 0.16, "batch_size": 16, "decay": True, "dropout": 0, "max_norm": 0}
# Chosen on the dev rows.
_TUNED = {"optimiser": "adam", "learning_rate": 0.003, "batch_size": 150, "dropout": 0.2, "input_dropout": 0.4}
NETWORKS = {
    "window CNN": ("kim-non-static", _SGD | {"widths": 5, "convolution": "same", "activation": "tanh", "epochs": 10}),
    "`rcnn`": ("rcnn", {}),
    "`rcnn`, tuned": ("rcnn", _TUNED | {"phrases": "by-length"}),
}
PUBLISHED = {
    "words, logistic regression": "40.86*",
    "bigrams, logistic regression": "36.24*",
    "TF-IDF mean of the vectors": "32.70*",
    "window CNN": "46.35*",
    "`rcnn`": "47.21*",
    "`rcnn`, tuned": "47.21*",
}


def run(bench, row, name, network, number):
    train, dev, test = parts = bench.parts(name, number)
    vectors = bench.vectors_for(name, all_texts(parts), fill=False)
    if network:
        size = {} if "tuned" in row else {"dimensions": 50}
        return accuracy(TextClassifier(network[0], vectors=vectors, **network[1], **size), parts, number)
    length = 2 if row.startswith("bigrams") else 1
    counter = (TfidfVectorizer if "TF-IDF" in row else CountVectorizer)(
        token_pattern=r"\S+", ngram_range=(length, length)
    )
    features = [counter.fit_transform(train[0]), counter.transform(dev[0]), counter.transform(test[0])]
    if "TF-IDF" in row:
        known = {entry.word: entry.vector() for entry in file_entries(vectors)}
        blank = 0 * next(iter(known.values()))
        table = np.array([known.get(word, blank) for word in counter.get_feature_names_out()])
        features = [part @ table / part.sum(axis=1).A.clip(1e-9) for part in features]
    models = [LogisticRegression(C=cost, max_iter=500).fit(features[0], train[1]) for cost in (0.03, 0.1, 0.3, 1)]
    return 100 * max(models, key=lambda model: model.score(features[1], dev[1])).score(features[2], test[1])


def main():
    bench = Reproduction(__doc__, ["sst1"], run)
    rows = {}
    for row, figure in PUBLISHED.items():
        network = NETWORKS.get(row)
        on_phrases = Cell((row, "sst1", network), bench.runs) if "tuned" in row and bench.has_trees else None
        rows[row] = [Cell((row, "sst1 sentences", network), bench.runs if network else 1, figure), on_phrases]
    bench.table(
        "SST-1 accuracy, %: ours ± the standard deviation (published)", ["Model", "sentences", "phrases"], rows, False
    )


if __name__ == "__main__":
    main()
