"""An application runs on granian until it is told to stop."""

import asyncio
import ipaddress
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from convlet.errors import SettingError

_GRACE_SECONDS = 30  # Open requests get this long to finish.
_FLUSH_SECONDS = 0.2  # The last responses get this long to be sent.
_POLL_SECONDS = 0.02
_MAX_CONNECTIONS = 1024
# SIGBREAK is Windows's Ctrl-Break, which stands in for SIGTERM there.
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]


def resolve_address(host: str, port: int) -> tuple[str, int, bool]:
    """Return the host's address, a free port there, and whether the address is loopback. Port 0 means any."""
    try:
        family, *_, (address, *_) = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        # granian would share a port with another granian, and each would get half of the requests.
        with socket.create_server((address, port), family=family) as trial:
            return str(address), trial.getsockname()[1], ipaddress.ip_address(address).is_loopback
    except (OSError, OverflowError, UnicodeError) as error:
        fault = getattr(error, "strerror", error)
        raise SettingError(f"Cannot listen on {host}, port {port}: {fault}. Choose another --host or --port.") from None


async def _announce_when_listening(address: str, port: int, announce: Callable[[], None]) -> None:
    # Windows does not connect to the address that stands for every interface.
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    while True:
        try:
            _, connection = await asyncio.open_connection(address, port)
        except OSError:
            await asyncio.sleep(_POLL_SECONDS)
        else:
            connection.close()
            return announce()


@contextmanager
def _on_stop_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` in the running loop at each signal. The loop's own `add_signal_handler` fails on Windows."""
    loop = asyncio.get_running_loop()
    with ExitStack() as restore:
        for number in _STOP_SIGNALS:
            previous = signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
            restore.callback(signal.signal, number, previous)
        yield


async def _serve(app: Any, address: str, port: int, announce: Callable[[], None]) -> None:
    from granian.constants import HTTPModes, Interfaces
    from granian.log import LogLevels
    from granian.server.embed.asyncio import Server

    settings: dict[str, Any] = {"backlog": _MAX_CONNECTIONS, "websockets": False, "log_level": LogLevels.error}
    server = Server(app, address, port, interface=Interfaces.ASGINL, http=HTTPModes.http1, **settings)
    with _on_stop_signals(server.stop):
        announcing = asyncio.create_task(_announce_when_listening(address, port, announce))
        await server.serve()
        announcing.cancel()
        deadline = time.monotonic() + _GRACE_SECONDS
        while getattr(app, "open_requests", 0) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        await asyncio.sleep(_FLUSH_SECONDS)


def run(app: Any, address: str, port: int, announce: Callable[[], None] = lambda: None) -> None:
    """Serve an ASGI application, and call `announce` once it accepts connections.

    On SIGTERM or Ctrl-C, it takes no more connections and returns once the open requests are answered.
    """
    # uvloop is faster, but it has no build for Windows.
    event_loop = import_module("uvloop") if find_spec("uvloop") else asyncio
    event_loop.run(_serve(app, address, port, announce))
