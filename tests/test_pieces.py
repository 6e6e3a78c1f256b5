import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from convlet.support.arrays import unpack_strings
from convlet.text.pieces import WORD_START
from convlet.vectors.default import WORD_NORM, default_pieces

PIECES = default_pieces()
ARRAYS = PIECES.to_arrays()
RANKS = {name: rank for rank, name in enumerate(unpack_strings(ARRAYS, "pieces/names"))}
words = st.text("abcdeilnorstu9éж好餐😀", min_size=1, max_size=40)


def reference_split(word):
    parts = [WORD_START + word] if WORD_START + word in RANKS else [WORD_START, *word]
    while merges := [(RANKS[pair], at) for at in range(len(parts) - 1) if (pair := parts[at] + parts[at + 1]) in RANKS]:
        at = min(merges)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return [piece for part in parts for piece in ([RANKS[part]] if part in RANKS else part.encode())]


@given(words)
def test_splitting_matches_plain_byte_pair_encoding(word):
    mixtures = PIECES.split([word])
    assert mixtures.pieces[: mixtures.offsets[1]].tolist() == reference_split(word)


@given(words)
def test_a_words_vector_is_the_rescaled_sum_of_its_pieces(word):
    pieces = reference_split(word)
    total = (ARRAYS["pieces/strengths"] * PIECES.scales)[pieces] @ PIECES.vectors[pieces]
    length = np.linalg.norm(total)
    expected = total / length * np.sqrt(min(length, WORD_NORM) * WORD_NORM)
    np.testing.assert_allclose(PIECES.vectors_of(["other", word])[1], expected, atol=1e-4)


def test_default_vectors_carry_meaning_for_lower_cased_names_too():
    france, paris, spoon = PIECES.vectors_of(["france", "paris", "spoon"])
    assert france @ paris > france @ spoon + 5
