"""What a model keeps of WordNet: for each noun, the ids of a few of its hypernyms."""

import numpy as np

from convlet.support.arrays import Arrays, checked, require
from convlet.text.keys import find_all, key_table

PER_NOUN = 8
KINDS = 1024  # The id 0 stands for none.


class Hypernyms:
    """The noun with the key `keys[i]` has the hypernyms `ids[i]`, of shape (`PER_NOUN`,)."""

    def __init__(self, keys: np.ndarray, ids: np.ndarray) -> None:
        self.keys, self.ids = keys, ids
        self._table, self._padded_ids = key_table(keys), np.vstack([ids, np.zeros(PER_NOUN, np.uint16)])

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Hypernyms":
        keys = checked(arrays, "hypernyms/keys", np.uint64, None)
        ids = checked(arrays, "hypernyms/numbers", np.uint16, len(keys), PER_NOUN)
        require((ids < KINDS).all(), "a hypernym's number is past its table")
        return Hypernyms(keys, ids)

    def to_arrays(self) -> Arrays:
        return {"hypernyms/keys": self.keys, "hypernyms/numbers": self.ids}

    def of(self, keys: np.ndarray) -> np.ndarray:
        """Return the hypernyms of the nouns with these keys, which are zeros for one that is not known."""
        return self._padded_ids[find_all(self._table, keys)]
