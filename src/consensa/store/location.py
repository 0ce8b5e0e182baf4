"""Where a store is, and how much it keeps."""

import hashlib
import math
import os
import re
from numbers import Integral, Real
from urllib.parse import urlsplit

from consensa.engine import Model
from consensa.errors import InputError
from consensa.store.backend import Backend
from consensa.store.sqlite import SQLite

SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
SCHEMES = ("redis", "rediss", "valkey", "valkeys", "unix")


class Store:
    """The path of an SQLite file, or the URL of a Redis or Valkey server.

    Rows can be labelled by id for the time `retain`, in seconds or as "90m", "12h" or "30d". Once a
    fit's log takes `max_bytes`, its oldest rows go sooner. Open-ended answers are hashed with
    `secret`, which by default is the environment's CONSENSA_STORE_SECRET.
    """

    name: str  # which is safe to show
    retain: float
    max_bytes: int
    secret: bytes
    _url: str | None

    def __init__(
        self,
        where: str | os.PathLike[str],
        retain: float | str = "30d",
        max_bytes: int = 2**30,
        secret: str | None = None,
    ) -> None:
        where = os.fspath(where) if isinstance(where, os.PathLike) else where
        if not isinstance(where, str) or where in ("", ":memory:"):
            raise InputError("store must be the path of a file, or a URL such as redis://host/0.")
        if not isinstance(max_bytes, Integral) or isinstance(max_bytes, bool) or max_bytes <= 0:
            raise InputError(f"max_bytes is {max_bytes!r}; it must be a whole number above 0.")
        self.retain = _seconds(retain)
        self.max_bytes = int(max_bytes)
        self.secret = os.fsencode(
            os.getenv("CONSENSA_STORE_SECRET", "") if secret is None else secret
        )
        self._url = where if ":/" in where[2:] else None  # A drive's letter is no scheme.
        self.name = os.path.abspath(where) if self._url is None else _without_secrets(where)

    def open(self, model: Model) -> Backend:
        """The space of this fit. Nothing is connected until it is used."""
        options = model.options
        # Workers can share a state only if they also judge members and decide alike.
        trusted = sorted(map(str, options.trusted or ()))
        decisions = [
            None if x is None else float(x) for x in (model.threshold, options.max_error_rate)
        ]
        judging = options.self_correct == "warn", bool(options.self_correct), trusted, decisions
        space = f"{model.fingerprint}-{hashlib.sha256(repr(judging).encode()).hexdigest()[:6]}"
        if self._url is None:
            return SQLite(self.name, space)
        try:
            from consensa.store.redis import Redis
        except ImportError as error:
            raise ImportError("This store needs a client: pip install consensa[redis]") from error
        return Redis(re.sub("^valkey", "redis", self._url), self.name, space)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Store({self.name!r}, retain={self.retain:g}, max_bytes={self.max_bytes})"


def _seconds(retain: float | str) -> float:
    seconds = math.nan
    if isinstance(retain, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw]?)", retain)):
        seconds = float(found[1]) * SECONDS[found[2] or "s"]
    elif isinstance(retain, Real) and not isinstance(retain, bool):
        seconds = float(retain)
    if not 0 < seconds < math.inf:
        raise InputError(f"retain is {retain!r}; it must be seconds, or a time such as '30d'.")
    return seconds


def _without_secrets(url: str) -> str:
    """No error quotes the URL, since a part of its password may have been taken for the host."""
    try:
        parts = urlsplit(url)
        sound = url.count("@") == parts.netloc.count("@") and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.startswith(tuple(f"{scheme}://" for scheme in SCHEMES)):
        raise InputError(
            "The store's URL must be like redis://user:password@host:6379/0, with any special "
            f"characters percent-encoded. The schemes are {', '.join(SCHEMES)}; for SQLite, give "
            "a plain path."
        )
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
