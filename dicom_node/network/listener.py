"""Answers C-ECHO and C-STORE, for the senders that may call."""

import logging
import math
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from pydicom.uid import UID, UncompressedTransferSyntaxes
from pynetdicom import AE, AllStoragePresentationContexts, build_context, evt, register_uid
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import StorageServiceClass

from dicom_node.accepted import CAPTURE_CLASSES, RETIRED_CLASSES, SYNTAXES, ULTRASOUND_CLASSES
from dicom_node.header import may_hold_scan
from dicom_node.network.commitment import Commitment, read_commitment
from dicom_node.network.peers import Destination, Sender, Tls
from dicom_node.network.receiving import Caller, Receiver, StoreStatus, StoreStream
from dicom_node.network.services import COMMITMENT, VERIFICATION
from dicom_node.network.transport import LONGEST_PDU, PDU_SECONDS, clean_title, harden

MAX_ASSOCIATIONS = 64
REQUEST_SECONDS = 10
"""From connecting to asking for an association, the TLS handshake included."""
IDLE_SECONDS = 3600
_CLOSING_SECONDS = 1
_REFUSALS_KEPT = 200
CROWDED_IDLE_SECONDS = 10
"""At the limit of associations, one that has sent nothing for this long makes room."""

_USUAL = {*ULTRASOUND_CLASSES, *CAPTURE_CLASSES}
_STORAGE = {*ULTRASOUND_CLASSES, *(c.abstract_syntax for c in AllStoragePresentationContexts)}

for _keyword, _uid in RETIRED_CLASSES.items():
    register_uid(_uid, _keyword, StorageServiceClass)
log = logging.getLogger(__name__)


class Rejection(Enum):
    """Result, source and reason."""

    UNKNOWN_CALLING_TITLE = 1, 1, 3
    UNKNOWN_CALLED_TITLE = 1, 1, 7
    TOO_MANY_ASSOCIATIONS = 2, 3, 2


@dataclass(frozen=True)
class TurnedAway:
    caller: str
    reason: str
    at: float


@dataclass
class _Connection:
    peer: socket.socket
    active_at: float = field(default_factory=time.monotonic)
    associated: bool = False
    archive: Destination | None = None
    """Set when it may report on storage commitment."""
    watcher: threading.Thread | None = None


