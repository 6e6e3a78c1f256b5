"""The public data sets are read, trained on and scored. Speed is measured in benchmarks/, never here."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import SMALL

from convlet import TextClassifier
from convlet.data.read.examples import DataFile
from convlet.data.table import ReadOptions
from convlet.networks import NETWORKS
from convlet.vectors.files import file_entries


@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("banking77/train.csv", 10_003, 77),
        ("waimai_10k/waimai_10k.csv", 11_987, 2),
        ("chnsenticorp_htl/ChnSentiCorp_htl_all.csv.gz", 7766, 2),
        ("ag_news/test.csv.gz", 7600, 4),
        ("cr/custrev.all", 3775, 2),
        ("mpqa/mpqa.all", 10_606, 2),
        ("mr/rt-polarity.all.gz", 10_662, 2),
        ("subj/subj.all.gz", 10_000, 2),
        ("r8/train.txt.gz", 5485, 8),
        ("sst1/stsa.fine.train", 8544, 5),
        ("sst2/glue_train.tsv.gz", 67_349, 2),
        ("thucnews/train_part.txt.gz", 33_590, 10),
        ("trec/train_5500.label", 5452, 50),
        ("trec/TREC_10.label", 500, 42),
        ("trec/TREC.train.all", 5452, 6),
        ("sst2/stsa.binary.train", 6920, 2),
        ("bbc/bbc.tar.gz", 2225, 5),
        ("bbc", 2225, 5),
        ("mr", 10_662, 2),
        ("ag_news", 7600, 4),
        ("banking77", 10_003, 77),
        ("chnsenticorp_htl", 7766, 2),
        ("cr", 3775, 2),
        ("mpqa", 10_606, 2),
        ("r8", 5485, 8),
        ("sst1", 8544, 5),
        ("subj", 10_000, 2),
        ("thucnews", 33_590, 10),
        ("waimai_10k", 11_987, 2),
    ],
)
def test_files_are_read_as_they_are(public_data, name, rows, classes):
    examples = DataFile(public_data / name, ReadOptions(labelled=True)).examples(keep_empty_texts=True)
    assert (len(examples.texts), len(set(examples.labels))) == (rows, classes)


@pytest.mark.parametrize(
    ("name", "label", "rows", "labels", "pairs"),
    [
        ("goemotions/dev.tsv", [], 5426, 28, False),
        ("goemotions", [], 43_410, 28, False),
        ("sst_trees", [], 8544, 5, False),
        ("mrpc", [], 4076, 2, True),
        ("sick", ["entailment_judgment"], 4500, 3, True),
        ("sst_trees/train.txt.gz", [], 8544, 5, False),
        ("mrpc/msr_paraphrase_train.txt.gz", [], 4076, 2, True),
        ("sick/SICK_test_annotated.txt", ["entailment_judgment"], 4927, 3, True),
    ],
)
def test_lists_trees_and_pairs_are_read_as_they_are(public_data, name, label, rows, labels, pairs):
    file = DataFile(public_data / name, ReadOptions(labelled=True, labels=label))
    row_labels = file.examples(keep_empty_texts=True).labels
    assert (len(row_labels), len(set(np.hstack(row_labels))), file.has_pairs) == (rows, labels, pairs)


@pytest.mark.filterwarnings("ignore:The header of")
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("test_glove.txt", (76, 50)),
        ("word2vec_pre_kv_c", (1750, 10)),
        ("EN.1-10.cbow1_wind5_hs0_neg10_size300_smpl1e-05.txt", (20, 300)),
        ("GoogleNews-vectors-negative300_sample.txt", (99, 300)),
        ("lee_fasttext.vec", (1762, 10)),
        ("crime-and-punishment.vec", (291, 5)),
        ("euclidean_vectors.bin", (2747, 10)),
    ],
)
def test_vector_files_are_read_as_they_are(public_data, name, shape):
    assert np.stack([entry.vector() for entry in file_entries(public_data / "word_vectors" / name)]).shape == shape


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_learns_from_3000_questions_with_its_defaults(public_data, name):
    file = DataFile(public_data / "trec/TREC.train.all", ReadOptions(labelled=True))
    questions = file.examples(keep_empty_texts=True)
    model = TextClassifier(name, random_state=0).fit(questions.texts[:3000], questions.labels[:3000])
    assert model.score(questions.texts[3000:], questions.labels[3000:]) > 0.75


# Where a folder has two readings, the message names the choices, and these are among them.
CHOICES = {
    "gids": (["dev.tsv"], "test.tsv.gz"),
    "github_issues": (["", "--text", "body"], ""),
    "semeval2010": ([""], "TEST_FILE_FULL.TXT"),
    "sick": (["", "--label", "entailment_judgment"], ""),
    "sst2": (["stsa.binary.train"], ""),
    "trec": (["TREC.train.all"], "TREC.test.all"),
    "opennre_people_text": ([""], "val_small.jsonl"),
}
FOLDERS = (
    "ag_news banking77 bbc chnsenticorp_htl cr deepke_sample goemotions hwu64 mpqa mr mrpc nyt10_subset "
    "opennre_people_relation opennre_semeval r8 sanwen sib200 sst1 sst_trees subj thucnews waimai_10k"
)


@pytest.mark.parametrize("name", [*FOLDERS.split(), *CHOICES])
def test_train_evaluate_and_predict_run_on_every_folder(convlet, public_data, name):
    (train, *options), test = CHOICES.get(name, ([""], ""))
    train, test = public_data / name / train, public_data / name / test
    status, _, messages = convlet("train", train, *options, "-o", "m", *SMALL, "--set", "epochs=1")
    assert status == 0, messages
    status, out, messages = convlet("evaluate", "m", test, "--json")
    assert status == 0, messages
    figures = json.loads(out)
    assert sum(figures["unseen_labels"].values()) < figures["rows"] / 20
    assert convlet("predict", "m", test, "-o", "out.jsonl")[0] == 0
    assert figures["rows"] <= Path("out.jsonl").read_bytes().count(b"\n") <= 1.01 * figures["rows"]


def test_a_small_model_reaches_93_percent_on_banking77(convlet, public_data):
    convlet("train", public_data / "banking77/train.csv", "-o", "m")
    assert json.loads(convlet("evaluate", "m", public_data / "banking77/test.csv", "--json")[1])["accuracy"] >= 0.93
    assert Path("m").stat().st_size < 15e6


def test_chinese_rows_that_are_sorted_by_label_are_learnt(convlet, public_data):
    convlet("train", public_data / "waimai_10k/waimai_10k.csv", "-o", "m")
    assert json.loads(convlet("info", "m", "--json")[1])["training"]["held_out"]["value"] > 0.88
