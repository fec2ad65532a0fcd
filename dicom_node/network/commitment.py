"""Storage commitment, as its user: the node asks for it, and never grants it."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydicom.dataset import Dataset
from pynetdicom.association import Association
from pynetdicom.events import Event

from dicom_node.attributes import items, text
from dicom_node.network.services import (
    COMMITMENT,
    COMMITMENT_INSTANCE,
)
from dicom_node.results.forms import Reference

_REQUEST = 1


@dataclass(frozen=True)
class Commitment:
    transaction: str
    kept: tuple[str, ...]
    failed: tuple[str, ...]


def ask_commitment(association: Association, transaction: str, sent: Iterable[Reference]) -> bool:
    request = Dataset()
    request.TransactionUID, request.ReferencedSOPSequence = transaction, []
    for reference in sent:
        request.ReferencedSOPSequence.append(item := Dataset())
        item.ReferencedSOPClassUID = reference.sop_class
        item.ReferencedSOPInstanceUID = reference.sop_uid
    status, _ = association.send_n_action(request, _REQUEST, COMMITMENT, COMMITMENT_INSTANCE)
    return bool(status.get("Status") == 0)


def read_commitment(event: Event) -> Commitment:
    report = event.event_information
    kept, failed = (
        tuple(text(item, "ReferencedSOPInstanceUID") for item in items(report, keyword))
        for keyword in ("ReferencedSOPSequence", "FailedSOPSequence")
    )
    return Commitment(text(report, "TransactionUID"), kept, failed)
