"""Streaming the XML inside a workbook. No tree is built, so memory does not grow with a part's size."""

from functools import lru_cache
from xml.parsers import expat
from zipfile import ZipFile

from convlet.data.table import MAX_ROW_LENGTH


@lru_cache(256)
def local_name(name: str) -> str:
    """Writers differ in their prefixes, and Excel's two dialects in their namespaces."""
    return name.rpartition(":")[2]


def _refuse_doctype(*_: object) -> None:
    raise ValueError("it declares entities of its own")


class Handler:
    """Gets each element's start and end. The text between them is gathered while `collects` is true."""

    def __init__(self) -> None:
        self.collects, self._parts, self._length = False, list[str](), 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        raise NotImplementedError

    def end(self, tag: str) -> None:
        """Most handlers need only the starts."""

    def add_text(self, text: str) -> None:
        if self.collects:
            self._parts.append(text)
            self._length += len(text)
            if self._length > MAX_ROW_LENGTH:
                raise ValueError(f"a cell is over {MAX_ROW_LENGTH:,} characters long")

    def take_text(self) -> str:
        text, self._parts, self._length = "".join(self._parts), [], 0
        return text

    def parse(self, archive: ZipFile, part: str) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text, parser.StartDoctypeDeclHandler = True, _refuse_doctype
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.CharacterDataHandler = self.add_text
        with archive.open(part) as stream:
            while chunk := stream.read(2**20):
                parser.Parse(chunk)
        parser.Parse(b"", True)
