"""Streams each C-STORE object to a receiver while it arrives.

pynetdicom shows an object only once it is whole, holds it in memory until then, and joins an
abandoned object to the next. So the bytes that it reads are followed here as well (PS3.8 9.3.5),
and it is left with the protocol: negotiation, commands and answers.
"""

import logging
import struct
import uuid
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from enum import IntEnum
from io import BytesIO
from typing import Protocol, cast

from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_file_meta_info
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import decode
from pynetdicom.events import Event
from pynetdicom.pdu import P_DATA_TF

from dicom_node import limits
from dicom_node.attributes import item, number, text
from dicom_node.network.transport import watch_reads
from sonoeye_runtime.errors import SonoEyeError

_P_DATA, _C_STORE_REQUEST, _NO_DATA_SET = 0x04, 0x0001, 0x0101
_IS_COMMAND, _IS_LAST = 1, 2
_PDU_HEADER, _FRAGMENT_HEADER = struct.Struct(">BxI"), struct.Struct(">IBB")
_MAX_COMMAND_BYTES = 2**16
_PREAMBLE = bytes(128) + b"DICM"

log = logging.getLogger(__name__)


class StoreStatus(IntEnum):
    SUCCESS = 0x0000
    NOT_AUTHORISED = 0x0124
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC211


class NotStoredError(SonoEyeError):
    """The sender keeps its object, and is told why."""


@dataclass(frozen=True)
class Caller:
    """The far end of one association."""

    ae_title: str
    address: str
    character_set: str | None = None
    association: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class Offer:
    """What a C-STORE command announces. It is empty for a command that could not be read."""

    sop_class: str = ""
    sop_uid: str = ""
    moved_for: str = ""
    """The AE title whose C-MOVE asked for it."""


class Transfer(Protocol):
    """One object on its way in, as a DICOM file. It is either finished or abandoned."""

    def write(self, data: bytes | memoryview) -> None: ...

    def finish(self) -> None:
        """Returns once the object is on disk, or raises `NotStoredError`."""

    def abandon(self) -> None: ...


class Receiver(Protocol):
    def begin(self, caller: Caller, offer: Offer) -> Transfer: ...

    def not_accepted(self, caller: Caller, sop_class: str) -> None:
        """Notes that a class of pictures was offered in no syntax that can be relied on."""

    def ended(self, caller: Caller, *, clean: bool) -> None: ...


