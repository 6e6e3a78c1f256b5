"""Time training and prediction beside fastText, PyTorch and ONNX Runtime. It needs two idle cores."""

import statistics
import time
from functools import partial

import torch

from benchmarks.common.commands import cost_of_python, run_convlet, run_python
from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.relation_sets import as_tagged_texts, load_relations
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.timing import interleaved_medians, median_seconds, seconds
from benchmarks.peers.fasttext_classifier import FastText
from benchmarks.peers.tokens import pretokenise_all
from benchmarks.peers.torch_classifier import TorchClassifier
from benchmarks.peers.torch_networks import TORCH_NETWORKS
from benchmarks.peers.torch_pcnn import TorchRelationClassifier, tokenise_mention
from convlet import RelationClassifier, TextClassifier

TWO_THREADS = {"validation_fraction": 0, "n_jobs": 2, "random_state": 0}
ADAM = {"optimiser": "adam", "learning_rate": 0.001}
PREDICTION_COLUMNS = "convlet", "plain PyTorch", "ratio", "sorted by length", "ratio"


def predict_on_threads(model, threads, texts):
    model.n_jobs = threads
    model.predict(texts)


def rate_cells(n_rows, our_seconds, peer_seconds, digits=1):
    """Return cells with our rate, and then with each peer's rate and our lead over it."""
    cells = [f"{n_rows / our_seconds:,.0f}"]
    for theirs in peer_seconds:
        cells += f"{n_rows / theirs:,.0f}", f"{theirs / our_seconds:.{digits}f}x"
    return cells


def prediction_cells(model, texts, threads, peer_jobs, peer_runs=9, runs=29, digits=1):
    """Time the peers and then the model. They do not take turns, because a peer's threads spin on after each call."""
    torch.set_num_threads(threads)
    theirs = [median_seconds(job, peer_runs) for job in peer_jobs]
    time.sleep(1)
    ours = median_seconds(partial(predict_on_threads, model, threads, texts), runs)
    return rate_cells(len(texts), ours, theirs, digits)


def kim(options):
    train = load_split("mr", options.data).train
    fit_peer = partial(TorchClassifier, pretokenise_all(train.texts), train.labels)
    epochs = 5
    n_sentences = epochs * len(train.texts)
    model = TextClassifier("kim-rand", preset="paper", epochs=epochs, **TWO_THREADS)
    torch.set_num_threads(2)
    ours = median_seconds(partial(model.fit, *train), runs=3)
    start_table("Kim's network on MR: five epochs at batch 50, two threads", "", "sentences/s", "convlet's lead")
    print_row("convlet, the whole of `fit`", f"{n_sentences / ours:,.0f}", "")
    fit_peer(epochs=1, tuned=True)  # This also warms torch up.
    for name, tuned in ("stock PyTorch", False), ("PyTorch, length buckets and sparse Adam", True):
        theirs = seconds(partial(fit_peer, epochs, tuned))
        print_row(name, f"{n_sentences / theirs:,.0f}", f"{theirs / ours:.1f}x")


def kim_prediction(options):
    train, test, _ = load_split("mr", options.data)
    model = TextClassifier("kim-rand", preset="paper", epochs=1, **TWO_THREADS).fit(*train)
    peer = TorchClassifier(pretokenise_all(train.texts), train.labels, epochs=1, tuned=True)
    columns = "convlet, int8", "PyTorch", "ratio", "ONNX Runtime", "ratio", "in int8", "ratio"
    start_table("Kim's network on MR: prediction, texts/s", "Threads", *columns)
    pretokenised = pretokenise_all(test.texts)
    for threads in 1, 2:
        peers = peer.predict, peer.onnx_predictor(threads), peer.onnx_predictor(threads, in_int8=True)
        peer_jobs = [partial(predict, pretokenised) for predict in peers]
        print_row(threads, *prediction_cells(model, test.texts, threads, peer_jobs, peer_runs=5, runs=99, digits=0))


