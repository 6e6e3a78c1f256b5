"""Speed beside fastText, PyTorch and ONNX Runtime. Run it on an idle machine with at least two cores."""

import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from commands import convlet, cost_of, python
from data_sets import load
from padded_peers import PEERS
from peers import FastText, split
from relation_peer import RelationPeer, prepared
from relation_sets import load_relations
from report import arguments, print_row, start_table
from timing import median_of, medians, seconds
from torch_peer import TorchPeer

from convlet import RelationClassifier, TextClassifier

COSTS = "`transform`", "`explain`", "`rcnn`", "`dcnn`", "`lstm`"


def predict_with(model, threads, texts):
    model.n_jobs = threads
    model.predict(texts)


def one_by_one(predict, texts):
    for text in texts:
        predict([text])


def auto_prediction(data):
    batch = "fastText, texts/s", "convlet", "ratio", "convlet, 2 threads", "gain"
    start_table("`auto`: prediction", "Texts", *batch, "fastText, one text", "convlet, one text")
    for name in "banking77", "mr", "waimai_10k", "goemotions":
        rows = load(name, data)
        ours = TextClassifier(random_state=0).fit(rows.train_texts, rows.train_labels)
        peer = FastText(rows.train_texts, rows.train_labels).model
        raw, ready = rows.test_texts, [split(text) for text in rows.test_texts]
        jobs = [partial(peer.predict, ready), partial(predict_with, ours, 1, raw), partial(predict_with, ours, 2, raw)]
        jobs += [partial(one_by_one, peer.predict, ready), partial(one_by_one, ours.predict, raw)]
        theirs, one, two, *alone = (time / len(raw) for time in medians(jobs, rounds=25))
        rates = f"{1 / theirs:,.0f}", f"{1 / one:,.0f}", f"{theirs / one:.1f}x", f"{1 / two:,.0f}", f"{one / two:.2f}x"
        print_row(name, *rates, *(f"{time * 1e6:.1f} µs" for time in alone))


def kim(data):
    rows, epochs = load("mr", data), 5
    texts, labels, ready = rows.train_texts, rows.train_labels, [split(text) for text in rows.train_texts]
    ours = TextClassifier("kim-rand", epochs=epochs, validation_fraction=0, n_jobs=2, random_state=0)
    torch.set_num_threads(2)
    own = median_of(partial(ours.fit, texts, labels), runs=3)
    start_table("Kim's network on MR: five epochs at batch 50, two threads", "", "sentences/s", "convlet's lead")
    print_row("convlet, the whole of `fit`", f"{epochs * len(texts) / own:,.0f}", "")
    peer = TorchPeer(ready, labels, 1, tuned=True)  # Also warms torch up.
    for name, tuned in ("stock PyTorch", False), ("PyTorch, length buckets and sparse Adam", True):
        theirs = seconds(partial(TorchPeer, ready, labels, epochs, tuned))
        print_row(name, f"{epochs * len(texts) / theirs:,.0f}", f"{theirs / own:.1f}x")

    columns = "convlet", "PyTorch", "ratio", "ONNX Runtime", "ratio"
    start_table("Kim's network on MR: prediction, texts/s", "Threads", *columns)
    raw, ready = rows.test_texts, [split(text) for text in rows.test_texts]
    for threads in 1, 2:
        torch.set_num_threads(threads)
        # Not in turns: the peers' threads spin for a while after each call.
        theirs = median_of(partial(peer.predict, ready), 9), median_of(partial(peer.onnx_predictor(threads), ready), 9)
        time.sleep(1)
        own = median_of(partial(predict_with, ours, threads, raw), runs=99)
        cells = [cell for other in theirs for cell in (f"{len(raw) / other:,.0f}", f"{other / own:.0f}x")]
        print_row(threads, f"{len(raw) / own:,.0f}", *cells)


def other_networks(data):
    rows, epochs, lines = load("mr", data), 2, []
    texts, labels, ready = rows.train_texts, rows.train_labels, [split(text) for text in rows.train_texts]
    raw_test, ready_test = rows.test_texts, [split(text) for text in rows.test_texts]
    columns = "convlet", "plain PyTorch", "ratio", "with buckets and sparse Adam", "ratio"
    start_table("Other networks on MR: two epochs of Adam at batch 50, two threads, sentences/s", "", *columns)
    for name, kind in PEERS.items():
        training = {"optimiser": "adam", "learning_rate": 0.001, "batch_size": 50, "epochs": epochs}
        ours = TextClassifier(name, validation_fraction=0, n_jobs=2, random_state=0, **training)
        own = median_of(partial(ours.fit, texts, labels), runs=3)
        torch.set_num_threads(2)
        peer = TorchPeer(ready, labels, 1, True, kind)  # Also warms torch up.
        theirs = [seconds(partial(TorchPeer, ready, labels, epochs, tuned, kind)) for tuned in (False, True)]
        print_row(name, *rates_beside(epochs * len(texts), own, theirs))
        for threads in 1, 2:
            torch.set_num_threads(threads)
            theirs = [median_of(partial(peer.predict, ready_test, by_length), runs=9) for by_length in (False, True)]
            time.sleep(1)
            own = median_of(partial(predict_with, ours, threads, raw_test), runs=29)
            lines.append([name, threads, *rates_beside(len(raw_test), own, theirs)])
    columns = "convlet", "plain PyTorch", "ratio", "sorted by length", "ratio"
    start_table("Other networks on MR: prediction, texts/s", "", "Threads", *columns)
    for line in lines:
        print_row(*line)


