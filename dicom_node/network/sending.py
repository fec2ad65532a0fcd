"""Sends results to a destination by C-STORE, and says what became of each."""

import socket
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from pydicom import dcmread
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, build_context, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from dicom_node.network.commitment import Commitment, ask_commitment, read_commitment
from dicom_node.network.peers import Destination, Peer
from dicom_node.network.services import (
    COMMITMENT,
    VERIFICATION,
)
from dicom_node.network.transport import LONGEST_PDU, harden
from dicom_node.results.forms import Reference
from sonoeye_runtime.errors import SonoEyeError

_PROCESSING_FAILURE, _DUPLICATE, _RESOURCE_LIMIT = 0x0110, 0x0111, 0x0213
_OUT_OF_RESOURCES = range(0xA700, 0xA800)
_REPORT_SECONDS = 2
"""How long to keep the association open for a commitment; it may also come on a new one."""


class UnreachableError(SonoEyeError):
    pass


class StoreOutcome(Enum):
    STORED = auto()
    TRY_AGAIN = auto()
    REFUSED = auto()
    NOT_SENT = auto()


@dataclass(frozen=True)
class Answer:
    outcome: StoreOutcome
    reason: str = ""


@dataclass(frozen=True)
class OutgoingInstance:
    path: Path
    reference: Reference


def contexts_for(classes: Iterable[str]) -> list[PresentationContext]:
    return [build_context(c, [ExplicitVRLittleEndian, ImplicitVRLittleEndian]) for c in classes]


@contextmanager
def associated(
    destination: Peer,
    calling: str,
    contexts: list[PresentationContext],
    handlers: Sequence[Any] = (),
    roles: Sequence[Any] = (),
    needs: UID | None = None,
) -> Iterator[Association]:
    """Unless it `needs` a class, it may come back unestablished, with every context refused."""
    ae, timeout = AE(calling), destination.timeout_seconds
    ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = timeout
    opened = evt.EVT_CONN_OPEN, lambda event: harden(event.assoc, timeout)
    host, tls = destination.host or "", destination.tls
    try:
        family, *_, address = min(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
        association = ae.associate(
            str(address[0]),
            destination.port,
            contexts,
            destination.ae_title,
            LONGEST_PDU,
            bind_address=("0.0.0.0" if family == socket.AF_INET else "::", 0),
            ext_neg=list(roles),
            tls_args=(tls.context(server=False), host) if tls else None,
            evt_handlers=[opened, *handlers],
        )
    except OSError as error:
        raise UnreachableError(f"{host}: {error}") from error
    if association.is_rejected:
        answer: Any = association.acceptor.primitive
        raise UnreachableError(f"it rejected the association: {answer.reason_str}")
    if not association.is_established and not association.rejected_contexts:
        raise UnreachableError(f"no DICOM answer from {host}:{destination.port}")
    try:
        if needs and all(c.abstract_syntax != needs for c in association.accepted_contexts):
            raise UnreachableError(f"it does not offer {needs.name}")
        yield association
    finally:
        association.release()


def echo(destination: Peer, calling: str) -> None:
    with associated(
        destination, calling, contexts_for([VERIFICATION]), needs=VERIFICATION
    ) as association:
        if association.send_c_echo().get("Status") != 0:
            raise UnreachableError("it does not answer C-ECHO")


def refused_classes(destination: Peer, calling: str, classes: Iterable[UID]) -> list[UID]:
    """Asks for these classes, and sends nothing."""
    with associated(destination, calling, contexts_for(classes)) as association:
        return [c.abstract_syntax for c in association.rejected_contexts if c.abstract_syntax]


def send(
    destination: Destination,
    calling: str,
    instances: Sequence[OutgoingInstance],
    is_wanted: Callable[[OutgoingInstance], bool] = lambda _: True,
) -> Generator[Answer, None, None]:
    """Yields an answer for each instance in turn, until the association breaks.

    `is_wanted` is asked at the last moment before an instance goes.
    """
    classes = dict.fromkeys(instance.reference.sop_class for instance in instances)
    with associated(destination, calling, contexts_for(classes)) as association:
        agreed = {c.abstract_syntax: c.transfer_syntax[0] for c in association.accepted_contexts}
        for instance in instances:
            if not (syntax := agreed.get(UID(instance.reference.sop_class))):
                yield Answer(StoreOutcome.REFUSED, "it does not accept this kind of object")
            elif not association.is_established:
                return
            elif not is_wanted(instance):
                yield Answer(StoreOutcome.NOT_SENT)
            else:
                path = instance.path
                content = path if syntax == ExplicitVRLittleEndian else dcmread(path)
                yield answer_to(association.send_c_store(content).get("Status"))


def answer_to(status: int | None) -> Answer:
    if status is None:
        return Answer(StoreOutcome.TRY_AGAIN, "it broke off, or did not answer in time")
    # After a crash between its answer and our note of it, the archive already has the object.
    if code_to_category(status) in ("Success", "Warning") or status == _DUPLICATE:
        return Answer(StoreOutcome.STORED)
    meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "unknown failure"))[1]
    passing = status in _OUT_OF_RESOURCES or status in (_PROCESSING_FAILURE, _RESOURCE_LIMIT)
    return Answer(
        StoreOutcome.TRY_AGAIN if passing else StoreOutcome.REFUSED,
        f"status 0x{status:04X}: {meaning}",
    )


def request_commitment(
    destination: Destination,
    calling: str,
    transaction: str,
    sent: Sequence[Reference],
    committed: Callable[[Commitment], None],
    settled: threading.Event,
) -> None:
    """`settled` is set by whoever hears the answer, here or at the listener."""

    def reported(event: Event) -> tuple[int, None]:
        committed(read_commitment(event))
        return 0, None

    contexts, handler = (
        contexts_for([COMMITMENT]),
        (evt.EVT_N_EVENT_REPORT, reported),
    )
    with associated(destination, calling, contexts, [handler]) as association:
        if not association.is_established or not ask_commitment(association, transaction, sent):
            raise UnreachableError("it does not take requests for storage commitment")
        settled.wait(_REPORT_SECONDS)
