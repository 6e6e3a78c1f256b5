import json
import os
import pickle
import random
from contextlib import suppress
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest
from conftest import quick, reviews, tickets
from safetensors.numpy import save_file

from convlet import ModelFileError, SettingError, load
from convlet.model import Model, file

FIXTURES = Path(__file__).parent / "fixtures"
KEPT_MODELS = sorted(FIXTURES.glob("*.convlet"))


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "m.convlet"
    path.write_bytes((FIXTURES / "format-2-auto.convlet").read_bytes())
    return path


def test_every_format_version_has_a_fixture():
    assert {file.read(path)[0] for path in KEPT_MODELS} == set(range(1, file.FORMAT_VERSION + 1))


@pytest.mark.parametrize("path", KEPT_MODELS, ids=lambda path: path.stem)
def test_every_kept_model_still_gives_its_answers_and_saves_again(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    load(path).save(tmp_path / "m")
    for model in load(path).model_, load(tmp_path / "m").model_:
        assert model.task.classes.tolist() == expected["classes"]
        np.testing.assert_allclose(model.probabilities(expected["texts"]), expected["probabilities"], atol=1e-4)
    if "answers" in expected:
        np.testing.assert_allclose(load(path).predict(expected["texts"]), expected["answers"], rtol=1e-3)
    if "typicality" in expected:
        model = load(tmp_path / "m")
        np.testing.assert_allclose(model.score_samples(expected["texts"]), expected["typicality"], atol=1e-3)
        assert model.predict(expected["texts"], precision=0.6).tolist() == expected["at_precision_0.6"]


@pytest.mark.parametrize("name", ["1", "3-auto"])
def test_an_earlier_format_abstains_as_it_did_even_when_saved_again(name, tmp_path):
    load(FIXTURES / f"format-{name}.convlet").save(tmp_path / "m")
    stored, texts = file.migrated(*file.read(FIXTURES / f"format-{name}.convlet"))[0]["calibration"], tickets("test")[0]
    reached = [threshold for threshold, estimate in stored if estimate >= 0.8]
    threshold, model = (
        max(min(reached) if reached else max([0.8, *(name for name, _ in stored)]), 0.4375),
        load(tmp_path / "m"),
    )
    expected = np.where(model.predict_proba(texts).max(axis=1) >= threshold, model.predict(texts), None)
    assert model.predict(texts, precision=0.8).tolist() == expected.tolist()
    assert len(set(expected)) > 2


def test_format_1s_one_threshold_becomes_every_labels():
    _, header, arrays = file.read(FIXTURES / "format-1.convlet")
    header["task"] |= {"name": "multi-label", "as_matrix": False, "threshold": -0.5}
    assert Model.from_stored(*file.migrated(1, header, arrays)).task.thresholds.tolist() == [-0.5] * 4


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "damaged: it is empty"),
        (lambda data: data[:-1], "damaged: it is cut short"),
        (lambda data: data[:100], "damaged: it is cut short"),
        (lambda data: data + b"\0", "damaged"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "damaged: its contents do not match"),
        (lambda data: data.replace(b"billing", b"milling"), "damaged: its contents do not match"),
        (lambda data: data.replace(b'format\\": 2', b'format\\": 9'), "newer convlet: it has format 9"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (lambda data: pickle.dumps({"weights": [1]}), "not a convlet model"),
        (lambda data: b"text,label\ngood,pos\n", "not a convlet model"),
    ],
)
def test_a_bad_file_gets_an_error_that_says_which(saved, spoil, message):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(ModelFileError, match=message):
        load(saved)


def test_other_things_that_are_not_models(tmp_path):
    save_file({"weight": np.ones(3)}, tmp_path / "other.safetensors")
    for name, message in ("other.safetensors", "not a convlet model"), (".", "is a folder"), ("gone", "No such file"):
        with pytest.raises(ModelFileError, match=message):
            load(tmp_path / name)


def test_the_order_of_the_keys_in_safetensors_header_does_not_matter(saved):
    data, texts = saved.read_bytes(), tickets("test")[0]
    expected, end = load(saved).predict_proba(texts), 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    header["__metadata__"] = {"another": "key"} | header.pop("__metadata__")
    reordered = json.dumps(header).encode()
    saved.write_bytes(len(reordered).to_bytes(8, "little") + reordered + data[end:])
    assert file.is_model(saved)
    np.testing.assert_array_equal(load(saved).predict_proba(texts), expected)


