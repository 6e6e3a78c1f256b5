"""`convlet suggest`."""

from convlet.analysis import suggestions
from convlet.cli.options import Count, DataPath, ModelPath, Output, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.cli.reading import open_for
from convlet.data.write.files import check_output_format, labelled_header, write_rows
from convlet.errors import DataError, SettingError
from convlet.model import Model
from convlet.model.answers import Answerer
from convlet.support.messages import counted, say
from convlet.text.duplicates import duplicate_key


def suggest(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    output: Output,
    rows: Count = 50,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Pick the rows most worth labelling, and write them with the model's guesses for you to correct.

    Parameters
    ----------
    data
        A file of texts. Rows that already have a label are passed over.
    output
        A new .csv, .tsv, .jsonl, .json, .parquet or .xlsx file. Once corrected, it trains as it is.
    rows
        How many to pick.
    """
    check_output(output, data, model)
    check_output_format(output)
    if output.is_file():
        raise SettingError(f"{output} exists, and may hold labels that you have corrected. Choose another name.")
    loaded = Model.load(model, threads)
    file = open_for(loaded, reading, data, labelled=None)
    cells, inputs, labels, _ = file.all_rows()
    done = {duplicate_key(row) for row, label in zip(inputs, labels, strict=True) if label is not None}
    pool = [at for at, row in enumerate(inputs) if row is not None and not (done and duplicate_key(row) in done)]
    if len(pool) < len(inputs) and done:
        say(f"Passed over {counted(len(inputs) - len(pool), 'row')} whose text already has a label.")
    chosen = [pool[at] for at in suggestions.suggest(loaded, [inputs[row] for row in pool], rows, threads).tolist()]
    if not chosen:
        raise DataError(f"{file.name} has no text that lacks a label. Give a file of unlabelled texts.")
    answerer = Answerer(loaded)
    guesses, confidences = answerer.answers(answerer.run([inputs[row] for row in chosen], threads))
    kept = [column for column in range(len(file.table.columns)) if column not in file.label_columns]
    header = labelled_header([file.table.columns[column] for column in kept], ["label", "confidence"])
    columns = [*([cells[row][column] for row in chosen] for column in kept), guesses, confidences]
    for note in write_rows(output, header, [columns], list):
        say(note)
    say(f"Wrote {counted(len(chosen), 'row')} to {output}. Correct the column 'label', and then train on it.")
