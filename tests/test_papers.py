"""The benchmarks start, and the papers' reruns download, split and resume correctly."""

import functools
import hashlib
import http.server
import runpy
import sys
import threading
from unittest import mock

import pytest
from conftest import ROOT
from containers import put

from benchmarks.common.data_sets import existing_path, read_text
from benchmarks.papers.mirrors import REGISTRY, download
from benchmarks.papers.reproduction import FOLDS, Cell, Reproduction

SCRIPTS = [path for path in sorted(ROOT.glob("benchmarks/**/*.py")) if "def main(" in path.read_text("utf-8")]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_every_benchmark_starts(script, monkeypatch, capsys):
    for module in "fasttext", "matplotlib":  # They come with the extra `benchmarks`, and only a real run calls them.
        monkeypatch.setitem(sys.modules, module, mock.Mock())
    monkeypatch.setattr(sys, "argv", [script.name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module(".".join(script.relative_to(ROOT).with_suffix("").parts), run_name="__main__")
    assert capsys.readouterr().out.startswith("usage:")


@pytest.fixture
def mirror(tmp_path):
    put(tmp_path / "served", {"owner/data/a.all": "1 good\n", "owner/data/b.all": "altered"})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_only_the_sets_asked_for_are_downloaded_and_a_changed_file_is_refused(mirror, tmp_path):
    checksum = hashlib.sha256(b"1 good\n").hexdigest()
    registry = put(
        tmp_path / "list", "".join(f"{name}/{name}.all sha256:{checksum} owner/data/{name}.all\n" for name in "ab")
    )
    folder = download(["a"], tmp_path / "data", mirror, registry)
    assert read_text(folder / "a/a.all.gz") == "1 good\n"
    with pytest.raises(ValueError, match="does not match"):
        download(["b"], folder, mirror, registry)
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["a.all"]


def test_the_checksums_are_those_of_the_public_data(public_data):
    for name, checksum, _ in (line.split() for line in REGISTRY.read_text().splitlines()[1:]):
        data = read_text(existing_path(public_data / f"{name}.gz"), "latin-1").encode("latin-1")
        assert f"sha256:{hashlib.sha256(data).hexdigest()}" == checksum


def score(reproduction, base, number):
    return base + number


def test_a_second_call_runs_only_what_is_missing(tmp_path, capsys):
    arguments = ["--data", str(tmp_path), "--work", str(tmp_path), "--jobs", "1"]
    assert Reproduction("", [], score, arguments).scores([Cell((10,), 2)]) == [[10, 11]]
    Reproduction("", [], None, arguments).print_table("Title", ["Model", "a"], {"x": [Cell((10,), 2, "9.0*")]})
    assert "| x | 10.5 ±0.7 (9.0\\*) | 10.5 (9.0) |" in capsys.readouterr().out
    assert Reproduction("", [], score, arguments).scores([Cell((10,), 3)]) == [[10, 11, 12]]


def test_each_row_is_tested_in_one_fold(tmp_path):
    put(tmp_path / "cr/custrev.all", "".join(f"{row % 2} text {row}\n" for row in range(95)))
    reproduction = Reproduction("", [], score, ["--data", str(tmp_path), "--work", str(tmp_path)])
    folds = [reproduction.split("cr", fold) for fold in range(FOLDS)]
    assert sorted(text for _, test, _ in folds for text in test.texts) == sorted(f"text {row}" for row in range(95))
    assert all(len({*train.texts, *test.texts}) == len(train.texts + test.texts) == 95 for train, test, _ in folds)
