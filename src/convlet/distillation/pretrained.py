"""What every pretrained model does for a teacher, whichever library runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from convlet.distillation.source import ModelFiles
from convlet.support.arrays import cut_by_cost
from convlet.support.threads import stream_in_threads
from convlet.training.devices import has_bfloat16
from convlet.training.library_threads import library_threads
from convlet.vectors.hub import whole_words

Row = Sequence[str]  # One text, or a pair's two.

MAX_TOKENS = 256
TRIAL_ROWS = [("A text.",), ("A text of another length.",)]  # A model that loads may still not run on plain text.
_BATCH_TOKENS = {"cpu": 1500, "cuda": 16_000}


def readable(text: str) -> str:
    """A tokeniser refuses a lone surrogate, and would read all of a long text before cutting it. Some make no token
    of a blank text, and no model runs on none."""
    start = text[: 20 * MAX_TOKENS].encode(errors="replace").decode()
    return start if start.strip() else "."


class Pretrained(ABC):
    """A model that is loaded and ready to run.

    Attributes:
        identity: changes with whatever would change its outputs.
    """

    _tokeniser: Any
    _has_integer_layers = False

    def __init__(self, source: ModelFiles, device: str) -> None:
        self.source, self._device = source, torch.device(device)
        self.identity = [type(self).__name__, source.identity]
        self._autocast = partial(torch.autocast, self._device.type, torch.bfloat16, has_bfloat16(device))

    @property
    def words(self) -> list[str]:
        tokens = self._tokeniser.get_vocab()  # A list, or a dict of their numbers.
        return whole_words(sorted(tokens, key=tokens.__getitem__) if isinstance(tokens, dict) else list(tokens))

    def _check_tokeniser(self) -> None:
        """Without its files, transformers makes a tokeniser to which every word is unknown."""
        special = getattr(self._tokeniser, "all_special_tokens", ())
        if not any(map(str.isalpha, "".join(set(self._tokeniser.get_vocab()).difference(special)))):
            raise self.source.refusal("lacks its tokeniser's files", self.source.remedy_for_files)

    def finish_training(self) -> None:  # noqa: B027 (Not every model can be made faster.)
        """Make the model as fast as it can be for labelling, after which it cannot be trained."""

    @abstractmethod
    def outputs(self, rows: Sequence[Row], advance: Callable[[int], None] = lambda rows: None) -> np.ndarray:
        """(n_rows, n_outputs). `advance` is called with the number of rows in each batch that is done."""

    def _in_batches(
        self, lengths: np.ndarray, run: Callable[[np.ndarray], torch.Tensor], advance: Callable[[int], None]
    ) -> np.ndarray:
        """`run` gets the indices of rows of about one length in tokens, so that little is padding."""
        order, parts = lengths.argsort(kind="stable"), list[np.ndarray]()
        batches = [order[part] for part in cut_by_cost(lengths[order], _BATCH_TOKENS[self._device.type])]

        @torch.no_grad()
        def outputs(batch: np.ndarray) -> np.ndarray:
            return run(batch).numpy(force=True)

        def keep(part: np.ndarray) -> None:
            parts.append(part)
            advance(len(part))

        # Integer layers have no threads of their own, so each thread then takes a batch.
        threads = torch.get_num_threads() if self._has_integer_layers else 1
        # Autocast keeps its copies of the weights until the outermost block ends.
        with library_threads(1, with_torch=True) if threads > 1 else self._autocast():
            stream_in_threads(outputs, batches, keep, threads)
        return np.concatenate(parts)[order.argsort()]
