"""Training Kim's network on a GPU, beside stock eager PyTorch on the same card."""

from functools import partial

import numpy as np
from data_sets import load
from peers import split
from report import arguments, print_row, start_table
from timing import seconds
from torch_peer import TorchPeer

from convlet import TextClassifier
from convlet.training.devices import in_torch


def main():
    parser = arguments(__doc__, ["mr", "thucnews"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    columns = "convlet, sentences/s", "PyTorch", "ratio", "convlet, accuracy", "PyTorch"
    start_table(f"{options.epochs} epochs of Adam, with all of `fit` counted", "Set", "Batch", *columns)
    for name in options.only:
        rows = load(name, options.data)
        texts, labels, ready = rows.train_texts, rows.train_labels, list(map(split, rows.train_texts))
        for batch in 50, 512:
            settings = {"optimiser": "adam", "learning_rate": 0.001, "max_norm": 0, "validation_fraction": 0}
            ours = TextClassifier("kim-rand", device=options.device, batch_size=batch, random_state=0, **settings)
            peer, peers = partial(TorchPeer, tuned=False, batch=batch, device=in_torch(options.device)), []
            ours.set_params(epochs=1).fit(texts[:2000], labels[:2000])
            peer(ready[:2000], labels[:2000], 1)
            own = seconds(partial(ours.set_params(epochs=options.epochs).fit, texts, labels))
            theirs = seconds(partial(lambda make, *how: peers.append(make(*how)), peer, ready, labels, options.epochs))  # noqa: B023
            answers = np.unique(labels)[peers[0].predict(list(map(split, rows.test_texts)))]
            scores = ours.score(rows.test_texts, rows.test_labels), np.mean(answers == rows.test_labels)
            rates = (f"{options.epochs * len(texts) / time:,.0f}" for time in (own, theirs))
            print_row(name, batch, *rates, f"{theirs / own:.1f}x", *(f"{100 * score:.1f}" for score in scores))


if __name__ == "__main__":
    main()
