"""What pynetdicom needs before it can face real scanners and unreliable peers."""

import logging
import socket
import time
from collections.abc import Callable
from typing import cast

from pydicom.uid import UID
from pynetdicom import _config
from pynetdicom.association import Association
from pynetdicom.transport import AssociationSocket

import dicom_node.attributes  # noqa: F401  (quiets pydicom)

LONGEST_PDU = 2**20
_MAX_BYTES_IN_MEMORY = 64 * LONGEST_PDU
"""Some scanners ignore the length that was agreed, and send an image as one PDU."""
PDU_SECONDS = 60
"""A peer that trickles bytes must still finish each PDU in this time."""

_validate_title = _config.VALIDATORS["AE"]
_config.VALIDATORS["AE"] = lambda title: _validate_title(clean_title(title))
_config.VALIDATORS["UI"] = lambda uid: (isinstance(uid, UID | str) and bool(uid), "is empty")
_config.STORE_SEND_CHUNKED_DATASET = True  # a file is sent as it is, without being decoded
# Its log lines quote identifiers and data sets.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL + 1)


def clean_title(title: str) -> str:
    return title.strip("\0 ")


class _BoundedSocket(AssociationSocket):
    """Bounds each read in size and time. The stock one reads any length, 4 kB at a time."""

    on_read: Callable[[bytes], None] | None = None

    def recv(self, nr_bytes: int) -> bytearray:
        message = self.assoc.dimse.message
        held = message.data_set.tell() if message and message.data_set else 0
        if held + nr_bytes > _MAX_BYTES_IN_MEMORY:
            raise OSError("past the size limit")
        peer, data = cast(socket.socket, self.socket), bytearray()
        deadline = time.monotonic() + PDU_SECONDS
        while (left := nr_bytes - len(data)) and (part := peer.recv(min(left, LONGEST_PDU))):
            data += part
            if self.on_read:
                self.on_read(part)
            if time.monotonic() > deadline:
                raise TimeoutError
        return data


def watch_reads(association: Association, on_read: Callable[[bytes], None]) -> None:
    """Shows `on_read` every byte that a hardened association reads from now on."""
    cast(_BoundedSocket, association.dul.socket).on_read = on_read


def harden(association: Association, timeout: float) -> socket.socket:
    """Bounds the reads of a connection that has just opened, and returns its socket."""
    wrapper = cast(AssociationSocket, association.dul.socket)
    wrapper.__class__ = _BoundedSocket
    peer = cast(socket.socket, wrapper.socket)
    peer.settimeout(timeout)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return peer
