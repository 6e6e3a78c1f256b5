"""A file appears whole or not at all, and leaves nothing behind."""

import os
import signal
import subprocess
import sys

import pytest
from conftest import ROOT

from convlet.support.files import atomic_write

KILLED = """
import os, pathlib, signal, sys
from convlet.support.files import atomic_write
with atomic_write(pathlib.Path(sys.argv[1])) as stream:
    stream.write(b"half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_next_save_clears_what_a_killed_one_left(tmp_path):
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "m"]).returncode == -signal.SIGKILL
    assert [path.suffix for path in tmp_path.iterdir()] == [".part"]
    with atomic_write(tmp_path / "m") as stream:
        stream.write(b"whole")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("m", b"whole")]


def test_a_save_under_way_is_left_alone(tmp_path):
    with atomic_write(tmp_path / "a") as first:
        first.write(b"a")
        with atomic_write(tmp_path / "b") as second:
            second.write(b"b")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"a", "b": b"b"}


def test_a_writable_file_in_a_read_only_folder_is_refused_before_training(convlet, tmp_path, monkeypatch):
    (tmp_path / "m").write_text("old")
    access = os.access  # Permissions do not hold root back, so the answer for the folder is given here.
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path.resolve() and access(path, mode))
    status, _, messages = convlet("train", ROOT / "examples/tickets-train.csv", "-o", "m")
    assert (status, messages.count("\n"), "permission denied in the folder" in messages) == (2, 1, True)
