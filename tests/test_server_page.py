"""The server's pages for each kind of model, in a browser that has no network."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import test_records
from conftest import quick, tickets
from playwright.sync_api import expect
from screens import HOSTILE, check_fits
from starlette.testclient import TestClient

from convlet import load
from convlet.deploy.serve.app import App

FIXTURES = Path(__file__).parent / "fixtures"
ORIGIN = "http://localhost"
CHARGED = "I was charged twice"

pytestmark = pytest.mark.usefixtures("without_folds")


@pytest.fixture
def visit(browser, request):
    """The application answers the browser's requests directly. Any for another site is a fault."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda fault: faults.append(fault))

    def open_page(estimator, path="/", token=None, **options):
        client = TestClient(App(estimator.model_, "localhost", token, 1, "desk.convlet", **options), ORIGIN)

        def answer(route):
            sent = route.request
            if not sent.url.startswith(f"{ORIGIN}/"):
                faults.append(sent.url)
                return route.abort()
            reply = client.request(sent.method, sent.url, headers=sent.headers, content=sent.post_data_buffer)
            return route.fulfill(status=reply.status_code, headers=dict(reply.headers), body=reply.content)

        page.route("**/*", answer)
        page.goto(ORIGIN + path)
        return page

    yield open_page
    assert (faults, page.title() != "run", page.locator("img[src=x]").count()) == ([], True, 0)
    check_fits(page, request.node.name)
    page.close()


@pytest.fixture(scope="module")
def desk(ticket_model):
    return load(ticket_model)


def test_it_names_the_model_asks_for_the_token_and_answers_as_one_types(visit, desk):
    page = visit(desk, token="sesame")
    assert (page.inner_text("h1"), "4 labels" in page.inner_text("#about")) == ("Try desk.convlet", True)
    page.fill("#first", "hello")
    expect(page.locator("#fault")).to_contain_text("Enter the token")
    page.fill("#token", "barley")
    expect(page.locator("#fault")).to_have_text("That is not the server's token.")
    page.fill("#token", "sesame")
    page.fill("#first", f"👍👍 {HOSTILE} {CHARGED}")
    expect(page.locator("#reasons")).to_have_text(f"👍👍 {HOSTILE} {CHARGED}")
    expect(page.locator("#answer")).to_have_text("Answer: billing")
    expect(page.locator("#reasons mark.for", has_text="charged")).to_have_count(1)
    page.fill("#first", f"{CHARGED}. My parcel came. Please fix the invoice. Hello.")
    expect(page.locator("#reasons")).to_contain_text("invoice")
    colours = page.locator("#reasons mark.for").evaluate_all("all => all.map(m => getComputedStyle(m).backgroundColor)")
    assert len(set(colours)) > 1


def test_an_abstention_is_said_with_its_reason_and_no_guess_is_bold(visit, desk):
    page = visit(desk, threshold=0.99)
    page.fill("#first", "hello")
    expect(page.locator("#answer")).to_contain_text("abstains, since the confidence is under the threshold of 99.0%")
    assert (page.locator(".chosen").count(), page.locator("#labels progress").count()) == (0, 4)


def test_an_off_topic_text_is_called_so(visit, desk):
    page = visit(desk, precision=0.6)
    page.fill("#first", "ᚠᚢᚦ ᚨᚱᚲ")
    expect(page.locator("#answer")).to_contain_text("abstains, since the text is unlike the training texts")


def test_a_parent_label_is_shown(visit):
    texts, labels = tickets("train")
    page = visit(quick().fit(texts, [f"help:{label}" for label in labels]), threshold=0.999, parents=":")
    page.fill("#first", "hello")
    expect(page.locator("#answer")).to_contain_text("the parent label help.")
    expect(page.locator(".chosen")).to_have_text("help")


@pytest.mark.parametrize(("given", "answer"), [([5, 6], "Labels: "), ([], "No label applies.")])
def test_of_several_labels_those_that_were_given_are_shown_and_explained(visit, given, answer):
    model = quick().fit([f"word{n} word{(n + 1) % 7}" for n in range(7)] * 9, [[n, (n + 1) % 7] for n in range(7)] * 9)
    ranked = np.argsort(-model.predict_proba(["word0 word1"])[0], kind="stable")
    thresholds = np.where(np.isin(np.arange(7), ranked[given]), -99, 99).astype(np.float32)
    page = visit(model._adopt(replace(model.model_, task=replace(model.model_.task, thresholds=thresholds))))
    page.fill("#first", "word0 word1")
    names = list(map(str, ranked[given]))
    expect(page.locator("#answer")).to_have_text(answer + ", ".join(names))
    expect(page.locator(".chosen")).to_have_text(names)
    expect(page.locator("#legend b")).to_have_text(str(ranked[given[0] if given else 0]))


def test_a_score_is_shown_on_its_scale(visit):
    model = load(FIXTURES / "format-2-pairs.convlet")
    page, (low, *_, high) = visit(model), model.model_.task.classes
    page.fill("#first", "the film was good")
    page.fill("#second", "the meal was bad")
    [score] = model.predict([("the film was good", "the meal was bad")])
    expect(page.locator("#answer")).to_have_text(f"Score: {score:.3g}")
    assert page.inner_text("#scale").split() == [f"{low:.3g}", f"{high:.3g}"]
    assert page.locator("#scale progress").evaluate("bar => bar.value") == pytest.approx(
        (score - low) / (high - low), abs=1e-4
    )


def test_entities_are_marked_by_selecting_them_and_no_word_is_both(visit):
    model = load(FIXTURES / "format-2-pcnn.convlet")
    page = visit(model)
    page.fill("#first", "the fire caused the flood")

    def mark(word, tag):
        start = page.input_value("#first").index(word)
        page.evaluate(f"document.getElementById('first').setSelectionRange({start}, {start + len(word)})")
        page.click(f"#{tag}")
        return page.input_value("#first")

    mark("flood", "e1")
    assert mark("flood", "e2") == "the fire caused the <e2>flood</e2>"
    text = mark("fire", "e1")
    expect(page.locator("#reasons")).to_have_text("the <e1>fire</e1> caused the <e2>flood</e2>")
    label = model.predict([text])[0].replace("(e1,e2)", " (head → tail)").replace("(e2,e1)", " (tail → head)")
    expect(page.locator(".chosen")).to_have_text(label)


def test_a_record_has_a_field_for_each_column(visit):
    name = f'{HOSTILE}"</body>'
    records, labels = test_records.tickets(200)
    records = [{name if key == "channel" else key: cell for key, cell in record.items()} for record in records]
    page = visit(quick().fit(records, labels))
    assert [label.strip() for label in page.locator("label:visible").all_inner_texts()] == list(records[0])
    page.get_by_label("script").fill("phone")
    expect(page.locator(".chosen")).to_have_text("phone")
    expect(page.locator("#reasons p")).to_have_text(f"{name}: phone")
    expect(page.locator("#reasons mark.for")).to_have_text("phone")


def test_the_api_s_page_needs_no_other_site_and_no_token(visit, desk):
    expect(visit(desk, "/docs", token="sesame").get_by_text("Label some texts")).to_be_visible(timeout=20_000)
