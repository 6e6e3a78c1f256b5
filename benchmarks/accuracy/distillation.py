"""Measure the test accuracy of `auto` with a teacher and without."""

import logging
import re

from benchmarks.common.data_sets import load_split, read_lines
from benchmarks.common.options import argument_parser
from benchmarks.common.tables import percent, print_row, start_table
from benchmarks.common.task_sets import load_with_dev
from convlet import TextClassifier

TEACHERS = {
    "banking77": "sentence-transformers/all-MiniLM-L6-v2",
    "trec": "distilbert/distilbert-base-uncased",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "mr": "FacebookAI/roberta-base",
}
LABELLED_ROWS = 1000


def six_grams(text):
    words = re.findall(r"[a-z]+", text.lower())
    return {tuple(words[start : start + 6]) for start in range(max(1, len(words) - 5))}


def reviews_unlike(texts, data):
    """Return the subjective sentences of Subj that share no six words in a row with any of the texts."""
    reviews = [text for text, label in read_lines(data / "subj/subj.all.gz", encoding="latin-1") if label == "0"]
    taken = set().union(*map(six_grams, texts))
    return [review for review in reviews if taken.isdisjoint(six_grams(review))]


def load_with_unlabelled(name, data):
    """Return a split, and unlabelled texts that are not among its test rows."""
    if name == "sst2":
        sentences = load_with_dev("sst2 sentences", data)
        return load_with_dev(name, data), reviews_unlike(sentences.dev.texts + sentences.test.texts, data)
    split = load_split(name, data)
    if name == "banking77":
        test_texts = {text.lower().strip() for text in split.test.texts}
        unlabelled = [text for text in split.train.texts if text.lower().strip() not in test_texts]
        return split.sample(LABELLED_ROWS), unlabelled
    return split, [] if name == "trec" else reviews_unlike(split.test.texts, data)


def main():
    parser = argument_parser(__doc__, TEACHERS)
    parser.add_argument("--threads", type=int, help="by default all cores")
    parser.add_argument("--copies", type=int, help="how many altered copies the teacher labels. Default: convlet's")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("convlet").setLevel(logging.INFO)
    start_table("Accuracy, %", "Set", "Teacher", "held out: teacher", "student", "baseline", "test: kept", "baseline")
    for name in options.only:
        (train, test, dev), unlabelled = load_with_unlabelled(name, options.data)
        baseline = TextClassifier(random_state=0, n_jobs=options.threads).fit(*train, dev=dev)
        student = TextClassifier(teacher=TEACHERS[name], copies=options.copies, random_state=0, n_jobs=options.threads)
        student.fit(*train, dev=dev, unlabelled=unlabelled)
        record = student.model_.record.distillation
        scores = [record[role]["value"] for role in ("teacher", "student", "untaught")]
        scores += student.score(*test), baseline.score(*test)
        print_row(name, f"`{record['name']}`", *map(percent, scores))


if __name__ == "__main__":
    main()
