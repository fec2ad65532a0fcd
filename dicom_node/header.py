"""What an object is, whose it is, and which eye it shows. Reading a header never fails."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import BinaryIO

from pydicom.dataset import Dataset
from pydicom.tag import Tag
from pydicom.uid import UID

from dicom_node.accepted import ULTRASOUND_CLASSES
from dicom_node.attributes import file_meta, number, parse, text
from dicom_node.demographics import read_age, read_details
from dicom_node.laterality import Certainty, read_eye
from sonoeye_runtime.annotations import ScanKind, scan_kind
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import LeftOutError

MANUFACTURER, MODEL_NAME = "sonoeye-edge", "SonoEye"

_SCANNER = ("Manufacturer", "ManufacturerModelName", "StationName")
_DAMAGE = re.compile("[\x00-\x1f\x7f\ufffd]")
_OWN_DESCRIPTIONS = (
    *("ImageComments", "SeriesDescription", "ProtocolName", "ImageType", "TransducerData"),
    "DocumentTitle",
)
_RADIOLOGY = re.compile(
    r"\b(CT|MR|PET|X-Ray|Radiography|Positron Emission|Nuclear Medicine|RT|Segmentation)\b"
)
"""In the name of a storage class whose pictures only another kind of machine can make."""


class Kind(StrEnum):
    SCAN = "scan"
    """It may hold a B-scan."""
    OTHER = "other"
    """It cannot."""
    OWN_RESULT = "own result"


@dataclass(frozen=True)
class ExamKey:
    issuer: str
    patient_id: str
    study_uid: str


@dataclass(frozen=True)
class Header:
    kind: Kind = Kind.SCAN
    exam: ExamKey | None = None
    """None when it names no study, or is too damaged to place."""
    eye: Eye = Eye.UNKNOWN
    eye_source: str = "not stated"
    age: float | None = None
    synthetic: bool = False
    sop_class: str = ""
    sop_uid: str = ""
    series_uid: str = ""
    number: int | None = None
    syntax: str = ""
    details: dict[str, str] = field(default_factory=dict)
    is_clip: bool = False
    eye_certainty: Certainty = Certainty.LOOSE
    scan_kind: ScanKind | None = None
    """What the image or its series says that it is."""
    scanner: str = ""


def read_header(file: BinaryIO, character_set: str | None = None) -> Header:
    """Only an object past a limit raises `LeftOutError`."""
    try:
        dataset = parse(file, character_set=character_set)
    except LeftOutError:
        raise
    except Exception:  # damage surfaces as any error
        with suppress(Exception):
            return Header(sop_uid=text(file_meta(file), "MediaStorageSOPInstanceUID"))
        return Header()
    meta, exam, stated = dataset.file_meta, _exam(dataset), read_eye(dataset)
    own, announced = text(dataset, "SOPInstanceUID"), text(meta, "MediaStorageSOPInstanceUID")
    return Header(
        kind=_kind(dataset),
        exam=exam,
        eye=stated.eye,
        eye_source=stated.source,
        eye_certainty=stated.certainty,
        scan_kind=scan_kind(text(dataset, keyword)[:1024] for keyword in _OWN_DESCRIPTIONS),
        age=read_age(dataset),
        synthetic=text(dataset, "SyntheticData") == "YES",
        sop_class=text(dataset, "SOPClassUID") or text(meta, "MediaStorageSOPClassUID"),
        sop_uid=own if own and (exam or not announced) else announced,  # damage may have cut it
        series_uid=text(dataset, "SeriesInstanceUID"),
        number=number(dataset, "InstanceNumber"),
        syntax=text(meta, "TransferSyntaxUID"),
        details=read_details(dataset),
        is_clip=(number(dataset, "NumberOfFrames") or 1) > 1,
        scanner=" ".join(filter(None, (text(dataset, name)[:64] for name in _SCANNER))),
    )


def image_numbers(headers: Mapping[str, Header]) -> dict[str, str]:
    """What a report calls each image, by its source."""
    return {source: str(h.number) for source, h in headers.items() if h.number is not None}


def _kind(dataset: Dataset) -> Kind:
    """In doubt it is a scan: damage must not turn one into something that nobody misses."""
    maker = text(dataset, "Manufacturer"), text(dataset, "ManufacturerModelName")
    if maker == (MANUFACTURER, MODEL_NAME):
        return Kind.OWN_RESULT
    classes = {text(dataset, "SOPClassUID"), text(dataset.file_meta, "MediaStorageSOPClassUID")}
    has_pixels = "Rows" in dataset
    if has_pixels and text(dataset, "Modality") == "US":
        return Kind.SCAN
    known = [UID(name) for name in classes if UID(name).type == "SOP Class"]
    if not known or classes.intersection(ULTRASOUND_CLASSES):
        return Kind.SCAN
    return Kind.SCAN if any(may_hold_scan(uid, has_pixels) for uid in known) else Kind.OTHER


def may_hold_scan(sop_class: UID, has_pixels: bool = False) -> bool:
    """Whether objects of a class may show a B-scan: scanners file them under many modalities."""
    pictures = has_pixels or re.search("Image Storage|Volume Storage|PDF", sop_class.name)
    return bool(pictures) and not _RADIOLOGY.search(sop_class.name)


def _exam(dataset: Dataset) -> ExamKey | None:
    key = ExamKey(
        *(text(dataset, k) for k in ("IssuerOfPatientID", "PatientID", "StudyInstanceUID"))
    )
    # A file that ends inside the study's UID would name a study that does not exist.
    whole = max(map(int, dataset.keys()), default=0) > Tag("StudyInstanceUID")
    legible = key.study_uid.isascii() and not _DAMAGE.search("".join(vars(key).values()))
    return key if key.study_uid and whole and legible else None
