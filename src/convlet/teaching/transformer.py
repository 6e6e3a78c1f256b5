"""Loading a Hugging Face model, and running it over texts."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from convlet.errors import SettingError
from convlet.support.arrays import cut_by_cost
from convlet.support.extras import needed
from convlet.training.devices import has_bfloat16
from convlet.vectors.hub import whole_words

Row = Sequence[str]  # One text, or a pair's two.

MAX_TOKENS = 256
_BATCH_TOKENS = {"cpu": 1500, "cuda": 16_000}


class Transformer:
    """`name` is on the hub or is a folder. No code of the model's own is run.

    Attributes:
        identity: changes with the model's files.
        pooling: "mean" or "cls" for a sentence encoder, and otherwise None.
    """

    def __init__(self, name: str, device: str = "cpu") -> None:
        self._device = torch.device(device)
        self._autocast = partial(torch.autocast, self._device.type, torch.bfloat16, has_bfloat16(device))
        self._library, self.name = needed("transformers", "teacher", "A teacher"), str(Path(name).expanduser())
        with self._loading():
            self.config = self._library.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            self._tokeniser = self._library.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            folder, self.pooling = self._file("config.json").parent, None
            if self._file("modules.json", required=False):
                pooling = self._file("1_Pooling/config.json", required=False)
                settings = json.loads(pooling.read_bytes()) if pooling else {}
                is_first = settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls"
                self.pooling = "cls" if is_first else "mean"
        if self._tokeniser.pad_token is None or self.config.is_encoder_decoder:
            raise SettingError(f"The teacher {name} writes text. Choose an encoder, such as distilbert-base-uncased.")
        # The hub's folder is named by its commit.
        files = (
            [(file.name, file.stat().st_mtime) for file in sorted(folder.iterdir())] if Path(self.name).is_dir() else []
        )
        self.identity, self.module = [str(folder), files], None

    @contextmanager
    def _loading(self) -> Iterator[None]:
        logging = self._library.logging
        level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except Exception as error:  # The hub's errors and those of its HTTP client share no base.
            raise SettingError(
                f"The teacher {self.name} is no folder with a model, or could not be downloaded from Hugging Face "
                f"({str(error).strip().splitlines()[0][:200]}). Check the name and the connection."
            ) from None
        finally:
            logging.set_verbosity(level)
            if has_bars:
                logging.enable_progress_bar()

    def _file(self, name: str, required: bool = True) -> Any:
        try:
            return Path(self._library.utils.cached_file(self.name, name))
        except (OSError, TypeError):
            if required:
                raise
            return None

    @property
    def is_classifier(self) -> bool:
        return any(name.endswith("ForSequenceClassification") for name in self.config.architectures or ())

    @property
    def words(self) -> list[str]:
        numbers = self._tokeniser.get_vocab()
        return whole_words(sorted(numbers, key=numbers.get))

    def load(self, with_head: bool, **options: Any) -> Any:
        kind = self._library.AutoModelForSequenceClassification if with_head else self._library.AutoModel
        with self._loading():
            self.module = kind.from_pretrained(self.name, dtype=torch.float32, trust_remote_code=False, **options)
        return self.module.to(self._device)

    def encode(self, rows: Sequence[Row]) -> list[dict[str, list[int]]]:
        # The tokeniser refuses a lone surrogate, and would read all of a long text before cutting it.
        sides = [
            [text[: 20 * MAX_TOKENS].encode(errors="replace").decode() for text in side]
            for side in zip(*rows, strict=True)
        ]
        found = self._tokeniser(*sides, truncation=True, max_length=min(MAX_TOKENS, self._tokeniser.model_max_length))
        return [dict(zip(found.keys(), row, strict=True)) for row in zip(*found.values(), strict=True)]

    def forward(self, encoded: list[dict[str, list[int]]]) -> torch.Tensor:
        """Logits or, without a head, sentence vectors of length 1."""
        assert self.module is not None
        batch = self._tokeniser.pad(encoded, return_tensors="pt").to(self._device)
        with self._autocast():
            outputs = self.module(**batch)[0].float()
        if outputs.ndim == 2:
            return outputs
        pooled = outputs[:, 0] if self.pooling == "cls" else (outputs * batch["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(pooled)

    def outputs(self, rows: Sequence[Row], advance: Callable[[int], None] = lambda rows: None) -> np.ndarray:
        encoded, parts = self.encode(rows), []
        lengths = np.array([len(row["input_ids"]) for row in encoded])
        order = lengths.argsort(kind="stable")
        # Autocast keeps its copies of the weights until the outermost block ends.
        with torch.no_grad(), self._autocast():
            for part in cut_by_cost(lengths[order], _BATCH_TOKENS[self._device.type]):
                parts.append(self.forward([encoded[row] for row in order[part]]).numpy(force=True))
                advance(len(parts[-1]))
        return np.concatenate(parts)[order.argsort()]
