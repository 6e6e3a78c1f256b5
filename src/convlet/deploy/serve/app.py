"""The server as an ASGI application: FastAPI, behind a gate that also answers `POST /predict` by itself.

Going through FastAPI's router would take longer than the prediction.
"""

import json
from html import escape
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)

import convlet
from convlet.deploy.serve.gate import POLICY, Gate
from convlet.deploy.serve.requests import Responder
from convlet.deploy.serve.schema import add_predict_path
from convlet.model import Model

_SECONDS = 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10
_ASSETS = "/assets"  # The scripts and styles of /docs, so that it works offline.
_DOCS_FILES = [f"{_ASSETS}/{name}" for name in ("swagger-ui-bundle.js", "swagger-ui.css", "favicon.png")]


def _home_page(model: Model, name: str, has_token: bool) -> str:
    """Return the page for trying the model, with what its script needs to know of it."""
    task, schema = model.task, model.inputs.schema
    facts = {
        "name": name,
        "architecture": model.architecture,
        "kind": "record" if schema else model.inputs.kind,
        "columns": [(column.name, column.kind) for column in schema.columns] if schema else [],
        "classes": len(task.classes),
        "scale": None if task.has_labels else task.classes[[0, -1]].tolist(),
        "hasToken": has_token,
    }
    page = (files("convlet.deploy.serve") / "page.html").read_text("utf-8")
    return page.replace("<body>", f'<body data-model="{escape(json.dumps(facts))}">')


def _pages(model: Model, name: str, registry: CollectorRegistry, has_token: bool) -> FastAPI:
    app = FastAPIOffline(title="convlet", version=convlet.__version__, redoc_url=None, static_url=_ASSETS)
    page = _home_page(model, name, has_token)

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})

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


class App(Gate):
    post_paths, open_paths = ("/predict",), ("/", "/health", "/docs", "/openapi.json", *_DOCS_FILES)

    def __init__(
        self, model: Model, host: str, token: str | None, threads: int, name: str = "", **defaults: Any
    ) -> None:
        super().__init__(host, token, threads)
        self._responder, registry = Responder(model, 1, **defaults), CollectorRegistry()
        ProcessCollector(registry=registry)
        self._texts = Counter("convlet_texts", "Texts that were received", registry=registry)
        self._empty = Counter("convlet_empty_texts", "Texts that were empty, and got no label", registry=registry)
        self._seconds = Histogram(
            "convlet_predict_seconds", "Time of each answered /predict", buckets=_SECONDS, registry=registry
        )
        self._refused = Counter("convlet_refused_requests", "Requests that were refused", ["status"], registry=registry)
        self.pages = _pages(model, name, registry, bool(token))

    def answer(self, path: str, request: Any) -> bytes:
        answer, texts, empty = self._responder(request)
        self._texts.inc(texts)
        if empty:
            self._empty.inc(empty)
        return answer

    def is_quick(self, body: bytearray) -> bool:
        return super().is_quick(body) and b'"explain"' not in body

    def on_reply(self, status: int, seconds: float) -> None:
        if status == 200:
            self._seconds.observe(seconds)
        else:
            self._refused.labels(status).inc()
