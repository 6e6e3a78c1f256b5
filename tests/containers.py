"""Test workbooks, Parquet files, archives and folders, written without convlet's own writers."""

import io
import tarfile
import zipfile

import openpyxl
import polars


def workbook(merged=(), **sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(out)
    return out.getvalue()


def parquet(**columns):
    polars.DataFrame(columns).write_parquet(out := io.BytesIO())
    return out.getvalue()


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def tarred(files, compression="gz"):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(as_bytes(content))
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return out.getvalue()


def put(path, content):
    """Write `content` to `path`. A dict of names and contents makes a folder."""
    if isinstance(content, dict):
        for name, child in content.items():
            put(path / name, child)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(content))
    return path
