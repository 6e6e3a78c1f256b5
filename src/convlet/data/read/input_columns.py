"""Which columns are a model's input, be that one text, a pair or a record, and which hold its labels."""

from itertools import chain
from typing import NamedTuple

from convlet.data.read.columns import ColumnChooser
from convlet.data.read.names import TEXT_NAMES, normalise_name
from convlet.data.table import ReadOptions, Table
from convlet.errors import DataError
from convlet.support.messages import first_few

_MIN_FILLED = 0.05  # A column of prose that fewer rows have is a place for remarks, and no input.

Fields = dict[str, list[int]]  # A record's names, each with the columns that have it.


class ColumnChoice(NamedTuple):
    """The indices of the columns.

    Attributes:
        texts: one, or two for pairs, or all those of a record.
        labels: one, or a 0/1 column for each label, or none if the labels are not needed.
        fields: empty unless the rows are records.
    """

    texts: list[int]
    labels: list[int]
    fields: Fields


def _record(table: Table, columns: list[int], labels: list[int]) -> ColumnChoice:
    fields: Fields = {}
    for column in columns:
        fields.setdefault(table.columns[column].strip() or f"column_{column + 1}", []).append(column)
    return ColumnChoice(columns, labels, fields)


def _named(chooser: ColumnChooser, name: str) -> list[int]:
    return chooser.all_named(name) or [chooser.named(name, "column")]


def _labels(chooser: ColumnChooser, options: ReadOptions, inputs: list[int], named: list[int]) -> list[int]:
    if not options.labelled:
        return (named or chooser.labels_if_any(options, inputs)) if options.may_be_labelled else []
    return named or chooser.labels_by_name(options.schema, inputs) or chooser.labels_by_contents(inputs, options)


def _fields_of_model(
    chooser: ColumnChooser, table: Table, options: ReadOptions, name: str, wanted: list[str]
) -> Fields:
    """Find the columns of a model of records, by their names or as the user has listed them."""
    given = [_named(chooser, column) for column in (*options.texts, *options.record)]
    names = {normalise_name(table.columns[columns[0]]) for columns in given}
    if not names <= set(map(normalise_name, wanted)) or (len(given) == len(wanted) and not table.has_header):
        if len(given) != len(wanted):
            raise DataError(f"The model reads {first_few(wanted, 20)}. Give --column for each of those, in that order.")
        return dict(zip(wanted, given, strict=True))
    if table.has_header:
        fields = {field: chooser.all_named(field) for field in wanted}
    else:  # Names such as column_2 would be off by one in a file without the labels.
        columns = list(range(len(wanted))) if len(table.columns) == len(wanted) else chooser.prose_columns()
        fields = {field: columns[at : at + 1] * (len(columns) == len(wanted)) for at, field in enumerate(wanted)}
    if missing := [field for field, columns in fields.items() if not columns]:
        present = f"It has {first_few(table.columns, 20)}" if table.has_header else "It has no header"
        raise DataError(
            f"{name} lacks the column{'s' * (len(missing) > 1)} {first_few(missing, 20)}, which the model reads. "
            f"{present}. Add what is missing, or give --column for each of {first_few(wanted, 20)}, in that order."
        )
    return fields


def _texts_or_pair(chooser: ColumnChooser, options: ReadOptions, texts: list[int], labels: list[int]) -> ColumnChoice:
    schema = options.schema
    texts = texts or chooser.texts_by_name(schema, labels)
    named = labels
    if options.labelled and not labels:
        labels = chooser.labels_by_name(schema, texts)
    if not texts:
        labels = labels or chooser.with_classes(options.classes)
        texts = chooser.texts_by_contents(labels, schema.kind == "pair" if schema else None)
    if not options.labelled:
        return ColumnChoice(texts, _labels(chooser, options, texts, named), {})
    return ColumnChoice(texts, labels or chooser.labels_by_contents(texts, options, len(texts) > 1), {})


def _usual_prose(chooser: ColumnChooser, table: Table, taken: list[int]) -> list[int]:
    """Return the columns of prose, with any others of the same names."""
    prose = (column for column in chooser.prose_columns() if column not in taken)
    filled = (column for column in prose if len(chooser.column(column).cells) >= _MIN_FILLED * len(table.sample))
    alike = (chooser.all_named(table.columns[column]) if table.columns[column] else [column] for column in filled)
    return sorted(set(chain(*alike)) - set(taken))


def _all_prose(chooser: ColumnChooser, table: Table, options: ReadOptions, labels: list[int]) -> ColumnChoice:
    """Choose for a new model, where the user has named no input."""
    try:
        chosen = _texts_or_pair(chooser, options, [], labels)
    except DataError:
        labels = labels or chooser.labels_by_name(None, [])
        if len(prose := _usual_prose(chooser, table, labels)) < 2:
            raise
        return _record(table, prose, _labels(chooser, options, prose, labels))
    columns = sorted({*chosen.texts, *_usual_prose(chooser, table, chosen.labels)})
    return _record(table, columns, chosen.labels) if len(chosen.texts) == 1 < len(columns) else chosen


def _with_texts(chooser: ColumnChooser, table: Table, columns: list[int], labels: list[int]) -> list[int]:
    """Columns of categories or numbers are meant as an addition to the texts, if no text is named beside them."""

    def has_text_name(column: int) -> bool:
        return normalise_name(table.columns[column]) in TEXT_NAMES[0]

    samples = map(chooser.column, columns)
    if any(map(has_text_name, columns)) or not all(cells.repeats or cells.is_numeric for cells in samples):
        return columns
    taken = [*columns, *(labels or chooser.labels_by_name(None, columns))]
    named = (column for column in range(len(table.columns)) if has_text_name(column) and column not in taken)
    return [*sorted({*named, *_usual_prose(chooser, table, taken)}), *columns]


def choose_columns(table: Table, options: ReadOptions, name: str) -> ColumnChoice:
    chooser, schema = ColumnChooser(table, name), options.schema
    labels = chooser.repeated_labels(options.labels) or [chooser.named(label, "label") for label in options.labels]
    if schema and schema.record:
        fields = _fields_of_model(chooser, table, options, name, schema.record.names)
        inputs = list(chain(*fields.values()))
        return ColumnChoice(inputs, _labels(chooser, options, inputs, labels), fields)
    texts = [chooser.named(text, "text") for text in options.texts]
    inputs = [*texts, *chain(*(_named(chooser, column) for column in options.record))]
    if len({*inputs, *labels}) < len(inputs) + len(labels):
        raise chooser.error("one column is named twice, or for both the texts and the labels", "label")
    is_for_training = not schema and (options.labelled or options.may_be_labelled)
    if not (is_for_training and options.record):
        is_open = is_for_training and not inputs
        return (
            _all_prose(chooser, table, options, labels) if is_open else _texts_or_pair(chooser, options, inputs, labels)
        )
    inputs = inputs if texts else _with_texts(chooser, table, inputs, labels)
    return _record(table, inputs, _labels(chooser, options, inputs, labels))
