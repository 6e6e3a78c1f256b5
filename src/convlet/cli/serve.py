"""The command `convlet serve` answers predictions over HTTP."""

from typing import Annotated

from cyclopts import Parameter

from convlet.cli.options import AbstentionOptions, ModelPath, Threads
from convlet.deploy.serve.server import resolve_address, run
from convlet.errors import SettingError
from convlet.model import Model
from convlet.support.extras import import_extra
from convlet.support.messages import say
from convlet.support.threads import thread_count

Token = Annotated[str | None, Parameter(env_var="CONVLET_TOKEN")]


def checked_address(host: str, port: int, token: str | None) -> tuple[str, int, str]:
    """Return the address and the port to listen on, and the address as a URL has it."""
    for module in "fastapi", "granian", "prometheus_client":
        import_extra(module, "serve", "Serving")
    address, port, is_loopback = resolve_address(host, port)
    if not (is_loopback or token):
        raise SettingError(f"Other machines can reach {host}, so it needs a token. Set CONVLET_TOKEN to a long secret.")
    return address, port, f"[{address}]" if ":" in address else address


def serve(
    model: ModelPath,
    /,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    token: Token = None,
    abstention: AbstentionOptions = AbstentionOptions(),
    threads: Threads = None,
) -> None:
    """Answer POST /predict over HTTP, with a page for trying the model.

    Parameters
    ----------
    port
        The port to listen on, or 0 for any that is free.
    host
        The address to listen on. Any but loopback needs a token.
    token
        A secret that requests have to send as `Authorization: Bearer TOKEN`. Other users can read a command line, so
        prefer the variable.
    """
    address, port, url_host = checked_address(host, port, token)
    from convlet.deploy.serve.app import App

    app = App(Model.load(model, threads), url_host, token, thread_count(threads), model.name, **vars(abstention))
    run(app, address, port, lambda: say(f"Serving {model} at http://{url_host}:{port}/"))
    say("Stopped.")
