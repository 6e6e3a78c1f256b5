"""`convlet extract`."""

from collections.abc import Iterable, Iterator
from itertools import batched, chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter

from convlet.cli.options import ModelPath, OptionalDataPath, OptionalOutput, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.data.read.columns import spans_column
from convlet.data.read.examples import DataFile, RowBatch
from convlet.data.read.standard_input import typed_rows
from convlet.data.table import ModelSchema
from convlet.data.write.files import check_output_format, unique_names, write_rows
from convlet.errors import DataError, SettingError
from convlet.extraction.entity_sources import EntitySource, from_column, from_names, from_spacy
from convlet.extraction.merging import Facts
from convlet.extraction.passages import Passage
from convlet.extraction.triples import Extractor, Triple
from convlet.model import Model
from convlet.support.messages import counted, say
from convlet.support.threads import thread_count
from convlet.text.inputs import Inputs

_TRIPLE_COLUMNS = "head", "relation", "tail", "confidence", "head_type", "tail_type"
_POSITION_COLUMNS = "head_start", "head_end", "tail_start", "tail_end", "text", "text_start", "row"
_MERGED_COLUMNS = "count", "evidence", "rows"
_MERGED_BATCH_ROWS = 10_000


class _Extracted(NamedTuple):
    """A triple with its passage, the number of its row from 1, and that row's other cells."""

    triple: Triple
    passage: Passage
    row: int
    cells: list[Any]


