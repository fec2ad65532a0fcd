"""Who gets an answer from the console: the right host name, password and origin."""

import base64
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from edge.settings import Console

MOST_BODY_BYTES = 16_384
MOST_FAILURES_A_MINUTE = 10
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, settings: Console) -> None:
        self._password = settings.password
        self._names = {name.lower() for name in ("localhost", settings.host, *settings.names)}
        self._failures: deque[tuple[float, str]] = deque(maxlen=1000)
        self.token = secrets.token_urlsafe()
        """In every form. Another site cannot read it."""

    async def __call__(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = self._refusal(request) or await answer(request)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: Request) -> Response | None:
        headers, address = request.headers, request.client.host if request.client else ""
        request.state.actor = f"console@{address}"
        if not self._is_ours(headers.get("host", "")):
            return PlainTextResponse("Unknown host name: add it to names in [console].", 400)
        if request.method != "GET":
            if (origin := headers.get("origin")) and origin.partition("://")[2] != headers["host"]:
                return PlainTextResponse("The request came from another site.", 403)
            if (
                "transfer-encoding" in headers
                or int(headers.get("content-length", 0)) > MOST_BODY_BYTES
            ):
                return PlainTextResponse("The request is too large.", 413)
        if self._password and request.scope["path"] != "/healthz":
            return self._sign_in(request, address, self._password.get_secret_value())
        return None

    def _is_ours(self, host: str) -> bool:
        """A foreign name that resolves to this box would let its site read these pages."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        return False

    def _sign_in(self, request: Request, address: str, password: str) -> Response | None:
        recent = sum(who == address and at > time.monotonic() - 60 for at, who in self._failures)
        if recent >= MOST_FAILURES_A_MINUTE:
            return PlainTextResponse("Too many wrong passwords: wait a minute.", 429)
        if offered := request.headers.get("authorization"):
            with suppress(ValueError):
                user, _, given = base64.b64decode(offered.partition(" ")[2]).partition(b":")
                if secrets.compare_digest(given, password.encode()):
                    request.state.actor = f"{user.decode()[:40]}@{address}"
                    return None
            self._failures.append((time.monotonic(), address))
        challenge = {"WWW-Authenticate": 'Basic realm="SonoEye", charset="UTF-8"'}
        return PlainTextResponse("Give your name, and the console's password.", 401, challenge)
