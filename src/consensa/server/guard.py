"""Who may make which request.

Without tokens the server listens only on the loopback address, where the danger is a foreign web
page in the user's own browser. Such a page can post a form, which has the wrong content type; call
`fetch`, which states its origin; load an address, which states that it is from another site; or
point its own name at 127.0.0.1, which shows in the Host header. Each of these is refused.
"""

import base64
import hashlib
import hmac
import ipaddress
import os
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from consensa.errors import InputError
from consensa.server.bodies import refusal

READ_VARIABLE, ADMIN_VARIABLE = "CONSENSA_READ_TOKEN", "CONSENSA_ADMIN_TOKEN"
# Nothing limits the rate of guesses, so a token must be too long to guess.
SHORTEST_TOKEN = 16
PROBES = "/livez", "/readyz"
# The read token allows GET, and this one POST. Any other route is the admin's by default.
PREDICT = "/v1/predict"


class Tokens:
    """Only their digests are kept, which are of one length and cannot leak a token."""

    def __init__(self, read: str, admin: str) -> None:
        for variable, token in ((READ_VARIABLE, read), (ADMIN_VARIABLE, admin)):
            if len(token) < SHORTEST_TOKEN or not all("!" <= letter <= "~" for letter in token):
                raise InputError(
                    f"{variable} must be set to at least {SHORTEST_TOKEN} ASCII characters without "
                    "spaces, such as the output of: openssl rand -hex 16"
                )
        if read == admin:
            raise InputError(f"{READ_VARIABLE} and {ADMIN_VARIABLE} must differ")
        self._digests = [hashlib.sha256(token.encode()).digest() for token in (read, admin)]

    @classmethod
    def for_host(cls, host: str) -> "Tokens | None":
        """From the environment. On the loopback address they are optional."""
        read, admin = (os.environ.get(name, "") for name in (READ_VARIABLE, ADMIN_VARIABLE))
        if read or admin:
            return cls(read, admin)
        if not is_loopback(host):
            raise InputError(
                f"--host {host} can be reached from other machines, so it needs two tokens: set "
                f"{READ_VARIABLE} to predict and read, and {ADMIN_VARIABLE} for labels and actions"
            )
        return None

    def match(self, authorization: bytes) -> tuple[bool, bool]:
        """Whether the header holds the read token, and whether the admin token.

        A token comes as a bearer token or, from a browser, as the password of any user.
        """
        scheme, _, given = authorization.partition(b" ")
        if scheme.lower() == b"basic":
            try:
                given = base64.b64decode(given).partition(b":")[2]
            except ValueError:
                return False, False
        elif scheme.lower() != b"bearer":
            return False, False
        digest = hashlib.sha256(given.strip()).digest()
        read, admin = (hmac.compare_digest(digest, own) for own in self._digests)
        return read, admin


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    """Middleware that answers a request itself, unread, unless it is allowed."""

    def __init__(self, app: ASGIApp, tokens: Tokens | None) -> None:
        self.app = app
        self.tokens = tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and scope["path"] not in PROBES
        refused = self._refusal(scope) if guarded else None
        await (refused or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        writes = scope["method"] not in ("GET", "HEAD")
        if self.tokens is not None:
            read, admin = self.tokens.match(headers.get(b"authorization", b""))
            if not read and not admin:
                challenge = {"WWW-Authenticate": 'Basic realm="consensa"'}
                advice = "send a token, as `Authorization: Bearer TOKEN` or as a password."
                return refusal(401, advice, headers=challenge)
            if writes and scope["path"] != PREDICT and not admin:
                return refusal(403, f"this needs the token in {ADMIN_VARIABLE}.")
        elif not _names_loopback(headers.get(b"host", b"")):
            return refusal(403, "without tokens, the Host must be localhost or a loopback address.")
        elif _is_foreign(headers):
            return refusal(403, "this request comes from another site's page.")
        # A browser adds a saved password by itself, so this rule is needed with tokens as well. It
        # sends JSON for another site only after a preflight request, which is never granted.
        media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if writes and media_type != b"application/json":
            return refusal(415, "send JSON, with `Content-Type: application/json`.")
        return None


@lru_cache(maxsize=8)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname or "")
    except ValueError:
        return False


def _is_foreign(headers: dict[bytes, bytes]) -> bool:
    own = b"http://" + headers[b"host"]
    site = headers.get(b"sec-fetch-site", b"none")
    return headers.get(b"origin", own) != own or site not in (b"none", b"same-origin")