def extract(
    model: ModelPath,
    data: OptionalDataPath = None,
    /,
    *,
    entities: str | None = None,
    output: OptionalOutput = None,
    precision: float | None = None,
    threshold: float | None = None,
    merge: bool = False,
    rename_type: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    ignore_types: bool = False,
    raw_cells: bool = False,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Find (head, relation, tail) triples in raw text, with a model for relations.

    Parameters
    ----------
    data
        A table, a folder, or one text per line. Default: lines from standard input, each answered at once.
    entities
        Where the entities come from: spacy:NAME, a file of names, or DATA's column of spans. Default: a column
        called entities or spans.
    output
        A .csv, .tsv, .jsonl, .json, .parquet or .xlsx file. Default: CSV on standard output.
    precision
        Give a triple only where the model is sure enough for this fraction of those given to be right, such as 0.9.
    threshold
        Give a triple only where its confidence is at least this, such as 0.8.
    merge
        Write one row for each distinct triple, with the sentences that state it.
    rename_type
        OLD=NEW: read the entities' type OLD as the model's type NEW. May be repeated.
    ignore_types
        Allow a relation between types of entity that it never joined in training.
    raw_cells
        Do not put an apostrophe before cells that a spreadsheet would run as formulas.
    """
    names_file = Path(entities).expanduser() if entities and _is_file(entities) else None
    check_output(output, data or Path("-"), model, names_file)
    if output:
        check_output_format(output)
    threads = thread_count(threads)
    loaded = Model.load(model, threads)
    extractor = Extractor(loaded, threads, precision, threshold, _renamed(rename_type), ignore_types)
    if extractor.shortfall:
        say(f"Warning: {extractor.shortfall}")
    source = None
    if names_file:
        source = from_names(names_file, reading.encoding)
    elif entities and entities.startswith("spacy:"):
        source = from_spacy(entities.removeprefix("spacy:"))
    reads_lines = data is None and not (reading.text or reading.header) and reading.format in (None, "lines")
    if source and reads_lines:
        texts = _Texts(source, typed_rows(Inputs("text", "words"), reading.encoding)[1])
    elif reads_lines:
        raise SettingError("Lines of text need --entities spacy:NAME, or a file of names. For a table, give DATA.")
    else:
        schema = ModelSchema(texts=loaded.record.columns.text_columns)
        texts = _Texts.of_file(reading.open(data or Path("-"), False, schema, False, "test"), source, entities)

    batches = texts.extracted(extractor)
    if merge:
        header, rows = [*_TRIPLE_COLUMNS, *_MERGED_COLUMNS], _merged_rows(batches)
    else:
        header = [*_TRIPLE_COLUMNS, *_POSITION_COLUMNS]
        header += unique_names(list(texts.kept_columns.values()), header)
        rows = (list(map(_row, batch)) for batch in batches)
    for note in write_rows(
        output, header, filter(None, rows), lambda batch: list(zip(*batch, strict=True)), 1, raw_cells
    ):
        say(note)
    say(f"{texts.summary()}{f' Wrote them to {output}.' if output else ''}")
    if mismatch := extractor.type_mismatch():
        say(f"Warning: {mismatch} If they are the same, use --rename-type. To allow any types, use --ignore-types.")


def _is_file(name: str) -> bool:
    path = Path(name).expanduser()
    return not name.startswith(("spacy:", "column:")) and path.exists() and not path.is_dir()


def _renamed(options: Iterable[str]) -> dict[str, str]:
    pairs = [option.split("=") for option in options]
    if wrong := [pair for pair in pairs if len(pair) != 2 or not all(map(str.strip, pair))]:
        raise SettingError(f"--rename-type is {'='.join(wrong[0])!r}. Give OLD=NEW, such as GPE=CITY.")
    return dict(pairs)


class _Texts:
    """The input, and counts of what was found in it.

    Attributes:
        kept_columns: the names of the columns that are copied to the output, by their indices.
    """

    def __init__(self, source: EntitySource, batches: Iterable[RowBatch], file: DataFile | None = None) -> None:
        self._source, self._batches, self._file = source, batches, file
        self.kept_columns = dict[int, str]()
        self._n_rows = self._n_entities = self._n_triples = 0

    @staticmethod
    def of_file(file: DataFile, source: EntitySource | None, column_name: str | None) -> "_Texts":
        """Without a `source`, the entities are in a column."""
        used = list(file.text_columns)
        if source is None:
            used.append(spans_column(file.table, column_name and column_name.removeprefix("column:"), file.name))
            if used[0] == used[1]:
                raise DataError(f"{file.name}: it is not clear which column holds the texts. Choose with --text NAME.")
        texts = _Texts(source or from_column(used[1]), file.batches(), file)
        texts.kept_columns = {index: name for index, name in enumerate(file.table.columns) if index not in used}
        return texts

    def _passages(self, batch: RowBatch) -> list[list[Passage]]:
        by_row = list[list[Passage]]()
        try:
            for passages in self._source(batch):
                by_row.append(passages)
        except ValueError as fault:
            row = len(by_row)
            location = (
                f"{self._file.name}, {self._file.table.location(batch.lines[row])}"
                if self._file
                else f"standard input, line {self._n_rows + row + 1}"
            )
            raise DataError(f"{location}: {fault}.") from None
        return by_row

    def extracted(self, extractor: Extractor) -> Iterator[list[_Extracted]]:
        """Yield the triples of each batch."""
        for batch in self._batches:
            by_row = self._passages(batch._replace(texts=list(batch.texts)))
            columns = [list(batch.columns[index]) for index in self.kept_columns]
            extracted = [
                _Extracted(triple, passage, self._n_rows + row + 1, [column[row] for column in columns])
                for row, triples in enumerate(extractor.triples(by_row))
                for passage, triple in triples
            ]
            self._n_rows += len(by_row)
            self._n_entities += sum(len(passage.entities) for passage in chain.from_iterable(by_row))
            self._n_triples += len(extracted)
            yield extracted

    def summary(self) -> str:
        if not self._n_entities:
            return f"Warning: found no entities in {counted(self._n_rows, 'text')}. Check --entities."
        entities = f"{self._n_entities:,} {'entity' if self._n_entities == 1 else 'entities'}"
        return f"Found {counted(self._n_triples, 'triple')} among {entities} in {counted(self._n_rows, 'text')}."


def _triple_cells(triple: Triple) -> list[Any]:
    head, relation, tail, confidence = triple
    return [head.text, relation, tail.text, round(confidence, 4), head.type, tail.type]


def _row(extracted: _Extracted) -> list[Any]:
    triple, (text, start, _), row, cells = extracted
    head, tail = triple.head, triple.tail
    offsets = head.start - start, head.end - start, tail.start - start, tail.end - start
    return [*_triple_cells(triple), *offsets, text, start, row, *cells]


def _merged_rows(batches: Iterable[list[_Extracted]]) -> Iterator[list[list[Any]]]:
    facts = Facts()
    for triple, passage, row, _ in chain.from_iterable(batches):
        facts.add(triple, passage.text, row, passage.start)
    for part in batched(facts.ranked(), _MERGED_BATCH_ROWS, strict=False):
        yield [
            [*_triple_cells(fact.best), fact.count, list(fact.evidence), [each.row for each in fact.evidence.values()]]
            for fact in part
        ]
