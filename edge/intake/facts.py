"""The facts of the ledger: what was opened, what arrived by it, and what a person did.

The node appends them to its store, and `analyze` makes them from folders. They say what happened,
and never what it means: that is for `edge.assessment.resolver`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from dicom_node.header import ExamKey, Header, Kind
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredObject


class Route(StrEnum):
    ASSOCIATION = "association"
    PULL = "pull"
    FOLDER = "folder"
    RESTORE = "restore"
    """Stands for whatever a study may have been sent after the backup that was restored."""


@dataclass(frozen=True)
class Channel:
    """An association, the pull of one study, or a folder."""

    id: str
    route: Route
    opened_at: float = 0
    ae_title: str = ""
    address: str = ""
    study_uid: str = ""
    """Set if it stands for a whole study, as a pull does."""
    silent: bool = False
    """A pull that wants no results."""
    clean: bool | None = None
    """Whether it ended as it should; None while it is open."""

    @property
    def is_open(self) -> bool:
        return self.clean is None


class Outcome(StrEnum):
    RECEIVED = "received"
    OWN_RESULT = "own result"
    """Acknowledged and dropped."""
    REFUSED = "refused"
    TOO_LARGE = "too large"
    BROKEN_OFF = "broken off"
    NOT_ACCEPTED = "not accepted"
    """Its class was offered, in a syntax that the node cannot decode."""


class Extent(StrEnum):
    """How much of an object the worker could decode."""

    WHOLE = "whole"
    NO_SCAN = "no scan"
    PART = "part"
    NOTHING = "nothing"
    FAILED = "failed"
    """It crashed or hung the worker."""


@dataclass(frozen=True)
class Decoding:
    extent: Extent
    digest: str = ""
    """Of its pictures, if they were decoded whole."""

    @classmethod
    def of(cls, scored: ScoredObject) -> Self:
        reasons = {view.left_out for view in scored.views}
        if reasons == {Reason.OTHER_OBJECT}:
            return cls(Extent.NO_SCAN, scored.digest)
        if scored.digest:
            return cls(Extent.WHOLE, scored.digest)
        return cls(Extent.PART if any(view.frames for view in scored.views) else Extent.NOTHING)


@dataclass(frozen=True)
class Arrival:
    """One try at bringing one object."""

    id: int
    """Later arrivals have greater ids."""
    channel: Channel
    header: Header
    """As far as it came."""
    outcome: Outcome | None = None
    """None while it is on its way."""
    begun_at: float = 0
    content: str = ""
    """Names the received file. Equal bytes have the same name."""
    fingerprint: bytes = b""
    decoding: Decoding | None = None
    pull: Channel | None = None
    """The pull that brought it, if nobody sent it of their own accord."""

    @property
    def silent(self) -> bool:
        return bool(self.pull and self.pull.silent)

    @property
    def received(self) -> bool:
        return self.outcome is Outcome.RECEIVED

    @property
    def digest(self) -> str:
        return self.decoding.digest if self.decoding else ""

    @property
    def extent(self) -> Extent | None:
        return self.decoding.extent if self.decoding else None

    @property
    def is_scan(self) -> bool:
        """As the worker found, or else as its header says."""
        return self.extent is not Extent.NO_SCAN if self.decoding else self.header.kind is Kind.SCAN

    @property
    def identity(self) -> tuple[str, str]:
        """What the copies of one image share: both the UID and the pictures."""
        uid = self.header.sop_uid
        return uid, (uid and self.digest) or self.content

    @property
    def exam(self) -> ExamKey | None:
        return self.header.exam


class ActKind(StrEnum):
    CLEAR = "clear"
    """A person says that a gap hides nothing."""
    RELEASE = "release"
    """A person lets held results go."""


@dataclass(frozen=True)
class Act:
    exam: ExamKey
    kind: ActKind
    subject: str
    """The source of the gap, or the id of the last arrival before the release."""


@dataclass(frozen=True)
class Ledger:
    """All the facts, or at least all that bear on the exam which is to be resolved."""

    arrivals: Sequence[Arrival]
    """By id."""
    study_channels: Sequence[Channel] = ()
    """Those that stand for a whole study, in the order in which they were opened."""
    acts: Sequence[Act] = ()


def unplaced_key(channel: str) -> ExamKey:
    """The key under which a channel's objects that name no exam are shown to the operator."""
    return ExamKey(issuer=channel, patient_id="", study_uid="")
