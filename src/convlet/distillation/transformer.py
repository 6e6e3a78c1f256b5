"""Running a model with a classification head, its own or a new one, with transformers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from convlet.distillation.integer_layers import use_integer_layers
from convlet.distillation.pretrained import MAX_TOKENS, TRIAL_ROWS, Pretrained, Row, readable
from convlet.distillation.source import MODULES_FILE, ModelFiles
from convlet.errors import SettingError
from convlet.support.extras import import_extra
from convlet.support.messages import first_few
from convlet.training.devices import has_bfloat16

Encoded = dict[str, list[int]]  # What the tokeniser makes of one row.

_CHOOSE_AN_ENCODER = "Choose an encoder, such as distilbert/distilbert-base-uncased."


def is_classifier(source: ModelFiles) -> bool:
    architectures = source.settings("config.json").get("architectures") or ()
    return any(name.endswith("ForSequenceClassification") for name in architectures)


def _outermost_lists(module: torch.nn.Module) -> Iterator[torch.nn.ModuleList]:
    for child in module.children():
        if isinstance(child, torch.nn.ModuleList):
            yield child
        else:
            yield from _outermost_lists(child)


class Transformer(Pretrained):
    """Gives logits: those of the model's own head or, with `n_classes`, those of a head that is yet to be trained.

    Attributes:
        module: the torch module, with its head.
    """

    def __init__(self, source: ModelFiles, device: str = "cpu", n_classes: int | None = None) -> None:
        super().__init__(source, device)
        self._library = import_extra("transformers", "teacher", "A teacher")
        with source.loading():
            if n_classes is not None and not source.has("config.json"):
                raise self._cannot_be_fine_tuned("has no transformer in its top folder")
            self.config = self._library.AutoConfig.from_pretrained(source.name, **source.options)
            if n_classes is not None:
                self._check_is_encoder()
                self.config.num_labels = n_classes
            # A decoder counts positions from the left, whichever side it pads when it writes.
            side = {"padding_side": "right"} if self._is_decoder else {}
            self._tokeniser = self._library.AutoTokenizer.from_pretrained(source.name, **source.options, **side)
            self._check_tokeniser()
            self.module = self._load(has_new_head=n_classes is not None).to(self._device)
            self.outputs(TRIAL_ROWS)

    @property
    def _is_decoder(self) -> bool:
        """Encoders such as BERT can be set up to write too, but they also fill masks. XLNet does not, and yet reads
        both ways."""
        kind, library = type(self.config), self._library
        only_writes = kind in library.MODEL_FOR_CAUSAL_LM_MAPPING and kind not in library.MODEL_FOR_MASKED_LM_MAPPING
        return getattr(self.config, "is_decoder", False) or (only_writes and self.config.model_type != "xlnet")

    def _cannot_be_fine_tuned(self, reason: str) -> SettingError:
        if self.source.has(MODULES_FILE):
            reason += ", so it cannot be fine-tuned for this task"
        return self.source.refusal(reason, _CHOOSE_AN_ENCODER)

    def _check_is_encoder(self) -> None:
        model_type = self.config.model_type
        # The encoder half of T5, when saved alone, no longer calls itself an encoder-decoder.
        has_decoder = type(self.config) in self._library.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
        if has_decoder or self.config.is_encoder_decoder or self._is_decoder:
            raise self._cannot_be_fine_tuned(f"is of the type {model_type}, which writes text")
        if type(self.config) not in self._library.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
            raise self._cannot_be_fine_tuned(
                f"is of the type {model_type}, of which transformers has no text classifier"
            )

    def _load(self, has_new_head: bool) -> Any:
        # A head for another task, such as tagging names, may have the new head's name and another shape.
        module, report = self._library.AutoModelForSequenceClassification.from_pretrained(
            self.source.name,
            config=self.config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **self.source.options,
        )
        random = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        if has_new_head:  # The pooler is the head's first layer, though it is kept in the body.
            random = {
                name for name in random if name.startswith(f"{module.base_model_prefix}.") and "pooler" not in name
            }
        if random:
            if getattr(self.config, "auto_map", None):
                raise self.source.own_code_refusal()
            raise self.source.refusal(
                f"has no weights that fit {first_few(sorted(random))}",
                "Check that its config.json and its weights are of the same model.",
            )
        return module

    def freeze_lowest_third(self) -> None:
        """Freeze the embeddings too. Layers that share their weights, as ALBERT's do, have no lowest third."""
        body, n_layers = self.module.base_model, getattr(self.config, "num_hidden_layers", 0)
        for name, weights in body.named_parameters():
            weights.requires_grad_("embeddings" not in name)
        for layers in _outermost_lists(body):
            if len(layers) == n_layers:
                layers[: n_layers // 3].requires_grad_(False)

    def finish_training(self) -> None:
        if self._device.type == "cpu" and not has_bfloat16("cpu"):
            use_integer_layers(self.module.base_model)
            self._has_integer_layers = True

    @property
    def _max_tokens(self) -> int:
        stated, positions = self._tokeniser.model_max_length, getattr(self.config, "max_position_embeddings", 0)
        # Not every tokeniser knows its model's limit, and RoBERTa keeps two positions for itself.
        return min(MAX_TOKENS, positions - 2 if 0 < positions < stated else stated)

    @property
    def _can_pad(self) -> bool:
        """A model that writes text finds the end of a row by its tokens, not by the attention mask. A decoder has to
        know the padding token for that, and an encoder-decoder wants as many end marks in each row."""
        padding = self._tokeniser.pad_token_id
        if padding is None or self.config.is_encoder_decoder:
            return False
        return not self._is_decoder or padding == getattr(self.config.get_text_config(), "pad_token_id", None)

    def encode(self, rows: Sequence[Row]) -> list[Encoded]:
        sides = [list(map(readable, side)) for side in zip(*rows, strict=True)]
        encoded = self._tokeniser(*sides, truncation=True, max_length=self._max_tokens)
        return [dict(zip(encoded.keys(), row, strict=True)) for row in zip(*encoded.values(), strict=True)]

    def forward(self, encoded: list[Encoded]) -> torch.Tensor:
        """Return the logits, shape (rows, classes)."""
        if len(encoded) > 1 and not self._can_pad:
            return torch.cat([self.forward([row]) for row in encoded])
        batch = self._tokeniser.pad(encoded, padding=len(encoded) > 1, return_tensors="pt").to(self._device)
        with self._autocast():
            return self.module(**batch, return_dict=True).logits.float()

    def outputs(self, rows: Sequence[Row], advance: Callable[[int], None] = lambda rows: None) -> np.ndarray:
        encoded = self.encode(rows)
        lengths = np.array([len(row["input_ids"]) for row in encoded])
        return self._in_batches(lengths, lambda batch: self.forward([encoded[row] for row in batch]), advance)

    @property
    def gives_word_vectors(self) -> bool:
        return self._can_pad

    def word_vectors(self, words: Sequence[str]) -> np.ndarray:
        """Return the mean of the last layer's states for each word alone, shape (words, hidden size)."""
        encoded = self.encode([(f" {word}",) for word in words])  # With the space, it is spelled as inside a text.

        def run(rows: np.ndarray) -> torch.Tensor:
            batch = self._tokeniser.pad([encoded[row] for row in rows], return_tensors="pt").to(self._device)
            states = self.module(**batch, return_dict=True, output_hidden_states=True).hidden_states[-1].float()
            mask = batch["attention_mask"][..., None]
            return (states * mask).sum(dim=1) / mask.sum(dim=1) if states.shape[:2] == mask.shape[:2] else states[:, 0]

        return self._in_batches(np.array([len(row["input_ids"]) for row in encoded]), run, lambda rows: None)
