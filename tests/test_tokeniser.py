import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convlet.text.alphabet import LETTER, MARK, SPACE, Alphabet
from convlet.text.boundaries import MAX_TOKEN
from convlet.text.code_points import copy_strings
from convlet.text.corpus import Corpus
from convlet.text.keys import find, find_all, key_table, keys_of
from convlet.text.strings import EncodedTexts
from convlet.text.tokeniser import scan, tokenise

ALPHABET = Alphabet.from_unicode()
FOLDS = {fold[0]: fold[1:] for fold in ALPHABET.folds}
AWKWARD = "aZİßﬁ…Ａ好อ่नम्é\u0301\u0323ê\u200d\u200b\ufe0f👍🏽 \n\x00\x85\ud83d'’.7ﷺ한\u1112\u1161\u11abｶﾞ"
texts = st.text(st.one_of(st.sampled_from(AWKWARD), st.characters()), max_size=60)


def words(text):
    return [word for word, _, _ in tokenise([text], ALPHABET)[0]]


def reference_spans(text):
    classes = ALPHABET.run_kinds[np.searchsorted(ALPHABET.run_starts, list(map(ord, text)), "right") - 1]
    spans = []
    for position, character_class in enumerate(classes):
        touches = spans and spans[-1][1] == position and position - spans[-1][0] < MAX_TOKEN
        if touches and (character_class == MARK or character_class == LETTER == classes[spans[-1][0]]):
            spans[-1] = spans[-1][0], position + 1
        elif character_class not in (SPACE, MARK):
            spans.append((position, position + 1))
    return spans


@given(st.lists(texts, max_size=5))
def test_kernel_matches_a_plain_reference(batch):
    for text, tokens in zip(batch, tokenise(batch, ALPHABET), strict=True):
        assert [(start, end) for _, start, end in tokens] == reference_spans(text)
        for word, start, end in tokens:
            folded = "".join(FOLDS.get(character, character) for character in text[start:end])
            assert unicodedata.normalize("NFD", word) == unicodedata.normalize("NFD", folded)


