"""The report, the sweep and the server's page, in a browser."""

import json
import re
from pathlib import Path

import pytest
import test_records
from conftest import ROOT, SMALL, delimited, forbid_training, quick, reviews, tickets
from containers import put
from playwright.sync_api import expect
from servers import serving

from convlet import load

FIXTURES = Path(__file__).parent / "fixtures"
HOSTILE = "<script>document.title = 'run'</script><img src=x onerror=\"document.title = 'run'\">"


@pytest.fixture
def visit(browser):
    """Afterwards the page must have run no user's text, asked no other site for anything, and fitted its window."""
    page, requests, faults = browser.new_page(viewport={"width": 1000, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda fault: faults.append(fault))
    yield lambda url: page.goto(url) and page
    assert (faults, page.title() != "run", page.locator("img").count()) == ([], True, 0)
    assert {url.removesuffix("predict") for url in requests} == {requests[0]}
    assert page.evaluate("document.documentElement.scrollWidth") <= 1000


def test_the_report(convlet, visit, ticket_model):
    rows = [*zip(*tickets("test"), strict=True), *list(zip(*tickets("train"), strict=True))[:3]]
    rows += [(f"{HOSTILE} I was charged twice", "delivery"), ("my parcel " + "x" * 5000, HOSTILE)]
    put(Path("a.csv"), delimited([("text", "label"), *rows]))
    options = "--report", "r.html", "--train", ROOT / "examples/tickets-train.csv", "--json"
    figures = json.loads(convlet("evaluate", ticket_model, "a.csv", *options)[1])
    page = visit(Path("r.html").absolute().as_uri())
    text = " ".join(page.inner_text("body").split())
    for fact in f"{figures['accuracy']:.1%} accuracy on 29 rows", "3 of these rows are also in the training", HOSTILE:
        assert fact in text
    assert f"answers {figures['automated']:.1%} of the rows" in text
    assert (page.locator("svg").count(), page.locator("mark.for", has_text="charged").count() > 0) == (3, True)
    assert not any(text.encode() in ticket_model.read_bytes() for text in tickets("train")[0])


def test_a_report_on_hundreds_of_chinese_classes_stays_short(visit, tmp_path):
    names = [f"类别{chr(0x4E00 + row)}" for row in range(300)]
    model = quick(epochs=2).fit([f"{name}的问题" for name in names] * 2, names * 2)
    model.report([f"关于{name}" for name in names], names[1:] + names[:1]).save(tmp_path / "r.html")
    page = visit((tmp_path / "r.html").as_uri())
    assert (page.locator("tr:visible").count(), page.locator("tr").count()) == (11, 302)
    assert page.evaluate("document.documentElement.scrollHeight") < 2500


@pytest.mark.parametrize("name", ["dcnn", "pairs", "zeng", "rntn"])
def test_every_task_gets_a_report(name):
    model = load(FIXTURES / f"format-2-{name}.convlet")
    rows, classes = (
        json.loads((FIXTURES / f"format-2-{name}.json").read_bytes())["texts"],
        model.model_.task.classes.tolist(),
    )
    html = model.report(rows * 3, [classes[row % len(classes)] for row in range(3 * len(rows))], train=rows[:1]).html
    assert ("taken for" in html, "3 of these rows" in html, "nan" in re.findall(r"\w+", html)) == (True, True, False)


def test_the_sweep_plots_every_run_and_a_second_call_repeats_none(convlet, visit, monkeypatch):
    put(Path("<b>.csv"), delimited([("text", "label"), *zip(*reviews(200), strict=True)]))
    command = (
        "sweep",
        "<b>.csv",
        "--report",
        "s.html",
        "--seeds",
        "2",
        "--only",
        "width",
        "norm",
        *SMALL,
        "--set",
        "epochs=2",
    )
    assert "20 runs" in convlet(*command)[2]
    forbid_training(monkeypatch)
    assert convlet(*command)[0] == 0
    page = visit(Path("s.html").absolute().as_uri())
    parts = "svg", "circle.marks", "circle.dots", ".guide", ".line"  # The baseline's own norm cap has no error bar.
    assert [page.locator(part).count() for part in parts] == [2, 10, 20, 2, 9]
    assert page.locator("svg").last.get_attribute("aria-label") == "accuracy, % by max_norm"
    assert page.inner_text("h1").endswith("<b>.csv")


def test_the_servers_page_answers_as_one_types(visit, ticket_model):
    with serving(ticket_model, "--token", "sesame") as served:
        page = visit(served.url)
        page.fill("#first", "hello")
        expect(page.locator("#fault")).to_contain_text("token")
        page.fill("#token", "sesame")
        page.fill("#first", f"👍👍 {HOSTILE} ")
        page.locator("#first").press_sequentially("I was charged twice")
        expect(page.locator("#reasons")).to_have_text(f"👍👍 {HOSTILE} I was charged twice")
        expect(page.locator(".chosen")).to_have_text("billing")
        assert any(re.search(r"\bcharged\b", mark) for mark in page.locator("#reasons mark.for").all_inner_texts())


def test_entities_are_marked_by_selecting_them(visit):
    with serving(FIXTURES / "format-2-pcnn.convlet") as served:
        page = visit(served.url)
        page.fill("#first", "the fire caused the flood")
        for word, tag in ("flood", "e1"), ("flood", "e2"), ("fire", "e1"):
            start = page.input_value("#first").index(word)
            page.evaluate(f"document.getElementById('first').setSelectionRange({start}, {start + len(word)})")
            page.click(f"#{tag}")
        text = "the <e1>fire</e1> caused the <e2>flood</e2>"
        expect(page.locator("#reasons")).to_have_text(text)
        expect(page.locator(".chosen")).to_have_text(load(FIXTURES / "format-2-pcnn.convlet").predict([text])[0])


def test_the_servers_page_has_a_field_for_each_column(visit, tmp_path):
    name = f'{HOSTILE}"</body>'
    records, labels = test_records.tickets(200)
    records = [{name if key == "channel" else key: cell for key, cell in record.items()} for record in records]
    quick().fit(records, labels).save(tmp_path / "m")
    with serving(tmp_path / "m") as server:
        page = visit(server.url)
        assert [label.strip() for label in page.locator("label:visible").all_inner_texts()] == list(records[0])
        page.get_by_label("script").fill("phone")
        expect(page.locator(".chosen")).to_have_text("phone")
        expect(page.locator("#reasons p")).to_have_text(f"{name}: phone")
        expect(page.locator("#reasons mark.for")).to_have_text("phone")
