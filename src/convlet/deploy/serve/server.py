"""Running an application on granian, until it is told to stop."""

import asyncio
import ipaddress
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from convlet.errors import SettingError

_GRACE_SECONDS, _FLUSH_SECONDS = 30, 0.2
_MOST_CONNECTIONS = 1024


def address_of(host: str, port: int) -> tuple[str, int, bool]:
    """The address, a port that is free there, and whether that is loopback. Port 0 means any."""
    try:
        family, *_, (address, *_) = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # granian would share a port with another granian, and each would get half of the requests.
        with socket.create_server((address, port), family=family) as trial:
            return str(address), trial.getsockname()[1], ipaddress.ip_address(address).is_loopback
    except (OSError, OverflowError, UnicodeError) as error:
        fault = getattr(error, "strerror", error)
        raise SettingError(f"Cannot listen on {host}, port {port}: {fault}. Choose another --host or --port.") from None


def run(app: Any, address: str, port: int, announce: Callable[[], None] = lambda: None) -> None:
    """On SIGTERM or Ctrl-C it takes no more connections, and ends once the open requests are answered."""
    import uvloop
    from granian.constants import HTTPModes, Interfaces
    from granian.log import LogLevels
    from granian.server.embed.asyncio import Server

    async def announce_when_up() -> None:
        while True:
            with suppress(OSError), socket.create_connection((address, port)):
                return announce()
            await asyncio.sleep(0.02)

    async def serve() -> None:
        settings = {"backlog": _MOST_CONNECTIONS, "websockets": False, "log_level": LogLevels.error}
        server = Server(app, address, port, interface=Interfaces.ASGINL, http=HTTPModes.http1, **settings)  # type: ignore[arg-type]
        loop = asyncio.get_running_loop()
        for stop in signal.SIGINT, signal.SIGTERM:
            loop.add_signal_handler(stop, server.stop)
        announcing = loop.create_task(announce_when_up())
        await server.serve()
        announcing.cancel()
        deadline = time.monotonic() + _GRACE_SECONDS
        while getattr(app, "open_requests", 0) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        await asyncio.sleep(_FLUSH_SECONDS)

    uvloop.run(serve())
