"""The machinery behind the papers' reruns."""

import functools
import hashlib
import http.server
import threading

import pytest
from containers import put
from data_sets import found, read_text
from mirrors import REGISTRY, download
from reproduction import FOLDS, Cell, Reproduction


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
        data = read_text(found(public_data / f"{name}.gz"), "latin-1").encode("latin-1")
        assert f"sha256:{hashlib.sha256(data).hexdigest()}" == checksum


def score(bench, base, number):
    return base + number


def test_a_second_call_runs_only_what_is_missing(tmp_path, capsys):
    arguments = ["--data", str(tmp_path), "--work", str(tmp_path), "--jobs", "1"]
    assert Reproduction("", [], score, arguments).scores([Cell((10,), 2)]) == [[10, 11]]
    Reproduction("", [], None, arguments).table("Title", ["Model", "a"], {"x": [Cell((10,), 2, "9.0*")]})
    assert "| x | 10.5 ±0.7 (9.0\\*) | 10.5 (9.0) |" in capsys.readouterr().out
    assert Reproduction("", [], score, arguments).scores([Cell((10,), 3)]) == [[10, 11, 12]]


def test_each_row_is_tested_in_one_fold(tmp_path):
    put(tmp_path / "cr/custrev.all", "".join(f"{row % 2} text {row}\n" for row in range(95)))
    bench = Reproduction("", [], score, ["--data", str(tmp_path), "--work", str(tmp_path)])
    folds = [bench.parts("cr", fold) for fold in range(FOLDS)]
    assert sorted(text for _, _, test in folds for text in test[0]) == sorted(f"text {row}" for row in range(95))
    assert all(len({*train[0], *test[0]}) == len(train[0] + test[0]) == 95 for train, _, test in folds)
