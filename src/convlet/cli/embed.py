"""`convlet embed`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlet.cli.options import DataPath, ModelPath, Output, ReadingOptions, Threads
from convlet.cli.outputs import check_output
from convlet.cli.reading import open_for
from convlet.data.write.files import write_matrix
from convlet.errors import SettingError
from convlet.model import Model
from convlet.support.messages import counted, say
from convlet.support.threads import thread_count


def embed(
    model: ModelPath,
    data: DataPath,
    /,
    *,
    output: Output,
    threads: Threads = None,
    reading: ReadingOptions = ReadingOptions(),
) -> None:
    """Write a sentence vector for each row, in order, as a NumPy matrix.

    Parameters
    ----------
    data
        A file of texts, in any format that `convlet predict` reads.
    output
        A .npy file.
    """
    if output.suffix.lower() != ".npy":
        raise SettingError(f"Cannot write {output}: the vectors are a NumPy matrix. Give a name that ends in .npy.")
    check_output(output, data, model)
    threads = thread_count(threads)
    loaded = Model.load(model, threads)
    batches = open_for(loaded, reading, data, labelled=False).batches()

    def vectors(rows: Sequence[Any]) -> np.ndarray:
        """A row whose entities are not in its text gets zeros."""
        if loaded.inputs.kind != "relation":
            return loaded.embed(rows, threads)
        out = np.zeros((len(rows), loaded.network.size), np.float32)
        out[[row is not None for row in rows]] = loaded.embed([row for row in rows if row is not None], threads)
        return out

    rows = write_matrix(output, (vectors(batch.texts) for batch in batches), loaded.network.size)
    say(f"Wrote {counted(rows, 'vector')} of {loaded.network.size:,} numbers to {output}.")
