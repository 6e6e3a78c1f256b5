import csv
import gzip
import json

import pytest
from conftest import delimited
from hypothesis import given
from hypothesis import strategies as st

from convlet import ConvletError, DataError
from convlet.data.read.examples import DataFile
from convlet.data.table import ModelSchema, ReadOptions

ROWS = [
    ("good, really good", "pos"),
    ("a waste of time", "neg"),
    ("très déçu du café, à éviter", "neg"),
    ("we loved it", "pos"),
    ("never again", "neg"),
    ("what a treat", "pos"),
]


CLEAN = delimited([("text", "label"), *ROWS])


@pytest.fixture(scope="module")
def open_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")

    def open_(content, name="data.csv", format=None, encoding=None, labelled=True, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return DataFile(folder / name, ReadOptions(labelled, **options), format, encoding)

    return open_


def labelled_rows(file):
    examples = file.examples(keep_empty_texts=False)
    return list(zip(examples.texts, examples.labels, strict=True))


FORMS = {
    "clean.csv": CLEAN,
    "r[1].CSV": CLEAN,
    "no-extension": CLEAN,
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "zipped-but-not-named-so.csv": gzip.compress(CLEAN.encode()),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "excel-unicode.txt": delimited([("text", "label"), *ROWS], "\t", "\r\n").encode("utf-16"),
    "semicolons.csv": delimited([("text", "label"), *ROWS], ";"),
    "bars.csv": delimited([("text", "label"), *ROWS], "|"),
    "hint.csv": "sep=;\n" + delimited([("text", "label"), *ROWS], ";"),
    "titled.csv": "Survey 2024;\n;\n" + delimited([("text", "label"), *ROWS], ";"),
    "bare-title.csv": "Comments\n\n" + CLEAN,
    "title-with-commas.csv": "Exported on Monday, 3 May\n" + CLEAN,
    "titled.tsv": "Survey 2024\n" + delimited([("text", "label"), *ROWS], "\t"),
    "capitals.csv": delimited([(" TEXT", "Label "), *ROWS]),
    "all-quoted.csv": delimited([("text", "label"), *ROWS], quoting=csv.QUOTE_ALL),
    "spaced.csv": "label, text\n" + "".join(f'{label}, "{text}"\n' for text, label in ROWS),
    "gaps.csv": CLEAN.replace("\n", "\n\n,\n"),
    "trailing-commas.csv": CLEAN.replace("\n", ",,\n"),
    "indexed.csv": delimited([("", "Review", "Sentiment"), *((index, *row) for index, row in enumerate(ROWS))]),
    "chinese-names.csv": delimited([("标签", "评论"), *(row[::-1] for row in ROWS)]),
    "strange-names.csv": delimited(
        [("nr", "urteil", "meinung"), *((index, b, a) for index, (a, b) in enumerate(ROWS))], ";"
    ),
    "headless.csv": delimited(ROWS),
    "headless-comma.txt": delimited(ROWS),
    "headless.tsv": delimited(ROWS, "\t"),
    "label-tab.txt": delimited((row[::-1] for row in ROWS), "\t"),
    "label-first.all": "".join(f"{label} {text}\n" for text, label in ROWS),
    "commas.train": "".join(f"__label__{label} , {text}\n" for text, label in ROWS),
    "fasttext.train": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "objects.jsonl": "".join(json.dumps({"id": 1, "Text": text, "label": label}) + "\n\n" for text, label in ROWS),
    "objects.txt": "".join(json.dumps({"a": text, "label": label}) + "\n" for text, label in ROWS),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(open_data, name):
    assert labelled_rows(open_data(FORMS[name], name)) == ROWS


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_chinese_in_any_encoding(open_data, encoding):
    assert labelled_rows(open_data("text,label\n很好,1\n太差,0".encode(encoding))) == [("很好", "1"), ("太差", "0")]


LEGACY = {
    "cp1250": ["Paczka nie dotarła na czas, proszę o pomoc", "Źle naliczyliście opłatę za przesyłkę", "płatność"],
    "cp1253": ["Το δέμα μου δεν ήρθε ακόμα στο σπίτι", "Με χρεώσατε δύο φορές για την παραγγελία", "χρέωση"],
    "cp1254": ["Siparişim hâlâ gelmedi, lütfen yardım edin", "Kartımdan iki kez ödeme çekildiğini gördüm", "ödeme"],
    "cp1255": ["החבילה שלי עדיין לא הגיעה אלי", "חייבתם אותי פעמיים על אותה הזמנה", "תשלום"],
    "cp1256": ["لم يصل الطرد إلى المنزل حتى الآن", "تم خصم المبلغ مرتين من البطاقة", "الدفع"],
    "koi8-r": ["Моя посылка до сих пор не пришла", "С моей карты дважды списали деньги", "оплата"],
    "cp874": ["พัสดุของฉันยังมาไม่ถึงเลย", "ฉันถูกเรียกเก็บเงินสองครั้ง", "การชำระเงิน"],
    "euc-jp": ["荷物がまだ届いていません", "料金が二重に請求されました", "支払い"],
}


@pytest.mark.parametrize("encoding", LEGACY)
def test_any_legacy_encoding_gives_the_same_rows(open_data, encoding):
    *texts, label = LEGACY[encoding]
    rows = [(f"{text} {index}", label) for index in range(10) for text in texts]
    assert labelled_rows(open_data(delimited([("text", "label"), *rows], ";").encode(encoding))) == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_late_accent_is_intact(open_data, encoding):
    content = ("text,label\n" + "plain words here,pos\n" * 50_000 + "déçu,neg\n").encode(encoding)
    assert labelled_rows(open_data(content))[-1] == ("déçu", "neg")


def test_an_accent_past_the_detected_part_is_right_or_an_error(open_data, monkeypatch):
    monkeypatch.setattr("convlet.data.read.source._DETECTED_BYTES", 100)
    content = "text,label\n" + "plain words here,pos\n" * 50 + "déçu,neg\n"
    assert labelled_rows(open_data(content.encode("utf-8")))[-1] == ("déçu", "neg")
    with pytest.raises(DataError, match=r"line 52.*--encoding"):
        open_data(content.encode("cp1252"))


def test_the_encoding_can_be_named_and_a_wrong_one_names_the_line(open_data):
    content = "text,label\nok,a\nhřích,b\n".encode("cp1250")
    assert labelled_rows(open_data(content, encoding="cp1250"))[1] == ("hřích", "b")
    with pytest.raises(DataError, match=r"line 3.*--encoding"):
        open_data(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", '"good\tpos\nbad\tneg\nfine"\tpos', [('"good', "pos"), ("bad", "neg"), ('fine"', "pos")]),
        ("a.tsv", 'text\tlabel\n"a ""b""\nc"\tpos\n', [('a "b"\nc', "pos")]),
        ("a.tsv", 'text\tlabel\n"Yes," he said\tpos\n', [('"Yes," he said', "pos")]),
        ("a.tsv", "good\tpos\nbad\tneg", [("good", "pos"), ("bad", "neg")]),
        ("a.tsv", "is it on?\tquestion\nit is on\tanswer\nwhy is it?\tquestion", [("is it on?", "question")]),
        ("a.csv", 'text,label\na 5" screen,pos', [('a 5" screen', "pos")]),
        ("a.csv", "text,label\n+aNA,pos", [("+aNA", "pos")]),
        ("a.csv", 'text,label\n"two\nlines",pos', [("two\nlines", "pos")]),
        ("a.csv", "text,label\na\0b\x85c,NA\n", [("a\0b\x85c", "NA")]),
        ("a.csv", f"text,label\n{'a' * 200_000},007\n", [("a" * 200_000, "007")]),
        ("a.csv", "text,label\na,déçu\nb,de\u0301çu", [("a", "déçu"), ("b", "déçu")]),
        ("a.txt", "1 a\x85b\n0 c, d\n", [("a\x85b", "1"), ("c, d", "0")]),
        ("a.txt", "__label__a __label__b both\n__label__a one\n", [("both", ["a", "b"]), ("one", ["a"])]),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": "b", "label": "1"}', [("a", "1"), ("b", "1")]),
        ("a.jsonl", '{"text": "a", "label": []}\n{"text": 5, "label": [2]}', [("a", []), ("5", [2])]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_awkward_cells(open_data, name, content, expected):
    assert labelled_rows(open_data(content, name))[: len(expected)] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nbad, very bad,neg", "line 2: expected 2 cells and found 3"),
        ("a.csv", 'text,label\n"oops,pos\nbad,neg', "line 2: a quoted cell is not closed"),
        ("a.csv", "text,text,label\na,b,c", "could be in 'text' or 'text'.*--text"),
        ("a.csv", "title,body,label\na,b,c", "could be in 'title' or 'body'"),
        ("a.csv", "text,a,b\nx,1,2\ny,1,2", "which column holds the labels.*1 'text', 2 'a', 3 'b'"),
        ("a.csv", "text\nonly words", "one column"),
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "header but no rows"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], r"damaged or \w+ gzip"),
        ("a.xlsx", b"PK\x03\x04rest", "truncated archive or workbook"),
        ("a.jsonl", '{"text": "a", "label": "b"}\n{"text": ', "line 2: this is not valid JSON"),
        ("a.jsonl", "[" * 100_000, "line 1: this is not valid JSON"),
        ("a.json", '[{"text": "a"}, 5]', "item 2: this is not a JSON object"),
        ("a.txt", "".join(f"{text}\n" for text, _ in ROWS), "found no labels"),
        ("a.bin", bytes(range(256)) * 9, "does not look like text"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_errors_name_the_problem(open_data, name, content, message):
    with pytest.raises(DataError, match=message):
        labelled_rows(open_data(content, name))


def test_rows_without_a_text_or_a_label_are_counted(open_data):
    examples = open_data("text,label\ngood,pos\n,\nbad,\nawful,neg").examples(keep_empty_texts=False)
    assert (examples.texts, examples.skipped) == (["good", "awful"], [3, 4])


def test_a_common_column_name_does_not_outweigh_the_contents(open_data):
    rows = [(("Mr", "Mrs")[index % 2], *row) for index, row in enumerate(ROWS)]
    assert labelled_rows(open_data(delimited([("title", "complaint", "label"), *rows]))) == ROWS


def test_a_name_that_hints_at_labels_decides_between_columns_that_repeat(open_data):
    rows = [(text, ("open", "done")[index % 2], label) for index, (text, label) in enumerate(ROWS)]
    assert labelled_rows(open_data(delimited([("Anliegen", "Stand", "Kategorie"), *rows]))) == ROWS


@pytest.mark.parametrize("values", [["1", "2", "3", "4"], ["T1", "T2", "T3", "T4"], ["open", "done"] * 2])
def test_another_column_does_not_stand_in_for_missing_texts(open_data, values):
    with pytest.raises(DataError, match="which column holds the texts"):
        open_data(delimited([("id", "status"), *enumerate(values)]), labelled=False, schema=ModelSchema(texts=["text"]))


def test_columns_can_be_named_or_numbered(open_data):
    content = "title,body,kind,stars\nshort,a longer one,x,5\n"
    assert labelled_rows(open_data(content, texts=["TITLE"], labels=["4"])) == [("short", "5")]
    with pytest.raises(DataError, match="no column is 'titel'"):
        open_data(content, texts=["titel"])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "I want it, now\n\nI need it, too\n", ["I want it, now", "", "I need it, too"]),
        ("a.txt", "pos I want it\nneg I do not\n", ["I want it", "I do not"]),
        ("a.csv", "text\nbad, very bad; awful\n\nfine\n", ["bad, very bad; awful", "", "fine"]),
        ("a.csv", "id,Meinung\n1,gut\n2,\n", ["gut", ""]),
        ("a.csv", 'first text\n"second, quoted"\nthird\n', ["first text", "second, quoted", "third"]),
        ("a.txt", "pos\nneg\n", ["pos", "neg"]),
        ("a.csv", "id,text\n1,  indented\n", ["  indented"]),
        ("a.tsv", "pos\tok\nneg\tno\n", ["ok", "no"]),
        ("a.csv", "text,\nfirst one,\nsecond one,\n", ["first one", "second one"]),
        ("a.txt", "1|where is it\n2|it came late\n3|thank you\n", ["where is it", "it came late", "thank you"]),
        ("a.txt", 'No\tEnquiry\n1\t"where\nis\nit"\n2\tit came late\n', ["where\nis\nit", "it came late"]),
    ],
)
def test_unlabelled_files_lose_no_words_and_no_rows(open_data, name, content, expected):
    file = open_data(content, name, labelled=False, schema=ModelSchema({"pos", "neg"}))
    assert [text for _, _, text in file.rows()] == expected


