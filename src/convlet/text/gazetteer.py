"""Finding known names in texts, as whole tokens and in any letter case."""

from collections.abc import Iterable, Iterator, Sequence

from convlet.support.arrays import cut_by_cost
from convlet.text.alphabet import Alphabet
from convlet.text.mentions import Span
from convlet.text.strings import lengths_of
from convlet.text.tokeniser import tokenise

MAX_NAME_TOKENS = 30  # Keeps the time linear in the text.
_CHUNK_CHARACTERS = 200_000

Name = tuple[str, ...]  # Its folded tokens.


def _tokens_of(texts: Sequence[str]) -> Iterator[list[tuple[str, int, int]]]:
    for part in cut_by_cost(lengths_of(texts) + 1, _CHUNK_CHARACTERS):
        for tokens in tokenise(texts[part], Alphabet.from_unicode()):
            yield [token for token in tokens if token[0] != "_"]  # Knowledge bases write "New_York".


def folded_names(spellings: Sequence[str]) -> list[Name]:
    return [tuple(word for word, _, _ in tokens) for tokens in _tokens_of(spellings)]


class Gazetteer:
    def __init__(self, names: Iterable[Name]) -> None:
        self._names = set(names)
        self._prefixes = {name[:size] for name in self._names for size in range(1, len(name) + 1)}

    def find(self, texts: Sequence[str]) -> Iterator[list[tuple[Name, Span]]]:
        """Yield each text's names with their spans, by greedy longest match from the left."""
        for tokens in _tokens_of(texts):
            words, start, matches = tuple(word for word, _, _ in tokens), 0, []
            while start < len(words):
                end, longest = start + 1, start
                while end <= len(words) and words[start:end] in self._prefixes:
                    if words[start:end] in self._names:
                        longest = end
                    end += 1
                if longest > start:
                    matches.append((words[start:longest], (tokens[start][1], tokens[longest - 1][2])))
                start = max(longest, start + 1)
            yield matches
