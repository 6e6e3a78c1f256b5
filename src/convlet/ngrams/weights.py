"""The n-gram term's weights, as a model keeps them."""

from dataclasses import dataclass, replace

import numpy as np

from convlet.support.arrays import Arrays, checked, require


@dataclass(frozen=True, eq=False)
class NgramWeights:
    """There is a row for each of the commonest words, and then for each of `keys`: word pairs and character n-grams.

    A word's row has its character n-grams folded in, so those are looked up only for unseen words. The weights are
    already multiplied by the IDF. With many classes, a row lists only its largest weights.

    Attributes:
        values: int8, of shape (rows, classes) or, if sparse, with row i at `offsets[i]:offsets[i + 1]`.
        scales: shape (rows,), the weight that one unit of `values` stands for.
        squared_norms: shape (rows,), what one occurrence adds to the squared norm of a text's TF-IDF vector.
        classes: if sparse, the class of each of `values`.
    """

    keys: np.ndarray
    values: np.ndarray
    scales: np.ndarray
    squared_norms: np.ndarray
    biases: np.ndarray
    classes: np.ndarray | None = None
    offsets: np.ndarray | None = None

    @staticmethod
    def from_arrays(arrays: Arrays, n_classes: int) -> "NgramWeights":
        keys = checked(arrays, "ngrams/keys", np.uint64, None)
        biases = checked(arrays, "ngrams/biases", np.float32, n_classes)
        scales, squared_norms = np.abs(checked(arrays, "ngrams/factors", np.float32, None, 2)).T
        require(len(scales) >= len(keys), "it has more n-grams than weights for them")
        if "ngrams/offsets" not in arrays:
            values = checked(arrays, "ngrams/weights", np.int8, len(scales), n_classes)
            return NgramWeights(keys, values, scales, squared_norms, biases)
        values = checked(arrays, "ngrams/weights", np.int8, None)
        classes = checked(arrays, "ngrams/classes", np.int32, len(values))
        offsets = checked(arrays, "ngrams/offsets", np.int64, len(scales) + 1)
        require(((classes >= 0) & (classes < n_classes)).all(), "an n-gram has a weight for no class")
        is_rising = offsets[0] == 0 and offsets[-1] == len(values) and (offsets[1:] >= offsets[:-1]).all()
        require(is_rising, "an n-gram's weights are outside their array")
        return NgramWeights(keys, values, scales, squared_norms, biases, classes, offsets)

    def to_arrays(self) -> dict[str, np.ndarray]:
        factors = np.stack([self.scales, self.squared_norms], axis=1)
        arrays = {"keys": self.keys, "weights": self.values, "factors": factors, "biases": self.biases}
        if self.classes is not None and self.offsets is not None:
            arrays |= {"classes": self.classes, "offsets": self.offsets}
        return {f"ngrams/{name}": array for name, array in arrays.items()}

    @property
    def n_words(self) -> int:
        return len(self.scales) - len(self.keys)

    def nonzero(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the row, the class and the int8 value of each weight that is not 0."""
        if self.classes is None or self.offsets is None:
            rows, classes = np.nonzero(self.values)
            return rows, classes, self.values[rows, classes]
        rows, is_used = np.arange(len(self.scales)).repeat(np.diff(self.offsets)), self.values != 0
        return rows[is_used], self.classes[is_used], self.values[is_used]

    def dense_values(self) -> np.ndarray:
        """Return the int8 values in the shape (rows, classes)."""
        if self.classes is None:
            return self.values
        rows, classes, values = self.nonzero()
        dense = np.zeros((len(self.scales), len(self.biases)), np.int8)
        dense[rows, classes] = values
        return dense

    def reordered(self, order: np.ndarray) -> "NgramWeights":
        """Return the weights with the class `order[i]` as class i."""
        if self.classes is None:
            return replace(self, values=self.values[:, order], biases=self.biases[order])
        return replace(self, classes=order.argsort().astype(np.int32)[self.classes], biases=self.biases[order])
