"""These peers are a sentence transformer with logistic regression, and SetFit, which also fine-tunes it."""

import os
import tempfile
from functools import cache, partial
from itertools import batched

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import normalize

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
QUANTISED_ENGLISH = "Xenova/all-MiniLM-L6-v2"  # The same model for ONNX Runtime, which is its fastest path.
_BATCH, _ONNX_BATCH = 32, 8
_SETFIT_STEPS = 300  # Of 16 pairs. All pairs, which is its default, would take hours on a CPU.


class _OnnxEncoder:
    """A mean-pooling encoder with int8 weights. Batches are sorted by length, so that little is padded."""

    def __init__(self, name):
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_pretrained(name)
        self._tokenizer.enable_padding()
        self._tokenizer.enable_truncation(256)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        self._session = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model_quantized.onnx"), options)

    def _embed(self, texts):
        encodings = self._tokenizer.encode_batch_fast(texts)
        ids, mask = np.array([each.ids for each in encodings]), np.array([each.attention_mask for each in encodings])
        [states] = self._session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
        return normalize(np.einsum("btd,bt->bd", states, mask.astype(np.float32)))

    def __call__(self, texts):
        order = np.argsort(list(map(len, texts)))
        vectors = [self._embed([texts[row] for row in batch]) for batch in batched(order, _ONNX_BATCH)]
        return np.concatenate(vectors)[np.argsort(order)]


@cache
def _encoder(name):
    """Return a function from texts to their unit vectors."""
    if name == QUANTISED_ENGLISH:
        return _OnnxEncoder(name)
    from sentence_transformers import SentenceTransformer

    return partial(SentenceTransformer(name, device="cpu").encode, batch_size=_BATCH, normalize_embeddings=True)


class FrozenEncoder:
    """Cross-validation on the training rows chooses the regression's penalty."""

    def __init__(self, name, texts, labels):
        self._name = name
        folds = KFold(3, shuffle=True, random_state=0)
        search = GridSearchCV(LogisticRegression(max_iter=300), {"alpha": [1, 0.1, 0.01]}, cv=folds)
        self._head = search.fit(_encoder(name)(texts), labels)

    def predict(self, texts):
        return self._head.predict(_encoder(self._name)(texts))


class SetFit:
    def __init__(self, name, texts, labels):
        from datasets import Dataset
        from setfit import SetFitModel, Trainer, TrainingArguments

        self._classes, targets = np.unique(labels, return_inverse=True)
        self._model = SetFitModel.from_pretrained(name, device="cpu")
        with tempfile.TemporaryDirectory() as folder:
            quiet = {"save_strategy": "no", "logging_strategy": "no", "report_to": "none", "show_progress_bar": False}
            arguments = TrainingArguments(output_dir=folder, batch_size=16, max_steps=_SETFIT_STEPS, **quiet)
            Trainer(self._model, arguments, Dataset.from_dict({"text": texts, "label": targets})).train()

    def predict(self, texts):
        return self._classes[self._model.predict(texts, batch_size=_BATCH, as_numpy=True, use_labels=False)]
