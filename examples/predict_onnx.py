"""Predicting from an exported model without convlet: a pattern for a port to another language.

python predict_onnx.py model.onnx "Where is my parcel?"
"""

import json
import re
import sys
from bisect import bisect_right
from collections import Counter
from itertools import pairwise

import numpy as np
import onnxruntime

SPACE, SINGLE, LETTER, MARK = range(4)
WORD_KEY, RUN_KEY, START_KEY = 0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0
LONGEST_TOKEN, FIRST_IDEOGRAPHIC, TYPO_WORDS = 40, "\u2e80", 20_000
EDGES = {"<e1>": "\x01", "</e1>": "\x02", "<e2>": "\x03", "</e2>": "\x04"}
FIRST_MARKER, FIRST_BIN = 0xF0000, 0x100000


def extended(key: int, *numbers: int) -> int:
    for number in numbers:
        key = (key ^ number) * 0x9E3779B97F4A7C15 % 2**64
    return key


def ngram_keys(keys: list[int], size: int) -> list[int]:
    """For each token, the key of the n-gram that ends there."""
    if size == 1:
        return keys
    earlier = [START_KEY, *ngram_keys(keys, size - 1)]
    return [extended(first, first >> 32, key) for first, key in zip(earlier, keys, strict=False)]


def column_keys(words: list[str], keys: list[int]) -> list[int]:
    """For each word that follows the marker of a record's column, the key of the two together."""
    found, marker = [], None
    for word, key in zip(words, keys, strict=True):
        if len(word) == 1 and ord(word) >= FIRST_MARKER:
            marker = 2**64 - 1 - key
        elif marker is not None:
            found.append(extended(marker, marker >> 32, key))
    return found


