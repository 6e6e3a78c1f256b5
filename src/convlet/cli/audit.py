"""`convlet audit`."""

from convlet.analysis import audit as auditing
from convlet.cli.common import DataPath, Output, ReadingOptions
from convlet.cli.jobs import TrainingOptions
from convlet.cli.outputs import check_output
from convlet.cli.progress import progress_bar
from convlet.data.write.files import check_table_name, free_names, write_rows
from convlet.errors import SettingError
from convlet.support.messages import counted, say


def audit(
    data: DataPath,
    /,
    *,
    output: Output,
    folds: int = 5,
    raw_cells: bool = False,
    asked: TrainingOptions = TrainingOptions(),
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
        The rows are cut into this many parts, and each is judged by a model that learnt from the others.
    raw_cells
        Do not put an apostrophe before cells that a spreadsheet would run as formulas.
    """
    check_output(output, data, *asked.files())
    check_table_name(output)
    if asked.facts:
        raise SettingError("An audit checks the labels in DATA. Leave out --facts.")
    file = asked.open(data, reading)
    cells = dict(file.table.keep())
    job, lines = asked.job_of(file, reading)
    with progress_bar("Auditing") as progress:
        findings = auditing.audit(job, folds, progress)
    rows = [
        [*cells.pop(lines[row]), suggested, float(f"{share:.4g}"), wrong] for row, share, suggested, wrong in findings
    ]
    rows += [[*own, None, None, False] for own in cells.values()]
    names = file.table.columns + free_names(["suggested", "probability", "wrong"], file.table.columns)
    for note in write_rows(
        output, names, [rows], lambda own: list(zip(*own, strict=True)), 1, raw_cells, file.table.types
    ):
        say(note)
    wrong = sum(finding.wrong for finding in findings)
    say(f"Wrote {counted(len(rows), 'row')} to {output}, of which {wrong:,} look wrong.")
