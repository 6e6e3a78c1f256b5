"""Time `auto`'s prediction beside the fastest peers."""

import statistics
from contextlib import ExitStack

from benchmarks.common.options import argument_parser
from benchmarks.common.prediction_sets import ENGLISH_SETS, PREDICTION_SETS
from benchmarks.common.tables import percent, print_row, start_table
from benchmarks.peers.libraries import (
    ENGLISH_VECTORS,
    OTHER_VECTORS,
    REQUIREMENTS,
    Library,
    convlet_model,
    fasttext_model,
    label_lists,
    model2vec_model,
    parse_with_library_options,
    take_turns,
)

ROUNDS = 25


def compare(name, libraries, options):
    split = PREDICTION_SETS[name](options.data)
    source = ENGLISH_VECTORS if name in ENGLISH_SETS else OTHER_VECTORS
    setting, fasttext_path = fasttext_model(libraries["fastertext"], name, split, options.work)
    dtype, model2vec_path = model2vec_model(libraries["model2vec"], name, split, options.work, source)
    paths = {"convlet": convlet_model(libraries["convlet"], name, split, options), "model2vec": model2vec_path}
    scores = {key: library.score(split.test, paths.get(key, fasttext_path)) for key, library in libraries.items()}
    rounds, seconds = take_turns(libraries, ROUNDS)
    fastest = min(REQUIREMENTS, key=seconds.get)
    print_row(
        name,
        len({label for labels in label_lists(split.train) for label in labels}),
        f"{statistics.fmean(map(len, split.test.texts)):,.0f}",
        *(f"{len(split.test.texts) / seconds[key] / 1000:,.0f}" for key in libraries),
        f"{statistics.median(times[fastest] / times['convlet'] for times in rounds):.2f}x",
        *(percent(scores[key]) for key in ("convlet", "model2vec", "fastertext")),
        f"{dtype}; dim {setting['dim']}, {setting['wordNgrams']}-grams" + ", hs" * ("loss" in setting),
    )


def main():
    options = parse_with_library_options(argument_parser(__doc__, PREDICTION_SETS))
    with ExitStack() as stack:
        libraries = {name: stack.enter_context(Library(name, options)) for name in ("convlet", *REQUIREMENTS)}
        scores = "convlet, %", "model2vec, %", "fastText, %"
        columns = "Texts", "classes", "characters", *libraries, "lead", *scores, "the peers' settings"
        start_table(f"Thousands of texts a second, threads: {options.threads}", *columns)
        for name in options.only:
            compare(name, libraries, options)


if __name__ == "__main__":
    main()
