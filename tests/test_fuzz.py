"""Seeded mutations for each of our own parsers. `scripts/fuzz` runs many more, with bounds checks in the kernels."""

import contextlib
import copy
import json
import os
import random
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from containers import parquet, tarred, unzipped, workbook, zipped

from convlet import ConvletError, ModelFileError
from convlet.data.read.examples import DataFile
from convlet.data.table import ReadOptions
from convlet.data.write.files import write_rows
from convlet.model import Model, file
from convlet.text import trees
from convlet.text.alphabet import Alphabet
from convlet.text.boundaries import MAX_TOKEN
from convlet.text.keys import key_of
from convlet.text.mentions import from_tags
from convlet.text.tokeniser import tokenise
from convlet.vectors.files import file_entries

SCALE, SEED = int(os.environ.get("CONVLET_FUZZ", "1")), os.environ.get("CONVLET_FUZZ_SEED", "0")
FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.convlet"))
MODELS = {path.stem.removeprefix("format-"): path for path in FIXTURES}
FRAGMENTS = [
    *"aZİßﬁ…Ａ好อ่नम्é\u0301\u200d\ufe0f👍🏽 \n\r\t\0\1\2\3\4\x1c\x1d\x85\ud83d\U0010ffff'\".,;7ﷺ\u1112\u1161\u11abｶﾞ()"
]
FRAGMENTS += [
    "<e1>",
    "</e1>",
    "<e2>",
    "</E2>",
    "(1 ",
    "parcel ",
    "ﷺ" * 50,
    "a" * 45,
    "\u0301" * 45,
    "nan",
    "1e99",
    '""',
]
pytestmark = pytest.mark.filterwarnings("ignore::convlet.ConvletWarning", "ignore::RuntimeWarning")


@pytest.fixture
def trials(request, record_property):
    """Return a function that repeats one seeded generator `count * SCALE` times, and records that number."""

    def generators(count):
        record_property("inputs", count * SCALE)
        return [random.Random(f"{request.node.name} {SEED}")] * (count * SCALE)

    return generators


def mutated(rng, sample):
    is_bytes = isinstance(sample, bytes)
    for _ in range(rng.choice([1, 1, 2, 5, 20])):
        start = rng.randint(0, len(sample))
        end = min(len(sample), start + rng.choice([0, 0, 1, 1, 4, 30, 10**6]))
        new = rng.choice([*rng.choices(FRAGMENTS, k=4), "", chr(rng.randrange(0x110000))])
        if is_bytes:
            new = rng.choice([new.encode(errors="surrogatepass"), rng.randbytes(min(end - start, 8))])
        sample = sample[:start] + rng.choice([new, new, new, sample[start:end] * 2]) + sample[end:]
    return sample


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="only scripts/fuzz turns the bounds checks on")
def test_the_bounds_checks_are_on():
    with pytest.raises(IndexError):
        key_of(np.zeros(2, np.uint32), 0, 3)


@pytest.mark.parametrize("tokens", ["words", "characters", "spaces"])
def test_tokens_lie_in_order_inside_their_text(trials, tokens):
    alphabet = Alphabet.from_unicode().splitting(tokens)
    for rng in trials(1000):
        text = mutated(rng, "Where's my ＰＡＲＣＥＬ? 送餐太慢")
        spans = tokenise(["x", text], alphabet)[1]
        edges = [0, *(edge for _, start, end in spans for edge in (start, end)), len(text)]
        assert edges == sorted(edges)
        assert all(word and 0 < end - start <= MAX_TOKEN for word, start, end in spans)


@pytest.mark.parametrize("name", MODELS)
def test_any_row_gets_finite_scores_or_our_own_error(trials, name):
    model = Model.load(MODELS[name])
    samples = json.loads(MODELS[name].with_suffix(".json").read_bytes())["texts"] + ["(1 (2 a) (3 (4 b) (5 c)))"]
    for rng in trials(200):
        row = rng.choice(samples)
        row = mutated(rng, row) if isinstance(row, str) else [mutated(rng, text) for text in row]
        with contextlib.suppress(ConvletError):
            scores = model.logits([row])
            assert np.isfinite(scores).all()
            if not model.network.recipe.bags:
                assert model.logits([samples[0], row])[1].tolist() == scores[0].tolist()


def test_entity_tags_are_read_or_refused(trials):
    for rng in trials(3000):
        tagged = mutated(rng, "The <e1>fire</e1> was caused by <e2>fuel</e2>.")
        with contextlib.suppress(ValueError):
            mention = from_tags(tagged)
            assert len(mention.text) == len(tagged) - len("<e1></e1><e2></e2>")
            assert all(0 <= edge <= len(mention.text) for edge in (*mention.head, *mention.tail))


def test_trees_are_read_or_refused(trials):
    for rng in trials(3000):
        text = mutated(rng, "(3 (2 a) (3 (3 -LRB-) (2 film)))")
        with contextlib.suppress(ValueError):
            tree = trees.parse(text)
            assert (len(tree.text), len(tree.nodes)) == (len(text), text.count("("))
            assert all(text[start] + text[end - 1] == "()" for _, start, end in tree.nodes)


