"""This is skip-gram with negative sampling (Mikolov and others, 2013), with word2vec's default settings."""

import math

import numpy as np

from convlet.kernels.jit import float_kernel
from convlet.kernels.rows import add_scaled
from convlet.support.threads import map_in_threads

NEGATIVES = 5
_LEARNING_RATE, _SUBSAMPLING, _NOISE_POWER = 0.025, 1e-3, 0.75
_NOISE_WORDS, _CHUNK_TOKENS = 2**22, 10_000


@float_kernel
def learn_windows(
    ids: np.ndarray,
    text_indices: np.ndarray,
    window_sizes: np.ndarray,
    noise: np.ndarray,
    cursor: int,
    learning_rate: float,
    vectors: np.ndarray,
    contexts: np.ndarray,
    update: np.ndarray,
) -> None:
    """Take one gradient step for each centre token and each token of the same text in its window.

    `ids`, `text_indices` and `window_sizes` have shape (tokens,), and `vectors` and `contexts` (words, dimensions).
    The negative samples are read from `noise` in turn, after `cursor`. `update` is a buffer of shape (dimensions,).
    """
    drawn = cursor
    for centre in range(len(ids)):
        for other in range(max(centre - window_sizes[centre], 0), min(centre + window_sizes[centre] + 1, len(ids))):
            if other == centre or text_indices[other] != text_indices[centre]:
                continue
            vector = vectors[ids[other]]
            update[:] = 0
            for sample in range(NEGATIVES + 1):
                word = noise[(drawn + sample) % len(noise)] if sample else ids[centre]
                if sample and word == ids[centre]:
                    continue
                context, logit = contexts[word], np.float32(0)
                for axis in range(len(vector)):
                    logit += vector[axis] * context[axis]
                step = np.float32(learning_rate * ((sample == 0) - 1 / (1 + math.exp(-logit))))
                add_scaled(update, context, step)
                add_scaled(context, vector, step)
            add_scaled(vector, update, np.float32(1))
            drawn += NEGATIVES


def skip_gram_vectors(
    ids: np.ndarray, offsets: np.ndarray, dimensions: int, window: int, epochs: int, seed: int, threads: int
) -> np.ndarray:
    """Learn vectors of shape (words, dimensions). The threads share them without locks, as in word2vec."""
    rng = np.random.default_rng(seed)
    frequencies = np.bincount(ids) / len(ids)
    keep_probabilities = np.sqrt(_SUBSAMPLING / frequencies) + _SUBSAMPLING / frequencies
    noise_distribution = frequencies**_NOISE_POWER / np.sum(frequencies**_NOISE_POWER)
    noise = rng.choice(len(frequencies), _NOISE_WORDS, p=noise_distribution).astype(ids.dtype)
    vectors = (2 * rng.random((len(frequencies), dimensions), np.float32) - 1) / dimensions
    contexts = np.zeros_like(vectors)
    chunks = math.ceil(len(ids) / _CHUNK_TOKENS)

    def learn(step: int) -> None:
        chunk_rng = np.random.default_rng([seed, step])
        start = step % chunks * _CHUNK_TOKENS
        chunk = ids[start : start + _CHUNK_TOKENS]
        tokens = start + np.flatnonzero(chunk_rng.random(len(chunk)) < keep_probabilities[chunk])
        windows = ids[tokens], offsets.searchsorted(tokens, "right"), chunk_rng.integers(1, window + 1, len(tokens))
        learning_rate = _LEARNING_RATE * (1 - step / (epochs * chunks))
        update = np.empty(dimensions, np.float32)
        learn_windows(*windows, noise, int(chunk_rng.integers(len(noise))), learning_rate, vectors, contexts, update)

    map_in_threads(learn, range(epochs * chunks), threads)
    return vectors
