"""The report and the sweep, in a browser."""

import json
import re
from pathlib import Path

import pytest
from conftest import ROOT, SMALL, delimited, forbid_training, quick, reviews, tickets
from containers import put
from screens import HOSTILE, check_fits

from convlet import load

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def visit(browser, request):
    """Afterwards the page must have run no user's text, asked no other site for anything, and fitted its window."""
    page, requests, faults = browser.new_page(viewport={"width": 1000, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda fault: faults.append(fault))
    yield lambda url: page.goto(url) and page
    assert (faults, page.title() != "run", page.locator("img").count()) == ([], True, 0)
    assert set(requests) == {requests[0]}
    check_fits(page, request.node.name)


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
    command += "--set", "preset=paper"
    assert "20 runs" in convlet(*command)[2]
    forbid_training(monkeypatch)
    assert convlet(*command)[0] == 0
    page = visit(Path("s.html").absolute().as_uri())
    parts = "svg", "circle.marks", "circle.dots", ".guide", ".line"  # The baseline's own norm cap has no error bar.
    assert [page.locator(part).count() for part in parts] == [2, 10, 20, 2, 9]
    assert page.locator("svg").last.get_attribute("aria-label") == "accuracy, % by max_norm"
    assert page.inner_text("h1").endswith("<b>.csv")


def test_a_report_on_several_labels_tells_an_extra_label_from_a_missed_one(visit, tmp_path):
    long = "a_rather_long_name_for_a_class_of_texts"
    model = quick(epochs=2).fit(["red", "round", "red round"] * 9, [[long], ["b"], [long, "b"]] * 9)
    given = model.predict(["red round"])[0]
    model.report(["red round"], [given[:-1]]).save(tmp_path / "r.html")
    page = visit((tmp_path / "r.html").as_uri())
    text = " ".join(page.inner_text("body").split())
    for fact in f"{given[-1]} given wrongly, as an extra label: 1 row", "on 1 row (":
        assert fact in text
    assert "c missed: 1 row" in re.sub("<.*?>", "", model.report(["red round"], [[*given, "c"]]).html)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.locator("td", has_text=long).bounding_box()["height"] < 60


def test_a_report_on_relations_says_whose_f1_it_gives():
    model = load(FIXTURES / "format-2-pcnn.convlet")
    rows = json.loads((FIXTURES / "format-2-pcnn.json").read_bytes())["texts"]
    assert "SemEval&#39;s macro-F1" in model.report(rows, model.predict(rows)).html
