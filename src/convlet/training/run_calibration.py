"""What a run's validation rows allow its model to promise."""

import numpy as np
from scipy import sparse

from convlet.model.typicality import Typicality
from convlet.tasks.abstention import Calibration
from convlet.text.reader import Reader
from convlet.training.calibration import Validation, calibrate, centroids_and_similarities
from convlet.training.options import Options
from convlet.training.rows import Rows

_FAIR_SHARE, _COVERED_SHARE = 0.25, 0.9


def _covers_classes(labels: sparse.csr_array, shares: np.ndarray) -> bool:
    """Whether these rows have a fair share of the classes of nearly all that the model has learnt from."""
    is_covered = np.bincount(labels.indices, minlength=len(shares)) >= _FAIR_SHARE * shares * labels.shape[0]
    return shares[is_covered].sum() >= _COVERED_SHARE * shares.sum()


def calibrate_run(
    rows: Rows, validation: Validation, options: Options, reader: Reader | None, places: np.ndarray, shares: np.ndarray
) -> tuple[Calibration, Typicality]:
    """`reader` gives pretrained vectors, if there are any. For a warm start, `places` has the older classes' new
    indices, and `shares` covers both runs."""
    older, centroids, similarities = options.older, None, None
    if reader:
        labels = rows.matrix[: int(rows.own[: len(rows.groups)].sum())]
        centroids, similarities = centroids_and_similarities(reader, rows.texts, labels, rows.groups, validation)
        if older and older.typicality.centroids is not None:  # For the classes that have no new row.
            lacking = ~centroids[places].any(axis=1)
            centroids[places[lacking]] = older.typicality.centroids[lacking]
    calibration, typicality = calibrate(validation, rows.groups, centroids, similarities)
    judged = validation.rows if len(validation.rows) else np.arange(len(rows.groups))
    if older and not _covers_classes(rows.matrix[judged], shares):
        return Calibration.lacking("continued"), typicality
    if options.validation_fraction == 0 and not len(validation.rows):
        return Calibration.lacking("disabled"), typicality
    return calibration, typicality