class Listener:
    def __init__(
        self,
        receiver: Receiver,
        ae_title: str,
        senders: Sequence[Sender] = (),
        tls: Tls | None = None,
        archives: Sequence[Destination] = (),
        committed: Callable[[Commitment], None] = lambda _: None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock = clock
        self._receiver, self._senders = receiver, senders
        self._archives, self._committed = archives, committed
        self._tls = tls.context(server=True) if tls else None
        self._connections: dict[Association, _Connection] = {}
        self._lock = threading.Lock()
        self.turned_away: deque[TurnedAway] = deque(maxlen=_REFUSALS_KEPT)
        self._ae = ae = AE(ae_title)
        ae.add_supported_context(VERIFICATION)
        ae.maximum_pdu_size = LONGEST_PDU
        ae.maximum_associations = 2**16  # its own count includes silent connections
        ae.acse_timeout, ae.network_timeout = REQUEST_SECONDS, IDLE_SECONDS

    def start(self, host: str, port: int) -> int:
        """Returns the port, which the system chooses for 0."""
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, self._opened),
            (evt.EVT_REQUESTED, self._requested),
            (evt.EVT_DATA_RECV, self._note_activity),
            (evt.EVT_C_STORE, lambda _: StoreStatus.NOT_AUTHORISED),  # until it is a sender
            (evt.EVT_N_EVENT_REPORT, self._commitment),
        ]
        server = self._ae.start_server((host, port), block=False, evt_handlers=handlers)
        assert server is not None
        assert server.socket is not None
        server.socket.listen(4 * MAX_ASSOCIATIONS)  # the stock backlog is 5
        self._server = server
        return int(server.server_address[1])

    @property
    def listening(self) -> bool:
        return any(t.name.startswith("AcceptorServer") for t in threading.enumerate())

    def stop(self, patience: float) -> None:
        """Takes no more calls, and lets those that are sending finish."""
        self._server.shutdown()
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and any(
            time.monotonic() - connection.active_at < 2 for connection in self._open()
        ):
            time.sleep(0.05)
        for connection in self._open():
            _hang_up(connection.peer)
        for watcher in filter(None, (connection.watcher for connection in self._open())):
            watcher.join(_CLOSING_SECONDS)

    def _open(self) -> list[_Connection]:
        with self._lock:
            for association, connection in list(self._connections.items()):
                reader = association.dul
                if not connection.associated and reader.ident and not reader.is_alive():
                    del self._connections[association]
            return list(self._connections.values())

    def _note_activity(self, event: Event) -> None:
        if connection := self._connections.get(event.assoc):
            connection.active_at = max(connection.active_at, time.monotonic())

    def _opened(self, event: Event) -> None:
        association, address = event.assoc, event.assoc.requestor.address
        peer = harden(association, REQUEST_SECONDS)
        known = any(s.is_at(address) for s in self._senders) or self._archives_at(address)
        if self._senders and not known:
            self._turn_away(address, "it is no sender's address")
            _hang_up(peer)
            return
        self._make_room(associated=False)
        # pynetdicom would shake hands in its one accepting thread, where a silent peer blocks all.
        if self._tls:
            peer = self._tls.wrap_socket(peer, server_side=True, do_handshake_on_connect=False)
            association.dul.socket.socket = peer  # type: ignore[union-attr]
        with self._lock:
            self._connections[association] = _Connection(peer)
        try:
            getattr(peer, "do_handshake", lambda: None)()
        except OSError as error:
            self._turn_away(address, f"TLS failed: {error}")
            _hang_up(peer)

    def _turn_away(self, caller: str, reason: str) -> None:
        log.warning("refused %s: %s", caller, reason)
        self.turned_away.append(TurnedAway(caller, reason, self._clock()))

    def _make_room(self, *, associated: bool) -> bool:
        """Among associations, or among connections that have not yet asked for one."""
        others = [c for c in self._open() if c.associated == associated]
        if len(others) < MAX_ASSOCIATIONS:
            return True
        idlest = min(others, key=lambda connection: connection.active_at)
        if associated and time.monotonic() - idlest.active_at < CROWDED_IDLE_SECONDS:
            return False
        idlest.active_at = math.inf  # so that the next caller does not count on the same place
        _hang_up(idlest.peer)
        return True

    def _archives_at(self, address: str) -> list[Destination]:
        def addresses(host: str | None) -> set[object]:
            with suppress(OSError):
                return {found[4][0] for found in socket.getaddrinfo(host, None)}
            return set()

        return [archive for archive in self._archives if address in addresses(archive.host)]

    def _requested(self, event: Event) -> None:
        association, address = event.assoc, event.assoc.requestor.address
        request: Any = association.requestor.primitive
        title = request.calling_ae_title = clean_title(request.calling_ae_title)
        called = request.called_ae_title = clean_title(request.called_ae_title)
        sender = next((s for s in self._senders if s.ae_title == title and s.is_at(address)), None)
        archive = next((a for a in self._archives_at(address) if a.ae_title == title), None)
        may_send = bool(sender) or not self._senders
        rejection = None
        if called != self._ae.ae_title:
            rejection = Rejection.UNKNOWN_CALLED_TITLE
        elif not (may_send or archive):
            rejection = Rejection.UNKNOWN_CALLING_TITLE
        elif not self._make_room(associated=True):
            rejection = Rejection.TOO_MANY_ASSOCIATIONS
        if rejection:
            reason = rejection.name.replace("_", " ").lower()
            self._turn_away(f"{title!r} at {address}", f"{reason} (it called {called!r})")
            association.acse.send_reject(*rejection.value)
            association.kill()
            return
        if not (connection := self._connections.get(association)):
            return  # it has gone already
        connection.associated = True
        connection.peer.settimeout(PDU_SECONDS)
        connection.archive = archive
        contexts = [build_context(VERIFICATION, list(SYNTAXES[:4]))]
        caller = Caller(title, address, sender.character_set if sender else None)
        stream = StoreStream(association, self._receiver, caller) if may_send else None
        connection.watcher = threading.Thread(
            target=self._close_when_ended, args=(association, caller, stream), daemon=True
        )
        connection.watcher.start()
        if may_send:
            for sop_class in _not_accepted(request.presentation_context_definition_list, title):
                self._receiver.not_accepted(caller, sop_class)
            # Only what was asked for: pynetdicom copies every context for each association.
            asked = {c.abstract_syntax for c in request.presentation_context_definition_list}
            contexts += [build_context(uid, list(SYNTAXES)) for uid in asked & _STORAGE]
        if archive:
            contexts.append(reporting := build_context(COMMITMENT))
            reporting.scu_role, reporting.scp_role = False, True
        association.acceptor.supported_contexts = contexts

    def _commitment(self, event: Event) -> tuple[int, None]:
        if not self._connections[event.assoc].archive:
            return StoreStatus.NOT_AUTHORISED, None
        self._committed(read_commitment(event))
        return StoreStatus.SUCCESS, None

    def _close_when_ended(
        self, association: Association, caller: Caller, stream: StoreStream | None
    ) -> None:
        """Waits for the association's threads: a malformed message ends them with no event."""
        association.join()
        _hang_up(self._connections[association].peer)
        association.dul.join()
        try:
            if stream:
                stream.close()
                self._receiver.ended(caller, clean=association.is_released)
        finally:
            with self._lock:
                del self._connections[association]


def _not_accepted(proposed: Sequence[PresentationContext], title: str) -> set[UID]:
    """Logs each refused storage context, and returns the classes whose scans may stay unsent.

    A sender that also offers the class uncompressed has a syntax to fall back on. Classes that
    seldom hold a B-scan, such as video, count only if they are accepted in no syntax at all.
    """
    refused, with_fallback = set(), set()
    for context in proposed:
        sop_class, syntaxes = UID(context.abstract_syntax or ""), set(context.transfer_syntax)
        enough = UncompressedTransferSyntaxes if sop_class in _USUAL else SYNTAXES
        if sop_class.is_private or (sop_class in _STORAGE and syntaxes.isdisjoint(SYNTAXES)):
            names = ", ".join(sorted(syntax.name for syntax in syntaxes))
            log.warning("refused %s from %r in %s", sop_class.name, title, names)
            refused.add(sop_class)
        elif syntaxes.intersection(enough):
            with_fallback.add(sop_class)
    return set(filter(may_hold_scan, refused - with_fallback))


def _hang_up(peer: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(peer, socket.SHUT_RDWR)  # below TLS, which another thread is using