def test_vector_files_are_read_or_refused(trials, tmp_path):
    binary = b"2 2\n" + b"".join(word + struct.pack("<2f", 0.5, -1) + b"\n" for word in (b"a ", b"b "))
    for rng in trials(1500):
        sample = rng.choice([b"2 2\na 0.1 0.2\nnew york 3 4e-1\n", b"a 0.1 0.2\n. -1 2\n", binary])
        (tmp_path / "v").write_bytes(mutated(rng, sample))
        with contextlib.suppress(ConvletError):
            vectors = [entry.vector() for entry in file_entries(tmp_path / "v")]
            assert len({vector.shape for vector in vectors}) <= 1
            assert np.isfinite(vectors).all()


GRID = [("id", "text", "label"), *((row, f"text {row}", "pn"[row % 2]) for row in range(6))]
DATA_FILES = {
    "a.csv": b'id,text,label\r\n1,"a, ""b""\nc",p\r\n2,d,n\r\n',
    "a.tsv": b"a b\tp\nc d\tn\n",
    "a.txt": b"p a b\nn c d\np e\nn f\n",
    "a.jsonl": b'{"text": "a b", "label": ["p"], "h": {"name": "a", "pos": [0, 1]}, "t": {"name": "b"}}\n',
    "a.json": json.dumps({"columns": GRID[0], "data": GRID[1:]}).encode(),
    "a.xlsx": workbook(A=GRID),
    "a.parquet": parquet(text=["a", "b"], label=["p", "n"]),
    **{f"a.{suffix}": (Path(__file__).parent / f"fixtures/shown.{suffix}").read_bytes() for suffix in ("xls", "ods")},
    "a.zip": zipped({"p/1.txt": "a", "n/1.txt": "b"}),
    "a.tar": tarred({"p/1.txt": "a", "n/1.txt": "b"}, "")[:2560],
}


@pytest.mark.parametrize("name", DATA_FILES)
def test_data_files_are_read_and_written_or_refused(trials, tmp_path, name):
    for rng in trials(100):
        content = mutated(rng, DATA_FILES[name])
        if name in ("a.xlsx", "a.ods") and rng.random() < 0.7:  # Inside the archive, whose checksums stop all else.
            parts = unzipped(DATA_FILES[name])
            part = rng.choice([part for part in parts if re.search(r"content|sheet1|workbook|styles|Strings", part)])
            content = zipped(parts | {part: mutated(rng, parts[part])})
        (tmp_path / name).write_bytes(content)
        with contextlib.suppress(ConvletError):
            examples = DataFile(tmp_path / name, ReadOptions(True)).examples(keep_empty_texts=True)
            assert len(examples.texts) == len(examples.labels) > 0
        with contextlib.suppress(ConvletError):
            data = DataFile(tmp_path / name, ReadOptions(False))
            write_rows(Path(os.devnull), data.table.columns, data.batches(), lambda batch: batch.columns)


def _corrupt_array(rng, arrays):
    name = rng.choice(sorted(arrays))
    array = arrays[name] = arrays[name].copy()
    if rng.random() < 0.25 or not array.size:
        arrays[name] = rng.choice([array[1:], array[:0], array[::-1], np.concatenate([array, array]), array * 0])
        return
    limits = np.finfo(array.dtype) if array.dtype.kind == "f" else np.iinfo(array.dtype)
    for index in rng.choices([*range(min(array.size, 130)), rng.randrange(array.size)], k=rng.choice([1, 30])):
        bits = np.frombuffer(rng.randbytes(array.itemsize), array.dtype)[0]
        array.flat[index] = rng.choice([0, 1, 10, limits.min, limits.max, bits, rng.choice(array.flat)])


def _corrupt_header(rng, header):
    part = header[rng.choice(["recipe", "recipe", "task", "inputs"])]
    values = [None, True, -1, 0, 1, 2, 100, 1000, 0.5, [], [1], [100, 1]]
    values += ["x", "pair", "k-max", "narrow", "spaces", "one"]
    part[rng.choice(sorted(part))] = rng.choice(values)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_with_a_valid_checksum_is_refused_or_runs_inside_its_arrays(trials, tmp_path, name):
    original = file.migrated(*file.read(MODELS[name]))
    texts = json.loads(MODELS[name].with_suffix(".json").read_bytes())["texts"]
    for rng in trials(40):
        header, arrays = copy.deepcopy(original[0]), dict(original[1])
        if rng.random() < 0.3:
            _corrupt_header(rng, header)
        else:
            _corrupt_array(rng, arrays)
        file.write(tmp_path / "m", header, arrays)
        try:
            model = Model.load(tmp_path / "m")
        except ModelFileError:
            continue
        rows = [row + " " + "".join(FRAGMENTS[:12]) + "ﷺ" * 50 if isinstance(row, str) else row for row in texts]
        with contextlib.suppress(ConvletError):
            assert model.logits(rows).shape == (len(rows), len(model.task.classes))
