"""This script runs one peer in its own environment, so it imports nothing of convlet's or the benchmarks'.

Each line of standard input is a method call as JSON, and each line of standard output is its result.
"""

import json
import os
import sys
import time
from functools import cache


class FastTextWorker:
    """This serves fasttext-community and fasttext-turbo, which are both the module `fasttext`."""

    def load(self, path):
        import fasttext

        self.model = fasttext.load_model(path)

    def predict_raw(self, texts):
        return self.model.predict(texts)

    def predict(self, texts):
        return [labels[0].removeprefix("__label__") for labels in self.predict_raw(texts)[0]]

    def set_texts(self, texts):
        self.texts = texts

    def seconds(self):
        self.predict_raw(self.texts)
        started = time.perf_counter()
        self.predict_raw(self.texts)
        return time.perf_counter() - started


class FasterTextWorker(FastTextWorker):
    def load(self, path):
        import fastertext

        self.model = fastertext.load_model(path)

    def predict_raw(self, texts):
        return self.model.batch(texts)

    def predict(self, texts):
        names = self.model.get_labels()
        return [names[index].removeprefix("__label__") for index in self.predict_raw(texts)[0][:, 0].tolist()]


@cache
def static_model(source):
    from model2vec.distill import distill

    return distill(source, device="cpu")


class Model2VecWorker(FastTextWorker):
    def train(self, texts, labels, path, source, dimensions, layers):
        from model2vec.model import quantize_model
        from model2vec.train import StaticModelForClassification

        vectors = quantize_model(static_model(source), dimensionality=dimensions if dimensions < 256 else None)
        model = StaticModelForClassification.from_static_model(model=vectors, n_layers=layers)
        model.fit(texts, labels, learning_rate=1e-3 if layers else 1e-2, batch_size=256, device="cpu")
        model.to_pipeline().save_pretrained(path)

    def load(self, path):
        from model2vec.inference import StaticModelPipeline

        self.model = StaticModelPipeline.from_pretrained(path)

    def predict_raw(self, texts):
        return self.model.predict(texts)

    def predict(self, texts):
        return self.predict_raw(texts).tolist()


if __name__ == "__main__":
    peer = {"fastertext": FasterTextWorker, "model2vec": Model2VecWorker}.get(sys.argv[1], FastTextWorker)()
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the peers print is no result.
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, name)(*arguments)), file=results, flush=True)
