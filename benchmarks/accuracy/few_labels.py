"""Measure `auto` with few labels, in many languages and on mistyped text, beside an SVM and sentence transformers."""

from functools import cache, partial
from statistics import fmean

from threadpoolctl import threadpool_limits

from benchmarks.common.data_sets import SENTENCE_SETS, load_sib200, load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.tables import percent, print_row, start_table
from benchmarks.common.timing import timed, warm_seconds
from benchmarks.common.typos import with_typos
from benchmarks.peers.sentence_encoders import ENGLISH, MULTILINGUAL, FrozenEncoder, SetFit
from benchmarks.peers.svm import fit_svm
from convlet import TextClassifier

LANGUAGES = {
    "eng_Latn": "en", "zho_Hans": "zh", "jpn_Jpan": "ja", "tha_Thai": "th", "deu_Latn": "de",
    "rus_Cyrl": "ru", "tur_Latn": "tr", "arb_Arab": "ar", "hin_Deva": "hi",
}  # fmt: skip
OTHER_LANGUAGES = "zho_Hant", "kor_Hang", "pol_Latn", "swh_Latn", "amh_Ethi"
# Each has its transformer, and a way to draw its training rows from a seed.
FEW_SHOT_SETS = {
    "sst2, 500 rows": (ENGLISH, lambda split, seed: split.sample(500, seed)),
    "banking77, 10 a class": (ENGLISH, lambda split, seed: split.sample_by_class(10, seed)),
    "hwu64, 5 a class": (ENGLISH, lambda split, seed: split.sample_by_class(5, seed)),
    "thucnews, 500 rows": (MULTILINGUAL, lambda split, seed: split.sample(500, seed)),
}
TIMED_TEXTS = 500


def auto(seed, texts, labels, **settings):
    return TextClassifier(random_state=seed, n_jobs=1, **settings).fit(texts, labels)


def accuracy(model, examples):
    return examples.accuracy(model.predict(examples.texts))


def print_with_mean(title, rows):
    """Print each row of accuracies as it comes, and then their means."""
    results = []
    for name, *scores in rows:
        print_row(name, *map(percent, scores))
        results.append(scores)
    print_row(f"**{title}**", *(percent(fmean(column)) for column in zip(*results, strict=True)))


def languages(options):
    split_of = partial(load_sib200, data=options.data, dev=options.dev)
    transformer = cache(lambda language: FrozenEncoder(MULTILINGUAL, *split_of(language).train))

    def own(language):
        train, test, _ = split_of(language)
        ours = fmean(accuracy(auto(seed, *train), test) for seed in range(options.seeds))
        peers = (fit_svm(*train), transformer(language)) if options.peers else ()
        return language, ours, *(accuracy(peer, test) for peer in peers)

    start_table("SIB-200, %", "Language", "convlet", *["SVM", "transformer"] * options.peers)
    print_with_mean("mean of these nine", map(own, LANGUAGES))
    print_with_mean("mean of these five", map(own, OTHER_LANGUAGES))

    english = split_of("eng_Latn").train
    models = [auto(seed, *english, languages=list(LANGUAGES.values())) for seed in range(options.seeds)]

    def from_english(language):
        test = split_of(language).test
        peers = [accuracy(transformer("eng_Latn"), test)] if options.peers else []
        return language, fmean(accuracy(model, test) for model in models), *peers

    start_table("SIB-200, trained on English, %", "Language", "convlet", *["transformer"] * options.peers)
    print_with_mean("mean", map(from_english, list(LANGUAGES)[1:]))


def few_shot(options):
    start_table("Few labels, on one thread", "Set", "Method", "%", "first sample, %", "fit, s", "texts a second")
    for name, (transformer, sample) in FEW_SHOT_SETS.items():
        split = load_split(name.partition(",")[0], options.data, options.dev)
        methods = {"convlet": auto}
        if options.peers:
            methods["SVM"] = lambda _, *rows: fit_svm(*rows)
            methods["transformer"] = lambda _, *rows, name=transformer: FrozenEncoder(name, *rows)
            methods["SetFit"] = lambda _, *rows, name=transformer: SetFit(name, *rows)
        for method, fit in methods.items():
            seeds = range(options.seeds if method in ("convlet", "SVM") else 1)  # The others take minutes each.
            runs = [timed(partial(fit, seed, *sample(split, seed).train)) for seed in seeds]
            scores = [accuracy(model, split.test) for model, _ in runs]
            rate = TIMED_TEXTS / warm_seconds(partial(runs[0][0].predict, split.test.texts[:TIMED_TEXTS]))
            mean = percent(fmean(scores)) if len(seeds) == options.seeds else ""
            print_row(name, method, mean, percent(scores[0]), f"{runs[-1][1]:.1f}", f"{rate:,.0f}")


def typos(options):
    def scores(name):
        train, test, _ = load_split(name, options.data, options.dev)
        mistyped = test._replace(texts=with_typos(test.texts))
        models = [auto(seed, *train) for seed in range(options.seeds)]
        return name, *(fmean(accuracy(model, rows) for model in models) for rows in (test, mistyped))

    start_table("With a typo in one test word of five, %", "Set", "clean", "mistyped")
    print_with_mean("mean", map(scores, SENTENCE_SETS))


PARTS = {"languages": languages, "few_shot": few_shot, "typos": typos}


def main():
    parser = argument_parser(__doc__, PARTS, seeds=3, dev=True)
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="run only convlet")
    options = parser.parse_args()
    if options.peers:
        import torch

        torch.set_num_threads(1)
    with threadpool_limits(1):
        run_parts(PARTS, options)


if __name__ == "__main__":
    main()