def other_networks(options):
    train, test, _ = load_split("mr", options.data)
    fit_peer = partial(TorchClassifier, pretokenise_all(train.texts), train.labels)
    pretokenised = pretokenise_all(test.texts)
    epochs, prediction_rows = 2, []
    columns = "convlet", "plain PyTorch", "ratio", "with buckets and sparse Adam", "ratio"
    start_table("Other networks on MR: two epochs of Adam at batch 50, two threads, sentences/s", "", *columns)
    for name, architecture in TORCH_NETWORKS.items():
        preset = None if name == "lstm" else "paper"  # The peers have no adversarial pass.
        model = TextClassifier(name, preset=preset, batch_size=50, epochs=epochs, **ADAM, **TWO_THREADS)
        ours = median_seconds(partial(model.fit, *train), runs=3)
        torch.set_num_threads(2)
        peer = fit_peer(epochs=1, tuned=True, architecture=architecture)  # This also warms torch up.
        theirs = [seconds(partial(fit_peer, epochs, tuned, architecture)) for tuned in (False, True)]
        print_row(name, *rate_cells(epochs * len(train.texts), ours, theirs))
        peer_jobs = [partial(peer.predict, pretokenised, by_length) for by_length in (False, True)]
        for threads in 1, 2:
            prediction_rows.append([name, threads, *prediction_cells(model, test.texts, threads, peer_jobs)])
    start_table("Other networks on MR: prediction, texts/s", "", "Threads", *PREDICTION_COLUMNS)
    for row in prediction_rows:
        print_row(*row)


def relations(options):
    train, test, _ = load_relations("semeval2010", options.data)
    peer_train = train._replace(texts=list(map(tokenise_mention, train.texts)))
    peer_test = list(map(tokenise_mention, test.texts))
    tagged, epochs = as_tagged_texts(test.texts), 3
    model = RelationClassifier("pcnn", preset="paper", epochs=epochs, **ADAM, **TWO_THREADS)
    ours = median_seconds(partial(model.fit, *train), runs=3)
    torch.set_num_threads(2)
    peer = TorchRelationClassifier(*peer_train.first(1000), epochs=1)  # This also warms torch up.
    theirs = seconds(partial(TorchRelationClassifier, *peer_train, epochs))
    start_table("PCNN on SemEval, sentences/s", "", *PREDICTION_COLUMNS)
    cells = rate_cells(epochs * len(train.texts), ours, [theirs])
    print_row("three epochs of Adam at batch 50, two threads", *cells, "", "")
    peer_jobs = [partial(peer.predict, peer_test, by_length) for by_length in (False, True)]
    for threads in 1, 2:
        print_row(f"prediction, threads: {threads}", *prediction_cells(model, tagged, threads, peer_jobs, peer_runs=5))


def commands(options):
    def print_times(name, ours, theirs):
        print_row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}x")

    examples, model_path = load_split("banking77", options.data).train, options.scratch / "intent.convlet"
    start_table("Commands, on Banking77", "", "convlet", "peer", "ratio")
    train = "train", options.data / "banking77/train.csv", "-o", model_path, "--threads", 2
    ours = median_seconds(partial(run_convlet, *train), runs=3)
    theirs = statistics.median(FastText(*examples, threads=2).seconds for _ in range(3))
    print_times("`train`, beside fastText's training call, on two threads each", ours, theirs)

    predict = partial(run_convlet, "predict", model_path, input=b"Where is my card?\n")
    ours, theirs = interleaved_medians([predict, partial(run_python, "-c", "import torch")], rounds=5)
    print_times('`predict` on one line, beside `python -c "import torch"`', ours, theirs)

    print_row("peak memory of `train`", f"{cost_of_python('-m', 'convlet', *train).gigabytes:.2f} GB", "", "")
    print_row("model file", f"{model_path.stat().st_size / 1e6:.1f} MB", "", "")


def main():
    parts = {"kim": kim, "kim_prediction": kim_prediction, "others": other_networks}
    parts |= {"relations": relations, "commands": commands}
    run_parts(parts, argument_parser(__doc__, parts).parse_args())


if __name__ == "__main__":
    main()
