"""What `consensa serve` was asked for, and the shared stream that this opens."""

import os
import pkgutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import consensa
from consensa.errors import InputError
from consensa.live import Live
from consensa.server.replies import Stream
from consensa.store import SharedLive, Store, connect

# Without a timeout, one member that hangs would hold every answer for ever.
DEFAULT_TIMEOUT = 30.0


@dataclass(frozen=True)
class Settings:
    """One field for each option, as it was typed."""

    model: str
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    store: str | None = field(default=None, repr=False)  # It may hold a password.
    retain: str = "30d"
    members: str | None = None
    budget: str | None = None
    max_spend: str | None = None
    timeout: float | None = None

    @property
    def title(self) -> str:
        return Path(self.model).name

    def open(self) -> Stream:
        """A file that `live.save` wrote gives an empty store its first state."""
        saved = consensa.load(self.model)
        if not isinstance(saved, Live) and not hasattr(saved, "live"):
            raise InputError(f"{self.model} holds a forecaster; use consensa forecast for it")
        live = saved if isinstance(saved, Live) else saved.live()
        store = Store(self.store or f"{self.model}.db", retain=self.retain)
        if self.members is not None:
            timeout = DEFAULT_TIMEOUT if self.timeout is None else self.timeout
            budget, max_spend = _budget(self.budget), _max_spend(self.max_spend)
            return connect(live, _imported(self.members), budget, timeout, max_spend, store)
        if (self.budget, self.max_spend, self.timeout) != (None, None, None):
            raise InputError("--budget, --max-spend and --timeout are for calls to --members")
        return SharedLive(live, store)


def _imported(name: str) -> Any:
    if not all(name.partition(":")):
        raise InputError("--members takes MODULE:ATTRIBUTE, such as --members models:members")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--members {name} cannot be imported: {error}") from None


def _budget(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text  # `connect` knows the names of budgets.


def _max_spend(text: str | None) -> tuple[float, str] | None:
    if text is None:
        return None
    amount, _, period = text.partition("/")
    try:
        if period:
            return float(amount), period
    except ValueError:
        pass
    raise InputError("--max-spend takes AMOUNT/PERIOD, such as --max-spend 50/day")
