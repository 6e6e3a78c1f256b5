"""Reading many files as one table: a folder or a file for each class, a data set's splits, or a sharded table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from convlet.data.read import rasa, yaml_files
from convlet.data.read.archives import Member
from convlet.data.read.brat import read_brat
from convlet.data.read.column_sample import ColumnSample
from convlet.data.read.names import LABEL_NAMES, normalise_name
from convlet.data.read.source import DataSource, format_suffix
from convlet.data.table import Block, ReadOptions, Row, Table, group_into_blocks
from convlet.errors import DataError
from convlet.support.messages import first_few
from convlet.text.strings import MAX_TEXT_LENGTH

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xls", ".ods"}
_METADATA_FILE = re.compile(
    r"((?i:readme|class|classes|labels|categories)|.*(README|[a-z]2id)|LICEN[CS]E|COPYING)(\..*)?|.*\.convlet"
    r"|(annotation|visual|tools|kb_shortcuts)\.conf"
)
_SPLIT = re.compile(r"(?<![a-z])(?:(train)(?:ing)?|(test)(?:ing)?|(dev|val|valid|validation|trial))(?![a-z])")
_ALL_CLASSES = {"all", "combined", "merged"}
_MAX_NUMBERED_CLASSES = 20
_FILE_STRIDE = 2**40  # A row's number is its file's index times this, plus its number in that file.


def _split_of(name: str) -> str | None:
    """Return the split that a name mentions. One that mentions two, such as train_test_counts, has none."""
    splits = {("train", "test", "dev")[(word.lastindex or 0) - 1] for word in _SPLIT.finditer(name.lower())}
    return splits.pop() if len(splits) == 1 else None


def _listed(names: list[str]) -> str:
    return first_few(names, 8, str)


def _common_prefix(names: list[list[str]]) -> str:
    return "".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False)))


def _class_names(names: list[str]) -> list[str]:
    """Return what tells the names apart, such as "pos" and "neg" for reviews.pos and reviews.neg.gz."""
    words = [re.split(r"([._ -])", re.sub(r"(?i)(\.txt)?(\.gz)?$", "", name)) for name in names]
    # A common prefix is dropped only up to a full stop, so that "card_lost" and "card_late" stay whole.
    prefix_length = _common_prefix(words).rfind(".") + 1
    suffix_length = len(_common_prefix([parts[::-1] for parts in words]))
    return ["".join(parts)[prefix_length : -suffix_length or None] or "".join(parts) for parts in words]


@dataclass
class Folder:
    """A reader of the files in a folder or an archive.

    `read` makes a table of one file. With `as_tables`, it is used whatever the file's extension.
    """

    name: str
    members: list[Member]
    options: ReadOptions
    encoding: str | None
    read: Callable[[DataSource], Table]
    as_tables: bool
    _depth: int = 0
    _left_out: list[str] = field(default_factory=list)

    def _source(self, member: Member) -> DataSource:
        return DataSource(member.path, self.encoding, f"{self.name}/{member.name}", member.archive)

    def _entries(self) -> list[str]:
        return list(dict.fromkeys(member.names[self._depth] for member in self.members))

    def _is_file(self, member: Member) -> bool:
        return len(member.names) == self._depth + 1

    def _keep(self, test: Callable[[Member], bool]) -> None:
        self._left_out += [member.names[self._depth] for member in self.members if not test(member)]
        self.members = list(filter(test, self.members))

    def _choose_split(self) -> None:
        """Keep only the requested split. Among "train", "bus" and "plane", the first is a class and no split."""
        splits = {entry: _split_of(entry) for entry in self._entries()}
        if len(splits) == 1 or (None in splits.values() and len(set(splits.values())) < 3):
            return
        if len(set(splits.values())) > 1:
            chosen = [entry for entry, split in splits.items() if split == self.options.split]
            if len({re.sub(r"\d", "", entry) for entry in chosen}) != 1:
                raise DataError(f"{self.name} holds {_listed(chosen or list(splits))}. Give the path of one of them.")
            self._keep(lambda member: member.names[self._depth] in chosen)

    def _choose_inner_split(self) -> None:
        """Keep only the requested split inside each folder, as when there is a folder for each language."""
        splits = {member: _split_of(member.names[self._depth + 1]) for member in self.members}
        if None not in splits.values() and len(set(splits.values())) > 1:
            self._left_out += [member.name for member, split in splits.items() if split != self.options.split]
            self.members = [member for member, split in splits.items() if split == self.options.split]
            if not self.members:
                raise DataError(f"{self.name} holds {_listed(self._left_out)}. Give the path of one of them.")

    def _descend(self) -> None:
        """Go down to the level that holds the data."""
        while True:
            self._keep(lambda member: not (self._is_file(member) and _METADATA_FILE.fullmatch(member.names[-1])))
            if not self.members:
                raise DataError(f"{self.name} holds no data files. Give it a folder or a file for each class.")
            self._choose_split()
            entries = self._entries()
            if len(entries) > 1 or self._is_file(self.members[0]) or entries[0] in self.options.classes:
                return
            self._depth += 1

    def table(self) -> Table:
        self._descend()
        if any(format_suffix(member.name) == ".ann" for member in self.members):
            return self._read_brat()
        if is_yaml := all(format_suffix(member.name) in yaml_files.SUFFIXES for member in self.members):
            with_examples = [member for member in self.members if rasa.is_rasa(self._source(member))]
            self._keep(lambda member: member in (with_examples or self.members[:1]))
        if len(self.members) == 1 and self._is_file(self.members[0]):
            table = self.read(self._source(self.members[0]))
            table.format = f"the file {self.members[0].name}, {table.format}"
            return table
        in_folders = not all(map(self._is_file, self.members))
        if in_folders and not is_yaml:
            self._keep(lambda member: not self._is_file(member))
            self._choose_inner_split()
        elif len(self.members) > 2 and not is_yaml:
            names = dict(zip(self._entries(), _class_names(self._entries()), strict=True))
            self._keep(lambda member: names[member.names[-1]].lower() not in _ALL_CLASSES)
        entries = [member.names[self._depth] for member in self.members]
        labels = entries if in_folders else _class_names(entries)
        are_tables = {format_suffix(member.names[-1]) in TABLE_SUFFIXES for member in self.members}
        if self.as_tables or is_yaml or are_tables == {True}:
            table = self._concatenate_tables(labels)
        elif in_folders or not (self.options.labelled or ColumnSample(labels).are_classes(self.options.classes)):
            table = self._read_documents(labels if in_folders else None)
        elif True in are_tables:
            raise DataError(f"{self.name} holds {_listed(entries)}. Give the path of one of them.")
        else:
            table = self._read_class_files(labels)
        if self._left_out:
            table.notes.append(f"Left out: {_listed(list(dict.fromkeys(self._left_out)))}.")
        return table

    def _read_brat(self) -> Table:
        by_name, documents = {member.name.lower(): member for member in self.members}, []
        for name, member in by_name.items():
            if name.endswith(".ann"):
                if not (text := by_name.get(f"{name.removesuffix('.ann')}.txt")):
                    raise DataError(f"{self.name}: {member.name} has no .txt file of the same name. Add its text.")
                documents.append((member.name, self._source(text), self._source(member)))
        return read_brat(documents)

    def _read_documents(self, labels: list[str] | None) -> Table:
        encodings: dict[str, None] = {}

        def rows() -> Iterator[Row]:
            for number, member in enumerate(self.members):
                source = self._source(member)
                text = source.text(MAX_TEXT_LENGTH, "Split it")
                encodings[source.encoding] = None
                yield number, [member.name, text, *(labels[number : number + 1] if labels else ())]

        layout = "a folder for each class" if labels else "a text in each file"
        columns = ["file", "text", "label"] if labels else ["file", "text"]
        table = Table(layout, columns, group_into_blocks(rows()), location=lambda number: self.members[number].name)
        table.encoding = " and ".join(encodings)  # These are known only once the table has read its sample.
        return table

    def _location(self, number: int) -> str:
        return f"{self.members[number // _FILE_STRIDE].name}:{number % _FILE_STRIDE}"

    def _read_class_files(self, labels: list[str]) -> Table:
        if sum(any(map(str.isdigit, label)) for label in labels) > max(_MAX_NUMBERED_CLASSES, len(labels) / 2):
            raise DataError(
                f"{self.name} holds {len(labels):,} numbered files, and nothing that gives their labels. "
                "Put them in a folder for each class."
            )
        sources = list(map(self._source, self.members))
        rows = (
            (file * _FILE_STRIDE + number, [line.rstrip("\r\n"), labels[file]])
            for file, source in enumerate(sources)
            for number, line in enumerate(source.lines(), 1)
        )
        encodings = " and ".join(dict.fromkeys(source.encoding for source in sources))
        return Table(
            "a file for each class",
            ["text", "label"],
            group_into_blocks(rows),
            location=self._location,
            encoding=encodings,
        )

    def _concatenate_tables(self, labels: list[str]) -> Table:
        """Concatenate the files' tables. If they have no label column, their files' names become one."""
        first = self.read(self._source(self.members[0]))
        names = list(map(normalise_name, first.columns))
        adds_labels = self.options.labelled and not first.roles.labels and set().union(*LABEL_NAMES).isdisjoint(names)

        def blocks() -> Iterator[Block]:
            for file, member in enumerate(self.members):
                table = self.read(self._source(member)) if file else first
                if list(map(normalise_name, table.columns)) != names:
                    raise DataError(
                        f"{self.name}: {member.name} has other columns than {self.members[0].name}. "
                        "Give the path of one of them, or make their columns the same."
                    )
                for block in table.blocks:
                    rows = [[*cells, labels[file]] for cells in block.rows] if adds_labels else block.rows
                    yield Block([file * _FILE_STRIDE + number for number in block.numbers], rows)

        layout = f"{len(self.members):,} files of {first.format}"
        columns = first.columns + ["file"] * adds_labels
        return replace(first, format=layout, columns=columns, blocks=blocks(), location=self._location)
