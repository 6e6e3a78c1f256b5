"""This script runs one library in its own process and environment, so each worker imports what it needs.

Each line of standard input is a method call as JSON, and each line of standard output is its result.
"""

import json
import os
import pickle
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

THRESHOLD = 0.3  # With several labels. It gives the peers a better F1 than 0.5 does.


def first_labels(label_lists):
    return [labels[0] for labels in label_lists]


class Worker:
    """`predict` is what is timed: the library's quickest way from `texts` to its own form of answer."""

    def prepare(self, path, texts, is_multi_label):
        self.texts, self.is_multi_label = texts, is_multi_label
        self.load(path)

    def seconds(self):
        self.predict()
        started = time.perf_counter()
        self.predict()
        return time.perf_counter() - started

    def label_lists(self):
        return [[label] for label in self.predict().tolist()]


class Convlet(Worker):
    def train(self, texts, label_lists, path, is_multi_label):
        import convlet

        labels = label_lists if is_multi_label else first_labels(label_lists)
        convlet.TextClassifier(random_state=0, n_jobs=len(os.sched_getaffinity(0))).fit(texts, labels).save(path)

    def load(self, path):
        import convlet

        self.model = convlet.load(path).set_params(n_jobs=len(os.sched_getaffinity(0)))

    def predict(self):
        return self.model.predict(self.texts)

    def label_lists(self):
        return self.predict() if self.is_multi_label else super().label_lists()


class FastText(Worker):
    """This serves fasttext-community and fasttext-turbo, which are both the module `fasttext`."""

    def load(self, path):
        import fasttext

        self.model = fasttext.load_model(path)
        self.options = {"k": 3, "threshold": THRESHOLD} if self.is_multi_label else {}

    def predict(self):
        return self.model.predict(self.texts, **self.options)

    def label_lists(self):
        return [[label.removeprefix("__label__") for label in labels] for labels in self.predict()[0]]


class FasterText(Worker):
    def load(self, path):
        import fastertext

        self.model = fastertext.load_model(path)
        self.options = {"k": 3, "threshold": THRESHOLD} if self.is_multi_label else {}

    def predict(self):
        return self.model.batch(self.texts, **self.options)

    def label_lists(self):
        names = {index: name.removeprefix("__label__") for index, name in self.model.get_labels().items()}
        indices, probabilities = self.predict()
        return [[names[index] for index in row[kept]] for row, kept in zip(indices, probabilities > 0, strict=True)]


@cache
def static_model(source, dtype):
    from model2vec import StaticModel

    return StaticModel.from_pretrained(source, dimensionality=128, quantize_to=dtype, normalize=True)


class Model2Vec(Worker):
    """The Rust engine behind `StaticModel.encode`, and a logistic regression in NumPy."""

    def train(self, texts, label_lists, path, source, dtype):
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import MultiLabelBinarizer

        vectors, head = static_model(source, dtype).encode(texts), LogisticRegression(C=10, max_iter=300)
        targets = (binariser := MultiLabelBinarizer()).fit_transform(label_lists)
        columns = targets.T if targets.sum(axis=1).max() > 1 else [targets.argmax(axis=1)]
        fits = [(head.fit(vectors, column).coef_, head.intercept_) for column in columns]
        weights, biases = (np.concatenate(part).astype(np.float32) for part in zip(*fits, strict=True))
        Path(path).write_bytes(pickle.dumps((source, dtype, binariser.classes_, weights.T.copy(), biases)))

    def load(self, path):
        source, dtype, self.classes, self.weights, self.biases = pickle.loads(Path(path).read_bytes())
        self.model = static_model(source, dtype)

    def predict(self):
        logits = self.model.encode(self.texts) @ self.weights
        logits += self.biases
        if self.is_multi_label:
            return logits > np.log(THRESHOLD / (1 - THRESHOLD))
        return logits.argmax(axis=1) if len(self.classes) > 2 else (logits[:, 0] > 0).view(np.int8)

    def label_lists(self):
        return [self.classes[row if self.is_multi_label else [row]].tolist() for row in self.predict()]


class FineTunedModel2Vec(Worker):
    """model2vec's own trainer with its defaults, which tune all 256 dimensions under a hidden layer."""

    def train(self, texts, label_lists, path, source):
        from model2vec.train import StaticModelForClassification

        classifier = StaticModelForClassification.from_pretrained(source).fit(texts, first_labels(label_lists))
        classifier.to_pipeline().save_pretrained(path)

    def load(self, path):
        from model2vec.inference import StaticModelPipeline

        self.pipeline = StaticModelPipeline.from_pretrained(path)

    def predict(self):
        return self.pipeline.classes_[self.pipeline.head.predict_index(self.pipeline.model.encode(self.texts))]


class Pickled(Worker):
    """A model of the benchmarks' own environment, which `fit` returns."""

    def train(self, texts, label_lists, path):
        Path(path).write_bytes(pickle.dumps(self.fit(texts, first_labels(label_lists))))

    def load(self, path):
        self.model = pickle.loads(Path(path).read_bytes())

    def predict(self):
        return self.model.predict(self.texts)


class Svm(Pickled):
    def fit(self, texts, labels):
        from benchmarks.peers.svm import fit_svm

        return fit_svm(texts, labels)


class Transformer(Pickled):
    TIMED_TEXTS = 200  # All the test texts would take minutes.

    def seconds(self):
        texts, started = self.texts[:: max(1, len(self.texts) // self.TIMED_TEXTS)], time.perf_counter()
        self.model.predict(texts)
        return (time.perf_counter() - started) * len(self.texts) / len(texts)

    def fit(self, texts, labels):
        from benchmarks.peers.sentence_encoders import QUANTISED_ENGLISH, FrozenEncoder

        return FrozenEncoder(QUANTISED_ENGLISH, texts, labels)


WORKERS = {
    "convlet": Convlet,
    "fasttext-community": FastText,
    "fasttext-turbo": FastText,
    "fastertext": FasterText,
    "model2vec": Model2Vec,
    "model2vec, fine-tuned": FineTunedModel2Vec,
    "svm": Svm,
    "transformer": Transformer,
}

if __name__ == "__main__":
    library, *cores = sys.argv[1:]
    os.sched_setaffinity(0, map(int, cores))
    worker = WORKERS[library]()
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the libraries print is no result.
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, name)(*arguments)), file=results, flush=True)
