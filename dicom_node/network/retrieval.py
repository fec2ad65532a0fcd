"""Finds earlier ultrasound studies in an archive, and fetches them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date

from pydicom.dataset import Dataset
from pynetdicom import build_context, build_role
from pynetdicom.status import code_to_category

from dicom_node.accepted import CAPTURE_CLASSES, STILL_SYNTAXES, SYNTAXES, ULTRASOUND_CLASSES
from dicom_node.attributes import item, text
from dicom_node.header import MODEL_NAME
from dicom_node.network.peers import Destination
from dicom_node.network.receiving import Caller, Receiver, StoreStream
from dicom_node.network.sending import UnreachableError, associated, contexts_for
from dicom_node.network.services import (
    FIND,
    GET,
    MOVE,
)


@dataclass(frozen=True)
class Query:
    patient_id: str = ""
    accession: str = ""
    since: date | None = None
    until: date | None = None


@dataclass(frozen=True)
class Archive:
    peer: Destination
    calling: str

    def studies(self, query: Query) -> list[str]:
        days = [f"{day:%Y%m%d}" if day else "" for day in (query.since, query.until)]
        exact = {"PatientID": query.patient_id, "AccessionNumber": query.accession}
        keys = {"StudyDate": "-".join(days) if any(days) else "", "ModalitiesInStudy": "US"}
        # To an archive, * and ? in an id are wildcards, and case may not matter.
        return [
            text(study, "StudyInstanceUID")
            for study in self._find(_identifier("STUDY", StudyInstanceUID="", **keys, **exact))
            if all(text(study, key) == wanted for key, wanted in exact.items() if wanted)
        ]

    def move(self, study: str) -> None:
        """To the node's listener, which the archive must know by its AE title."""
        with associated(self.peer, self.calling, contexts_for([MOVE]), needs=MOVE) as association:
            for series in self._series(study):
                list(_answers(association.send_c_move(series, self.calling, MOVE)))

    def get(self, study: str, receiver: Receiver, caller: Caller) -> None:
        # A context for each syntax, so that nothing is transcoded; an association holds 128.
        usual = (*ULTRASOUND_CLASSES, CAPTURE_CLASSES[0])
        contexts = [build_context(uid, syntax) for uid in usual for syntax in SYNTAXES]
        contexts += [build_context(uid, list(STILL_SYNTAXES)) for uid in CAPTURE_CLASSES[1:]]
        roles = [build_role(uid, scp_role=True) for uid in (*ULTRASOUND_CLASSES, *CAPTURE_CLASSES)]
        contexts += contexts_for([GET])
        with associated(self.peer, self.calling, contexts, roles=roles, needs=GET) as association:
            stream = StoreStream(association, receiver, caller)
            try:
                for series in self._series(study):
                    list(_answers(association.send_c_get(series, GET)))
            finally:
                association.release()
                stream.close()

    def _series(self, study: str) -> list[Dataset]:
        keys = dict.fromkeys(("SeriesInstanceUID", "Modality", "SeriesDescription"), "")
        return [
            _identifier(
                "SERIES", StudyInstanceUID=study, SeriesInstanceUID=series.SeriesInstanceUID
            )
            for series in self._find(_identifier("SERIES", StudyInstanceUID=study, **keys))
            if text(series, "Modality") in ("US", "OT", "SC", "")
            and f"{MODEL_NAME} summary" not in text(series, "SeriesDescription")
        ]

    def _find(self, identifier: Dataset) -> list[Dataset]:
        with associated(self.peer, self.calling, contexts_for([FIND]), needs=FIND) as association:
            return list(_answers(association.send_c_find(identifier, FIND)))


def _identifier(level: str, **keys: str) -> Dataset:
    identifier = item(QueryRetrieveLevel=level, **keys)
    if not "".join(keys.values()).isascii():
        identifier.SpecificCharacterSet = "ISO_IR 192"
    return identifier


def _answers(responses: Iterable[tuple[Dataset, Dataset | None]]) -> Iterator[Dataset]:
    for status, found in responses:
        if (code := status.get("Status")) is None:
            raise UnreachableError(
                "the archive broke off or timed out: may this AE title query it?"
            )
        if code_to_category(code) not in ("Pending", "Success"):
            raise UnreachableError(f"the archive answered with status 0x{code:04X}")
        if found:
            yield found
