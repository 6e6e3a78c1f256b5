import asyncio
import json
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Event

import pytest
from conftest import quick, reviews
from servers import serving

from convlet import DataError, load
from convlet.deploy.serve.app import App
from convlet.deploy.serve.requests import Responder
from convlet.model import Model

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    texts, labels = reviews(600)
    quick(maps=32).fit(texts, [7 if label == "pos" else -1 for label in labels]).save(
        path := tmp_path_factory.mktemp("m") / "m"
    )
    return path


@pytest.fixture(scope="module")
def server(numbered):
    with serving(numbered) as served:
        yield served


@pytest.mark.parametrize("texts", [[], ["zxq", "a\nb", "good \ud83d"], reviews(3000)[0]], ids=len)
def test_the_answers_are_the_librarys(server, numbered, texts):
    model = load(numbered)
    for more in {}, {"explain": False}:
        status, reply = server.ask({"texts": texts} | more)
        assert (status, [(type(item["label"]), item["label"]) for item in reply["predictions"]]) == (
            200,
            [(int, label) for label in model.predict(texts).tolist()],
        )
        expected = model.predict_proba(texts).max(axis=1, initial=0)
        assert [item["confidence"] for item in reply["predictions"]] == pytest.approx(expected, abs=1e-4)


def test_a_text_without_tokens_gets_no_label(server):
    status, reply = server.ask({"texts": ["", "\ud83d"]})
    assert (status, reply["predictions"]) == (200, [{"label": None, "confidence": None}] * 2)


