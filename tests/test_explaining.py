import io
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, quick, reviews, table, tickets, trained
from rich.console import Console

from convlet import Mention, SettingError, TextClassifier, load
from convlet.explaining.occlusion import MAX_SPANS
from convlet.explaining.phrases import as_phrases
from convlet.model.prediction import WeightedSpans
from convlet.ops.fused import tables
from convlet.text.tokeniser import Tokens

pytestmark = pytest.mark.usefixtures("without_folds")

FIXTURES = Path(__file__).parent / "fixtures"


def phrases(explanation):
    return [explanation.text[start:end] for start, end, _ in explanation]


TEXTS = ["the film was not good good, not good", "", "my pasword is unrememberable", "bad"]
TEXTS += ["my parcel is late , " * 150 + "refund zxqv " + "the bill " * 99]  # It takes several stretches.


def traced_model(name, monkeypatch):
    monkeypatch.setattr("convlet.ngrams.linear._MAX_DENSE_CLASSES", 1)
    monkeypatch.setattr("convlet.ngrams.scorer.MAX_DENSE_BYTES", 0 if name == "sparse" else 10**9)
    settings = {"sparse": {}, "tanh": {"activation": "tanh", "maps": 37}}
    return (
        TextClassifier(random_state=0, **settings[name]).fit(*tickets("train")) if name in settings else trained(name)
    ).model_


@pytest.mark.parametrize("name", ["auto", "kim-multichannel", "kim-rand", "sparse", "tanh"])
def test_the_attributions_and_the_biases_add_up_to_the_logits(name, monkeypatch):
    model = traced_model(name, monkeypatch)
    attributor, dense, identity = model.predictor().attributor, model.weights.dense, np.eye(len(model.task.classes))

    def totals(workspace):
        slopes = attributor.slopes(workspace.winners()[0])
        biases = (slopes * dense["conv.bias"]) @ dense["output.weight"][:, : slopes.shape[1]].T + dense["output.bias"]
        by_class = [attributor.attribute(workspace, np.tile(row, (len(slopes), 1))) for row in identity]
        sums = [np.bincount(np.arange(len(slopes)).repeat(counts), weights) for _, weights, counts in by_class]
        return np.transpose(sums) + biases + (model.ngrams.biases if model.ngrams else 0)

    actual, logits = attributor.runner.run(TEXTS, totals, 1), model.logits(TEXTS)
    np.testing.assert_allclose(np.delete(actual, 1, axis=0), np.delete(logits, 1, axis=0), atol=1e-3)
    np.testing.assert_array_equal(model.run(TEXTS, attributions=True).logits, logits)


