"""`convlet predict`."""

import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from convlet.cli.answers import AnswerColumns
from convlet.cli.options import AbstentionOptions, ModelPath, OptionalDataPath, OptionalOutput, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.cli.reading import open_for, report_ambiguous
from convlet.data.read.examples import RowBatch
from convlet.data.read.standard_input import typed_rows
from convlet.data.table import Columns, to_text
from convlet.data.write.files import unique_names, write_rows
from convlet.explaining import explanations_of
from convlet.explaining.explanation import highlighted
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.support.messages import counted, printable, say
from convlet.support.threads import thread_count


def predict(
    model: ModelPath,
    data: OptionalDataPath = None,
    /,
    *,
    output: OptionalOutput = None,
    top: int = 1,
    explain: bool = False,
    abstention: AbstentionOptions = AbstentionOptions(),
    raw_cells: bool = False,
    semeval: bool = False,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Label texts: each input row comes out with its prediction and confidence.

    Parameters
    ----------
    data
        A table, a folder, or one text per line. Default: lines from standard input, each answered at once.
    output
        A .csv, .tsv, .jsonl, .json, .parquet or .xlsx file. Default: CSV on standard output.
    top
        How many labels to give for each row, the likeliest first.
    explain
        Add the phrases that speak for and against each label. A terminal shows them in colour.
    raw_cells
        Do not put an apostrophe before cells that a spreadsheet would run as formulas.
    semeval
        Write SemEval's answer format: each row's id or number, a tab and its label.
    """
    check_output(output, data or Path("-"), model)
    threads = thread_count(threads)
    loaded = Model.load(model, threads)
    answerer, file = Answerer(loaded, 1 if semeval else top, **vars(abstention)), None
    if answerer.shortfall:
        say(f"Warning: {answerer.shortfall}")
    elif answerer.precision is not None and not len(loaded.calibration.points):
        say("The model has no held-out figures, so each label has to claim that precision by its own confidence.")
    if data is None and not (reading.text or reading.column or reading.header) and reading.format in (None, "lines"):
        columns, batches = typed_rows(loaded.inputs, reading.encoding)
    else:
        file = open_for(loaded, reading, data or Path("-"), labelled=False)
        columns, batches = file.table.columns, file.batches()
    if loaded.network.recipe.bags:  # A bag's rows may be anywhere in the file.
        batches = _as_one(list(batches))
    if explain and not output and sys.stdout.isatty():
        _show(loaded, answerer, batches, threads)
        return
    id_column = next((index for index, column in enumerate(columns) if column.strip().lower() == "id"), None)

    # With several batches at hand, each thread takes one of its own. Otherwise they share each batch.
    first = list(islice(batches, 2 if file else 0))
    batch_threads, threads_per_batch = (threads, 1) if len(first) > 1 else (1, threads)
    answer, written = AnswerColumns(loaded, answerer, explain, threads_per_batch), 0

    def numbered() -> Iterator[tuple[int, RowBatch]]:
        nonlocal written
        for batch in chain(first, batches):
            written += len(batch.texts)
            yield written - len(batch.texts) + 1, batch

    def columns_of(part: tuple[int, RowBatch]) -> Columns:
        start, (cells, texts, _) = part
        if semeval:
            return [range(start, start + len(texts)) if id_column is None else cells[id_column], answer(texts)[0]]
        return [*cells, *answer(texts)]

    header, types = (
        None if semeval else [*columns, *unique_names(answer.names, columns)],
        file.table.types if file else (),
    )
    for note in write_rows(output, header, numbered(), columns_of, batch_threads, raw_cells, types):
        say(note)
    if file:
        report_ambiguous(file)
    if answer.unanswered:
        rows = counted(sum(answer.unanswered), "row")
        lacking = {"text": "no text", "pair": "an empty text", "relation": "no text, or without both names in it"}
        say(f"Left the prediction empty in {rows} with {lacking[loaded.inputs.kind]}.")
    if answerer.threshold is not None:
        abstained = f"Abstained on {sum(answer.abstained):,} of {counted(written, 'row')}"
        rule = f"under the confidence {answerer.threshold:.4g}{' or off topic' * (answerer.precision is not None)}"
        say(f"{abstained}." if answerer.shortfall else f"{abstained}, which were {rule}.")
    if output:
        say(f"Wrote {counted(written, 'row')} to {output}.")


def _show(model: Model, answerer: Answerer, batches: Iterator[RowBatch], threads: int) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    for batch in batches:
        rows = [row for row in batch.texts if row is not None]
        prediction = answerer.run(rows, threads, attributions=True)
        answers = zip(*answerer.answers(prediction), explanations_of(model, prediction, threads), strict=True)
        empty = set(prediction.empty_rows.tolist())
        for row, (label, confidence, explanation) in enumerate(answers):
            if row in empty:
                console.print()
                continue
            name = "unsure" if label is None else printable(to_text(label))
            console.print(Text.assemble((name, "bold"), f" {to_text(confidence)}  ", highlighted(explanation)))


def _as_one(batches: list[RowBatch]) -> Iterator[RowBatch]:
    if batches:
        columns, texts, _ = zip(*batches, strict=True)
        yield RowBatch([list(chain(*parts)) for parts in zip(*columns, strict=True)], list(chain(*texts)))