def test_options(server):
    request = {"texts": ["the film was good", "zxq"], "top": 5, "explain": True, "precision": 0.8}
    sure, unsure = server.ask(request)[1]["predictions"]
    assert (sure["label"], unsure["label"], [item["label"] for item in sure["top"]]) == (7, None, [7, -1])
    assert "good" in sure["explanation"][0]["text"]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({"texts": "hi"}, 422, '"texts" is a list'),
        ({"texts": [None]}, 422, "position 0 is missing"),
        ({"texts": ["a", {"a": 1}]}, 422, "position 1 is a dict"),
        ({"text": ["hi"]}, 422, '"texts" is a list'),
        ({"texts": ["hi"], "precison": 0.9}, 422, "'precison' is no option"),
        ({"texts": ["hi"], "precision": 9.5}, 422, "between 0 and 1"),
        ({"texts": ["hi"], "top": 0}, 422, "1 or more"),
        ({"texts": ["a"] * 10_001}, 413, "limit is 10,000"),
        ({"texts": ["a " * 200_000], "explain": True}, 413, "explained at once"),
        (b"{", 400, "not valid JSON"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b'{"texts": ["d\xe9\xe7u"]}', 400, "not UTF-8"),
        (None, 405, "POST"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_named_and_the_next_one_works(server, body, status, message):
    actual, reply = server.ask(body)
    assert (actual, message in reply["detail"], server.ask({"texts": ["good"]})[0]) == (status, True, 200)


def test_a_body_of_100_mb_is_refused_whether_or_not_it_says_so(server):
    assert server.ask(b" " * 10**8)[0] == server.ask(iter([b" " * 10**6] * 100))[0] == 413


def test_large_bodies_wait_outside_while_the_server_holds_too_many(numbered, monkeypatch):
    monkeypatch.setattr("convlet.deploy.serve.gate.MAX_BUFFERED_BYTES", 50_000)
    app, statuses = App(Model.load(numbered), "127.0.0.1", None, 1), []
    scope = {"path": "/predict", "method": "POST", "headers": [(b"host", b"localhost")]}

    async def post(texts):
        async def receive():
            return {"type": "http.request", "body": json.dumps({"texts": texts}).encode()}

        async def send(message):
            statuses.append(message.get("status"))

        await app(scope, receive, send)

    async def crowd():
        app._pool.submit((all_arrived := Event()).wait, 60)  # Or the first could be answered before the second comes.
        posts = asyncio.gather(post(["good " * 20_000]), post(["bad " * 20_000]), post(["good"]))
        asyncio.get_running_loop().call_soon(all_arrived.set)
        await posts
        await post(["bad " * 20_000])

    asyncio.run(crowd())
    assert statuses[::2] == [503, 200, 200, 200]


def test_clients_that_stall_are_cut_off_and_give_their_room_back(numbered, monkeypatch):
    code = """
from convlet.cli import run
from convlet.deploy.serve import gate
gate.MAX_BODY_SECONDS, gate.MAX_BUFFERED_BYTES = 2, 50_000
run()
"""
    monkeypatch.setattr("servers.CONVLET", (sys.executable, "-c", code))
    with serving(numbered) as served, closing(served.connect()) as midway, closing(served.connect()) as silent:
        for stalled, sent in (midway, b" " * 60_000), (silent, b""):
            stalled.request("POST", "/predict", sent, {"Content-Length": "100000"})
        for stalled in midway, silent:
            with stalled.sock.makefile("rb") as stream:
                reply = stream.read()  # Ends only when the server closes the connection.
            assert (reply.split()[1], b"did not arrive within 2 seconds" in reply) == (b"408", True)
        assert served.ask({"texts": ["good " * 8000]})[0] == 200


def test_a_trickle_of_bytes_does_not_extend_the_time_limit(numbered, monkeypatch):
    monkeypatch.setattr("convlet.deploy.serve.gate.MAX_BODY_SECONDS", 0.05)
    app, sent = App(Model.load(numbered), "127.0.0.1", None, 1), []
    scope = {"path": "/predict", "method": "POST", "headers": [(b"host", b"localhost")]}

    async def receive():
        await asyncio.sleep(0.001)
        return {"type": "http.request", "body": b" ", "more_body": True}

    async def send(message):
        sent.append(message)

    asyncio.run(asyncio.wait_for(app(scope, receive, send), 60))
    assert (sent[0]["status"], app.open_requests) == (408, 0)


def test_fifty_clients_and_one_that_leaves_early(server, numbered):
    with closing(server.connect()) as leaving:
        leaving.request("POST", "/predict", b'{"texts": [', {"Content-Length": "1000"})
    batches, model = [reviews(1 + 60 * client, seed=client)[0] for client in range(50)], load(numbered)
    with ThreadPoolExecutor(50) as pool:
        replies = pool.map(lambda texts: server.ask({"texts": texts})[1]["predictions"], batches)
        assert server.ask(path="/health") == (200, {"status": "ok"})
        assert [[item["label"] for item in reply] for reply in replies] == [
            model.predict(item).tolist() for item in batches
        ]


def test_another_sites_name_is_refused(server):
    hosts = "example.test", f"localhost.example.test:{server.port}", f"LOCALHOST:{server.port}", "[::1]"
    assert [server.ask(path="/health", Host=host)[0] for host in hosts] == [400, 400, 200, 200]


def test_the_openapi_page_and_the_metrics(server):
    def counted():
        line = next(
            line for line in server.ask(path="/metrics")[1].splitlines() if line.startswith("convlet_texts_total")
        )
        return float(line.split()[1])

    before, operation = counted(), server.ask(path="/openapi.json")[1]["paths"]["/predict"]["post"]
    assert server.ask(operation["requestBody"]["content"]["application/json"]["example"])[0] == 200
    assert (counted(), server.ask(path="/docs")[0]) == (before + 1, 200)


def test_a_token_guards_predictions_and_metrics_and_sigterm_lets_a_request_finish(numbered):
    with serving(numbered, "--token", "sesame", "--precision", "0.9") as served:
        body, right = {"texts": ["a private text"]}, {"Authorization": "Bearer sesame"}
        statuses = [served.ask(body, **headers)[0] for headers in ({}, {"Authorization": "Bearer other"}, right)]
        assert (statuses, served.ask(path="/metrics")[0], served.ask(path="/health")[0]) == ([401, 401, 200], 401, 200)
        assert served.ask({"texts": [""]}, **right)[1]["predictions"][0]["label"] is None
        with closing(served.connect()) as slow:
            data = json.dumps(body).encode()
            slow.request("POST", "/predict", data[:5], right | {"Content-Length": str(len(data))})
            served.ask(path="/health")
            served.process.send_signal(signal.SIGTERM)
            time.sleep(1)
            slow.send(data[5:])
            assert slow.getresponse().status == 200
        assert (served.process.communicate(timeout=20), served.process.returncode) == (("", "Stopped.\n"), 0)


def test_what_cannot_be_served_is_an_error_first(convlet, server, numbered, monkeypatch):
    monkeypatch.setattr("convlet.cli.serve.run", pytest.fail)
    assert "Cannot listen" in convlet("serve", numbered, "--port", server.port)[2]
    assert "Cannot open the model" in convlet("serve", "gone", "--port", 0)[2]
    monkeypatch.setattr("convlet.cli.serve.resolve_address", lambda host, port: (host, port, False))
    status, _, messages = convlet("serve", numbered, "--host", "192.0.2.1")
    assert (status, "needs a token" in messages) == (2, True)


@pytest.mark.parametrize("name", ["dcnn", "pairs", "pcnn", "zeng"])
def test_every_task_is_answered(name):
    model = Model.load(FIXTURES / f"format-2-{name}.convlet")
    texts = json.loads((FIXTURES / f"format-2-{name}.json").read_bytes())["texts"]
    texts += [{"text": "fire and fuel", "head": [0, 4], "tail": [9, 13]}] * (model.inputs.kind == "relation")
    respond = Responder(model, 1)
    plain, full = (
        json.loads(respond({"texts": texts} | more)[0])["predictions"] for more in ({}, {"top": 2, "explain": True})
    )
    assert [item["label"] for item in plain] == [item["label"] for item in full]
    assert (len(full), any(item["explanation"] for item in full), json.loads(respond({"texts": []})[0])) == (
        len(texts),
        True,
        {"predictions": []},
    )
    for wrong in [{"text": 5}], [[None, 1]], [7]:
        with pytest.raises(DataError):
            respond({"texts": wrong})