@given(texts)
def test_a_tokens_key_is_the_key_of_its_spelling(text):
    assert scan([text], ALPHABET).keys[: len(words(text))].tolist() == keys_of(words(text)).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("送餐太慢了", ["送", "餐", "太", "慢", "了"]),
        ("iPhone很好用", ["iphone", "很", "好", "用"]),
        ("อร่อยมาก", ["อ", "ร่", "อ", "ย", "ม", "า", "ก"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("Привет, ΚΟΣΜΟΣ κοσμος", ["привет", ",", "κοσμοσ", "κοσμοσ"]),
        ("İİ Straße ﬁne… ＧＯＯＤ 👍🏽", ["ii", "strasse", "fine", "...", "good", "👍🏽"]),
        ("don’t\u200bco\u00adoperate", ["don", "'", "t", "cooperate"]),
        ("a\x00b\ud83dc\u2028d", ["a", "b", "c", "d"]),
    ],
)
def test_text_in_any_script_is_split_and_folded(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize("text", ["Tiếng Việt déçu", "한국어 닭", "がぎぐ パン", "ёж йод"])
def test_composed_and_decomposed_text_read_alike(text):
    assert words(unicodedata.normalize("NFD", text)) == words(text)


def test_a_very_long_word_is_split_and_nothing_is_lost():
    assert "".join(words("a" * 1001)) == "a" * 1001


def test_the_alphabet_survives_storage():
    restored = Alphabet.from_arrays(ALPHABET.to_arrays())
    for before, after in zip(ALPHABET.tables, restored.tables, strict=True):
        np.testing.assert_array_equal(before, after)


@given(st.sets(st.text(), max_size=200), st.text())
def test_key_table_matches_a_dict(words, unseen):
    *keys, other = keys_of([*words, unseen]).tolist()
    indices = {key: index for index, key in enumerate(keys)}
    table = key_table(np.array(list(keys), np.uint64))
    for key in [*keys, other]:
        assert find(table, np.uint64(key)) == indices.get(key, -1)


@pytest.mark.parametrize("count", [0, 7, 8, 95, 3000])
@pytest.mark.parametrize("crowded", [False, True])
def test_keys_looked_up_in_groups_match_a_dict_even_from_full_buckets(count, crowded):
    rng = np.random.default_rng(count)
    keys = rng.integers(0, 2**64, 2 * count, np.uint64)
    if crowded:  # All start in the last bucket, and so spill round to the first.
        keys = np.arange(2 * count, dtype=np.uint64) * np.uint64(2**32 + 1) ^ np.uint64(2**32 - 1)
    queries = rng.permutation(keys)
    indices = {key: index for index, key in enumerate(keys[:count].tolist())}
    assert find_all(key_table(keys[:count]), queries).tolist() == [indices.get(key, -1) for key in queries.tolist()]


def test_corpus_numbers_words_by_frequency_across_chunks(monkeypatch):
    monkeypatch.setattr("convlet.text.corpus._CHUNK_CHARACTERS", 5)
    batch = ["b a", "", "C c a", "c"]
    corpus = Corpus.from_texts(batch, ALPHABET)
    assert corpus.words == ["c", "a", "b"]
    to_text = [[corpus.words[word] for word in corpus.ids[start:end]] for start, end in pairwise(corpus.offsets)]
    assert to_text == list(map(words, batch))


@pytest.mark.parametrize(
    "forms",
    [
        ["kırık", "KIRIK", "kirik"],
        ["için", "İÇİN", "İÇİN".lower()],
        ["καλημέρας", "ΚΑΛΗΜΕΡΑΣ", "Καλημέρας"],
        ["προϊόν", "ΠΡΟΪΟΝ", "προιον"],
        ["ещё", "ЕЩЕ"],
        ["mulțumesc", "mulţumesc", "MULŢUMESC"],
        ["أهلا", "اهلا", "أَهْلًا", "اهـــلا"],
        ["كتابي", "کتابی"],
        ["שָׁלוֹם", "שלום"],
        ["2024", "٢٠٢٤", "२०२४"],
    ],
    ids=lambda forms: ascii(forms[0]),
)
def test_forms_that_writers_treat_as_one_letter_are_one(forms):
    spellings = [unicodedata.normalize(normal_form, form) for form in forms for normal_form in ("NFC", "NFD")]
    readings = {tuple(word for word, _, _ in tokens) for tokens in tokenise(spellings, Alphabet.from_unicode())}
    assert [len(words) for words in readings] == [1]


def test_letters_that_a_language_tells_apart_stay_apart():
    words = "мой", "мои", "año", "ano", "schön", "schon", "ça", "ca", "سؤال", "سوال"
    assert len({tokens[0][0] for tokens in tokenise(words, Alphabet.from_unicode())}) == len(words)


def reference_words(text, lexicon):
    tokens, found = tokenise([text], ALPHABET)[0], []
    while tokens:
        runs = (tokens[:size] for size in range(len(tokens), 1, -1))
        touching = (run for run in runs if all(first[2] == second[1] for first, second in pairwise(run)))
        run = next((run for run in touching if "".join(word for word, _, _ in run) in lexicon), tokens[:1])
        found.append(("".join(word for word, _, _ in run), run[0][1], run[-1][2]))
        tokens = tokens[len(run) :]
    return found


@given(
    st.lists(
        st.lists(st.sampled_from(["好", "餐", "ガ", "อ่", "한"]), min_size=2, max_size=4).map("".join), max_size=20
    ),
    st.lists(
        st.lists(st.sampled_from(["好", "餐", "ガ", "ｶﾞ", "อ่", "한", "\u1112\u1161\u11ab", " ", "a"]), max_size=12).map(
            "".join
        ),
        max_size=4,
    ),
)
def test_joining_words_matches_a_plain_longest_match(lexicon, batch):
    alphabet = replace(ALPHABET, lexicon=lexicon)
    expected = [reference_words(text, lexicon) for text in batch]
    assert tokenise(batch, alphabet) == expected
    names = [word for tokens in expected for word, _, _ in tokens]
    assert scan(batch, alphabet).keys[: len(names)].tolist() == keys_of(names).tolist()


@given(st.lists(st.lists(st.tuples(st.sampled_from("aß好 .\u0301"), st.integers(1, 70)), max_size=6), max_size=4))
def test_long_runs_across_blocks_match_the_reference(runs):
    batch = ["".join(character * count for character, count in text) for text in runs]
    tokens = tokenise(batch, ALPHABET)
    assert [[token[1:] for token in text] for text in tokens] == list(map(reference_spans, batch))
    spellings = [word for text in tokens for word, _, _ in text]
    assert scan(batch, ALPHABET).keys[: len(spellings)].tolist() == keys_of(spellings).tolist()


@given(st.lists(st.text(max_size=40) | st.text("ab ,", max_size=99), max_size=6))
def test_utf_8_reads_as_its_strings_do(batch):
    offsets = np.cumsum([0, *(len(text.encode()) for text in batch)])
    encoded = EncodedTexts("".join(batch).encode(), offsets[:-1], offsets[1:])
    assert (list(encoded), tokenise(encoded, ALPHABET)) == (batch, tokenise(batch, ALPHABET))


@given(st.binary(max_size=50))
def test_bytes_that_are_not_utf_8_stay_inside_the_buffers(data):
    tokens = scan(EncodedTexts(data, np.array([0]), np.array([len(data)])), ALPHABET)
    assert tokens.text_starts[1] <= len(data) + 1
    assert tokens.codes[: tokens.text_starts[1]].max() < 0x110000


def test_copying_stops_at_the_end_of_a_list_that_has_shrunk():
    tokens, texts = scan(["a", "b"], ALPHABET), ["c"]
    assert copy_strings(tokens.codes, tokens.text_starts, tokens.capacity, 99, id(texts), 2) == 1