def relations(data):
    (mentions, labels), (test, _) = load_relations("semeval2010", data, dev=False)
    ready, ready_test, epochs = list(map(prepared, mentions)), list(map(prepared, test)), 3
    tagged = [
        f"{text[:a]}<e1>{text[a:b]}</e1>{text[b:c]}<e2>{text[c:d]}</e2>{text[d:]}" for text, (a, b), (c, d), _ in test
    ]
    training = {"optimiser": "adam", "learning_rate": 0.001, "epochs": epochs, "validation_fraction": 0}
    ours = RelationClassifier("pcnn", n_jobs=2, random_state=0, **training)
    own = median_of(partial(ours.fit, mentions, labels), runs=3)
    torch.set_num_threads(2)
    peer = RelationPeer(ready[:1000], labels[:1000], 1)  # Also warms torch up.
    theirs = seconds(partial(RelationPeer, ready, labels, epochs))
    columns = "convlet", "plain PyTorch", "ratio", "sorted by length", "ratio"
    start_table("PCNN on SemEval, sentences/s", "", *columns)
    print_row(
        "three epochs of Adam at batch 50, two threads", *rates_beside(epochs * len(labels), own, [theirs]), "", ""
    )
    for threads in 1, 2:
        torch.set_num_threads(threads)
        theirs = [median_of(partial(peer.predict, ready_test, by_length), runs=5) for by_length in (False, True)]
        time.sleep(1)
        own = median_of(partial(predict_with, ours, threads, tagged), runs=29)
        print_row(f"prediction, threads: {threads}", *rates_beside(len(test), own, theirs))
    auto = RelationClassifier(epochs=1, random_state=0).fit(mentions, labels)
    own = median_of(partial(predict_with, auto, 1, tagged), runs=29)
    print_row("prediction with `auto`, threads: 1", *rates_beside(len(test), own, []), "", "", "", "")


def rates_beside(count, own, theirs):
    return [
        f"{count / own:,.0f}",
        *(cell for other in theirs for cell in (f"{count / other:,.0f}", f"{other / own:.1f}x")),
    ]


def costs(data):
    start_table("Cost for each text on one thread, as a multiple of fastText's prediction", "Texts", *COSTS)
    for name in "banking77", "mr", "waimai_10k":
        rows = load(name, data)
        train, raw = (rows.train_texts, rows.train_labels), rows.test_texts
        auto, *others = (
            TextClassifier(network, epochs=1, random_state=0).fit(*train).set_params(n_jobs=1)
            for network in ("auto", "rcnn", "dcnn", "lstm")
        )
        jobs = [partial(method, raw) for method in (auto.transform, auto.explain, *(own.predict for own in others))]
        theirs, *ours = medians([partial(FastText(*train).model.predict, list(map(split, raw))), *jobs], rounds=5)
        print_row(name, *(f"{own / theirs:.1f}" for own in ours))


def commands(data):
    rows = load("banking77", data)
    start_table("Commands, on Banking77", "", "convlet", "peer", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "intent.convlet"
        train = "train", data / "banking77/train.csv", "-o", model
        own = median_of(partial(convlet, *train), runs=3)
        theirs = statistics.median(FastText(rows.train_texts, rows.train_labels).seconds for _ in range(3))
        print_row("`train`, beside fastText's training on one thread", *compared(own, theirs))
        cold = seconds(partial(convlet, *train, env=os.environ | {"NUMBA_CACHE_DIR": f"{folder}/a"}))
        print_row("the same, compiling its kernels (once per install)", *compared(cold, theirs))

        predict = partial(convlet, "predict", model, input=b"Where is my card?\n")
        own, theirs = medians([predict, partial(python, "-c", "import torch")], rounds=5)
        print_row('`predict` on one line, beside `python -c "import torch"`', *compared(own, theirs))
        cold = seconds(partial(predict, env=os.environ | {"NUMBA_CACHE_DIR": f"{folder}/b"}))
        print_row("the same, with nothing cached", *compared(cold, theirs))

        print_row("peak memory of `train`", f"{cost_of('-m', 'convlet', *train).gigabytes:.2f} GB", "", "")
        print_row("model file", f"{model.stat().st_size / 1e6:.1f} MB", "", "")


def compared(own, theirs):
    return f"{own:.2f} s", f"{theirs:.2f} s", f"{own / theirs:.2f}x"


def main():
    parts = {
        "auto": auto_prediction,
        "kim": kim,
        "others": other_networks,
        "relations": relations,
        "costs": costs,
        "commands": commands,
    }
    options = arguments(__doc__, list(parts)).parse_args()
    for name in options.only:
        parts[name](options.data)


if __name__ == "__main__":
    main()