@pytest.mark.parametrize("path", KEPT_MODELS, ids=lambda path: path.stem)
def test_a_models_parts_give_back_all_that_its_file_held(path):
    header, arrays = file.migrated(*file.read(path))
    new_header, new_arrays = Model.load(path).to_stored()
    assert new_arrays.keys() == arrays.keys()
    assert all(np.array_equal(new_arrays[name], array) for name, array in arrays.items())
    for section in "task", "inputs", "calibration", "training", "recipe":
        stored, kept = header[section], json.loads(json.dumps(new_header[section]))
        if section in ("training", "recipe"):  # Later versions add keys, and leave out empty ones.
            stored = {key: value for key, value in stored.items() if value != []}
            kept = {key: kept[key] for key in stored}
        assert kept == stored


def test_a_model_cannot_be_changed(saved):
    model = Model.load(saved)
    for part, name in (model, "task"), (model.task, "classes"), (model.record, "rows"), (model.network.recipe, "maps"):
        with pytest.raises(FrozenInstanceError):
            setattr(part, name, None)
    assert (model.with_record(rows=1).record.rows, model.record.rows) == (1, 128)


def test_any_changed_byte_is_noticed(saved):
    data, chance, header = saved.read_bytes(), random.Random(0), file.read(saved)[1]
    for position in [*chance.sample(range(3000), 250), *chance.sample(range(len(data)), 50)]:
        saved.write_bytes(data[:position] + bytes([data[position] ^ 1 << chance.randrange(8)]) + data[position + 1 :])
        with suppress(ModelFileError):
            # The last digit of a number in the header can change and leave its value as it was.
            assert (file.read(saved)[1], data[position : position + 1].isdigit(), position < 3000) == (
                header,
                True,
                True,
            )


@pytest.mark.parametrize("name", ["auto", "dcnn", "rcnn", "ngrams", "zeng", "pcnn"])
def test_arrays_that_do_not_fit_are_refused_despite_a_valid_checksum(saved, name):
    header, arrays = file.migrated(*file.read(FIXTURES / f"format-2-{name}.convlet"))
    for name, array in arrays.items():
        faults = [None, array.astype(np.int16), array[None]]
        if array.dtype.kind == "f":
            faults += [array[1:], array * np.nan]
        for fault in faults:
            spoilt = {key: value for key, value in (arrays | {name: fault}).items() if value is not None}
            file.write(saved, header, spoilt)
            with pytest.raises(ModelFileError, match="damaged"):
                load(saved)
    extra_word = np.append(arrays["vocabulary"], np.frombuffer(b"extra\n", np.uint8))
    file.write(saved, header, arrays | {"vocabulary": extra_word})
    with pytest.raises(ModelFileError, match="'words' is int8"):
        load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header["recipe"].update(maps=999),
        lambda header: header["recipe"].update(widths=[0]),
        lambda header: header["task"]["labels"].append("more"),
        lambda header: header["task"].update(label_type="V9"),
        lambda header: header.update(model=[]),
        lambda header: header.update(training=None),
        lambda header: header.pop("task"),
        lambda header: header.update(calibration=[[0.5]]),
        lambda header: header.update(calibration={"points": [[0.5]], "labelled_rows": 1, "reason": "too few"}),
        lambda header: header.update(typicality={"margin": [0, 0], "similarity": [0, 1], "threshold": 0}),
    ],
)
def test_a_header_that_does_not_fit_is_refused(saved, change):
    header, arrays = file.migrated(*file.read(saved))
    change(header)
    file.write(saved, header, arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        load(saved)


def test_a_transposed_array_is_saved_with_its_own_values(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    file.write(tmp_path / "m", {}, {"array": array})
    np.testing.assert_array_equal(file.read(tmp_path / "m")[2]["array"], array)


def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(saved):
    before = os.umask(0o022)
    try:
        saved.chmod(0o600)
        for path in saved, saved.with_name("new"):
            load(saved).save(path)
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in (saved, saved.with_name("new"))] == [0o600, 0o644]


def test_a_failed_save_keeps_the_old_file_and_leaves_nothing(saved, monkeypatch):
    before, model = saved.read_bytes(), quick().fit(*reviews(20))
    monkeypatch.setattr(file.safetensors.numpy, "save", lambda *_: "not bytes")
    with pytest.raises(TypeError):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
    with pytest.raises(SettingError, match="does not exist"):
        model.save(saved.parent / "nowhere/m")
