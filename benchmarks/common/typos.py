"""Mistyped copies of texts."""

import random
import string

TYPO_RATE = 0.2


def with_typos(texts):
    """In a fifth of the words, drop, add or change a letter, or swap two. The same texts get the same typos."""
    chance = random.Random(0)

    def mistyped(word):
        if len(word) < 2 or chance.random() >= TYPO_RATE:
            return word
        at, letter = chance.randrange(len(word) - 1), chance.choice(string.ascii_lowercase)
        edits = word[at + 1], letter + word[at : at + 2], letter + word[at + 1], word[at + 1] + word[at]
        return word[:at] + chance.choice(edits) + word[at + 2 :]

    return [" ".join(map(mistyped, text.split())) for text in texts]
