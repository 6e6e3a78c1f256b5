"""What people use today, each with good settings."""

import random
import re
import tempfile
import time
from pathlib import Path

import fasttext
import numpy as np
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S")


def split(text):
    """Lower case, with spaces round punctuation and round each Chinese character."""
    return " ".join(_TOKEN.findall(text.lower()))


class FastText:
    """`seconds` covers only fastText's own training call. Autotune chooses on a tenth of the rows."""

    def __init__(self, texts, labels, tuning_seconds=0, threads=1, size=None, **changes):
        lines = [f"__label__{label} {split(text)}\n" for text, label in zip(texts, labels, strict=True)]
        random.Random(0).shuffle(lines)
        with tempfile.TemporaryDirectory() as folder:
            train, validation = Path(folder) / "train.txt", Path(folder) / "validation.txt"
            held = len(lines) // 10 if tuning_seconds else 0
            train.write_text("".join(lines[held:]), encoding="utf-8")
            validation.write_text("".join(lines[:held]), encoding="utf-8")
            tuning = {"autotuneValidationFile": str(validation), "autotuneDuration": tuning_seconds}
            settings = tuning if tuning_seconds else {"wordNgrams": 2, "epoch": 50, "lr": 0.5} | changes
            started = time.perf_counter()
            self.model = fasttext.train_supervised(str(train), thread=threads, verbose=0, **settings)
            self.seconds = time.perf_counter() - started
            if size:  # A row that is kept takes about 61 bytes: 50 codes, its length and its place in the dictionary.
                rows = (size - 110_000 - 400 * len(set(labels))) // 61
                self.model.quantize(str(train), cutoff=rows, retrain=True, qnorm=True, thread=threads, verbose=0)

    def predict(self, texts):
        answers, _ = self.model.predict([split(text) for text in texts])
        return [labels[0].removeprefix("__label__") for labels in answers]


def _tf_idf():
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_union(words, characters)


def svm(texts, labels):
    return make_pipeline(_tf_idf(), LinearSVC(C=0.5, random_state=0)).fit(texts, labels)


def out_of_fold_probabilities(texts, labels):
    """Of each row's own label, from the SVM's scores in five folds."""
    classes, places = np.unique(labels, return_inverse=True)
    scores = cross_val_predict(
        LinearSVC(C=0.5, random_state=0), _tf_idf().fit_transform(texts), places, method="decision_function"
    )
    return softmax(np.log(len(classes)) * scores, axis=1)[np.arange(len(places)), places]


def with_markers(mention):
    """The text with a word of its own on each side of each entity."""
    marks = zip((*mention.head, *mention.tail), (" hstart ", " hend ", " tstart ", " tend "), strict=True)
    text = mention.text
    for place, mark in sorted(marks, reverse=True):
        text = text[:place] + mark + text[place:]
    return split(text)


def relation_svm(mentions, labels):
    """N-grams of up to three tokens, where each Chinese character is one."""
    features = TfidfVectorizer(preprocessor=with_markers, token_pattern=r"\S+", ngram_range=(1, 3), sublinear_tf=True)
    return make_pipeline(features, LinearSVC(C=1, random_state=0)).fit(mentions, labels)


def thresholded_svm(train, dev, texts):
    """Lists of labels for `texts`. The dev rows choose each label's threshold, and C, for the best macro-F1."""
    features, lists = _tf_idf(), MultiLabelBinarizer()
    rows, truth = features.fit_transform(train[0]), lists.fit_transform(train[1])
    dev_rows, dev_truth, candidates = features.transform(dev[0]), lists.transform(dev[1]), []
    for cost in 0.03, 0.1, 0.3:
        model = OneVsRestClassifier(LinearSVC(C=cost, random_state=0)).fit(rows, truth)
        best = []
        for wanted, scores in zip(dev_truth.T, model.decision_function(dev_rows).T, strict=True):
            precision, recall, cuts = precision_recall_curve(wanted, scores)
            best.append(max(zip(2 * precision * recall / (precision + recall + 1e-12), cuts, strict=False)))
        candidates.append((*np.transpose(best), model))
    _, cuts, model = max(candidates, key=lambda candidate: candidate[0].mean())
    return lists.inverse_transform(model.decision_function(features.transform(texts)) >= cuts)
