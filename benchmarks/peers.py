"""What people use today, each with good settings."""

import random
import re
import tempfile
import time
from pathlib import Path

import fasttext
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S")


def split(text):
    """Lower case, with spaces round punctuation and round each Chinese character."""
    return " ".join(_TOKEN.findall(text.lower()))


class FastText:
    """Trained on one thread. `seconds` covers only fastText's own training call."""

    def __init__(self, texts, labels):
        lines = [f"__label__{label} {split(text)}\n" for text, label in zip(texts, labels, strict=True)]
        random.Random(0).shuffle(lines)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "train.txt"
            path.write_text("".join(lines), encoding="utf-8")
            started = time.perf_counter()
            self.model = fasttext.train_supervised(str(path), wordNgrams=2, epoch=50, lr=0.5, thread=1, verbose=0)
            self.seconds = time.perf_counter() - started

    def predict(self, texts):
        answers, _ = self.model.predict([split(text) for text in texts])
        return [labels[0].removeprefix("__label__") for labels in answers]


def svm(texts, labels):
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, characters), LinearSVC(C=0.5, random_state=0)).fit(texts, labels)
