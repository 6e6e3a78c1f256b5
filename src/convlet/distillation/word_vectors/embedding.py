"""Running a sentence encoder on each of very many words, alone."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from convlet.distillation.integer_layers import use_integer_layers
from convlet.distillation.sentence_model import SentenceModel
from convlet.distillation.source import ModelFiles
from convlet.support.arrays import pack_strings, unpack_strings
from convlet.support.cache import cache_folder, clear_stale, digest_of
from convlet.support.files import atomic_write
from convlet.support.threads import map_in_threads

_BATCH_TOKENS = 384  # A batch's activations then stay in a core's cache.
_CHUNK_WORDS = 10_000


class WordEncoder(SentenceModel):
    """Each vector is kept in the user's cache, so a stopped run resumes and a longer list costs only its new words."""

    def __init__(self, source: ModelFiles, threads: int) -> None:
        super().__init__(source)
        self._threads, self._folder = threads, cache_folder("word-vectors")
        self._prefix = digest_of(self.identity)
        if type(self._model[-1]).__name__ == "Normalize":  # A word's norm says how much it means.
            del self._model[-1]
        use_integer_layers(self._model)
        clear_stale(self._folder)
        self._vectors: dict[str, np.ndarray] = {}
        for path in sorted(self._folder.glob(f"{self._prefix}-*")):
            arrays = safetensors.numpy.load_file(path)
            self._vectors |= zip(unpack_strings(arrays, "words"), arrays["vectors"], strict=True)

    @property
    def dimensions(self) -> int:
        return self._encode(["a"]).shape[1]

    @property
    def tokens(self) -> list[str]:
        """The teacher's vocabulary in its own order, without the marks of a word's start or inside."""
        ids = self._tokeniser.get_vocab()
        return [token.lstrip("▁#") for token in sorted(ids, key=ids.__getitem__)]

    def _token_counts(self, words: Sequence[str]) -> np.ndarray:
        """Return how many tokens each word takes, or infinity if the teacher cannot read it."""
        tokeniser = getattr(self._tokeniser, "backend_tokenizer", self._tokeniser)
        tokeniser.no_padding()
        unknown = getattr(self._tokeniser, "unk_token_id", None)
        encodings = tokeniser.encode_batch_fast(list(words), add_special_tokens=False)
        return np.array([np.inf if unknown in (ids := each.ids) or not ids else len(ids) for each in encodings])

    def best_spellings(self, words: Sequence[str]) -> list[str | None]:
        """Return each word as the teacher knows it best, which is in the fewest tokens, or None if it cannot read it.

        The lists are in lower case, but names and German nouns are known mostly with their capital.
        """
        variants = [[word, word.replace("ss", "ß"), word.upper().lower()] for word in words]  # That restores a final ς.
        variants = [[*dict.fromkeys([*each, *map(str.capitalize, each), each[0].upper()])] for each in variants]
        counts = iter(self._token_counts([variant for each in variants for variant in each]).tolist())
        best = (min((next(counts), index, variant) for index, variant in enumerate(each)) for each in variants)
        return [spelling if count < np.inf else None for count, _, spelling in best]

    def _encode(self, words: list[str]) -> np.ndarray:
        """Words of one length go together, so that none is padded."""
        counts, batches = self._token_counts(words), list[np.ndarray]()
        for count in np.unique(counts):
            rows = np.flatnonzero(counts == count)
            batches += np.array_split(rows, 1 + int(len(rows) * min(count + 2, _BATCH_TOKENS)) // _BATCH_TOKENS)
        inputs = [self._model.preprocess([words[row] for row in rows], self.prompt) for rows in batches if len(rows)]

        def run(features: dict[str, torch.Tensor]) -> np.ndarray:
            with torch.inference_mode():
                return self._model(dict(features))["sentence_embedding"].half().numpy()

        return np.concatenate(map_in_threads(run, inputs, self._threads))[np.concatenate(batches).argsort()]

    def vectors(self, words: Sequence[str], progress: Callable[[float], None]) -> np.ndarray:
        """Return float16 vectors, shape (words, dimensions)."""
        missing = [word for word in dict.fromkeys(words) if word not in self._vectors]
        for start in range(0, len(missing), _CHUNK_WORDS):
            progress(start / len(missing))
            chunk = missing[start : start + _CHUNK_WORDS]
            vectors = self._encode(chunk)
            self._vectors |= zip(chunk, vectors, strict=True)
            self._save(self._folder / f"{self._prefix}-{digest_of(chunk)}", chunk, vectors)
        return np.stack([self._vectors[word] for word in words])

    @staticmethod
    def _save(path: Path, words: list[str], vectors: np.ndarray) -> None:
        with suppress(OSError):  # The cache only saves time.
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with atomic_write(path) as stream:
                stream.write(safetensors.numpy.save({"words": pack_strings(words), "vectors": vectors}))
