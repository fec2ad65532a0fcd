"""The store's rows, as they leave it."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from pydantic import Json, TypeAdapter

from dicom_node.header import ExamKey, Header
from dicom_node.network.peers import Message
from dicom_node.results.forms import Form, Reference
from edge.assessment.resolver import Hold
from edge.store.lifecycle import State
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.report import Revision

REVISION = TypeAdapter(Revision)
HEADER = TypeAdapter(Header)


@dataclass(frozen=True)
class ExamRow:
    """schema.sql explains the columns."""

    id: str
    issuer: str
    patient_id: str
    study_uid: str
    details: Json[dict[str, str]]
    state: State
    changes: int
    received_at: float
    changed_at: float
    forced: bool
    pulled: bool
    silent: bool
    tries: int
    failure: str
    hold: Hold | None
    bundle: str | None
    basis: str | None
    outcome: str | None
    urgency: int
    numbers_used: int

    @property
    def key(self) -> ExamKey:
        return ExamKey(self.issuer, self.patient_id, self.study_uid)

    @property
    def version(self) -> str:
        """Differs for each assessment that the exam has had."""
        return f"{self.latest.number} {self.latest.time.isoformat()}" if self.latest else "none"

    @cached_property
    def latest(self) -> Revision | None:
        """The last assessment, whether it was sent or not."""
        return REVISION.validate_json(self.outcome) if self.outcome else None


@dataclass(frozen=True)
class RevisionRow:
    id: int
    bundle: str
    basis: str | None
    outcome: Json[Revision]
    offered: bool


class DeliveryState(StrEnum):
    WAITING = "waiting"
    UNCOMMITTED = "uncommitted"
    DELIVERED = "delivered"
    PARKED = "parked"
    """The destination refused it, and it waits for `exams resend`."""
    DROPPED = "dropped"
    """It was superseded, or is no longer wanted."""


@dataclass(frozen=True)
class ResultRow:
    id: int
    revision_id: int
    form: Form | Message
    series_uid: str
    sop_class: str
    sop_uid: str
    content: str | None
    message: str | None
    """In place of a file."""

    @property
    def reference(self) -> Reference:
        return Reference(self.series_uid, self.sop_class, self.sop_uid)


@dataclass(frozen=True)
class OwedResult(ResultRow):
    """A result that one destination has yet to get."""

    exam_id: str
    number: int
    basis: str | None
    tries: int


@dataclass(frozen=True)
class Review:
    exam_id: str
    eye: Eye
    side: Eye
    findings: str
    """Ids, joined by semicolons."""
    agrees: bool
    last_image: int


@dataclass(frozen=True)
class AuditEntry:
    at: float
    exam_id: str | None
    actor: str
    action: str
    detail: str