class StoreStream:
    """The objects of one association. Call `close` once the association has ended."""

    def __init__(self, association: Association, receiver: Receiver, caller: Caller) -> None:
        self._association, self._receiver, self._caller = association, receiver, caller
        self._command, self._request, self._size = bytearray(), _request(0, ""), 0
        self._transfer: Transfer | None = None
        self._streamed_contexts: set[int] = set()
        self._answers: deque[tuple[object, Dataset]] = deque()
        self._unread = memoryview(b"")
        self._parser = self._pdus()
        watch_reads(association, self._follow)
        association.bind(evt.EVT_PDU_RECV, self._drop_streamed_data)
        association.bind(evt.EVT_C_STORE, self._answer)

    def close(self) -> None:
        if self._command:
            self._begin(Offer())
        self._abandon()

    def _follow(self, data: bytes) -> None:
        """Runs the parser as far as these bytes go. An error here closes the connection."""
        self._unread = memoryview(data)
        next(self._parser)

    def _pdus(self) -> Generator[None, None, None]:
        while True:
            kind, left = _PDU_HEADER.unpack((yield from self._exactly(_PDU_HEADER.size)))
            while left and kind != _P_DATA:
                left -= len((yield from self._some(left)))
            while left:
                left -= yield from self._fragment(left)

    def _fragment(self, room: int) -> Generator[None, None, int]:
        header = yield from self._exactly(_FRAGMENT_HEADER.size)
        length, context, flags = _FRAGMENT_HEADER.unpack(header)
        if not 2 <= length <= room - 4:
            raise OSError("a fragment does not fit its PDU")
        left = length - 2
        while left:
            part = yield from self._some(left)
            left -= len(part)
            self._add_command(part) if flags & _IS_COMMAND else self._add_data(part)
        if flags & _IS_LAST:
            self._read_command(context) if flags & _IS_COMMAND else self._finish()
        return int(length) + 4

    def _some(self, most: int) -> Generator[None, None, memoryview]:
        while not self._unread:
            yield
        part, self._unread = self._unread[:most], self._unread[most:]
        return part

    def _exactly(self, count: int) -> Generator[None, None, bytes]:
        data = b""
        while len(data) < count:
            data += yield from self._some(count - len(data))
        return data

    def _add_command(self, part: memoryview) -> None:
        self._command += part
        if len(self._command) > _MAX_COMMAND_BYTES:
            raise OSError("a command is past the size limit")

    def _read_command(self, context: int) -> None:
        command = decode(BytesIO(self._command), True, True)
        if (kind := number(command, "CommandField")) is None:
            raise OSError("a command is malformed")
        self._command.clear()
        self._abandon()  # its sender has given up on it, and gone on
        if kind != _C_STORE_REQUEST or number(command, "CommandDataSetType") == _NO_DATA_SET:
            return
        offer = Offer(
            text(command, "AffectedSOPClassUID"),
            text(command, "AffectedSOPInstanceUID"),
            text(command, "MoveOriginatorApplicationEntityTitle"),
        )
        transfer = self._begin(offer)
        self._request = _request(number(command, "MessageID"), offer.sop_uid)
        accepted = {c.context_id: c.transfer_syntax[0] for c in self._association.accepted_contexts}
        if context not in accepted:
            raise OSError("an object came in a context that was not accepted")
        self._streamed_contexts.add(context)
        transfer.write(_PREAMBLE + _file_meta(offer, accepted[context]))

    def _begin(self, offer: Offer) -> Transfer:
        self._abandon()
        self._transfer, self._size = self._receiver.begin(self._caller, offer), 0
        return self._transfer

    def _add_data(self, part: memoryview) -> None:
        self._size += len(part)
        if self._transfer and self._size > limits.OBJECT_BYTES:
            log.error("broke off an object from %r: past the size limit", self._caller.ae_title)
            raise OSError("an object is past the size limit")
        if self._transfer:
            self._transfer.write(part)

    def _finish(self) -> None:
        transfer, self._transfer, sender = self._transfer, None, self._caller.ae_title
        if not transfer:
            return
        answer = item(Status=StoreStatus.SUCCESS)
        try:
            transfer.finish()
        except NotStoredError as error:
            log.error("refused an image from %r: %s", sender, error)
            answer = item(Status=StoreStatus.OUT_OF_RESOURCES, ErrorComment=str(error)[:64])
        except Exception:
            log.exception("failed to store an image from %r", sender)
            answer = item(Status=StoreStatus.CANNOT_UNDERSTAND)
        self._answers.append((self._request, answer))

    def _abandon(self) -> None:
        transfer, self._transfer = self._transfer, None
        if transfer:
            log.warning("an object from %r was broken off", self._caller.ae_title)
            transfer.abandon()

    def _drop_streamed_data(self, event: Event) -> None:
        """Leaves only the flags of each data fragment, so that pynetdicom holds no object."""
        if isinstance(event.pdu, P_DATA_TF):
            for fragment in event.pdu.presentation_data_value_items:
                flags = (fragment.presentation_data_value or b"\1")[:1]
                if fragment.context_id in self._streamed_contexts and not flags[0] & _IS_COMMAND:
                    fragment.presentation_data_value = flags

    def _answer(self, event: Event) -> Dataset:
        asked = cast(C_STORE, event.request)
        while self._answers:
            request, answer = self._answers.popleft()
            if request == _request(asked.MessageID, asked.AffectedSOPInstanceUID):
                return answer
        return item(Status=StoreStatus.CANNOT_UNDERSTAND)


def _request(message_id: int | None, sop_uid: str | None) -> tuple[int | None, str]:
    """What matches an answer to its request. pynetdicom keeps the first of several values."""
    return message_id, (sop_uid or "").partition("\\")[0].strip()


def _file_meta(offer: Offer, syntax: str) -> bytes:
    meta = item(
        FileMetaInformationGroupLength=0,
        FileMetaInformationVersion=b"\0\1",
        MediaStorageSOPClassUID=offer.sop_class,
        MediaStorageSOPInstanceUID=offer.sop_uid,
        TransferSyntaxUID=syntax,
        ImplementationClassUID=PYNETDICOM_IMPLEMENTATION_UID,
    )
    write_file_meta_info(file := DicomBytesIO(), FileMetaDataset(meta), enforce_standard=False)
    return file.getvalue()
