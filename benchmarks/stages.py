"""Where `auto`'s prediction spends its cycles, beside the least that its bytes and arithmetic would allow."""

import statistics
import time
from collections import Counter

import numpy as np
from data_sets import load
from report import arguments, print_row, start_table
from timing import median_of, seconds

from convlet import TextClassifier
from convlet.kernels.jit import kernel, opaque

# A core with full-width AVX-512, in each cycle: one line from its own cache, and two operations on 16 floats.
BYTES, OPERATIONS = 64, 32
CHAIN = 5  # Cycles from one character's key to the next: a choice, an exclusive-or and a multiplication.
STAGES = {
    "_scan": "tokens",
    "_mix": "unseen words",
    "conv_max": "filters",
    "linear": "output layer",
    "average": "mean vector",
    "_look_up": "n-grams",
    "_add_scores": "n-grams",
}


@kernel
def _multiply(times):
    product = 3
    for _ in range(times):
        product = opaque(product * product)
    return product


def cycles_a_second():
    """A multiplication takes three."""
    return 3e8 / median_of(lambda: _multiply(10**8), 3)


def timed_stages(model, texts):
    """The median seconds of each. What is left over is Python's and NumPy's."""
    model.predict(texts)
    [workspace], spent, runs = model.model_._scorer._idle, Counter(), []

    def timed(step):
        def run(count):
            started, result = time.perf_counter(), step(count)
            spent[STAGES[step.func.__name__]] += time.perf_counter() - started
            return result

        return run

    buffers, workspace._steps = workspace._buffers, list(map(timed, workspace._steps))
    buffers.tokens._scan, buffers._split = timed(buffers.tokens._scan), timed(buffers._split)
    for _ in range(99):
        spent.clear()
        whole = seconds(lambda: model.predict(texts))
        runs.append({**spent, "Python": whole - spent.total()})
    return {stage: statistics.median(run[stage] for run in runs) for stage in [*STAGES.values(), "Python"]}


def work_of(model, texts):
    """The number of tokens, and each stage's bytes and arithmetic. Of n-grams, each word and its pair are counted."""
    sequences, buffers = model.reader.read(texts)
    recipe, classes, tokens = model.network.recipe, len(model.task.classes), len(sequences.ids)
    unseen, characters = np.sum(sequences.ids < 0), sum(map(len, texts))
    pieces, responses = buffers.batch.mixtures.offsets[unseen], recipe.maps * sum(recipe.widths)
    rows, products = tokens - unseen + pieces, len(texts) * recipe.maps * len(recipe.widths) * classes
    return tokens, {
        "tokens": (8 * characters + 64 * tokens, characters),
        "unseen words": (pieces * recipe.dimensions,) * 2,
        "filters": (rows * responses,) * 2,
        "output layer": (products, products),  # Four texts share each read of a weight.
        "mean vector": (4 * rows * classes, rows * classes),
        "n-grams": (tokens * (64 + 2 * (8 + classes)), 2 * tokens * classes),
        "Python": (5 * characters, 0),
    }


def main():
    options = arguments(__doc__, ["banking77", "mr"]).parse_args()
    start_table("For each token", "Texts", "Stage", "bytes", "additions", "cycles", "at the least")
    for name in options.only:
        rows = load(name, options.data)
        model = TextClassifier(random_state=0, n_jobs=1).fit(rows.train_texts, rows.train_labels)
        (tokens, work), spent = work_of(model.model_, rows.test_texts), timed_stages(model, rows.test_texts)
        speed, table = cycles_a_second(), {}
        for stage, (size, operations) in work.items():
            least = CHAIN * operations if stage == "tokens" else max(size / BYTES, operations / OPERATIONS)
            table[stage] = np.array([size, operations, spent[stage] * speed, least]) / tokens
        for stage, figures in (table | {"**all**": sum(table.values())}).items():
            print_row(name, stage, *(f"{figure:,.0f}" for figure in figures))
    print(f"\nThe clock ran at {speed / 1e9:.1f} GHz.")


if __name__ == "__main__":
    main()
