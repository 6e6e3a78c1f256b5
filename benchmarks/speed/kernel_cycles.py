"""Measure where `auto`'s prediction spends its cycles, beside the least that this processor would allow."""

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
from convlet.kernels.simd import NARROW
from convlet.text.reader import Reader

# In a cycle a core does two multiplications or conversions, and two additions or maxima, on whole registers. It also
# fetches half a cache line from its level 2 cache, and does one scalar multiplication.
REGISTER_BYTES, FETCHED_BYTES = 4 * NARROW, 32
STAGE_OF_KERNEL = {
    "_scan": "tokens",
    "_look_up_all": "unseen words",
    "_weigh": "unseen words",
    "conv_max": "filters",
    "linear": "output layer",
    "linear_int16": "output layer",
    "average": "mean vector",
    "find_terms": "n-gram lookups",
    "add_dense": "n-gram sums",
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
    reader.tokens.scan, reader._splitting = with_timer(reader.tokens.scan), list(map(with_timer, reader._splitting))
    for _ in range(99):
        elapsed.clear()
        total = seconds(lambda: model.predict(texts))
        runs.append({**elapsed, "Python": total - elapsed.total()})
    return {stage: statistics.median(run[stage] for run in runs) for stage in [*STAGE_OF_KERNEL.values(), "Python"]}


def min_cycles(model, texts):
    """Return the number of tokens, and each stage's least cycles: for its arithmetic or its fetches."""
    reader = Reader(model.vocabulary, model.network.layout, len(texts), sum(map(len, texts)), extended=True)
    reader.read(reader.tokens.load(texts))
    recipe, n_classes, tokens = model.network.recipe, len(model.task.classes), reader.tokens
    n_tokens, n_characters = tokens.offsets[-1], tokens.text_starts[-1]
    n_letters = tokens.letter_offsets[np.sum(tokens.ids[:n_tokens] < 0)]
    bucket, row = 64 / FETCHED_BYTES, recipe.maps * sum(recipe.widths)
    class_registers = -(-4 * n_classes // REGISTER_BYTES)
    weight_bytes = (2 if "output" in model.weights.step_sizes else 4) * recipe.maps * len(recipe.widths) * n_classes
    return n_tokens, {
        "tokens": n_characters + bucket * n_tokens,
        "unseen words": bucket * n_letters,
        "filters": n_tokens * max(row / FETCHED_BYTES, row / REGISTER_BYTES),
        "output layer": len(texts) * weight_bytes / REGISTER_BYTES / 2,
        "mean vector": n_tokens * max(4 * n_classes / FETCHED_BYTES, class_registers / 2),
        "n-gram lookups": bucket * (n_tokens + 3 * n_letters),
        "n-gram sums": n_tokens * 1.5 * class_registers,  # A word, and a bigram for about every other one.
        "Python": 4 * n_characters / REGISTER_BYTES,
    }


def main():
    options = argument_parser(__doc__, ["sst2", "banking77"]).parse_args()
    columns = []
    for name in options.only:
        train, test, _ = load_split(name, options.data)
        model = TextClassifier(random_state=0).fit(*train).set_params(n_jobs=1)
        n_tokens, least = min_cycles(model.model_, test.texts)
        times, hertz = stage_seconds(model, test.texts), clock_rate()
        columns.append(np.transpose([[times[stage] * hertz, cycles] for stage, cycles in least.items()]) / n_tokens)
    start_table("Cycles for each token", "Stage", *(part for name in options.only for part in (name, "at the least")))
    table = np.vstack(columns).T
    for stage, figures in zip([*least, "**all**"], [*table, table.sum(axis=0)], strict=True):
        print_row(stage, *(f"{figure:.0f}" for figure in figures))
    print(f"\nThe clock ran at {hertz / 1e9:.1f} GHz.")


if __name__ == "__main__":
    main()
