"""Input past a limit is refused by a process that has little memory and little time."""

import gzip
import io
import json
import os
import struct
import subprocess
import tarfile

import pytest
import xlsxwriter
from conftest import CONVLET
from containers import put, zipped

resource = pytest.importorskip("resource")
MEMORY, SECONDS = 1500 * 2**20, 30


def bomb(start, filling):
    """A gigabyte in a few megabytes."""
    return gzip.compress(start) + gzip.compress(filling * (2**22 // len(filling))) * 256


def zip_that_claims_3_gb(name):
    data = bytearray(zipped({name: "a", "b.txt": "b"}))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 3_000_000_000)
    return bytes(data)


def tar_that_claims_3_gb():
    entry = tarfile.TarInfo("a/1.txt")
    entry.size = 3_000_000_000
    return bomb(entry.tobuf(), b"\0")


def sheet_with_a_far_corner():
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "text")
        sheet.write(1_048_575, 16_383, "stray")
    return out.getvalue()


CASES = {
    "line.txt": (lambda: bomb(b"pos a\n", b"a"), "line 2: it is over 20,000,000 characters"),
    "line.jsonl": (lambda: bomb(b'{"text": "', b"a"), "line 1: it is over 20,000,000"),
    "quote.csv": (lambda: bomb(b'text,label\na,b\n"', b"a b c\n"), "line 3: the row is over 20,000,000"),
    "cells.csv": (lambda: bomb(b"text,label\n", b'"a\n",'), "line 2: the row is over 20,000,000"),
    "text.csv": (lambda: "text,label\n" + "a" * 10_000_001 + ",b\n", "line 2: the text is over 10,000,000"),
    "columns.csv": (lambda: "text,label" + ",a" * 5_000_000, "over 16,384 columns"),
    "keys.jsonl": (lambda: "".join(f'{{"k{key}": 1}}\n' for key in range(20_000)), "over 16,384 columns"),
    "document.json": (lambda: bomb(b"[", b'"a",\n'), "over 500,000,000 characters"),
    "deep.jsonl": (lambda: '{"text": "a", "label": ' + "[" * 101 + "]" * 101 + "}", "nested over 100 deep"),
    "tree.txt": (lambda: "(1 " * 2 + "a)" + "(1 " * 1_000_000 + "a" + ")" * 1_000_001, "more than 500 brackets deep"),
    "classes.csv": (lambda: "text,label\n" + "".join(f"a,c{at}\n" for at in range(100_001)), "limit is 100,000"),
    "big.zip": (lambda: zip_that_claims_3_gb("a.txt"), "unpacks to over 2,000,000,000 bytes"),
    "big.xlsx": (lambda: zip_that_claims_3_gb("[Content_Types].xml"), "unpacks to over"),
    "big.tar.gz": (tar_that_claims_3_gb, "unpacks to over"),
    "corner.xlsx": (sheet_with_a_far_corner, "Cell limit exceeded"),
    "folder": (lambda: {"p/1.txt": bomb(b"", b"a b\n"), "n/1.txt": "a"}, "1.txt is over 10,000,000 characters"),
}


def refusal(*arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    done = subprocess.run([*CONVLET, *arguments], preexec_fn=cap, capture_output=True, text=True, env=os.environ)
    assert done.returncode == 2, done.stderr
    return done.stderr


@pytest.mark.parametrize("name", CASES)
def test_data_past_a_limit(tmp_path, name):
    make, message = CASES[name]
    assert message in refusal("train", put(tmp_path / name, make()), "-o", tmp_path / "m")


@pytest.mark.parametrize("vectors", ["random", "default"])
def test_a_network_past_the_limit(tmp_path, vectors):
    data = put(tmp_path / "a.json", json.dumps({"p": ["good"], "n": ["bad"]}))
    settings = "--vectors", vectors, "--set", "maps=4096", "--set", "widths=" + ",".join(["100"] * 16)
    assert "the limit is 500,000,000" in refusal("train", data, "-o", tmp_path / "m", *settings)
