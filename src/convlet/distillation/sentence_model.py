"""Running a sentence encoder with sentence-transformers, which knows its pooling, other modules and prompts."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch

from convlet.distillation.pretrained import MAX_TOKENS, TRIAL_ROWS, Pretrained, Row, readable
from convlet.distillation.source import MODULES_FILE, PROMPTS_FILE, ModelFiles
from convlet.errors import ConvletWarning
from convlet.support.extras import import_extra

_BYTES_PER_TOKEN = 4  # Roughly, which is enough to size a batch.


def is_sentence_encoder(source: ModelFiles) -> bool:
    if source.may_be_uncached(MODULES_FILE):
        raise source.refusal(
            f"may be a sentence encoder, but its {MODULES_FILE} is not in the cache and Hugging Face cannot be reached",
            f"Run once with a connection. Or, to fine-tune it as a plain encoder, give its folder: {source.folder}",
        )
    # Sparse and multi-vector encoders have modules too, but give no sentence vector.
    model_type = source.settings(PROMPTS_FILE).get("model_type", "SentenceTransformer")
    return source.has(MODULES_FILE) and model_type == "SentenceTransformer"


def _prompt_for_classifying(prompts: dict[str, str], default_name: str | None) -> str:
    """Return the prompt for classification, or else the default one.

    A model that prompts both queries and documents has never
    seen a bare text, so it gets the prompt for queries, as the authors of E5 advise."""
    by_name = {name.casefold(): prompt for name, prompt in prompts.items()}
    if by_name.get("classification"):
        return by_name["classification"]
    if default_name is not None:
        return prompts[default_name]
    prompts_documents = any(by_name.get(name) for name in ("document", "passage", "corpus"))
    return by_name.get("query", "") if prompts_documents else ""


class SentenceModel(Pretrained):
    """Gives sentence vectors of length 1.

    Attributes:
        prompt: goes before each text. It may be empty.
    """

    def __init__(self, source: ModelFiles, device: str = "cpu") -> None:
        super().__init__(source, device)
        library = import_extra("sentence_transformers", "teacher", "A sentence encoder")
        self._check_settings()
        # The library can be set to a cache of its own, but the source's snapshot is in the hub's.
        cache = import_extra("huggingface_hub", "teacher", "A teacher").constants.HF_HUB_CACHE
        with source.loading():
            self._model = library.SentenceTransformer(
                source.name, device=device, cache_folder=cache, model_kwargs={"dtype": torch.float32}, **source.options
            )
            if self._model.transformers_model is not None:
                self._model.max_seq_length = min(MAX_TOKENS, self._model.max_seq_length or MAX_TOKENS)
            self._tokeniser = self._model.tokenizer
            self._check_tokeniser()
            self.prompt = _prompt_for_classifying(self._model.prompts, self._model.default_prompt_name)
            self.outputs(TRIAL_ROWS)
        self.identity += [self.prompt, str(self._model.max_seq_length)]

    def _check_settings(self) -> None:
        source, transformers = self.source, import_extra("transformers", "teacher", "A teacher")
        # Without its code such a model may load as the built-in one that it alters, with some weights left random.
        own_class = source.settings("config.json").get("auto_map", {}).get("AutoModel")
        if own_class and not hasattr(transformers, own_class.rpartition(".")[2]):
            raise source.own_code_refusal()
        if source.may_be_uncached(PROMPTS_FILE):
            warnings.warn(
                f"The teacher {source.name} is run without any prompt that it may have, because its {PROMPTS_FILE} "
                "is not in the cache and Hugging Face cannot be reached. Run once with a connection.",
                ConvletWarning,
                stacklevel=1,
            )

    def outputs(self, rows: Sequence[Row], advance: Callable[[int], None] = lambda rows: None) -> np.ndarray:
        texts = [readable(text) for (text,) in rows]
        sizes = np.array([len((self.prompt + text).encode()) for text in texts])

        def run(batch: np.ndarray) -> torch.Tensor:
            vectors = self._model.encode(
                [texts[row] for row in batch],
                prompt=self.prompt,
                batch_size=len(batch),
                convert_to_tensor=True,
                show_progress_bar=False,
            )
            return torch.nn.functional.normalize(vectors.float())

        return self._in_batches(np.minimum(sizes // _BYTES_PER_TOKEN + 2, MAX_TOKENS), run, advance)
