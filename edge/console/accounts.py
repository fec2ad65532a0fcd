"""Signing in and out."""

import logging
import secrets
import threading
import time
from collections import deque

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from edge.console.guard import VISITOR
from edge.console.pages import Form, Here, local

MAX_FAILURES_A_MINUTE = 10

router = APIRouter()
log = logging.getLogger(__name__)


class Failures:
    """The last minute's wrong passwords, by address."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Held while a password is checked, which takes 64 MB."""
        self._failures: deque[tuple[float, str]] = deque(maxlen=1000)

    def note(self, address: str) -> None:
        self._failures.append((time.monotonic(), address))

    def shut_out(self, address: str) -> bool:
        since = time.monotonic() - 60
        count = sum(who == address and at > since for at, who in list(self._failures))
        return count >= MAX_FAILURES_A_MINUTE


@router.get("/sign-in")
def sign_in_page(site: Here, next: str = "/") -> Response:
    if (visitor := VISITOR.get()).user or visitor.is_guest:
        return RedirectResponse(local(next), 303)
    return site.page("sign-in", next=local(next), name="", refusal="")


@router.post("/sign-in")
def sign_in(site: Here, request: Request, form: Form) -> Response:
    name, password, next = (form.get(field, [""])[0] for field in ("name", "password", "next"))
    address, failures = VISITOR.get().address, request.app.state.failures
    with failures.lock:
        if failures.shut_out(address):
            status, refusal = 429, "Too many wrong passwords: wait a minute."
        elif key := site.users.sign_in(name, password, address):
            site.guard.set_cookie(response := RedirectResponse(local(next), 303), key)
            return response
        else:
            failures.note(address)
            log.warning("failed sign-in from %s", address)
            status, refusal = 401, "The name or the password is wrong."
    return site.page("sign-in", status, next=local(next), name=name, refusal=refusal)


@router.post("/sign-out")
def sign_out(site: Here, _: Form) -> Response:
    site.users.sign_out(VISITOR.get().key, VISITOR.get().actor)
    site.guard.set_cookie(response := RedirectResponse("/sign-in", 303), secrets.token_urlsafe())
    return response
