"""Each library that is timed runs in its own process and environment, pinned to the same cores."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.common.commands import CHECKOUT
from benchmarks.peers.fasttext_classifier import FastText
from benchmarks.peers.tokens import pretokenise_all
from convlet.support.cache import Journal, cache_folder

# Any other library runs in the benchmarks' own environment.
REQUIREMENTS = {
    "fasttext-community": "fasttext-community",
    "fasttext-turbo": "fasttext-turbo",
    "fastertext": "fastertext",
    "model2vec": "model2vec[train] scikit-learn",
}
# From the fastest to the usual one. The first within `TOLERANCE` of that on validation rows is taken.
FASTTEXT_SETTINGS = [
    *({"dim": dim, "wordNgrams": words, "bucket": 200_000} for words in (1, 2) for dim in (8, 16, 32, 64)),
    {"dim": 100, "wordNgrams": 2},
]
HIERARCHICAL_SOFTMAX = [{"dim": dim, "wordNgrams": 2, "bucket": 200_000, "loss": "hs"} for dim in (32, 64)]
MANY_CLASSES = 50  # From here on, those come first.
TOLERANCE = 0.005
ENGLISH_VECTORS, OTHER_VECTORS = "minishlab/potion-base-8M", "minishlab/potion-multilingual-128M"
THREAD_VARIABLES = "RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"
# The peers' own engines have no such switch.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def parse_with_library_options(parser):
    parser.add_argument("--work", type=Path, default=cache_folder("rivals"), help="for the environments and models")
    parser.add_argument("--threads", type=int, default=1, help="the cores that each library gets")
    parser.add_argument("--avx2", action="store_true", help="hold numba, NumPy and OpenBLAS to AVX2")
    parser.add_argument("--reuse", action="store_true", help="keep convlet's models from the last run, like the peers'")
    options = parser.parse_args()
    options.work = options.work.resolve()
    options.work.mkdir(parents=True, exist_ok=True)
    return options


def python_with(library, work):
    """Return the interpreter of an environment that has this library. A peer is installed the first time."""
    if library not in REQUIREMENTS:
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
    """A process that runs worker.py. What follows a comma in its name is a way of using that library."""

    def __init__(self, name, options):
        cores = map(str, sorted(os.sched_getaffinity(0))[: options.threads])
        python = python_with(name.partition(",")[0], options.work)
        command = python, "-m", "benchmarks.peers.worker", name, *cores
        variables = dict.fromkeys(THREAD_VARIABLES, str(options.threads)) | (AVX2_ONLY if options.avx2 else {})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        super().__init__(command, cwd=CHECKOUT, env=os.environ | variables, **pipes)
        self._needs_tokens = name.startswith("fast")

    def call(self, method, *arguments):
        print(json.dumps([method, *arguments]), file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())

    def train_once(self, examples, path, *arguments):
        if not path.exists():
            self.call("train", examples.texts, label_lists(examples), str(path), *arguments)
        return path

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


def take_turns(libraries, rounds):
    """Return the seconds of each round, by library, and each library's median."""
    times = [{name: library.seconds() for name, library in libraries.items()} for _ in range(rounds)]
    return times, {name: statistics.median(seconds[name] for seconds in times) for name in libraries}


def train_fasttext(examples, path, setting):
    loss = {"loss": "ova", "lr": 0.1, "epoch": 15} if is_multi_label(examples) else {}
    FastText(*examples, **setting | loss).model.save_model(str(path))
    return path


def fasttext_model(library, name, split, work):
    """Return the fastest setting that is accurate enough, and the path of a model that was trained with it."""
    chosen, path = Journal(work / "settings.jsonl"), work / f"fastText {name}"
    if path.name not in chosen:
        development = split.development()

        def validation_score(setting):
            return library.score(development.test, train_fasttext(development.train, path, setting))

        *faster, usual = FASTTEXT_SETTINGS
        if not is_multi_label(split.train) and len(set(split.train.labels)) >= MANY_CLASSES:
            faster = HIERARCHICAL_SOFTMAX + faster
        min_score = validation_score(usual) - TOLERANCE
        setting = next((setting for setting in faster if validation_score(setting) >= min_score), usual)
        train_fasttext(split.train, path, setting)
        chosen[path.name] = setting
    return chosen[path.name], path


def model2vec_model(library, name, split, work, source=ENGLISH_VECTORS):
    """Return the type of number with which model2vec is faster here, and the path of that model."""
    paths, seconds = {}, {}
    for dtype in "float32", "int8":
        paths[dtype] = library.train_once(split.train, work / f"{Path(source).name} {name} {dtype}", source, dtype)
        library.score(split.test, paths[dtype])
        seconds[dtype] = min(library.seconds() for _ in range(9))
    return (dtype := min(seconds, key=seconds.get)), paths[dtype]


def convlet_model(library, name, split, options):
    path = options.work / f"convlet {name}"
    if not options.reuse:
        path.unlink(missing_ok=True)
    return library.train_once(split.train, path, is_multi_label(split.train))