def record_text(record: dict, columns: list[dict], main: int | None) -> str:
    """The main column, and then each other one after its marker. A number, unless it is None, is its bins' tokens."""
    parts = []
    for index, column in sorted(enumerate(columns), key=lambda each: each[0] != main):
        cell = record[column["name"]]
        if column["kind"] != "number":
            parts += [chr(FIRST_MARKER + index) * (index != main) + cell] if cell and cell.strip() else []
        elif cell is not None:
            first, count, fine = FIRST_BIN + 64 * index, len(column["edges"]) + 1, bisect_right(column["edges"], cell)
            parts += [chr(first + 32 + 4 * fine // count)] * (count > 4) + [chr(first + fine)]
    return " ".join(parts)


def padded(rows: list) -> np.ndarray:
    """Lists of lists as an array with -1 in the gaps, and at least one place on each axis."""
    parts = [padded(row) if row and isinstance(row[0], list) else np.array(row, np.int64) for row in rows]
    axes = max(part.ndim for part in parts)
    parts = [part.reshape(part.shape + (0,) * (axes - part.ndim)) for part in parts]
    shape = np.max([*(part.shape for part in parts), (1,) * axes], axis=0)
    return np.stack([np.pad(part, [(0, gap) for gap in shape - part.shape], constant_values=-1) for part in parts])


def is_tail_first(text: str) -> bool:
    """By where the entities start, and then by where they end."""
    head, head_end, tail, tail_end = (len(re.sub("</?e[12]>", "", text[: text.index(tag)])) for tag in EDGES)
    return (tail, tail_end) < (head, head_end)


def with_roles_swapped(text: str) -> str:
    return re.sub("(</?e)([12])>", lambda tag: f"{tag[1]}{3 - int(tag[2])}>", text)


class WordPieces:
    def __init__(self, names: list[str]) -> None:
        self.rows = {name: row for row, name in enumerate(names)}

    def __call__(self, word: str) -> list[int]:
        """The longest piece first. A word that cannot be finished has none."""
        rest, found = "▁" + word, []
        while rest:
            size = next((size for size in range(len(rest), 0, -1) if rest[:size] in self.rows), 0)
            found, rest = ([*found, self.rows[rest[:size]]], rest[size:]) if size else ([], "")
        return found


class BytePairs(WordPieces):
    def __call__(self, word: str) -> list[int]:
        """The first 256 pieces are bytes, for letters without a piece."""
        rows = self.rows
        parts = ["▁" + word] if "▁" + word in rows else list("▁" + word)
        while merges := [(rows[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in rows]:
            at = min(merges)[1]
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        return [piece for part in parts for piece in ([rows[part]] if part in rows else part.encode())]


def deletions(word: str) -> list[str]:
    return [word[:at] + word[at + 1 :] for at in range(len(word))]


class WholeWords(WordPieces):
    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.prefixes, self.shortened = {}, {}
        for row, name in reversed(list(enumerate(names))):  # So that the commonest word has the last say.
            self.prefixes |= {name[:size]: row for size in range(3, len(name) + 1)}
            self.shortened |= dict.fromkeys(deletions(name) if row < TYPO_WORDS and len(name) >= 4 else [], row)
        self.prefixes |= self.rows

    def __call__(self, word: str) -> list[int]:
        """The word itself; or else another form of it, the word that it is a typo of, or its two parts."""
        if word in self.rows:
            return [self.rows[word]]
        if "0" <= word[0] <= "9":
            return [self.rows[shape]] if (shape := re.sub("[0-9]", "0", word)) in self.rows else []
        least = 1 if word >= FIRST_IDEOGRAPHIC else 3
        stem = next((size for size in range(len(word), least - 1, -1) if word[:size] in self.prefixes), 0)
        found = [self.prefixes[word[:stem]]] if stem else []
        if least > 1 and len(word) >= 4:
            if stem >= max(4, len(word) - 2):
                return found
            typos = [self.shortened[each] for each in (word, *deletions(word)) if each in self.shortened]
            if typos := typos + [self.rows[each] for each in deletions(word) if each in self.rows]:
                return [min(typos)]
        ends = (word[start:] for start in range(max(1, stem - least + 1), len(word) - least + 1))
        return found + [self.rows[end] for end in ends if end in self.rows][:1]


SPLITTERS = {"word_pieces": WordPieces, "byte_pairs": BytePairs, "whole_words": WholeWords}


class Exported:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path)
        facts = {name: json.loads(value) for name, value in self.session.get_modelmeta().custom_metadata_map.items()}
        self.labels, self.rules = facts["labels"], facts["tokeniser"]
        self.swapped_labels, self.record = facts.get("swapped_labels"), facts.get("record")
        words, self.inputs = self.rules["words"], [given.name for given in self.session.get_inputs()]
        self.ids = {extended(WORD_KEY, *map(ord, word)): number for number, word in enumerate(words)}
        self.ids |= {int(key, 16): number for number, key in enumerate(self.rules["ngrams"], len(words))}
        self.terms = {int(key, 16): number for number, key in enumerate(self.rules["terms"], self.rules["term_words"])}
        self.splitters = [SPLITTERS[table["splitting"]](table["names"]) for table in self.rules["pieces"]]
        self.lexicon = set(self.rules["lexicon"])
        self.beginnings = {word[:size] for word in self.lexicon for size in range(2, len(word) + 1)}

    def kind(self, character: str) -> int:
        return self.rules["run_kinds"][bisect_right(self.rules["run_starts"], ord(character)) - 1]

    def composed(self, base: str, mark: str) -> str:
        """The one character that the two make, or both."""
        first, second = ord(base or " "), ord(mark)
        if 0x1100 <= first < 0x1113 and 0x1161 <= second < 0x1176:
            return chr(0xAC00 + ((first - 0x1100) * 21 + second - 0x1161) * 28)
        if 0xAC00 <= first < 0xD7A4 and (first - 0xAC00) % 28 == 0 and 0x11A8 <= second < 0x11C3:
            return chr(first + second - 0x11A7)
        return self.rules["compositions"].get(base + mark, base + mark)

    def tokens(self, text: str) -> list[tuple[str, int, int]]:
        """Each token, folded, and its span. Letters run on, and a mark joins whatever is before it."""
        found, end = [], 0
        while end < len(text):
            start, end, kind, word = end, end + 1, self.kind(text[end]), ""
            if kind in (SPACE, MARK):
                continue
            joining = (LETTER, MARK) if kind == LETTER else (MARK,)
            while end < min(len(text), start + LONGEST_TOKEN) and self.kind(text[end]) in joining:
                end += 1
            for character in text[start:end]:
                folded = self.rules["folds"].get(character, character)
                word = word[:-1] + self.composed(word[-1:], folded) if len(folded) == 1 else word + folded
            found.append((word, start, end))
        return found

    def words(self, text: str) -> list[tuple[str, int]]:
        """Each word and where it starts. Tokens that touch are joined into the longest word of the lexicon."""
        tokens, found, first = self.tokens(text), [], 0
        while first < len(tokens):
            (word, start, end), last = tokens[first], first
            joined = word
            for index in range(first + 1, len(tokens)):
                joined += tokens[index][0]
                if tokens[index][1] > end or (end := tokens[index][2]) - start > LONGEST_TOKEN:
                    break
                if joined not in self.beginnings:
                    break
                if joined in self.lexicon:
                    word, last = joined, index
            found.append((word, start))
            first = last + 1
        return found

    def pieces(self, word: str) -> list[int]:
        """An unseen word's pieces from each table, numbered through all tables."""
        found, first = [], 0
        for table, split in zip(self.rules["pieces"], self.splitters, strict=True):
            own = split(word)
            found, first = found + [first + piece for piece in own], first + len(table["names"])
        return found

    def row(self, text: str) -> dict[str, list]:
        if "entities" in self.inputs:
            text = re.sub("(</?e[12]>)+", lambda tags: "".join(EDGES[tag] for tag in EDGES if tag in tags[0]), text)
        tokens = self.words(text)
        keys = [extended(WORD_KEY, *map(ord, word)) for word, _ in tokens]
        ids = [self.ids.get(key, -1) for key in keys]
        unseen = [word if number < 0 else "" for (word, _), number in zip(tokens, ids, strict=True)]
        counts = Counter(number for number in ids if 0 <= number < self.rules["term_words"])
        counts.update(self.terms[key] for key in ngram_keys(keys, 2) if key in self.terms)
        if self.record:
            counts.update(self.terms[key] for key in column_keys([t[0] for t in tokens], keys) if key in self.terms)
        words = [f" {word} " for word in unseen if len(word) > 1]
        runs = [word[at : at + size] for word in words for size in (3, 4, 5) for at in range(len(word) - size + 1)]
        runs += [a + b for word in words if "\u0900" <= word[1] <= "\u17ff" for a, b in pairwise(word)]
        runs += [letter for word in unseen if word >= FIRST_IDEOGRAPHIC for letter in word]
        runs = [self.terms[key] for run in runs if (key := extended(RUN_KEY, *map(ord, run))) in self.terms]
        if sizes := self.rules["ngram_sizes"]:
            ids = [self.ids[key] for size in sizes for key in ngram_keys(keys, size) if key in self.ids]
        row = {"ids": ids, "lengths": len(ids) if tokens else -1, "terms": [*counts, *runs]}
        row["counts"] = [*counts.values(), *[1] * len(runs)]
        row["pieces"] = [self.pieces(word) if word else [] for word in unseen] or [[]]
        if "entities" in self.inputs:  # How many tokens come before each edge, and the hypernyms of the last words.
            edges = [sum(start < text.index(edge) + ord(edge) % 2 for _, start in tokens) for edge in EDGES.values()]
            nouns = [f"{keys[end - 1]:x}" for end in edges[1::2]] if self.rules["hypernyms"] else []
            row["entities"] = edges + [
                number for noun in nouns for number in self.rules["hypernyms"].get(noun, [0] * 8)
            ]
        return row

    def probabilities(self, texts: list) -> np.ndarray:
        texts = [record_text(record, **self.record) for record in texts] if self.record else texts
        swaps = [self.swapped_labels is not None and is_tail_first(text) for text in texts]
        rows = [self.row(with_roles_swapped(text) if swap else text) for text, swap in zip(texts, swaps, strict=True)]
        feed = {name: (np.array if name == "lengths" else padded)([row[name] for row in rows]) for name in self.inputs}
        found = self.session.run(["probabilities"], feed)[0]
        for row in np.flatnonzero(swaps):
            moved = np.zeros(len(self.labels) + 1)  # The last place, -1, is shared among all labels.
            np.add.at(moved, self.swapped_labels, found[row])
            found[row] = moved[:-1] + moved[-1] / len(self.labels)
        return found


if __name__ == "__main__":
    model = Exported(sys.argv[1])
    for shares in model.probabilities(list(map(json.loads, sys.argv[2:])) if model.record else sys.argv[2:]):
        print(model.labels[shares.argmax()], round(float(shares.max()), 4))
