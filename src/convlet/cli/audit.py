"""`convlet audit`."""

from convlet.analysis import audit as auditing
from convlet.cli.jobs import read_job
from convlet.cli.options import DataPath, Output, ReadingOptions
from convlet.cli.outputs import check_output
from convlet.cli.training_options import TrainingOptions
from convlet.data.write.files import check_output_format, unique_names, write_rows
from convlet.errors import SettingError
from convlet.support.messages import counted, say
from convlet.support.progress import progress_bar
from convlet.training import Monitor


def audit(
    data: DataPath,
    /,
    *,
    output: Output,
    folds: int = 5,
    raw_cells: bool = False,
    training: TrainingOptions = TrainingOptions(),
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Find the labels that are likely to be wrong. Every row is written, the most suspect first.

    Parameters
    ----------
    data
        A file of labelled texts, in any format that `convlet train` reads.
    output
        A .csv, .tsv, .jsonl, .json, .parquet or .xlsx file.
    folds
        The rows are cut into this many parts, and each is scored by a model that learnt from the others.
    raw_cells
        Do not put an apostrophe before cells that a spreadsheet would run as formulas.
    """
    check_output(output, data, *training.files())
    check_output_format(output)
    if training.facts:
        raise SettingError("An audit checks the labels in DATA. Leave out --facts.")
    file = training.open(data, reading)
    cells = dict(file.table.materialise())
    job = read_job(file, training, reading)
    with progress_bar("Auditing") as progress:
        findings = auditing.audit(job.dataset, job.config, folds, Monitor(progress))
    rows = [
        [*cells.pop(job.lines[row]), suggested, float(f"{probability:.4g}"), wrong]
        for row, probability, suggested, wrong in findings
    ]
    rows += [[*row, None, None, False] for row in cells.values()]
    names = file.table.columns + unique_names(["suggested", "probability", "wrong"], file.table.columns)
    for note in write_rows(
        output, names, [rows], lambda batch: list(zip(*batch, strict=True)), 1, raw_cells, file.table.types
    ):
        say(note)
    wrong = sum(finding.wrong for finding in findings)
    say(f"Wrote {counted(len(rows), 'row')} to {output}, of which {wrong:,} look wrong.")
