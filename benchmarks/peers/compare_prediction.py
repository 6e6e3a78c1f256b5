"""Time `auto`'s prediction beside the fastest peers. Each runs in its own environment, pinned to the same cores."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.common.commands import CHECKOUT
from benchmarks.common.options import argument_parser
from benchmarks.common.prediction_sets import ENGLISH_SETS, PREDICTION_SETS
from benchmarks.common.tables import percent, print_row, start_table
from benchmarks.peers.fasttext_classifier import FastText
from benchmarks.peers.tokens import pretokenise_all
from convlet import TextClassifier
from convlet.support.cache import Journal, cache_folder

REQUIREMENTS = {
    "fasttext-community": "fasttext-community",
    "fasttext-turbo": "fasttext-turbo",
    "fastertext": "fastertext",
    "model2vec": "model2vec[distill] scikit-learn",
}
# From the fastest to the usual one. The first within `TOLERANCE` of that on validation rows is taken.
FASTTEXT_SETTINGS = [
    *({"dim": dim, "wordNgrams": words, "bucket": 200_000} for words in (1, 2) for dim in (8, 16, 32, 64)),
    {"dim": 100, "wordNgrams": 2},
]
HIERARCHICAL_SOFTMAX = [{"dim": dim, "wordNgrams": 2, "bucket": 200_000, "loss": "hs"} for dim in (32, 64)]
MANY_CLASSES = 50  # From here on, those come first.
TOLERANCE, ROUNDS = 0.005, 25
ENGLISH_VECTORS, OTHER_VECTORS = "sentence-transformers/all-MiniLM-L6-v2", "minishlab/potion-multilingual-128M"
THREAD_VARIABLES = "RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"
# The peers' own engines have no such switch.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def python_with(library, work):
    """Return the interpreter of an environment that has this library. A peer is installed the first time."""
    if library == "convlet":
        return sys.executable
    folder = work / library
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        requirements = "-c", CHECKOUT / "constraints.txt", "numpy", *REQUIREMENTS[library].split()
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True, stdout=sys.stderr)
        (folder / "ready").touch()
    return folder / "bin/python"


def label_lists(examples):
    return [label if isinstance(label, list) else [label] for label in examples.labels]


def is_multi_label(examples):
    return isinstance(examples.labels[0], list)


class Library(subprocess.Popen):
    """A process that runs worker.py."""

    def __init__(self, name, options):
        cores = map(str, sorted(os.sched_getaffinity(0))[: options.threads])
        command = python_with(name, options.work), Path(__file__).with_name("worker.py"), name, *cores
        variables = dict.fromkeys(THREAD_VARIABLES, str(options.threads)) | (AVX2_ONLY if options.avx2 else {})
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | variables)
        self._needs_tokens = name.startswith("fast")

    def call(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())

    def score(self, examples, path):
        """Return a saved model's micro-averaged F1, which with one label for each text is its accuracy.

        The worker keeps the model and the texts for timing, and pays nothing for pretokenising.
        """
        texts = pretokenise_all(examples.texts) if self._needs_tokens else examples.texts
        self.call("prepare", str(path), texts, is_multi_label(examples))
        rows = list(zip(label_lists(examples), self.call("label_lists"), strict=True))
        return 2 * sum(len({*true} & {*given}) for true, given in rows) / sum(len(true + given) for true, given in rows)

    def seconds(self):
        return self.call("seconds")


def train_fasttext(examples, path, setting):
    loss = {"loss": "ova", "lr": 0.1, "epoch": 15} if is_multi_label(examples) else {}
    FastText(*examples, **setting | loss).model.save_model(str(path))


def fasttext_model(library, name, split, work):
    """Return the fastest setting that is accurate enough, and the path of a model that was trained with it."""
    chosen, path = Journal(work / "settings.jsonl"), work / f"fastText {name}"
    if path.name not in chosen:
        development = split.development()

        def validation_score(setting):
            train_fasttext(development.train, path, setting)
            return library.score(development.test, path)

        *faster, usual = FASTTEXT_SETTINGS
        if not is_multi_label(split.train) and len(set(split.train.labels)) >= MANY_CLASSES:
            faster = HIERARCHICAL_SOFTMAX + faster
        min_score = validation_score(usual) - TOLERANCE
        setting = next((setting for setting in faster if validation_score(setting) >= min_score), usual)
        train_fasttext(split.train, path, setting)
        chosen[path.name] = setting
    return "dim {dim}, {wordNgrams}-grams".format(**chosen[path.name]) + ", hs" * ("loss" in chosen[path.name]), path


def model2vec_model(library, name, split, work):
    """Return the type of number with which model2vec is faster here, and the path of that model."""
    paths, seconds = {dtype: work / f"model2vec {name} {dtype}" for dtype in ("float32", "int8")}, {}
    for dtype, path in paths.items():
        if not path.exists():
            source = ENGLISH_VECTORS if name in ENGLISH_SETS else OTHER_VECTORS
            library.call("train", split.train.texts, label_lists(split.train), str(path), source, dtype)
        library.score(split.test, path)
        seconds[dtype] = min(library.seconds() for _ in range(9))
    return (dtype := min(seconds, key=seconds.get)), paths[dtype]


def convlet_model(_, name, split, work, reuses):
    path = work / f"convlet {name}"
    if not (reuses and path.exists()):
        TextClassifier(random_state=0).fit(*split.train).save(path)
    return "auto", path


def compare(name, libraries, options):
    split, settings, scores = PREDICTION_SETS[name](options.data), {}, {}
    choosers = {"convlet": partial(convlet_model, reuses=options.reuse), "model2vec": model2vec_model}
    for key, library in libraries.items():
        settings[key], path = choosers.get(key, fasttext_model)(library, name, split, options.work)
        scores[key] = percent(library.score(split.test, path))
    rounds = [{key: library.seconds() for key, library in libraries.items()} for _ in range(ROUNDS)]
    rates = {key: len(split.test.texts) / statistics.median(times[key] for times in rounds) for key in libraries}
    fastest = max(REQUIREMENTS, key=rates.get)
    lead = statistics.median(times[fastest] / times["convlet"] for times in rounds)
    print_row(
        name,
        len({label for labels in label_lists(split.train) for label in labels}),
        f"{statistics.fmean(map(len, split.test.texts)):,.0f}",
        *(f"{rates[key] / 1000:,.0f}" for key in libraries),
        f"{lead:.2f}x",
        *(scores[key] for key in ("convlet", "model2vec", "fastertext")),
        f"{settings['model2vec']}; {settings['fastertext']}",
    )


def main():
    parser = argument_parser(__doc__, PREDICTION_SETS)
    parser.add_argument("--work", type=Path, default=cache_folder("rivals"), help="for the environments and models")
    parser.add_argument("--threads", type=int, default=1, help="the cores that each library gets")
    parser.add_argument("--avx2", action="store_true", help="hold numba, NumPy and OpenBLAS to AVX2")
    parser.add_argument("--reuse", action="store_true", help="keep convlet's models from the last run, like the peers'")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        libraries = {name: stack.enter_context(Library(name, options)) for name in ("convlet", *REQUIREMENTS)}
        scores = "convlet, %", "model2vec, %", "fastText, %"
        columns = "Texts", "classes", "characters", *libraries, "lead", *scores, "the peers' settings"
        start_table(f"Thousands of texts a second, threads: {options.threads}", *columns)
        for name in options.only:
            compare(name, libraries, options)


if __name__ == "__main__":
    main()
