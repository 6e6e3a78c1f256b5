"""The main job on real files. Speed is measured in benchmarks/, never here."""

import json
from pathlib import Path

import pytest

from convlet.data.examples import DataFile
from convlet.data.table import Wanted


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
    ],
)
def test_files_are_read_as_they_are(public_data, name, rows, classes):
    examples = DataFile(public_data / name, Wanted(labelled=True)).examples(keep_empty_texts=True)
    assert (len(examples.texts), len(set(examples.labels))) == (rows, classes)


def test_banking77(convlet, public_data):
    convlet("train", public_data / "banking77/train.csv", "-o", "m")
    assert json.loads(convlet("evaluate", "m", public_data / "banking77/test.csv", "--json")[1])["accuracy"] >= 0.93
    assert Path("m").stat().st_size < 15e6


def test_chinese_sorted_by_label(convlet, public_data):
    convlet("train", public_data / "waimai_10k/waimai_10k.csv", "-o", "m")
    assert json.loads(convlet("info", "m", "--json")[1])["training"]["held_out"]["value"] > 0.88
