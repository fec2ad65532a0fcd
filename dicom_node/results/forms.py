"""The forms that a result can take."""

from dataclasses import dataclass
from enum import StrEnum


class Form(StrEnum):
    SUMMARY = "summary"
    SR = "sr"
    IHE_SR = "ihe-sr"
    HEATMAPS = "heatmaps"
    PDF = "pdf"


DEFAULT_FORMS = (Form.SUMMARY, Form.SR, Form.HEATMAPS)


@dataclass(frozen=True)
class Reference:
    """How one DICOM object cites another."""

    series_uid: str
    sop_class: str
    sop_uid: str


@dataclass(frozen=True)
class Result:
    form: Form
    reference: Reference
    data: bytes
    """A whole DICOM file."""