def test_each_tokens_attribution_is_its_responses_times_autograds_gradient():
    """That holds for a ReLU network without an n-gram term. The responses are the table's own, since their rounding
    decides between windows that nearly tie."""
    estimator, texts = trained("kim-rand"), ["the film was not good", "our trip was awful"]
    attributor, module = estimator.model_.predictor().attributor, estimator.to_torch()
    table, starts = attributor._table, attributor._filters.lag_starts
    dense = {name: torch.tensor(array) for name, array in estimator.model_.weights.dense.items()}
    for text, explanation in zip(texts, estimator.explain(texts, "pos", phrases=False), strict=True):
        ids = module.encode([text])[0][0].numpy()
        responses = torch.tensor(table.rows[ids], dtype=torch.float32, requires_grad=True)
        windows = torch.zeros(len(ids) + len(starts) - 2, len(table.steps))
        for lag, (start, end) in enumerate(pairwise(starts)):
            windows[lag : lag + len(ids), : end - start] += responses[:, start:end]
        peaks = windows.max(dim=0).values * torch.tensor(table.steps) + dense["conv.bias"]
        (dense["output.weight"] @ peaks.relu()).diff().sum().backward()
        expected = (responses.grad * responses).sum(dim=1).detach().numpy()
        np.testing.assert_allclose([span.weight for span in explanation], expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("command", [("predict", "--precision", "0.8", "--explain"), ("evaluate",)], ids=" ".join)
def test_a_text_is_tokenised_and_convolved_once(convlet, ticket_model, monkeypatch, command):
    tokenised, convolved, load, bind = [], [], Tokens.load, tables.bind

    def counting_bind(kernel, *arguments):
        step = bind(kernel, *arguments)
        return (lambda rows: convolved.append(rows) or step(rows)) if kernel.__name__ == "conv_max" else step

    monkeypatch.setattr(Tokens, "load", lambda self, texts, *rest: tokenised.extend(texts) or load(self, texts, *rest))
    monkeypatch.setattr(tables, "bind", counting_bind)
    assert convlet(command[0], ticket_model, ROOT / "examples/tickets-test.csv", *command[1:])[0] == 0
    assert (tokenised, sum(convolved)) == (tickets("test")[0], 24)


@pytest.mark.parametrize("name", ["auto", "kim-non-static", "rcnn", "lstm"])
def test_the_strongest_phrase_holds_the_word_that_decides(name):
    # With seed 0 the LSTM says "pos" even without "superb", so that word decides nothing.
    model = trained(name, seed=1) if name == "lstm" else trained(name)
    for word in "superb", "awful":
        assert word in model.explain([f"honestly , my trip was {word}"]).to_json(1)[0][0]["text"]


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([0.1, 1, 2, -1, -0.5], [(0, 1, 0.1), (1, 3, 3), (3, 5, -1.5)]),
        ([1, 2, 2, 2, 2], [(0, 1, 1), (1, 5, 8)]),
        ([0, 0], [(0, 1, 0), (1, 2, 0)]),
    ],
)
def test_words_that_pull_together_are_one_phrase(weights, expected):
    count = len(weights)
    words = WeightedSpans(np.arange(count)[:, None] + (0, 1), np.array(weights, float), np.array([0, count]))
    spans, sums, _ = as_phrases(words, ["字" * count], np.array([True]))
    assert list(zip(*spans.T, sums, strict=True)) == expected


def test_no_phrase_starts_inside_a_word_with_an_apostrophe(auto):
    text = "didn't 'good' isn’t bad"
    assert {"didn't", "isn’t"} <= {word for phrase in phrases(auto.explain([text])[0]) for word in phrase.split()}


@pytest.mark.parametrize("name", ["auto", "gru"])
def test_the_other_of_two_labels_gets_the_opposite_weights(name):
    (ours,), (theirs,) = (trained(name).explain(["the film was good"], label, False) for label in ("pos", "neg"))
    assert [span.weight for span in ours] == pytest.approx([-span.weight for span in theirs], abs=1e-5)
    with pytest.raises(SettingError, match="no label 'other'"):
        trained(name).explain(["good"], "other")


def test_occlusion_gives_the_fall_in_log_odds():
    model, (explanation,) = trained("gru"), trained("gru").explain(["not good"], phrases=False)
    whole, *parts = np.diff(model.model_.logits(["not good", "good", "not"]))[:, 0] * (
        1 if explanation.label == "pos" else -1
    )
    assert [span.weight for span in explanation] == pytest.approx([whole - part for part in parts], abs=1e-5)


@pytest.mark.parametrize("name", ["auto", "gru"])
def test_spans_cut_words_from_the_original(name):
    text = "İİ Straße ﬁne… ＧＯＯＤ 👍🏽 bad"
    wide, plain, empty = trained(name).explain([text, text.replace("ＧＯＯＤ", "good"), ""], phrases=False)
    assert phrases(wide) == ["İİ", "Straße", "ﬁne", "…", "ＧＯＯＤ", "👍🏽", "bad"]
    np.testing.assert_allclose(wide, plain, atol=1e-5)
    assert (empty, trained(name).explain([])) == ([], [])


