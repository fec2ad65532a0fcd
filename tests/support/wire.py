"""A sender that can say anything: pynetdicom associates, and then the test writes the bytes."""

import struct

from pydicom import uid
from pynetdicom import AE, build_context
from pynetdicom.dsutils import encode

from dicom_node.attributes import item

STILLS = build_context(uid.UltrasoundImageStorage, uid.ExplicitVRLittleEndian)


def associate(port, contexts=(STILLS,), sending=()):
    association = AE("STORESCU").associate("127.0.0.1", port, list(contexts), "SONOEYE")
    assert all(association.send_c_store(image).Status == 0 for image in sending)
    return association


def write(association, raw):
    association.dul.socket.socket.sendall(raw)


def command(image, without=""):
    """The one fragment of an image's C-STORE command."""
    fields = {
        "AffectedSOPClassUID": image.SOPClassUID,
        "CommandField": 1,
        "MessageID": 1,
        "Priority": 0,
        "CommandDataSetType": 1,
        "AffectedSOPInstanceUID": image.SOPInstanceUID,
    }
    return b"\3" + encode(item(**{k: v for k, v in fields.items() if k != without}), True, True)


def data(image):
    """An image as one last fragment."""
    return b"\2" + encode(image, False, True)


def pdu(*fragments):
    body = b"".join(struct.pack(">IB", len(part) + 1, 1) + part for part in fragments)
    return struct.pack(">BBI", 4, 0, len(body)) + body
