"""The labelling page and its requests, as an ASGI application."""

import json
from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from convlet.deploy.serve.gate import POLICY, Gate, Reply, refusal
from convlet.errors import DataError
from convlet.labelling.session import Session


class LabellingApp(Gate):
    """Every request that shows or changes a row is a POST of JSON, which no other site's page can send here."""

    post_paths, open_paths = ("/show", "/answer", "/search", "/progress"), ("/",)

    def __init__(self, session: Session, host: str, token: str | None) -> None:
        super().__init__(host, token, threads=1)  # So the session is asked one thing at a time.
        self._session, self.pages = session, FastAPI(openapi_url=None)
        page = (files("convlet.labelling") / "page.html").read_text("utf-8")

        @self.pages.get("/")
        async def home() -> HTMLResponse:
            return HTMLResponse(page, headers={"Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'"})

    def guard(self, path: str, headers: dict[bytes, bytes]) -> Reply | None:
        # A browser asks first before it sends this type to another site, and that question is never answered.
        is_json = headers.get(b"content-type", b"").partition(b";")[0].strip().lower() == b"application/json"
        if (refused := super().guard(path, headers)) or is_json or path not in self.post_paths:
            return refused
        return refusal(415, "Send the header Content-Type: application/json.")

    def is_quick(self, body: bytearray) -> bool:
        return False

    def answer(self, path: str, request: Any) -> bytes:
        if type(request) is not dict:
            raise DataError("The body must be a JSON object.")
        session = self._session
        if path == "/search":
            return json.dumps({"matches": session.search(request.get("query"))}).encode()
        if path == "/progress":
            return json.dumps({"progress": session.progress()}).encode()
        if path == "/answer":
            try:
                session.answer(request.get("id"), request.get("labels"))
            except OSError as error:
                raise DataError(f"The answer is not saved. {error.strerror}") from None
            return json.dumps(session.show(request.get("then"))).encode()
        return json.dumps(session.show(request.get("id"))).encode()
