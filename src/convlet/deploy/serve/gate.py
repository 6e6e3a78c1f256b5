"""What convlet's servers share: who may ask, and how much. A subclass answers the POST requests that pass."""

import asyncio
import hmac
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from convlet.errors import ConvletError, DataError

MAX_BODY_BYTES, MAX_BUFFERED_BYTES = 20_000_000, 200_000_000
MAX_BODY_SECONDS = 30  # For the whole body, so that neither a stalled nor a trickling client can hold its memory.
_DRAINED_BYTES = 2**28  # A client that is still sending would not see a refusal, but a broken connection.
_QUICK_BYTES = 30_000  # A larger body goes to a thread, so that /health keeps answering.
_LOOPBACK_HOSTS = b"localhost", b"127.0.0.1", b"[::1]"
_JSON = (b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")
POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'"

Reply = tuple[int, bytes]


class TooLarge(DataError):
    """A request is past one of the limits."""


class _ClientLeft(Exception):
    pass


def refusal(status: int, detail: str) -> Reply:
    return status, json.dumps({"detail": detail}).encode()


class Gate(ABC):
    """An ASGI application. Without a `token`, only requests to one of this machine's loopback names are answered.

    Attributes:
        post_paths: those that `answer` answers. Any other request goes to the ASGI application `pages`.
        open_paths: those that need no token.
        open_requests: those that have come and are not yet answered.
    """

    post_paths: Collection[str]
    open_paths: Collection[str]
    pages: Any

    def __init__(self, host: str, token: str | None, threads: int) -> None:
        self._hosts, self._token = {*_LOOPBACK_HOSTS, host.encode()}, token and f"Bearer {token}".encode()
        self._pool, self._buffered_bytes, self.open_requests = ThreadPoolExecutor(threads), 0, 0

    @abstractmethod
    def answer(self, path: str, request: Any) -> bytes:
        """Return the JSON that answers a request's. A `ConvletError` becomes a refusal."""

    def is_quick(self, body: bytearray) -> bool:
        """Return whether to answer in the event loop, and not in a thread."""
        return len(body) <= _QUICK_BYTES

    def on_reply(self, status: int, seconds: float) -> None:  # noqa: B027
        """This is called for each reply but those of `pages`."""

    def guard(self, path: str, headers: dict[bytes, bytes]) -> Reply | None:
        if self._token:
            if path not in self.open_paths and not hmac.compare_digest(headers.get(b"authorization", b""), self._token):
                return refusal(401, "Send the header Authorization: Bearer TOKEN, with the server's token.")
        # A web page could otherwise reach this server under its own name, once it has pointed that name at loopback.
        elif self._hosts.isdisjoint((host := headers.get(b"host", b"").lower(), host.rpartition(b":")[0])):
            return refusal(
                400, "The Host header is not this machine's. Use localhost, or start the server with a token."
            )
        return None

    def _answer(self, path: str, body: bytearray) -> Reply:
        try:
            request = json.loads(body.decode("utf-8-sig"))
        except UnicodeError:
            return refusal(400, "The body is not UTF-8. Encode it so.")
        except (ValueError, RecursionError) as error:
            return refusal(400, f"The body is not valid JSON ({getattr(error, 'msg', 'too deep')}). Send an object.")
        try:
            return 200, self.answer(path, request)
        except ConvletError as error:
            return refusal(413 if isinstance(error, TooLarge) else 422, str(error))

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
            return refusal(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Send the texts in parts.")
        if is_late:
            return refusal(408, f"The body did not arrive within {MAX_BODY_SECONDS} seconds. Send the texts in parts.")
        if len(body) < size:
            return refusal(503, "The server is busy with other large requests. Try again in a moment.")
        return None

    async def _post(self, path: str, headers: dict[bytes, bytes], receive: Any) -> Reply | None:
        """Return the reply, or None if the client has left."""
        body = bytearray()
        try:
            if refused := await self._read(headers, receive, body):
                return refused
            if self.is_quick(body):
                return self._answer(path, body)
            return await asyncio.get_running_loop().run_in_executor(self._pool, self._answer, path, body)
        except _ClientLeft:
            return None
        finally:
            self._buffered_bytes -= len(body)

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        started, path, headers = time.perf_counter(), scope["path"], dict(scope["headers"])
        self.open_requests += 1
        try:
            if not (reply := self.guard(path, headers)):
                if path not in self.post_paths:
                    return await self.pages(scope, receive, send)
                is_post = scope["method"] == "POST"
                reply = await self._post(path, headers, receive) if is_post else refusal(405, f"Use POST for {path}.")
            if reply is None:
                return None
            self.on_reply(reply[0], time.perf_counter() - started)
            await send({"type": "http.response.start", "status": reply[0], "headers": _JSON})
            return await send({"type": "http.response.body", "body": reply[1]})
        finally:
            self.open_requests -= 1
