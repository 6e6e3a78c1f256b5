"""Distant supervision: labelling raw sentences with facts that are already known."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from numbers import Real
from pathlib import Path
from typing import Any

from convlet.data.read.columns import fact_columns
from convlet.data.read.formats import read_table
from convlet.data.table import ReadOptions, to_text
from convlet.errors import DataError, SettingError
from convlet.support.arrays import cut_by_cost
from convlet.text.alphabet import Alphabet
from convlet.text.mentions import Mention, Span
from convlet.text.strings import as_list, check_texts, lengths_of
from convlet.text.tokeniser import tokenise

NEGATIVE = "NA"
# These two keep the time linear in the text.
MAX_NAME_TOKENS = 30
_MAX_NEIGHBOURS = 8
_MAX_CONTEXT = 500  # Characters kept on each side of a pair, so that a long text is not copied whole for each.
_CHUNK_CHARACTERS = 200_000

Name = tuple[str, ...]


def read_facts(path: Path, encoding: str | None) -> list[list[str]]:
    """Read (head, relation, tail) rows, from columns with such names or else from three columns in that order."""
    name, table = read_table(path, None, encoding, ReadOptions(labelled=False, requires_columns=True))
    columns = fact_columns(table, name)
    rows = [[to_text(cells[column]).strip() for column in columns or range(3)] for _, cells in table.rows]
    return [row for row in rows if all(row)]


def _tokens_of(texts: list[str]) -> Iterator[list[tuple[str, int, int]]]:
    for part in cut_by_cost(lengths_of(texts) + 1, _CHUNK_CHARACTERS):
        for tokens in tokenise(texts[part], Alphabet.from_unicode()):
            yield [token for token in tokens if token[0] != "_"]  # Knowledge bases write "New_York".


def _relations_by_pair(facts: Iterable[Any]) -> dict[tuple[Name, Name], list[Any]]:
    rows = facts.to_numpy().tolist() if hasattr(facts, "to_numpy") else list(facts)
    for position, row in enumerate(rows):
        if isinstance(row, str) or len(row) != 3 or not (isinstance(row[0], str) and isinstance(row[2], str)):
            raise DataError(f"The fact at position {position} is {row!r}. Give (head, relation, tail), with two names.")
    names = [tuple(word for word, _, _ in tokens) for tokens in _tokens_of([name for row in rows for name in row[::2]])]
    known = defaultdict[tuple[Name, Name], list[Any]](list)
    for row, head, tail in zip(rows, names[::2], names[1::2], strict=True):
        if max(len(head), len(tail)) > MAX_NAME_TOKENS:
            raise DataError(f"A name in the fact {str(row)[:80]} has more than {MAX_NAME_TOKENS} tokens. Shorten it.")
        if row[1] not in known[head, tail]:
            known[head, tail].append(row[1])
    return dict(known)


def _find_names(
    tokens: list[tuple[str, int, int]], names: set[Name], prefixes: set[Name]
) -> Iterator[tuple[Name, Span]]:
    """Yield the known names and their spans, by greedy longest match from the left."""
    words, start = tuple(word for word, _, _ in tokens), 0
    while start < len(words):
        end, longest = start + 1, start
        while end <= len(words) and words[start:end] in prefixes:
            if words[start:end] in names:
                longest = end
            end += 1
        if longest > start:
            yield words[start:longest], (tokens[start][1], tokens[longest - 1][2])
        start = max(longest, start + 1)


def _mention(text: str, head: Span, tail: Span, bag: tuple[Name, Name]) -> Mention:
    start = max(0, min(head[0], tail[0]) - _MAX_CONTEXT)
    spans = [(first - start, last - start) for first, last in (head, tail)]
    return Mention(text[start : max(head[1], tail[1]) + _MAX_CONTEXT], spans[0], spans[1], tuple(map(" ".join, bag)))


def label_by_facts(
    facts: Iterable[Any], sentences: Any, negatives: float = 3.0, random_state: int = 0
) -> tuple[list[Mention], list[Any]]:
    """Return mentions and labels for `RelationClassifier(bags=...)`, from (head, relation, tail) facts and raw text.

    A sentence that names both sides of a fact gets its relation. Names are matched as whole tokens, in any letter case.
    Other pairs of known names get "NA": a random `negatives` such bags for each positive one.
    """
    if not isinstance(negatives, Real) or not 0 <= negatives <= 1000:
        raise SettingError(f"negatives is {negatives!r}, but it must be a number from 0 to 1000.")
    known, sentences = _relations_by_pair(facts), as_list(sentences, "sentences")
    check_texts(sentences)
    names = {name for pair in known for name in pair}
    prefixes = {name[:size] for name in names for size in range(1, len(name) + 1)}
    bags = defaultdict(list)
    for text, tokens in zip(sentences, _tokens_of(sentences), strict=True):
        occurrences = list(_find_names(tokens, names, prefixes))
        for index, first in enumerate(occurrences):
            for second in occurrences[index + 1 : index + 1 + _MAX_NEIGHBOURS]:
                for (head, head_span), (tail, tail_span) in (first, second), (second, first):
                    if head != tail:
                        bags[head, tail].append((text, head_span, tail_span))
    positive, others = [pair for pair in bags if pair in known], [pair for pair in bags if pair not in known]
    if not positive:
        raise DataError("No sentence names both the head and the tail of a fact. Check the names' spelling and order.")
    chosen = positive + random.Random(random_state).sample(others, min(len(others), round(negatives * len(positive))))
    rows = [
        (_mention(*row, pair), label) for pair in chosen for label in known.get(pair, [NEGATIVE]) for row in bags[pair]
    ]
    return [mention for mention, _ in rows], [label for _, label in rows]
