"""Test accuracy of `auto` with a teacher and without."""

import logging
import re

from data_sets import load, read_lines
from report import arguments, print_row, start_table
from task_sets import load_parts

from convlet import TextClassifier

TEACHERS = {
    "banking77": "sentence-transformers/all-MiniLM-L6-v2",
    "trec": "distilbert/distilbert-base-uncased",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "mr": "FacebookAI/roberta-base",
}
LABELLED_ROWS = 1000


def _runs(text):
    words = re.findall(r"[a-z]+", text.lower())
    return {tuple(words[start : start + 6]) for start in range(max(1, len(words) - 5))}


def without(texts, others):
    """The texts that share no run of six words with any of the others."""
    taken = set().union(*map(_runs, others))
    return [text for text in texts if taken.isdisjoint(_runs(text))]


def rows_of(name, data):
    """Training rows, dev rows or None, test rows, and unlabelled texts."""
    reviews = [text for text, label in read_lines(data / "subj/subj.all.gz", " ", "latin-1") if label == "0"]
    if name == "sst2":
        (train, dev, test), sentences = load_parts(name, data), load_parts("sst2 sentences", data)
        return train, dev, test, without(reviews, sentences.dev[0] + sentences.test[0])
    whole = load(name, data)
    split, test = whole.sample(LABELLED_ROWS) if name == "banking77" else whole, (whole.test_texts, whole.test_labels)
    held = {text.lower().strip() for text in test[0]}
    more = {"banking77": [text for text in whole.train_texts if text.lower().strip() not in held], "trec": []}
    return (
        (split.train_texts, split.train_labels),
        None,
        test,
        more[name] if name in more else without(reviews, test[0]),
    )


def main():
    parser = arguments(__doc__, list(TEACHERS))
    parser.add_argument("--threads", type=int, help="by default all cores")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("convlet").setLevel(logging.INFO)
    start_table("Accuracy, %", "Set", "Teacher", "held out: teacher", "student", "untaught", "test: kept", "untaught")
    for name in options.only:
        train, dev, test, unlabelled = rows_of(name, options.data)
        plain = TextClassifier(random_state=0, n_jobs=options.threads).fit(*train, dev=dev)
        taught = TextClassifier(teacher=TEACHERS[name], random_state=0, n_jobs=options.threads)
        record = taught.fit(*train, dev=dev, unlabelled=unlabelled).model_.header["training"]["teaching"]
        scores = [record[who]["value"] for who in ("teacher", "student", "untaught")]
        scores += [model.score(*test) for model in (taught, plain)]
        print_row(name, f"`{record['name']}`", *(f"{100 * score:.1f}" for score in scores))


if __name__ == "__main__":
    main()
