"""fastText is trained here with good settings."""

import random
import tempfile
from functools import cache
from pathlib import Path

import fasttext

from benchmarks.common.timing import timed
from benchmarks.peers.tokens import pretokenise, pretokenise_all


def _prefixed(label):
    return " ".join(f"__label__{each}" for each in (label if isinstance(label, list) else [label]))


class FastText:
    """A trained classifier. Autotune, if it is given time, validates on a tenth of the rows.

    Attributes:
        model: fastText's own object, quantised to about `max_bytes` if that is given.
        seconds: the time of fastText's training call alone.
    """

    def __init__(self, texts, labels, tuning_seconds=0, threads=1, max_bytes=None, **settings):
        lines = [f"{_prefixed(label)} {pretokenise(text)}\n" for text, label in zip(texts, labels, strict=True)]
        random.Random(0).shuffle(lines)
        n_validation = len(lines) // 10 if tuning_seconds else 0
        with tempfile.TemporaryDirectory() as folder:
            train, validation = Path(folder) / "train.txt", Path(folder) / "validation.txt"
            train.write_text("".join(lines[n_validation:]), encoding="utf-8")
            validation.write_text("".join(lines[:n_validation]), encoding="utf-8")
            if tuning_seconds:
                settings = {"autotuneValidationFile": str(validation), "autotuneDuration": tuning_seconds}
            else:
                settings = {"wordNgrams": 2, "epoch": 50, "lr": 0.5} | settings
            common = {"input": str(train), "thread": threads, "verbose": 0}
            self.model, self.seconds = timed(lambda: fasttext.train_supervised(**common, **settings))
            if max_bytes:  # A row that is kept takes about 61 bytes: 50 codes, its norm and its dictionary entry.
                n_rows = (max_bytes - 110_000 - 400 * len(set(labels))) // 61
                self.model.quantize(**common, cutoff=n_rows, retrain=True, qnorm=True)

    def predict(self, texts):
        return predict_labels(self.model, texts)


def predict_labels(model, texts):
    predictions, _ = model.predict(pretokenise_all(texts))
    return [labels[0].removeprefix("__label__") for labels in predictions]


@cache
def load_fasttext(path):
    """Load a saved model, once in each process."""
    return fasttext.load_model(str(path))
