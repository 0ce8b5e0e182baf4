"""The consensa command."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence

from consensa.cli.commands import app
from consensa.cli.terminal import say
from consensa.errors import CorrectionWarning, InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status: 1 for bad input, 2 for bad usage."""
    given = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        # The process is ours. Searching the libraries' objects for cycles, as they load and again
        # at exit, would be a third of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        if given[:1] == ["predict"]:  # Polars already keeps the other cores busy
            os.environ.setdefault("OMP_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has every letter
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CorrectionWarning)  # the summary says it better
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            return app(given or ["--help"], prog_name="consensa", standalone_mode=False) or 0
    except Exception as error:
        if os.environ.get("CONSENSA_TRACEBACK"):
            raise
        say(f"error: {_explanation(error)}")
        return getattr(error, "exit_code", 1)


def _explanation(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error).replace("use BlendAnswers", "pass --task answers")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if hasattr(error, "format_message"):  # the base of usage errors differs between Typer releases
        return f"{error.format_message()} (see --help)"
    return f"unexpected {type(error).__name__}: {error} (CONSENSA_TRACEBACK=1 shows where)"
