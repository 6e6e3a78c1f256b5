"""Time every network, task and kind of text through each interface. No setting was chosen on these texts for speed."""

import http.client
import json
import random
from functools import partial

from benchmarks.common.commands import convlet_server, run_convlet
from benchmarks.common.data_sets import load_split, write_csv
from benchmarks.common.options import argument_parser, run_parts
from benchmarks.common.relation_sets import as_tagged_texts, load_relations
from benchmarks.common.tables import print_row, start_table
from benchmarks.common.task_sets import load_with_dev
from benchmarks.common.timing import median_seconds, predict_one_by_one, seconds
from benchmarks.common.typos import with_typos
from convlet import PairClassifier, PairRegressor, RelationClassifier, TextClassifier, load
from convlet.networks import NETWORKS, RELATION_NETWORKS

ROWS, EPOCHS = 3000, 2
COLUMNS = "`predict`", "`transform`", "`explain`", "one row", "HTTP, one", "HTTP, 100", "command"
COLUMNS += "start, s", "`load`, s"


def microseconds_per_row(function, rows, runs=5):
    return f"{1e6 * median_seconds(partial(function, rows), runs) / len(rows):,.1f}"


def time_single_rows(predict, rows):
    return microseconds_per_row(partial(predict_one_by_one, predict), rows[:200], runs=3)


def time_http(model_path, rows):
    """Time one client that waits for each answer: with one text in a request, and then with a hundred."""
    with convlet_server(model_path) as (url, _):
        connection = http.client.HTTPConnection(url.split("/")[2])

        def post(texts):
            connection.request("POST", "/predict", json.dumps({"texts": texts}).encode())
            assert json.loads(connection.getresponse().read())["predictions"]

        return time_single_rows(post, rows), microseconds_per_row(post, rows[:100], runs=21)


def write_inputs(path, rows):
    if isinstance(rows[0], str):
        return write_csv(path, ["text"], ([text] for text in rows))
    return write_csv(path, ["text_1", "text_2"], rows)


def time_command(model_path, rows, n_rows):
    """Return the microseconds that each further row of a CSV file adds, and the seconds for a file of one row."""
    predict = partial(run_convlet, "predict", model_path, "-o", model_path.with_name("out.csv"), "--threads", 1)
    small = write_inputs(model_path.with_name("one.csv"), rows[:1])
    large = write_inputs(model_path.with_name("many.csv"), random.Random(0).choices(rows, k=n_rows))
    start_up = median_seconds(partial(predict, small), 3)
    total = seconds(partial(predict, large))
    return f"{1e6 * (total - start_up) / n_rows:,.1f}", f"{start_up:.2f}"


def time_interfaces(model, rows, folder):
    """Return a cell for each of `COLUMNS`."""
    model.save(path := folder / "model")
    model.set_params(n_jobs=1)
    cells = [microseconds_per_row(model.predict, rows), microseconds_per_row(model.transform, rows)]
    cells += microseconds_per_row(model.explain, rows[:300], runs=1), time_single_rows(model.predict, rows)
    rows_in_two_seconds = int(min(500_000, len(rows) * 2 / seconds(partial(model.predict, rows))))
    loading = f"{median_seconds(partial(load, path), 1):.2f}"
    return *cells, *time_http(path, rows), *time_command(path, rows, rows_in_two_seconds), loading


def networks(options):
    reviews = load_split("cr", options.data)
    cases = {f"`{name}`": (TextClassifier(name), reviews.train, reviews.test.texts) for name in NETWORKS}
    for title, name, estimator in (
        ("several labels", "goemotions", TextClassifier()),
        ("pairs, entailment", "entailment", PairClassifier()),
        ("pairs, relatedness", "relatedness", PairRegressor()),
    ):
        split = load_with_dev(name, options.data)
        cases[title] = estimator, split.train, split.dev.texts[:1000]
    relations = load_relations("semeval2010", options.data).train
    for name in RELATION_NETWORKS:
        cases[f"relations, `{name}`"] = RelationClassifier(name), relations, as_tagged_texts(relations.texts[-1000:])

    start_table("Microseconds for each row, on one thread", "Model", "`fit`, an epoch", *COLUMNS)
    for title, (model, train, test_rows) in cases.items():
        model.set_params(epochs=EPOCHS, random_state=0, n_jobs=1)
        fit_seconds = median_seconds(partial(model.fit, *train.first(ROWS)), 1)
        fit_cell = f"{1e6 * fit_seconds / (EPOCHS * ROWS):,.1f}"
        print_row(title, fit_cell, *time_interfaces(model, test_rows, options.scratch))


def kinds_of_text(options):
    start_table("`auto`: microseconds for each row, on one thread", "Texts", "characters", *COLUMNS, "a million")
    for title, name in ("short", "mpqa"), ("long", "r8"), ("Chinese", "thucnews"), ("mistyped", "cr"):
        split = load_split(name, options.data)
        model = TextClassifier(epochs=EPOCHS, random_state=0).fit(*split.train)
        texts = split.test.texts[:3000]
        if title == "mistyped":
            texts = with_typos(texts)
        cells = time_interfaces(model, texts, options.scratch)
        million = seconds(partial(model.predict, random.Random(0).choices(texts, k=1_000_000)))
        print_row(f"{title} ({name})", f"{sum(map(len, texts)) / len(texts):.0f}", *cells, f"{million:.1f}")


def main():
    parts = {"networks": networks, "kinds": kinds_of_text}
    run_parts(parts, argument_parser(__doc__, parts).parse_args())


if __name__ == "__main__":
    main()
