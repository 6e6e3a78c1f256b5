"""`convlet compile`."""

import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from convlet.deploy.warm_up import warm_up
from convlet.errors import ConvletWarning, SettingError
from convlet.kernels.jit import has_cache
from convlet.model import Model
from convlet.support.messages import say

# `blocks_for` and the output layer's forms depend on the number of classes. These meet every case.
_CLASS_COUNTS = 2, 10, 16, 32, 64, 72, 80, 96, 128, 136
_TEXTS = "where is my parcel number {}", "我的包裹{}在哪里"


def _trained(text: str, n_classes: int) -> Model:
    from convlet.training import Dataset, TrainingConfig, fit

    config, rows = TrainingConfig.checked("auto", "text", {"epochs": 1}, n_jobs=1), range(max(40, 2 * n_classes))
    with warnings.catch_warnings(action="ignore", category=ConvletWarning):
        dataset = Dataset.checked(config, [text.format(row) for row in rows], [row % n_classes for row in rows])
        return fit(dataset, replace(config, cross_validate=False))


def compile(model: Annotated[Path | None, Parameter(show_default=False)] = None, /) -> None:
    """Compile the kernels now, as in an image's build, so that no later command waits for that.

    Parameters
    ----------
    model
        A model file, to compile just what it takes to use that. Default: all that `auto` takes on texts, training too.
    """
    started = time.monotonic()
    if not has_cache():
        raise SettingError("No folder can be written to keep the kernels. Name one in NUMBA_CACHE_DIR.")
    if model:
        warm_up(Model.load(model))
    else:
        for text, n_classes in [(_TEXTS[1], 2), *((_TEXTS[0], count) for count in _CLASS_COUNTS)]:
            warm_up(_trained(text, n_classes))
    say(f"The kernels for this processor are ready, after {time.monotonic() - started:.1f} s.")
