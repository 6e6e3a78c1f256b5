"""The server as an ASGI application: FastAPI, behind a gate that also answers `POST /predict` by itself.

Going through FastAPI's router would take longer than the prediction.
"""

import asyncio
import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor
from html import escape
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)

import convlet
from convlet.deploy.serve.requests import Responder, TooLarge
from convlet.deploy.serve.schema import add_predict_path
from convlet.errors import ConvletError
from convlet.model import Model

MAX_BODY_BYTES, MAX_BUFFERED_BYTES = 20_000_000, 200_000_000
MAX_BODY_SECONDS = 30  # For the whole body, so that neither a stalled nor a trickling client can hold its memory.
_DRAINED_BYTES = 2**28  # A client that is still sending would not see a refusal, but a broken connection.
_QUICK_BYTES = 30_000  # A larger body goes to a thread, so that /health keeps answering.
_LOOPBACK_HOSTS = b"localhost", b"127.0.0.1", b"[::1]"
_OPEN_PATHS = "/", "/health", "/docs", "/openapi.json"
_JSON = (b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")
_SECONDS = 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'"

Reply = tuple[int, bytes]


class _ClientLeft(Exception):
    pass


def _refusal(status: int, detail: str) -> Reply:
    return status, json.dumps({"detail": detail}).encode()


def _pages(model: Model, registry: CollectorRegistry, has_token: bool) -> FastAPI:
    app = FastAPI(title="convlet", version=convlet.__version__, redoc_url=None)
    page = (files("convlet.deploy.serve") / "page.html").read_text("utf-8")
    columns = [(column.name, column.kind) for column in model.inputs.schema.columns] if model.inputs.schema else []
    facts = {
        "kind": "record" if columns else model.inputs.kind,
        "token": "needed" * has_token,
        "columns": json.dumps(columns),
    }
    attributes = " ".join(f'data-{name}="{escape(value)}"' for name, value in facts.items())
    page = page.replace("<body>", f"<body {attributes}>")

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})

    @app.get("/health", summary="Whether the server is up")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", summary="Counts and times, for Prometheus")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    add_predict_path(schema := app.openapi(), model.inputs)
    if has_token:
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


class App:
    """Without a `token`, only requests addressed to this machine by one of its loopback names are answered.

    Attributes:
        open_requests: those that have come and are not yet answered.
    """

    def __init__(self, model: Model, host: str, token: str | None, threads: int, **defaults: Any) -> None:
        self._responder, self._pool = Responder(model, 1, **defaults), ThreadPoolExecutor(threads)
        self.open_requests = 0
        self._hosts, self._token = {*_LOOPBACK_HOSTS, host.encode()}, token and f"Bearer {token}".encode()
        self._buffered_bytes, registry = 0, CollectorRegistry()
        ProcessCollector(registry=registry)
        self._texts = Counter("convlet_texts", "Texts that were received", registry=registry)
        self._empty = Counter("convlet_empty_texts", "Texts that were empty, and got no label", registry=registry)
        self._seconds = Histogram(
            "convlet_predict_seconds", "Time of each answered /predict", buckets=_SECONDS, registry=registry
        )
        self._refused = Counter("convlet_refused_requests", "Requests that were refused", ["status"], registry=registry)
        self._pages = _pages(model, registry, bool(token))

    def _guard(self, path: str, headers: dict[bytes, bytes]) -> Reply | None:
        if self._token:
            if path not in _OPEN_PATHS and not hmac.compare_digest(headers.get(b"authorization", b""), self._token):
                return _refusal(401, "Send the header Authorization: Bearer TOKEN, with the server's token.")
        # A web page could otherwise reach this server under its own name, once it has pointed that name at loopback.
        elif self._hosts.isdisjoint((host := headers.get(b"host", b"").lower(), host.rpartition(b":")[0])):
            return _refusal(
                400, "The Host header is not this machine's. Use localhost, or start the server with a token."
            )
        return None

    def _answer(self, body: bytearray) -> Reply:
        try:
            request = json.loads(body.decode("utf-8-sig"))
        except UnicodeError:
            return _refusal(400, "The body is not UTF-8. Encode it so.")
        except (ValueError, RecursionError) as error:
            return _refusal(
                400, f'The body is not valid JSON ({getattr(error, "msg", "too deep")}). Send {{"texts": [...]}}.'
            )
        try:
            answer, texts, empty = self._responder(request)
        except ConvletError as error:
            return _refusal(413 if isinstance(error, TooLarge) else 422, str(error))
        self._texts.inc(texts)
        if empty:
            self._empty.inc(empty)
        return 200, answer

    async def _read(self, headers: dict[bytes, bytes], receive: Any, body: bytearray) -> Reply | None:
        """Fill `body`, and count it among the buffered bytes. Return a refusal, or None if all of it is there."""
        stated = int(length) if (length := headers.get(b"content-length", b"")).isdigit() else 0
        size, is_late = 0, False
        more = stated <= (MAX_BODY_BYTES if b"expect" in headers else _DRAINED_BYTES)
        try:
            async with asyncio.timeout(MAX_BODY_SECONDS):
                while more and size <= _DRAINED_BYTES:
                    if (message := await receive())["type"] != "http.request":
                        raise _ClientLeft
                    size, more = size + len(part := message.get("body", b"")), message.get("more_body", False)
                    fits = size <= _QUICK_BYTES or self._buffered_bytes < MAX_BUFFERED_BYTES
                    if fits and max(size, stated) <= MAX_BODY_BYTES and len(body) + len(part) == size:
                        body += part
                        self._buffered_bytes += len(part)
        except TimeoutError:
            is_late = True
        if max(size, stated) > MAX_BODY_BYTES:
            return _refusal(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send the texts in parts.")
        if is_late:
            return _refusal(408, f"The body did not arrive within {MAX_BODY_SECONDS} seconds. Send the texts in parts.")
        if len(body) < size:
            return _refusal(503, "The server is busy with other large requests. Try again in a moment.")
        return None

    async def _predict(self, headers: dict[bytes, bytes], receive: Any) -> Reply | None:
        """Return the reply, or None if the client has left."""
        body = bytearray()
        try:
            if refusal := await self._read(headers, receive, body):
                return refusal
            if len(body) <= _QUICK_BYTES and b'"explain"' not in body:
                return self._answer(body)
            return await asyncio.get_running_loop().run_in_executor(self._pool, self._answer, body)
        except _ClientLeft:
            return None
        finally:
            self._buffered_bytes -= len(body)

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        started, path, headers = time.perf_counter(), scope["path"], dict(scope["headers"])
        self.open_requests += 1
        try:
            if not (reply := self._guard(path, headers)):
                if path != "/predict":
                    return await self._pages(scope, receive, send)
                is_post = scope["method"] == "POST"
                reply = await self._predict(headers, receive) if is_post else _refusal(405, "Use POST for /predict.")
            if reply is None:
                return None
            if reply[0] == 200:
                self._seconds.observe(time.perf_counter() - started)
            else:
                self._refused.labels(reply[0]).inc()
            await send({"type": "http.response.start", "status": reply[0], "headers": _JSON})
            return await send({"type": "http.response.body", "body": reply[1]})
        finally:
            self.open_requests -= 1
