"""`convlet label`: its file of answers, its session, and its page in a browser."""

import os
import time
from pathlib import Path

import pytest
from conftest import delimited, table, tickets
from containers import put
from playwright.sync_api import expect
from servers import serving
from test_descriptions import DESCRIBED, LINES
from test_pages import HOSTILE

from convlet import DataError, load
from convlet.data.read.examples import DataFile
from convlet.data.table import ReadOptions
from convlet.labelling.answers import AnswerFile
from convlet.labelling.inbox import Inbox
from convlet.labelling.learner import Learner
from convlet.labelling.session import Session
from convlet.training import TrainingConfig

TRUTH = dict(zip(*tickets("train"), strict=True))
JSON = {"Content-Type": "application/json"}


def inbox_of(path, texts):
    put(path, delimited([("id", "text"), *enumerate(texts)]))
    return Inbox(DataFile(path, ReadOptions(False, may_be_labelled=True), None, None))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.xlsx", "a.parquet"])
def test_answers_outlive_a_reordered_inbox_and_a_second_writer(tmp_path, name):
    texts = ["=1+1", 'two\nlines, "quoted"', "  007 ", "退款", "=1+1", ""]
    inbox = inbox_of(tmp_path / "in.csv", texts)
    first, second = (AnswerFile(tmp_path / name, inbox) for _ in range(2))
    given = dict(zip(inbox.ids, (["-a"], ["b, c"], ["01"], ["d", "e"]), strict=True))
    for file, (key, labels) in zip((first, second) * 2, given.items(), strict=True):
        file.set(key, labels, "random")
        assert AnswerFile(tmp_path / name, inbox).answers[key].labels == labels
    resumed = AnswerFile(tmp_path / name, inbox_of(tmp_path / "in.csv", ["new", *texts[::-1]]))
    assert {key: answer.labels for key, answer in resumed.answers.items()} == given


def test_a_file_of_something_else_is_left_alone(tmp_path):
    put(tmp_path / "a.csv", "name,price\npen,3\n")
    with pytest.raises(DataError, match="It is left as it is"):
        AnswerFile(tmp_path / "a.csv", inbox_of(tmp_path / "in.csv", TRUTH))


def test_accuracy_is_of_random_rows_that_the_model_never_saw(tmp_path):
    """Every random row gets a label that no other has, so a model that learnt from them would score above 0."""
    inbox = inbox_of(tmp_path / "in.csv", TRUTH)
    file = AnswerFile(tmp_path / "a.csv", inbox)
    learner = Learner(inbox, DESCRIBED, TrainingConfig.checked("auto", "text", {}, n_jobs=1))
    session = Session(inbox, file, DESCRIBED, learner, 0)

    def wait():
        while learner.is_busy:
            time.sleep(0.01)

    wait()
    for turn, row in enumerate([session.show()["row"] for _ in range(60)], 1):
        session.answer(row["id"], ["other" if turn % 5 == 0 else TRUTH[row["fields"][0][1]]])
    wait()
    assert [answer.origin for answer in file.answers.values()] == (["suggested"] * 4 + ["random"]) * 12
    assert {name: session.progress()["accuracy"][name] for name in ("value", "rows")} == {"value": 0, "rows": 12}


def test_a_killed_server_loses_nothing_and_strangers_are_refused(convlet):
    put(Path("in.csv"), before := delimited([("text",), *zip(TRUTH)]))
    answered = []
    for _ in range(2):
        with serving("in.csv", "-o", "out.csv", command="label") as server:
            tabs = [server.ask({}, "/show", **JSON)[1]["row"] for _ in range(2)]
            for turn in range(8):
                answered.append(text := (row := tabs[turn % 2])["fields"][0][1])
                tabs[turn % 2] = server.ask({"id": row["id"], "labels": [TRUTH[text]]}, "/answer", **JSON)[1]["row"]
            assert server.ask({"id": row["id"], "labels": ["x"]}, "/answer")[0] == 415  # As another site's form is.
            assert server.ask({}, "/show", Host="other.test", **JSON)[0] == 400
            for request in {"id": "x", "labels": ["a"]}, {"id": row["id"], "labels": "a"}, {"id": [], "labels": []}:
                assert server.ask(request, "/answer", **JSON)[0] == 422
    assert [row[:2] for row in table(Path("out.csv").read_text())[1:]] == [[text, TRUTH[text]] for text in answered]
    assert (len(set(answered)), Path("in.csv").read_text()) == (16, before)
    assert convlet("train", "out.csv", "-o", "m")[0] == 0
    assert set(load("m").classes_) == {TRUTH[text] for text in answered}
    assert (
        convlet("label", "in.csv", "-o", "in.csv")[0]
        == convlet("label", "in.csv", "-o", "o.csv", "--host", "0.0.0.0")[0]
        == 2
    )


def test_the_page(browser, tmp_path):
    put(tmp_path / "in.csv", delimited([("text",), *zip([*TRUTH, f"zebra {HOSTILE} {'x' * 300}"])]))
    put(tmp_path / "labels.txt", LINES)
    options = "-o", tmp_path / "out.csv", "--descriptions", tmp_path / "labels.txt", "--token", "secret"
    page, requests, faults = browser.new_page(viewport={"width": 1000, "height": 750}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda fault: faults.append(fault))

    def press(key, note):
        shown = page.inner_text("#text")
        page.keyboard.press(key)
        expect(page.locator("#last")).to_contain_text(note)
        expect(page.locator("#text")).not_to_have_text(shown)
        return shown.strip()

    def saved():
        return [tuple(row[:2]) for row in table((tmp_path / "out.csv").read_text())[1:]]

    def screenshot(name):
        if folder := os.environ.get("CONVLET_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / name)

    with serving(tmp_path / "in.csv", *options, command="label") as server:
        page.goto(server.url)
        page.fill("#token", "secret")
        page.keyboard.press("Enter")
        expect(page.locator("#accuracy")).to_contain_text("Accuracy shows after", timeout=90_000)
        press("s", "Skipped")
        expect(page.locator("#choices small").first).to_be_visible()
        screenshot("label-desktop.png")
        second = page.locator("#choices bdi").nth(1).inner_text()
        text = press("2", "Saved")
        assert saved() == [(text, second)]
        press("u", "Undone")
        assert (saved(), page.inner_text("#text").strip()) == ([], text)
        page.keyboard.type("l<b>new")
        press("Enter", "Saved: <b>new")

        page.set_viewport_size({"width": 360, "height": 700})
        page.keyboard.type("/ZEBRA\n")
        page.click("#matches button")
        expect(page.locator("#text")).to_contain_text(HOSTILE)
        page.click("#several")
        for label in "billing", "returns":
            page.locator("#choices bdi", has_text=label).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        screenshot("label-phone.png")
        press("Enter", "Saved: billing, returns")
        assert [label for _, label in saved()] == ['["<b>new"]', '["billing", "returns"]']
    shown = page.inner_text("#text")
    page.keyboard.type("m1")
    expect(page.locator("#fault")).to_contain_text("this is not saved")
    assert (page.inner_text("#text"), faults, page.title(), page.locator("img").count()) == (
        shown,
        [],
        "convlet label",
        0,
    )
    assert all(url.startswith(server.url) for url in requests)
