"""Finds earlier studies in an archive, and fetches their scans and reports."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from pydicom import uid
from pydicom.dataset import Dataset
from pynetdicom import build_context, build_role
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import code_to_category

from dicom_node.accepted import CAPTURE_CLASSES, STILL_SYNTAXES, ULTRASOUND_CLASSES, VIDEO_SYNTAXES
from dicom_node.attributes import item, text
from dicom_node.header import MODEL_NAME
from dicom_node.network.peers import Peer
from dicom_node.network.receiving import Caller, Receiver, StoreStream
from dicom_node.network.sending import UnreachableError, associated, contexts_for
from dicom_node.network.services import FIND, GET, MOVE
from dicom_node.report_text import REPORT_CLASSES

_SEARCHED_MODALITIES = ("US", "OT")
"""Scanners that only capture their screen often say OT."""
_SCANNER_MODALITIES = ("US", "OT", "SC", "")
_CAMERA_MODALITIES = ("OP", "OPT", "XC")
_FETCHED_MODALITIES = (*_SCANNER_MODALITIES, *_CAMERA_MODALITIES, "DOC", "SR")
_CAMERA_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.OphthalmicTomographyImageStorage,
    uid.VLPhotographicImageStorage,
)
_OWN_SERIES = re.compile(f"(SIMULATED )?{MODEL_NAME} (summary and |report$|PDF, |AI results$)")
_SERIES_KEYS = ("Modality", "SeriesDescription", "ProtocolName", "BodyPartExamined", "StationName")
_EARLIEST, _LATEST = date(1900, 1, 1), date(2199, 12, 31)


class _StatusError(UnreachableError):
    """The archive answered, but not with success."""


@dataclass(frozen=True)
class Query:
    patient_id: str = ""
    accession: str = ""
    since: date | None = None
    until: date | None = None


@dataclass(frozen=True)
class Series:
    study_uid: str
    uid: str
    modality: str
    description: str
    body_part: str
    station: str

    @property
    def may_hold_scans(self) -> bool:
        return self.modality != "SR"

    @property
    def identifier(self) -> Dataset:
        return _identifier("SERIES", StudyInstanceUID=self.study_uid, SeriesInstanceUID=self.uid)


@dataclass(frozen=True)
class Study:
    uid: str
    date: str
    patient_id: str
    description: str
    series: tuple[Series, ...] = ()
    """Those that are worth fetching, once `Archive.with_series` has asked."""


@dataclass(frozen=True)
class Filter:
    """Each kind that is given needs one of its texts, in any letter case.

    It is applied here, since archives differ in what they match and how.
    """

    descriptions: Sequence[str] = ()
    body_parts: Sequence[str] = ()
    stations: Sequence[str] = ()

    def takes(self, study: Study) -> bool:
        """One series of scans is enough, and then the whole study is fetched."""
        return any(
            _has_any(f"{study.description}\n{series.description}", self.descriptions)
            and _has_any(series.body_part, self.body_parts)
            and _has_any(series.station, self.stations)
            for series in study.series
            if series.modality in _SCANNER_MODALITIES
        )


@dataclass(frozen=True)
class Archive:
    peer: Peer
    calling: str

    def studies(self, query: Query) -> list[Study]:
        """Lists the studies that may hold scans, oldest first."""
        exact = {"PatientID": query.patient_id, "AccessionNumber": query.accession}
        keys = {
            "uid": "StudyInstanceUID",
            "date": "StudyDate",
            "patient_id": "PatientID",
            "description": "StudyDescription",
        }
        found = {
            text(match, "StudyInstanceUID"): Study(
                **{name: text(match, key) for name, key in keys.items()}, series=()
            )
            for modality in _SEARCHED_MODALITIES
            for match in self._find_studies(query, modality)
            # To an archive, * and ? in an id are wildcards, and case may not matter.
            if all(text(match, key) == wanted for key, wanted in exact.items() if wanted)
        }
        return sorted(found.values(), key=lambda study: study.date)

    def with_series(self, study: Study) -> Study:
        keys = dict.fromkeys(("SeriesInstanceUID", *_SERIES_KEYS), "")
        series = (
            Series(
                study.uid,
                text(match, "SeriesInstanceUID"),
                text(match, "Modality"),
                f"{text(match, 'SeriesDescription')}\n{text(match, 'ProtocolName')}".strip(),
                text(match, "BodyPartExamined"),
                text(match, "StationName"),
            )
            for match in self._find(_identifier("SERIES", StudyInstanceUID=study.uid, **keys))
            if not _OWN_SERIES.match(text(match, "SeriesDescription"))
        )
        return replace(study, series=tuple(s for s in series if s.modality in _FETCHED_MODALITIES))

    def move(self, series: Series) -> None:
        """Has it sent to the node's listener, which the archive must know by its AE title."""
        with associated(self.peer, self.calling, contexts_for([MOVE]), needs=MOVE) as association:
            list(_answers(association.send_c_move(series.identifier, self.calling, MOVE)))

    def get(self, series: Series, receiver: Receiver, caller: Caller) -> None:
        contexts = _storage_contexts(series.modality)
        classes = {context.abstract_syntax for context in contexts if context.abstract_syntax}
        roles = [build_role(sop_class, scp_role=True) for sop_class in classes]
        contexts += contexts_for([GET])
        with associated(self.peer, self.calling, contexts, roles=roles, needs=GET) as association:
            stream = StoreStream(association, receiver, caller)
            try:
                list(_answers(association.send_c_get(series.identifier, GET)))
            finally:
                association.release()
                stream.close()

    def _find_studies(self, query: Query, modality: str) -> list[Dataset]:
        """Halves the range of dates for as long as the archive cuts its answer short."""
        days = [f"{day:%Y%m%d}" if day else "" for day in (query.since, query.until)]
        identifier = _identifier(
            "STUDY",
            StudyInstanceUID="",
            StudyDescription="",
            StudyDate="-".join(days) if any(days) else "",
            ModalitiesInStudy=modality,
            PatientID=query.patient_id,
            AccessionNumber=query.accession,
        )
        try:
            return self._find(identifier)
        except _StatusError as error:
            since, until = query.since or _EARLIEST, query.until or _LATEST
            if since >= until:
                advice = "if that is its limit of results, have it raised, or ask by patient"
                raise UnreachableError(f"{error}, even for one day: {advice}") from None
        middle = since + (until - since) // 2
        halves = (since, middle), (middle + timedelta(1), until)
        return [
            match
            for first, last in halves
            for match in self._find_studies(replace(query, since=first, until=last), modality)
        ]

    def _find(self, identifier: Dataset) -> list[Dataset]:
        with associated(self.peer, self.calling, contexts_for([FIND]), needs=FIND) as association:
            return list(_answers(association.send_c_find(identifier, FIND)))


