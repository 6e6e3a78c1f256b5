"""What a model keeps of WordNet: for each noun, the numbers of a few of its hypernyms."""

import numpy as np

from convlet.support.arrays import Arrays, checked, require
from convlet.text.keys import find_all, key_table

PER_NOUN = 8
KINDS = 1024  # Number 0 stands for none.


class Hypernyms:
    def __init__(self, arrays: Arrays) -> None:
        keys = checked(arrays, "hypernyms/keys", np.uint64, None)
        numbers = checked(arrays, "hypernyms/numbers", np.uint16, len(keys), PER_NOUN)
        require((numbers < KINDS).all(), "a hypernym's number is past its table")
        self.arrays = {"hypernyms/keys": keys, "hypernyms/numbers": numbers}
        self._table, self._numbers = key_table(keys), np.vstack([numbers, np.zeros(PER_NOUN, np.uint16)])

    def of(self, keys: np.ndarray) -> np.ndarray:
        return self._numbers[find_all(self._table, keys)]
