"""Time the training of Kim's network on a GPU, beside stock eager PyTorch on the same card."""

from functools import partial

from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import percent, print_row, start_table
from benchmarks.common.timing import seconds, timed
from benchmarks.peers.tokens import pretokenise_all
from benchmarks.peers.torch_classifier import TorchClassifier
from convlet import TextClassifier
from convlet.training.devices import in_torch

SETTINGS = {"optimiser": "adam", "learning_rate": 0.001, "max_norm": 0, "validation_fraction": 0}
WARM_UP_ROWS = 2000


def compare(split, batch_size, device, epochs):
    """Return the cells for one row of the table."""
    train, test, _ = split
    pretokenised = train._replace(texts=pretokenise_all(train.texts))
    model = TextClassifier("kim-rand", preset="paper", device=device, batch_size=batch_size, random_state=0, **SETTINGS)
    fit_peer = partial(TorchClassifier, tuned=False, batch_size=batch_size, device=in_torch(device))
    model.set_params(epochs=1).fit(*train.first(WARM_UP_ROWS))
    fit_peer(*pretokenised.first(WARM_UP_ROWS), epochs=1)

    ours = seconds(partial(model.set_params(epochs=epochs).fit, *train))
    peer, theirs = timed(partial(fit_peer, *pretokenised, epochs))
    rates = [f"{epochs * len(train.texts) / time:,.0f}" for time in (ours, theirs)]
    scores = model.score(*test), test.accuracy(peer.classes[peer.predict(pretokenise_all(test.texts))])
    return *rates, f"{theirs / ours:.1f}x", *map(percent, scores)


def main():
    parser = argument_parser(__doc__, ["mr", "thucnews"])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    columns = "convlet, sentences/s", "PyTorch", "ratio", "convlet, accuracy", "PyTorch"
    start_table(f"{options.epochs} epochs of Adam, with all of `fit` counted", "Set", "Batch", *columns)
    for name in options.only:
        split = load_split(name, options.data)
        for batch_size in 50, 512:
            print_row(name, batch_size, *compare(split, batch_size, options.device, options.epochs))


if __name__ == "__main__":
    main()
