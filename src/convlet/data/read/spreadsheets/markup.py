"""Streaming the XML inside a workbook. No tree is built, so memory does not grow with a part's size."""

from functools import lru_cache
from xml.parsers import expat
from zipfile import ZipFile

from convlet.data.table import MAX_ROW_LENGTH


@lru_cache(256)
def local_name(name: str) -> str:
    """Strip the namespace prefix, which differs between writers and between Excel's two dialects."""
    return name.rpartition(":")[2]


def _refuse_doctype(*_: object) -> None:
    raise ValueError("it declares entities of its own")


class XmlHandler:
    """A base for SAX-style handlers. Character data is collected while `is_collecting` is true."""

    def __init__(self) -> None:
        self.is_collecting = False
        self._parts: list[str] = []
        self._length = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        raise NotImplementedError

    def end(self, tag: str) -> None:
        """Handle the end of an element, which most handlers ignore."""

    def add_text(self, text: str) -> None:
        if self.is_collecting:
            self._parts.append(text)
            self._length += len(text)
            if self._length > MAX_ROW_LENGTH:
                raise ValueError(f"a cell is over {MAX_ROW_LENGTH:,} characters long")

    def take_text(self) -> str:
        text = "".join(self._parts)
        self._parts, self._length = [], 0
        return text

    def parse(self, archive: ZipFile, part: str) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.StartElementHandler, parser.EndElementHandler = self.start, self.end
        parser.CharacterDataHandler = self.add_text
        with archive.open(part) as stream:
            while chunk := stream.read(2**20):
                parser.Parse(chunk)
        parser.Parse(b"", True)
