from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from convlet.support.arrays import unpack_strings
from convlet.text.piece_table import WORD_START
from convlet.text.pieces import Pieces
from convlet.vectors.default import default_table
from convlet.vectors.entries import WORD_NORM, table_of

PIECES = Pieces([default_table()])
ARRAYS = PIECES.to_arrays()
RANKS = {name: rank for rank, name in enumerate(unpack_strings(ARRAYS, "pieces/names"))}
words = st.text("abcdeilnorstu9éж好餐😀", min_size=1, max_size=40)


def reference_split(word):
    parts = [WORD_START + word] if WORD_START + word in RANKS else [WORD_START, *word]
    while merges := [(RANKS[a + b], position) for position, (a, b) in enumerate(pairwise(parts)) if a + b in RANKS]:
        position = min(merges)[1]
        parts[position : position + 2] = [parts[position] + parts[position + 1]]
    return [piece for part in parts for piece in ([RANKS[part]] if part in RANKS else part.encode())]


@given(words)
def test_splitting_matches_plain_byte_pair_encoding(word):
    mixtures = PIECES.split([word])
    assert mixtures.pieces[: mixtures.offsets[1]].tolist() == reference_split(word)


@given(words)
def test_a_words_vector_is_the_rescaled_sum_of_its_pieces(word):
    pieces = reference_split(word)
    total = (ARRAYS["pieces/strengths"] * PIECES.scales)[pieces] @ PIECES.vectors[pieces]
    norm = np.linalg.norm(total)
    expected = total / norm * np.sqrt(min(norm, WORD_NORM) * WORD_NORM)
    np.testing.assert_allclose(PIECES.vectors_of(["other", word])[1], expected, atol=1e-4)


def test_default_vectors_carry_meaning_for_lower_cased_names_too():
    france, paris, spoon = PIECES.vectors_of(["france", "paris", "spoon"])
    assert france @ paris > france @ spoon + 5


SMALL_NAMES = ["▁a", "▁ab", "▁abc", "▁b", "b", "bb", "c"]
SMALL = table_of(SMALL_NAMES, np.random.default_rng(0).normal(size=(7, 3)).astype("f"), np.ones(7), merges=False)


@given(st.text("abc", min_size=1, max_size=9))
def test_without_merges_the_longest_piece_wins_or_the_word_has_none(word):
    rest, expected = WORD_START + word, []
    while fitting := [name for name in SMALL_NAMES if rest.startswith(name)]:
        expected.append(SMALL_NAMES.index(max(fitting, key=len)))
        rest = rest.removeprefix(max(fitting, key=len))
    mixtures = Pieces([SMALL]).split([word])
    assert mixtures.pieces[: mixtures.offsets[1]].tolist() == ([] if rest else expected)


@given(st.lists(st.text("abcé", min_size=1, max_size=6), max_size=5))
def test_joined_sources_give_each_ones_vector_side_by_side(words):
    joined = Pieces.from_arrays(Pieces([SMALL, default_table(), SMALL]).to_arrays())
    small = Pieces([SMALL]).vectors_of(words)
    np.testing.assert_array_equal(joined.vectors_of(words), np.hstack([small, PIECES.vectors_of(words), small]))
