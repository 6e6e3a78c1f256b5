"""Every network, task and kind of text, through each interface. No setting was chosen on these texts for speed."""

import csv
import http.client
import json
import random
import string
import tempfile
from functools import partial
from pathlib import Path

from commands import convlet
from data_sets import load
from relation_sets import load_relations
from report import arguments, print_row, start_table
from serving import started
from task_sets import load_parts
from timing import median_of, seconds

from convlet import PairClassifier, PairRegressor, RelationClassifier, TextClassifier
from convlet import load as load_model
from convlet.networks import NETWORKS, RELATION_NETWORKS

ROWS, EPOCHS = 3000, 2


def microseconds(job, rows, runs=5):
    return f"{1e6 * median_of(job, runs) / rows:,.1f}"


def one_by_one(predict, rows):
    return microseconds(lambda: [predict([row]) for row in rows[:200]], len(rows[:200]), 3)


def over_http(path, rows):
    """One client that waits for each answer: one text, and then a hundred at a time."""
    with started("-m", "convlet", "serve", path, "--port", 0) as (url, _):
        connection = http.client.HTTPConnection(url.split("/")[2])

        def post(texts):
            connection.request("POST", "/predict", json.dumps({"texts": texts}).encode())
            assert json.loads(connection.getresponse().read())["predictions"]

        return one_by_one(post, rows), microseconds(partial(post, rows[:100]), len(rows[:100]), 21)


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(["text"] if isinstance(rows[0], str) else ["text_1", "text_2"])
        csv.writer(file).writerows([row] if isinstance(row, str) else row for row in rows)
    return path


def by_command(path, rows, count):
    """Seconds for one row, and what each further row of a CSV file adds."""
    run = partial(convlet, "predict", path, "-o", path.with_name("out.csv"), "--threads", 1)
    one = median_of(partial(run, write(path.with_name("one.csv"), rows[:1])), 3)
    many = seconds(partial(run, write(path.with_name("many.csv"), random.Random(0).choices(rows, k=count))))
    return f"{one:.2f}", f"{1e6 * (many - one) / count:,.1f}"


def measured(model, path, rows):
    model.save(path)
    model.set_params(n_jobs=1)
    own = [microseconds(partial(method, rows), len(rows)) for method in (model.predict, model.transform)]
    own += [microseconds(partial(model.explain, rows[:300]), len(rows[:300]), 1), one_by_one(model.predict, rows)]
    count = int(min(500_000, len(rows) * 2 / seconds(partial(model.predict, rows))))
    loading = f"{median_of(partial(load_model, path), 1):.2f}"
    return [*own, *over_http(path, rows), *reversed(by_command(path, rows, count)), loading]


COLUMNS = (
    "`predict`",
    "`transform`",
    "`explain`",
    "one row",
    "HTTP, one",
    "HTTP, 100",
    "command",
    "start, s",
    "`load`, s",
)


def tagged(mentions):
    return [f"{t[:a]}<e1>{t[a:b]}</e1>{t[b:c]}<e2>{t[c:d]}</e2>{t[d:]}" for t, (a, b), (c, d), _ in mentions]


def networks(data, path):
    reviews, (mentions, relations) = load("cr", data), load_relations("semeval2010", data, dev=False)[0]
    texts = reviews.train_texts, reviews.train_labels, reviews.test_texts
    jobs = {f"`{name}`": (TextClassifier(name), *texts) for name in NETWORKS}
    for name, estimator in (
        ("goemotions", TextClassifier),
        ("entailment", PairClassifier),
        ("relatedness", PairRegressor),
    ):
        train, dev, _ = load_parts(name, data)
        jobs["several labels" if name == "goemotions" else f"pairs, {name}"] = estimator(), *train, dev[0][:1000]
    for name in RELATION_NETWORKS:
        jobs[f"relations, `{name}`"] = RelationClassifier(name), mentions, relations, tagged(mentions[-1000:])
    start_table("Microseconds for each row, on one thread", "Model", "`fit`, an epoch", *COLUMNS)
    for name, (model, rows, labels, others) in jobs.items():
        model.set_params(epochs=EPOCHS, random_state=0, n_jobs=1)
        learning = microseconds(partial(model.fit, rows[:ROWS], labels[:ROWS]), EPOCHS * ROWS, 1)
        print_row(name, learning, *measured(model, path, others))


def mistyped(texts):
    """A letter of every other word is changed."""
    chance = random.Random(0)

    def slip(word):
        place = chance.randrange(len(word))
        return word[:place] + chance.choice(string.ascii_lowercase) + word[place + 1 :]

    return [" ".join(slip(word) if chance.random() < 0.5 else word for word in text.split()) for text in texts]


def kinds(data, path):
    start_table("`auto`: microseconds for each row, on one thread", "Texts", "characters", *COLUMNS, "a million")
    for title, name in ("short", "mpqa"), ("long", "r8"), ("Chinese", "thucnews"), ("mistyped", "cr"):
        rows = load(name, data)
        model = TextClassifier(epochs=EPOCHS, random_state=0).fit(rows.train_texts, rows.train_labels)
        texts = (mistyped if title == "mistyped" else list)(rows.test_texts[:3000])
        cells, million = measured(model, path, texts), random.Random(0).choices(texts, k=1_000_000)
        length = f"{sum(map(len, texts)) / len(texts):.0f}"
        print_row(f"{title} ({name})", length, *cells, f"{seconds(partial(model.predict, million)):.1f}")


def main():
    parts = {"networks": networks, "kinds": kinds}
    options = arguments(__doc__, list(parts)).parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options.data, Path(folder) / "model")


if __name__ == "__main__":
    main()