cells = st.text('ab ,;"\n\té好', min_size=1, max_size=12).filter(lambda cell: cell == cell.strip())


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=6), st.sampled_from(",;"))
def test_whatever_csv_writes_is_read_back(open_data, rows, separator):
    assert (
        labelled_rows(open_data(delimited([("text", "label"), *rows], separator), encoding="utf-8", separator="none"))
        == rows
    )


@given(st.text('ab1 ,;"\n\r\t{}:\0', max_size=40), st.sampled_from(["a.csv", "a.tsv", "a.txt"]), st.booleans())
def test_any_content_gives_rows_or_our_own_error(open_data, content, name, labelled):
    try:
        file = open_data(content, name, labelled=labelled)
        rows = list(file.rows())
    except ConvletError as error:
        message = str(error)
    else:
        message = name
        assert all(len(cells) == len(file.table.columns) for _, cells, _ in rows)
    assert name in message


def test_pairs_are_found_by_their_names_or_by_the_words_that_they_share(open_data):
    rows = [(text, f"{text} indeed", label) for text, label in ROWS]
    for header in [("Premise", "Hypothesis", "gold")], [("question1", "question2", "same")], []:
        assert labelled_rows(open_data(delimited([*header, *rows]))) == [((a, b), label) for a, b, label in rows]
    unrelated = delimited((a, b, label) for (a, label), (b, _) in zip(ROWS, ROWS[1:] + ROWS[:1], strict=True))
    file = open_data(unrelated)  # These are the two columns of a record.
    assert (file.kind, file.text_columns, file.label_columns) == ("text", [0, 1], [2])
