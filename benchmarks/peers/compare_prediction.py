"""Time `auto`'s prediction beside the fastest peers, on one thread. Each is installed into its own environment."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.common.commands import CHECKOUT
from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import percent, print_row, start_table
from benchmarks.common.timing import warm_seconds
from benchmarks.peers.fasttext_classifier import FastText
from benchmarks.peers.tokens import pretokenise_all
from convlet import TextClassifier
from convlet.support.cache import Journal, cache_folder

REQUIREMENTS = {
    "fasttext-community": "fasttext-community",
    "fasttext-turbo": "fasttext-turbo",
    "fastertext": "fastertext",
    "model2vec": "model2vec[train,distill]",
}
# These run from the fastest to the default. The first within `TOLERANCE` of the default on validation rows is taken.
SETTINGS = {
    "fastText": [
        *({"dim": dim, "wordNgrams": words, "bucket": 200_000} for words in (1, 2) for dim in (8, 16, 32, 64)),
        {"dim": 100, "wordNgrams": 2},
    ],
    "model2vec": [*((dimensions, 0) for dimensions in (32, 64, 128, 256)), (256, 1)],
}
TOLERANCE, ROUNDS = 0.005, 25
DISTILLED_FROM = "sentence-transformers/all-MiniLM-L6-v2"
ONE_THREAD = dict.fromkeys(("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def python_with(name, work):
    """Return the interpreter of an environment that has this peer, which is installed the first time."""
    folder = work / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = folder / "bin/pip", "install", "--quiet", "-c", CHECKOUT / "constraints.txt", REQUIREMENTS[name]
        subprocess.run(install, check=True, stdout=sys.stderr)
        (folder / "ready").touch()
    return folder / "bin/python"


class Peer(subprocess.Popen):
    """A process that runs worker.py."""

    def __init__(self, name, work):
        command = python_with(name, work), Path(__file__).with_name("worker.py"), name
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | ONE_THREAD)
        self.family = "model2vec" if name == "model2vec" else "fastText"

    def call(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())

    def train(self, examples, setting, path):
        if self.family == "model2vec":
            self.call("train", *examples, str(path), DISTILLED_FROM, *setting)
        else:
            FastText(*examples, **setting).model.save_model(str(path))

    def accuracy(self, examples, path):
        """Score a saved model. The worker keeps it and the texts for timing, and pays nothing for pretokenising."""
        texts = examples.texts if self.family == "model2vec" else pretokenise_all(examples.texts)
        self.call("load", str(path))
        self.call("set_texts", texts)
        return examples.accuracy(self.call("predict", texts))

    def describe(self, setting):
        if self.family == "model2vec":
            return "dimensions={} layers={}".format(*setting)
        return " ".join(f"{key}={value}" for key, value in setting.items())


def choose_model(peer, name, split, work):
    """Return the fastest setting that is accurate enough, and the path of a model that was trained with it."""
    chosen, path = Journal(work / "settings.jsonl"), work / f"{peer.family} {name}"
    if path.name not in chosen:
        development = split.development()

        def validation_accuracy(setting):
            peer.train(development.train, setting, path)
            return peer.accuracy(development.test, path)

        *faster, default = SETTINGS[peer.family]
        min_accuracy = validation_accuracy(default) - TOLERANCE
        setting = next((setting for setting in faster if validation_accuracy(setting) >= min_accuracy), default)
        peer.train(split.train, setting, path)
        chosen[path.name] = setting
    return chosen[path.name], path


def compare(name, peers, options):
    split, results = load_split(name, options.data), {}
    for library, peer in peers.items():
        setting, path = choose_model(peer, name, split, options.work)
        results[library] = peer.describe(setting), peer.accuracy(split.test, path)
    model = TextClassifier(random_state=0).fit(*split.train).set_params(n_jobs=1)
    results["convlet"] = "auto", model.score(*split.test)
    predict = partial(model.predict, split.test.texts)
    rounds = [[*(peer.call("seconds") for peer in peers.values()), warm_seconds(predict)] for _ in range(ROUNDS)]
    times = dict(zip(results, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for library, (setting, accuracy) in results.items():
        rate = f"{len(split.test.texts) / times[library]:,.0f}"
        lead = "" if library == "convlet" else f"{times[library] / times['convlet']:.1f}x"
        print_row(name, library, f"`{setting}`", percent(accuracy), rate, lead)


def main():
    parser = argument_parser(__doc__, ["banking77", "mr", "waimai_10k", "goemotions"])
    parser.add_argument("--work", type=Path, default=cache_folder("rivals"), help="for the environments and models")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        peers = {name: stack.enter_context(Peer(name, options.work)) for name in REQUIREMENTS}
        columns = "Texts", "Library", "Setting", "Accuracy, %", "Texts/s", "convlet's lead"
        start_table("Prediction on one thread", *columns)
        for name in options.only:
            compare(name, peers, options)


if __name__ == "__main__":
    main()
