"""Sends results to a DICOMweb destination by STOW-RS."""

import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress

import httpx

from dicom_node.network.peers import Destination, Tls
from dicom_node.network.sending import (
    Answer,
    OutgoingInstance,
    StoreOutcome,
    UnreachableError,
    answer_to,
)

_FAILED, _REASON = "00081198", "00081197"
_ALREADY_STORED = (0x0111, 0xB00E)
"""The standard's reason, and the one that Azure gives."""
_IN_MID_REQUEST = (
    *(httpx.ReadError, httpx.ReadTimeout, httpx.WriteError, httpx.WriteTimeout),
    httpx.RemoteProtocolError,
)
_ABOUT_THE_OBJECT = (400, 409, 413, 415, 422)


@contextmanager
def _client(destination: Destination) -> Iterator[httpx.Client]:
    headers = {"Accept": "application/dicom+json"}
    if destination.authorization:
        headers["Authorization"] = destination.authorization.get_secret_value()
    try:
        if destination.token_file:  # read each time, since it may have been renewed
            words = destination.token_file.read_text("utf-8-sig").split()
            if not words or not words[-1].isascii():
                raise UnreachableError(f"{destination.token_file} holds no token")
            headers["Authorization"] = f"Bearer {words[-1]}"
        # No proxy from the environment, and no redirects: results go to this peer alone.
        with httpx.Client(
            base_url=str(destination.url),
            headers=headers,
            timeout=destination.timeout_seconds,
            verify=(destination.tls or Tls()).context(server=False),
            trust_env=False,
        ) as client:
            yield client
    except (httpx.HTTPError, OSError, UnicodeError) as error:
        raise UnreachableError(f"{type(error).__name__}: {error}") from error


def ping(destination: Destination) -> None:
    with _client(destination) as client:
        status = client.get("studies", params={"StudyInstanceUID": "2.25.0"}).status_code
    if status in (401, 403, 404) or status >= 500:
        raise UnreachableError(f"HTTP {status}")


def stow(
    destination: Destination,
    instances: Sequence[OutgoingInstance],
    is_wanted: Callable[[OutgoingInstance], bool],
) -> Generator[Answer, None, None]:
    """Yields an answer for each instance in turn, as `send` does."""
    with _client(destination) as client:
        for instance in instances:
            if not is_wanted(instance):
                yield Answer(StoreOutcome.NOT_SENT)
                continue
            boundary = uuid.uuid4().hex
            opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
            body = opening + instance.path.read_bytes() + f"\r\n--{boundary}--\r\n".encode()
            kind = f'multipart/related; type="application/dicom"; boundary={boundary}'
            try:
                response = client.post("studies", content=body, headers={"Content-Type": kind})
            except _IN_MID_REQUEST as error:
                # It may be this one object that the server cannot take: let the others go first.
                yield Answer(StoreOutcome.TRY_AGAIN, type(error).__name__)
                return
            if response.status_code in (401, 403):  # about the node, and not about the object
                raise UnreachableError(f"HTTP {response.status_code}")
            yield _answer(response)


def _answer(response: httpx.Response) -> Answer:
    with suppress(ValueError, LookupError, TypeError):
        return _failure(int(response.json()[_FAILED]["Value"][0][_REASON]["Value"][0]))
    status, kind = response.status_code, response.headers.get("Content-Type", "")
    # A login page also comes with 200.
    if status in (200, 202) and "html" not in kind:
        return Answer(StoreOutcome.STORED)
    return Answer(
        StoreOutcome.REFUSED if status in _ABOUT_THE_OBJECT else StoreOutcome.TRY_AGAIN,
        f"HTTP {status}",
    )


def _failure(reason: int) -> Answer:
    """An object that is listed as failed is not stored, even for a reason that is a warning."""
    if reason in _ALREADY_STORED:
        return Answer(StoreOutcome.STORED)
    if (answer := answer_to(reason)).outcome is StoreOutcome.STORED:
        return Answer(StoreOutcome.TRY_AGAIN, f"failure reason 0x{reason:04X}")
    return answer