@pytest.mark.parametrize(("name", "count"), [("auto", 50_000), ("nbow", MAX_SPANS)])
def test_a_very_long_text_is_covered_word_by_word_or_by_occluding_runs(name, count):
    short, spans = trained(name).explain(["good", "good " * 50_000], phrases=False)
    assert (len(short), len(spans), spans[0].start, spans[-1].end) == (1, count, 0, 249_999)


@pytest.mark.parametrize("name", ["pcnn", "zeng"])
def test_a_mentions_spans_are_those_of_what_was_given(name):
    rows = ["the <e2>fire</e2> caused<e1>big cart</e1>s", Mention("the fire causedbig carts", (15, 23), (4, 8))]
    tagged, mention = load(FIXTURES / f"format-2-{name}.convlet").explain(rows, phrases=False)
    assert phrases(tagged) == phrases(mention) == ["the", "fire", "caused", "big", "cart", "s"]
    assert [span.weight for span in tagged] == [span.weight for span in mention] != [0] * 6


def test_a_pair_gets_an_explanation_for_each_text():
    model = load(FIXTURES / "format-2-pairs.convlet")
    ((first, second),) = model.explain([("a late parcel", "no parcel")], phrases=False)
    whole, without = model.predict([("a late parcel", "no parcel"), ("a late parcel", "parcel")])
    assert (phrases(first), phrases(second)) == (["a", "late", "parcel"], ["no", "parcel"])
    assert second[0].weight == pytest.approx(whole - without, abs=1e-5)


def test_one_of_several_labels_can_be_asked_for():
    texts, labels = reviews(400)
    model = quick().fit(
        texts, [[label] + ["film"] * ("film" in text) for text, label in zip(texts, labels, strict=True)]
    )
    assert model.explain(["the film was good"], "film", False).to_json(1)[0][0]["text"] == "film"


def test_texts_stay_text_in_a_notebook_and_in_a_terminal(auto):
    explanations = auto.explain(["<script>alert(1)</script> [red]\x1b[2J was awful"])
    html = explanations._repr_html_()
    assert ("<script>" in html, "awful</mark>" in html) == (False, True)
    Console(file=(out := io.StringIO()), force_terminal=True, width=200).print(explanations)
    assert ("\x1b[2J" in out.getvalue(), "awful\x1b[0m" in out.getvalue()) == (False, True)


def test_predict_explains_in_a_column_or_in_colour(convlet, ticket_model, monkeypatch):
    Path("a.txt").write_text("Hello, I was charged twice\n\n")
    header, row, empty = table(convlet("predict", ticket_model, "a.txt", "--explain")[1])
    strongest = json.loads(row[3])[0]
    assert (header[3], empty[3], row[0][strongest["start"] : strongest["end"]]) == (
        "explanation",
        "",
        strongest["text"],
    )
    assert "charged" in strongest["text"]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "billing" in convlet("predict", ticket_model, "a.txt", "--explain")[1].splitlines()[0].split()[0]


def test_info_shows_typical_phrases_and_filters(convlet, ticket_model):
    data = ROOT / "examples/tickets-train.csv"
    summary = json.loads(convlet("info", ticket_model, data, "--json")[1])
    assert any("parcel" in phrase for phrase in summary["phrases"]["delivery"])
    assert sorted(each["number"] for each in summary["filters"]) == list(range(192))
    assert summary["phrases"] == load(ticket_model).typical_phrases(tickets("train")[0])
    assert (
        f"for {summary['filters'][0]['label']}: {summary['filters'][0]['phrases'][0]}"
        in convlet("info", ticket_model, data)[1]
    )


def test_a_filters_first_phrase_is_the_window_that_it_responds_to_most(auto):
    texts = reviews(300)[0]
    for each in auto.filters(texts)[:30]:
        assert len(each.phrases[0].split()) <= each.width
        best = auto.transform(texts)[:, each.number].max()
        assert auto.transform(each.phrases[:1])[0, each.number] >= 0.97 * best
    assert trained("gru").filters(texts) == []
