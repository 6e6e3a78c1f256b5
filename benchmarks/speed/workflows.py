"""Time the commands that work on unlabelled texts, in Python and on the command line, on small and large inputs."""

import json
import random
from functools import partial

import pandas as pd

from benchmarks.common.commands import run_convlet
from benchmarks.common.data_sets import load_split
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.relation_sets import load_relations
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.timing import median_seconds
from convlet import RelationClassifier, TextClassifier

SIZES = 100, 200_000
RUNS = 3


def print_job(name, in_python, command):
    """`in_python(size)` does the job, and `command(size)` returns its arguments. Either may be None."""
    jobs = [in_python and partial(in_python, size) for size in SIZES]
    jobs += [command and partial(run_convlet, *command(size), "--threads", 1) for size in SIZES]
    print_row(name, *(f"{median_seconds(job, RUNS):.3g}" if job else "" for job in jobs))


def texts(options):
    folder, (train, test, _) = options.scratch, load_split("hwu64", options.data)
    model = TextClassifier(random_state=0).fit(*train).set_params(n_jobs=1)
    model.save(new := folder / "new")
    TextClassifier(random_state=0).fit(*train.first(len(train.texts) // 2)).save(old := folder / "old")
    inboxes, chance = {}, random.Random(0)
    for size in SIZES:  # A number makes each text different.
        rows = [(f"{text} {number}", label) for number, (text, label) in enumerate(chance.choices(test.rows, k=size))]
        frame = pd.DataFrame(rows, columns=["text", "label"])
        frame.to_csv(folder / f"labelled {size}.csv", index=False)
        frame["text"].to_csv(folder / f"{size}.csv", index=False)
        inboxes[size] = frame["text"].tolist()

    def command(name, *arguments):
        return lambda size: (name, new, folder / f"{size}.csv", *arguments)

    print_job("`predict`", lambda size: model.predict(inboxes[size]), command("predict"))
    abstaining = command("predict", "--precision", 0.95)
    print_job("with a precision", lambda size: model.predict(inboxes[size], precision=0.95), abstaining)
    print_job("`suggest`", lambda size: model.suggest(inboxes[size]), command("suggest", "-o", "/dev/stdout"))
    print_job("`drift`", None, command("drift"))
    print_job("`evaluate`", None, lambda size: ("evaluate", new, folder / f"labelled {size}.csv"))
    print_job("`compare`", None, lambda size: ("compare", old, new, folder / f"labelled {size}.csv"))


def relations(options):
    folder, (train, test, _) = options.scratch, load_relations("semeval2010", options.data)
    model = RelationClassifier(random_state=0, epochs=2).fit(*train).set_params(n_jobs=1)
    model.save(path := folder / "model")
    mentions = {size: random.Random(0).choices(test.texts, k=size) for size in SIZES}
    sentences = {size: [mention.text for mention in mentions[size]] for size in SIZES}
    spans = {size: [[mention.head, mention.tail] for mention in mentions[size]] for size in SIZES}
    for size in SIZES:
        named = ([[each.text[start:end], start, end] for start, end in each[1:3]] for each in mentions[size])
        frame = pd.DataFrame({"text": sentences[size], "entities": map(json.dumps, named)})
        frame.to_csv(folder / f"{size}.csv", index=False)
    print_job("`predict` for relations", lambda size: model.predict(mentions[size]), None)
    print_job(
        "`extract`, one pair in a row",
        lambda size: model.extract(sentences[size], spans[size]),
        lambda size: ("extract", path, folder / f"{size}.csv"),
    )


def main():
    parts = {"texts": texts, "relations": relations}
    options = argument_parser(__doc__, parts).parse_args()
    columns = (f"{interface}, {size:,} rows" for interface in ("Python", "command") for size in SIZES)
    start_table("Seconds on one thread", "Job", *columns)
    run_parts(parts, options)


if __name__ == "__main__":
    main()
