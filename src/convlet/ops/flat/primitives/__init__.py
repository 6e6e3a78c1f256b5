"""Operations on flat NumPy arrays, which both prediction and training run.

A primitive takes float32 arrays, and whatever else it needs by keyword. It returns its result and a backward function,
from the result's gradient to those of the arrays. Where it takes `ids`, token t is `rows[ids[t]]`.
"""

from collections.abc import Callable

import numpy as np

Backward = Callable[[np.ndarray], tuple[np.ndarray, ...]]
Result = tuple[np.ndarray, Backward]