def _storage_contexts(modality: str) -> list[PresentationContext]:
    """A context for each class and syntax, so that nothing is transcoded. At most 127 fit."""
    usual = _CAMERA_CLASSES if modality in _CAMERA_MODALITIES else ULTRASOUND_CLASSES
    pairs = [(c, syntax) for c in (*usual, *CAPTURE_CLASSES) for syntax in STILL_SYNTAXES]
    if modality not in _CAMERA_MODALITIES:
        pairs += [(uid.UltrasoundMultiFrameImageStorage, syntax) for syntax in VIDEO_SYNTAXES]
    return [build_context(*pair) for pair in pairs] + contexts_for(REPORT_CLASSES)


def _has_any(found: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(part.casefold() in found.casefold() for part in wanted)


def _identifier(level: str, **keys: str) -> Dataset:
    identifier = item(QueryRetrieveLevel=level, **keys)
    if not "".join(keys.values()).isascii():
        identifier.SpecificCharacterSet = "ISO_IR 192"
    return identifier


def _answers(responses: Iterable[tuple[Dataset, Dataset | None]]) -> Iterator[Dataset]:
    """Reads them all, so that the association can be released whatever the last one says."""
    for status, found in list(responses):
        if (code := status.get("Status")) is None:
            raise UnreachableError(
                "the archive broke off or timed out: may this AE title query it?"
            )
        if code_to_category(code) not in ("Pending", "Success"):
            raise _StatusError(f"the archive answered with status 0x{code:04X}")
        if found:
            yield found
