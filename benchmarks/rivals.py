"""`auto`'s prediction beside the fastest peers, on one thread. Each is installed into an environment of its own."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from data_sets import load
from peers import FastText, split
from report import arguments, print_row, start_table
from timing import seconds

from convlet import TextClassifier
from convlet.support.cache import Journal, cache_folder

HERE = Path(__file__).parent
PACKAGES = {
    "fasttext-community": "fasttext-community",
    "fasttext-turbo": "fasttext-turbo",
    "fastertext": "fastertext",
    "model2vec": "model2vec[train,distill]",
}
# From the fastest to the usual. The first that is within `SLACK` of the usual on dev rows is taken.
SETTINGS = {
    "fastText": [
        *({"dim": dim, "wordNgrams": words, "bucket": 200_000} for words in (1, 2) for dim in (8, 16, 32, 64)),
        {"dim": 100, "wordNgrams": 2},
    ],
    "model2vec": [*((dimensions, 0) for dimensions in (32, 64, 128, 256)), (256, 1)],
}
SLACK, ROUNDS = 0.005, 25
DISTILLED_FROM = "sentence-transformers/all-MiniLM-L6-v2"
ONE_THREAD = dict.fromkeys(("RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def environment(name, options):
    folder = options.work / name
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = folder / "bin/pip", "install", "--quiet", "-c", HERE.parent / "constraints.txt", PACKAGES[name]
        subprocess.run(install, check=True, stdout=sys.stderr)
        (folder / "ready").touch()
    return folder / "bin/python"


class Peer(subprocess.Popen):
    def __init__(self, name, options):
        command = environment(name, options), HERE / "rival_worker.py", name
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | ONE_THREAD)
        self.family = "model2vec" if name == "model2vec" else "fastText"

    def __call__(self, *call):
        print(json.dumps(call), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())

    def train(self, rows, setting, path):
        if self.family == "model2vec":
            self("train", rows.train_texts, rows.train_labels, str(path), DISTILLED_FROM, *setting)
        else:
            FastText(rows.train_texts, rows.train_labels, **setting).model.save_model(str(path))

    def accuracy(self, rows, path):
        """It keeps the model and the test texts, for timing. fastText's are split beforehand, at no cost to it."""
        texts = rows.test_texts if self.family == "model2vec" else list(map(split, rows.test_texts))
        self("load", str(path))
        self("keep", texts)
        return np.mean(np.array(self("predict", texts)) == rows.test_labels)


def chosen_model(peer, name, rows, work):
    """The setting, and the path of a model with it."""
    chosen, path = Journal(work / "settings.jsonl"), work / f"{peer.family} {name}"
    if (key := path.name) not in chosen:

        def on_dev_rows(setting):
            peer.train(rows.development(), setting, path)
            return peer.accuracy(rows.development(), path)

        *quicker, usual = SETTINGS[peer.family]
        least = on_dev_rows(usual) - SLACK
        setting = next((setting for setting in quicker if on_dev_rows(setting) >= least), usual)
        peer.train(rows, setting, path)
        chosen[key] = setting
    return chosen[key], path


def compare(name, peers, options):
    rows, shown = load(name, options.data), {}
    for title, peer in peers.items():
        setting, path = chosen_model(peer, name, rows, options.work)
        words = [f"{key}={value}" for key, value in setting.items()] if peer.family == "fastText" else []
        shown[title] = " ".join(words) or "dimensions={} layers={}".format(*setting), peer.accuracy(rows, path)
    ours = TextClassifier(random_state=0).fit(rows.train_texts, rows.train_labels).set_params(n_jobs=1)
    shown["convlet"], own = (
        ("auto", ours.score(rows.test_texts, rows.test_labels)),
        partial(ours.predict, rows.test_texts),
    )
    rounds = [[*(peer("seconds") for peer in peers.values()), (own(), seconds(own))[1]] for _ in range(ROUNDS)]
    times = dict(zip(shown, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for title, (setting, accuracy) in shown.items():
        lead = "" if title == "convlet" else f"{times[title] / times['convlet']:.1f}x"
        print_row(
            name, title, f"`{setting}`", f"{100 * accuracy:.1f}", f"{len(rows.test_texts) / times[title]:,.0f}", lead
        )


def main():
    parser = arguments(__doc__, ["banking77", "mr", "waimai_10k", "goemotions"])
    parser.add_argument("--work", type=Path, default=cache_folder("rivals"), help="for the environments and models")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        peers = {name: stack.enter_context(Peer(name, options)) for name in PACKAGES}
        start_table(
            "Prediction on one thread", "Texts", "Library", "Setting", "Accuracy, %", "Texts/s", "convlet's lead"
        )
        for name in options.only:
            compare(name, peers, options)


if __name__ == "__main__":
    main()
