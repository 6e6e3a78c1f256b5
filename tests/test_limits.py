"""In a process that has little memory and little time, input past a limit is refused and input below it is read."""

import gzip
import io
import json
import os
import struct
import subprocess
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from conftest import CONVLET
from containers import put, unzipped, zipped

resource = pytest.importorskip("resource")
MEMORY, SECONDS = 1500 * 2**20, 30


def bomb(start, filling):
    """Return a gzip file of a few megabytes that unpacks to a gigabyte."""
    return gzip.compress(start) + gzip.compress(filling * (2**22 // len(filling))) * 256


def zip_that_claims_3_gb(name):
    data = bytearray(zipped({name: "a", "b.txt": "b"}))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 3_000_000_000)
    return bytes(data)


def tar_that_claims_3_gb(entry_type=tarfile.REGTYPE):
    entry = tarfile.TarInfo("a/1.txt")
    entry.size, entry.type = 3_000_000_000, entry_type
    return bomb(entry.tobuf(), b"\0")


def sheet(rows, strings=""):
    """Return a workbook whose sheet has this XML."""
    with xlsxwriter.Workbook(out := io.BytesIO()) as book:
        book.add_worksheet().write(0, 0, "text")
    parts = unzipped(out.getvalue())
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    return zipped(parts | {"xl/sharedStrings.xml": f"<sst>{strings}</sst>"})


def repeating_ods(rows, columns):
    cell = f'<table:table-cell table:number-columns-repeated="{columns}"><text:p>a</text:p></table:table-cell>'
    row = f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'
    return zipped({"META-INF/manifest.xml": "", "content.xml": f'<table:table table:name="A">{row}</table:table>'})


def repeating_parquet(column, **options):
    pq.write_table(pa.table({"text": column}), out := io.BytesIO(), compression="zstd", store_schema=False, **options)
    return out.getvalue()


def long_list():
    return pa.ListArray.from_arrays([0, 30_000_000], pa.array(np.zeros(30_000_000, bool)))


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
    "classes.csv": (lambda: "text,label\n" + "".join(f"a,c{index}\n" for index in range(100_001)), "limit is 100,000"),
    "big.zip": (lambda: zip_that_claims_3_gb("a.txt"), "unpacks to over 2,000,000,000 bytes"),
    "big.xlsx": (lambda: zip_that_claims_3_gb("[Content_Types].xml"), "unpacks to over"),
    "big.tar.gz": (tar_that_claims_3_gb, "unpacks to over"),
    "name.tar.gz": (lambda: tar_that_claims_3_gb(tarfile.GNUTYPE_LONGNAME), "a header is over"),
    "lists.jsonl": (lambda: '{"text": "a", "label": [' + "[]," * 6_000_000 + "[]]}", "over 1,000,000 brackets"),
    "packed.xlsx": (lambda: sheet("<row/>" * 10_000_000), "unpacks to over 100 times its size"),
    "wide.xlsx": (lambda: sheet('<row><c><v>1</v></c><c r="XFD1"><v>1</v></c></row>' * 5000), "reaches column 16,384"),
    "repeats.ods": (lambda: repeating_ods(1_000_000, 16_000), "has over 32,000,000 cells"),
    "wide.ods": (lambda: repeating_ods(1, 10**12), "over 16,384 columns"),
    "lists.json": (lambda: bomb(b"[", b"[],\n"), "100 times its compressed size"),
    "list.parquet": (lambda: repeating_parquet(long_list()), "rows of over 100,000,000 bytes"),
    "folder": (lambda: {"p/1.txt": bomb(b"", b"a b\n"), "n/1.txt": "a"}, "1.txt is over 10,000,000 characters"),
}


def run_with_limits(*arguments, program=CONVLET):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    return subprocess.run([*program, *arguments], preexec_fn=set_limits, capture_output=True, text=True, env=os.environ)


def error_of(*arguments):
    result = run_with_limits(*arguments)
    assert result.returncode == 2, result.stderr
    return result.stderr


@pytest.mark.parametrize("name", CASES)
def test_data_past_a_limit(tmp_path, name):
    make, message = CASES[name]
    assert message in error_of("train", put(tmp_path / name, make()), "-o", tmp_path / "m")


def one_long_text(rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [" " * 500_000 + "parcel"])


TEXT_CELL = '<c r="{}" t="inlineStr"><is><t>{}</t></is></c>'
CORNER = f'<row r="1">{TEXT_CELL.format("A1", "text")}</row><row r="{2**20}">{TEXT_CELL.format("XFD1", "x")}</row>'
SMALL_FILES = {
    "corner.xlsx": (lambda: sheet(CORNER), 1),
    "shared.xlsx": (
        lambda: sheet('<row><c t="s"><v>0</v></c></row>' * 4000, f"<si><t>{' ' * 500_000}a</t></si>"),
        4000,
    ),
    "nested.parquet": (lambda: repeating_parquet(pa.StructArray.from_arrays([one_long_text(4000)], ["a"])), 4000),
    "dictionary.parquet": (lambda: repeating_parquet(one_long_text(4000)), 4000),
}


@pytest.mark.parametrize("name", SMALL_FILES)
def test_a_small_file_that_stands_for_gigabytes_is_read_in_little_memory(tmp_path, name):
    make, rows = SMALL_FILES[name]
    count = (
        "import sys, pathlib;"
        "from convlet.data.read.formats import read_table;"
        "from convlet.data.table import ReadOptions;"
        "print(sum(1 for _ in read_table(pathlib.Path(sys.argv[1]), None, None, ReadOptions(False))[1].rows))"
    )
    result = run_with_limits(put(tmp_path / name, make()), program=(sys.executable, "-c", count))
    assert result.stdout == f"{rows}\n", result.stderr


@pytest.mark.parametrize("vectors", ["random", "default"])
def test_a_network_past_the_limit(tmp_path, vectors):
    data = put(tmp_path / "a.json", json.dumps({"p": ["good"], "n": ["bad"]}))
    settings = "--vectors", vectors, "--set", "maps=4096", "--set", "widths=" + ",".join(["100"] * 16)
    assert "the limit is 500,000,000" in error_of("train", data, "-o", tmp_path / "m", *settings)
