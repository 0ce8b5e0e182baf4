"""The command that serves a model over HTTP. The server is imported on use."""

from importlib import import_module
from typing import Annotated, Any

from typer import Option

from consensa.cli.parameters import ModelPath, option
from consensa.errors import InputError

Port = Annotated[int, Option("--port", min=0, max=65535, metavar="N", help="Where to listen.")]
_STORE = "A SQLite file, by default MODEL.db, or redis://HOST:PORT/DB."


def server() -> Any:
    try:
        return import_module("consensa.server")
    except ModuleNotFoundError as error:
        raise InputError(
            f"serving needs {error.name}, which comes with: pip install 'consensa[serve]'"
        ) from None


def serve(
    model: ModelPath,
    host: Annotated[
        str, option("--host", "ADDRESS", "Any but the loopback address needs tokens.")
    ] = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, Option(min=1, metavar="N", help="Processes that serve.")] = 1,
    store: Annotated[
        str | None, Option(metavar="FILE|URL", envvar="CONSENSA_STORE", help=_STORE)
    ] = None,
    retain: Annotated[str, option("--retain", "TIME", "How long a row can get its label.")] = "30d",
    members: Annotated[
        str | None, option("--members", "MODULE:NAME", "Call this mapping's functions on inputs.")
    ] = None,
    budget: Annotated[
        str | None, option("--budget", "COST", "The mean cost a row, auto or best_member.")
    ] = None,
    max_spend: Annotated[
        str | None, option("--max-spend", "SUM/PERIOD", "A hard cap, such as 50/day.")
    ] = None,
    timeout: Annotated[
        float | None, option("--timeout", "SECONDS", "For a member's call; 30 by default.")
    ] = None,
) -> None:
    """Serve a saved model over HTTP, with a status page and metrics."""
    http = server()
    calls = {"members": members, "budget": budget, "max_spend": max_spend, "timeout": timeout}
    http.run(http.Settings(str(model), host, port, workers, store, retain, **calls))
