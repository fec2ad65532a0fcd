"""Who gets an answer from the console: the right host name, origin, user and role."""

import hashlib
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, RedirectResponse

from edge.settings import Console, is_loopback
from edge.store.users import Role, User, Users

MAX_BODY_BYTES = 65_536
REFRESH = "X-Refresh"
"""Marks a page's own refresh, which is no sign that anybody is there."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PUBLIC = re.compile(r"/healthz|/sign-in|/static/.*")
_OF_OPERATORS = re.compile(
    r"/sign-out|/status/retry|/exams/[^/]+/(resend|reassess|release|discard)"
)
"""What an operator may post. All else is a clinical judgement."""


@dataclass(frozen=True)
class Visitor:
    key: str
    """From the browser's cookie. It is a session's only after signing in."""
    address: str
    user: User | None
    is_guest: bool
    """The console has no users, and is open to whoever is on this machine."""

    @property
    def actor(self) -> str:
        return f"{self.user.name if self.user else 'console'}@{self.address}"

    @property
    def may_read(self) -> bool:
        return self.user.role is Role.CLINICIAN if self.user else self.is_guest

    @property
    def form_token(self) -> str:
        """Is in every form. Another site can neither read it nor work it out."""
        return hashlib.sha256(f"form {self.key}".encode()).hexdigest()


VISITOR: ContextVar[Visitor] = ContextVar("visitor")


class Guard:
    def __init__(self, settings: Console, users: Users) -> None:
        self._settings, self._users = settings, users
        self._names = {name.lower() for name in ("localhost", settings.host, *settings.names)}
        self._cookie = f"sonoeye-{settings.port}"  # cookies do not tell ports apart

    async def __call__(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = self._malformed(request) or await self._answer(request, answer)
        response.headers.update(_HEADERS)
        return response

    def set_cookie(self, response: Response, key: str) -> None:
        secure = bool(self._settings.certificate)
        response.set_cookie(self._cookie, key, httponly=True, secure=secure, samesite="lax")

    async def _answer(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        path = request.scope["path"]
        if path != "/sign-in" and _PUBLIC.fullmatch(path):  # it must answer without the store
            return await answer(request)
        if path == "/metrics" and self._has_metrics_token(request):
            return await answer(request)
        VISITOR.set(visitor := await run_in_threadpool(self._visitor, request))
        request.state.actor = visitor.actor
        response = self._unauthorised(request, visitor) or await answer(request)
        if not request.cookies.get(self._cookie) and "set-cookie" not in response.headers:
            self.set_cookie(response, visitor.key)
        return response

    def _visitor(self, request: Request) -> Visitor:
        key = request.cookies.get(self._cookie) or secrets.token_urlsafe()
        idle_seconds, active = 60 * self._settings.idle_minutes, REFRESH not in request.headers
        user = self._users.signed_in(key, idle_seconds, active=active)
        is_guest = not user and is_loopback(self._settings.host) and not self._users.all()
        return Visitor(key, request.client.host if request.client else "", user, is_guest)

    def _malformed(self, request: Request) -> Response | None:
        headers = request.headers
        if not self._is_ours(headers.get("host", "")):
            return PlainTextResponse("Unknown host name: add it to names in [console].", 400)
        if request.method != "GET":
            if (origin := headers.get("origin")) and origin.partition("://")[2] != headers["host"]:
                return PlainTextResponse("The request came from another site.", 403)
            if (
                "transfer-encoding" in headers
                or int(headers.get("content-length", 0)) > MAX_BODY_BYTES
            ):
                return PlainTextResponse("The request is too large.", 413)
        return None

    def _unauthorised(self, request: Request, visitor: Visitor) -> Response | None:
        path, reads = request.scope["path"], request.method == "GET"
        if _PUBLIC.fullmatch(path) or visitor.may_read:
            return None
        if visitor.user:
            allowed = reads or _OF_OPERATORS.fullmatch(path)
            return None if allowed else PlainTextResponse("Only a clinician may do that.", 403)
        if "text/html" in request.headers.get("accept", "") and REFRESH not in request.headers:
            # Only the path: a search's words would stay in the address bar of a locked screen.
            return RedirectResponse(f"/sign-in?{urlencode({'next': path if reads else '/'})}", 303)
        challenge = {"WWW-Authenticate": "Bearer"}
        return PlainTextResponse("Sign in. For /metrics, send the metrics_token.", 401, challenge)

    def _has_metrics_token(self, request: Request) -> bool:
        token, offered = self._settings.metrics_token, request.headers.get("authorization", "")
        expected = f"Bearer {token.get_secret_value()}" if token else ""
        return bool(token) and secrets.compare_digest(offered.encode(), expected.encode())

    def _is_ours(self, host: str) -> bool:
        """A foreign name that resolves to this box would let its site read these pages."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        return False
