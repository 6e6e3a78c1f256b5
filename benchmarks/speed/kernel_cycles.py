"""Measure where `auto`'s prediction spends its cycles, beside the least that its bytes and arithmetic would allow."""

import statistics
import time
from collections import Counter

import numpy as np

from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.timing import median_seconds, seconds
from convlet import TextClassifier
from convlet.kernels.jit import kernel, opaque
from convlet.text.reader import Reader

# In a cycle, a core with full-width AVX-512 loads one line from its own cache and does two operations on 16 floats.
BYTES_PER_CYCLE, OPERATIONS_PER_CYCLE = 64, 32
CYCLES_PER_CHARACTER = 5  # Each key waits for the last: a select, an exclusive-or and a multiplication.
STAGE_OF_KERNEL = {
    "_scan": "tokens",
    "_split_and_weigh": "unseen words",
    "conv_max": "filters",
    "linear": "output layer",
    "average": "mean vector",
    "_look_up": "n-grams",
    "_add_logits": "n-grams",
}


@kernel
def _multiply(times):
    product = 3
    for _ in range(times):
        product = opaque(product * product)
    return product


def clock_rate():
    """Return the cycles a second, from a chain of multiplications that take three each."""
    return 3e8 / median_seconds(lambda: _multiply(10**8), 3)


def stage_seconds(model, texts):
    """Return the median time of each stage. The time outside the kernels is Python's and NumPy's."""
    model.predict(texts)
    elapsed, runs = Counter(), []

    def with_timer(step):
        def run(count):
            started = time.perf_counter()
            result = step(count)
            elapsed[STAGE_OF_KERNEL[step.func.__name__]] += time.perf_counter() - started
            return result

        return run

    [workspace] = model.model_.predictor()._scorer._idle
    workspace._steps = list(map(with_timer, workspace._steps))
    reader = workspace.reader
    reader.tokens._scan, reader._split = with_timer(reader.tokens._scan), with_timer(reader._split)
    for _ in range(99):
        elapsed.clear()
        total = seconds(lambda: model.predict(texts))
        runs.append({**elapsed, "Python": total - elapsed.total()})
    return {stage: statistics.median(run[stage] for run in runs) for stage in [*STAGE_OF_KERNEL.values(), "Python"]}


def stage_work(model, texts):
    """Return the number of tokens, and each stage's bytes and operations. Each word has two n-grams that count."""
    batch = Reader.of(model.vocabulary, model.network.layout, texts).batch
    recipe, n_classes = model.network.recipe, len(model.task.classes)
    n_tokens, n_characters = len(batch.ids), sum(map(len, texts))
    n_unseen = np.sum(batch.ids < 0)
    n_pieces = batch.mixtures.offsets[n_unseen]
    n_table_rows = n_tokens - n_unseen + n_pieces
    n_products = len(texts) * recipe.maps * len(recipe.widths) * n_classes
    return n_tokens, {
        "tokens": (8 * n_characters + 64 * n_tokens, n_characters),
        "unseen words": (n_pieces * recipe.dimensions,) * 2,
        "filters": (n_table_rows * recipe.maps * sum(recipe.widths),) * 2,
        "output layer": (n_products, n_products),  # Four texts share each read of a weight.
        "mean vector": (4 * n_table_rows * n_classes, n_table_rows * n_classes),
        "n-grams": (n_tokens * (64 + 2 * (8 + n_classes)), 2 * n_tokens * n_classes),
        "Python": (5 * n_characters, 0),
    }


def min_cycles(stage, n_bytes, n_operations):
    if stage == "tokens":
        return CYCLES_PER_CHARACTER * n_operations
    return max(n_bytes / BYTES_PER_CYCLE, n_operations / OPERATIONS_PER_CYCLE)


def main():
    options = argument_parser(__doc__, ["banking77", "mr"]).parse_args()
    start_table("For each token", "Texts", "Stage", "bytes", "additions", "cycles", "at the least")
    for name in options.only:
        train, test, _ = load_split(name, options.data)
        model = TextClassifier(random_state=0, n_jobs=1).fit(*train)
        n_tokens, work = stage_work(model.model_, test.texts)
        times, hertz = stage_seconds(model, test.texts), clock_rate()
        rows = {
            stage: np.array([*amounts, times[stage] * hertz, min_cycles(stage, *amounts)]) / n_tokens
            for stage, amounts in work.items()
        }
        for stage, figures in (rows | {"**all**": sum(rows.values())}).items():
            print_row(name, stage, *(f"{figure:,.0f}" for figure in figures))
    print(f"\nThe clock ran at {hertz / 1e9:.1f} GHz.")


if __name__ == "__main__":
    main()
