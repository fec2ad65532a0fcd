"""The outcome for each eye and for the exam."""

from dataclasses import dataclass
from enum import StrEnum

from sonoeye_runtime.categories import CATEGORIES, AgeGroup, Eye, highest_tier
from sonoeye_runtime.left_out import Reason

_PER_TIER, _SAME_DAY = 4, 2
BELOW_ANY_FINDING = 2 * _PER_TIER - 1
"""An urgency above that of every eye without a finding of tier 2."""


class Status(StrEnum):
    ASSESSED = "assessed"
    INCONCLUSIVE = "inconclusive"
    LIMITED = "limited"
    NOT_ASSESSED = "not_assessed"


class Doubt(StrEnum):
    """Why an eye has no tier."""

    NO_USABLE_IMAGE = "no_usable_image"
    NOTHING_NAMED = "nothing_named"
    SCREENED_NORMAL = "screened_normal"
    IMAGE_LEFT_OUT = "image_left_out"
    UNKNOWN_EYE = "unknown_eye"
    CANNOT_RULE_OUT = "cannot_rule_out"

    @property
    def status(self) -> Status:
        special = {
            Doubt.NO_USABLE_IMAGE: Status.NOT_ASSESSED,
            Doubt.CANNOT_RULE_OUT: Status.LIMITED,
        }
        return special.get(self, Status.INCONCLUSIVE)


@dataclass(frozen=True)
class Finding:
    id: str
    probability: float


@dataclass(frozen=True)
class Citation:
    """Where a finding shows best."""

    finding: str
    source: str
    frame: int


@dataclass(frozen=True)
class LeftOut:
    source: str
    eye: Eye
    reason: Reason
    detail: str = ""


@dataclass(frozen=True)
class EyeAssessment:
    eye: Eye
    doubt: Doubt | None
    images: int = 0
    """The views that were used."""
    abnormality: float | None = None
    screens_abnormal: bool = False
    findings: tuple[Finding, ...] = ()
    possible: tuple[Finding, ...] = ()
    """What a reviewer should look for in an inconclusive eye."""
    subtype: Finding | None = None
    frames: int = 0
    """The distinct frames that were judged in those views. Older results did not count them."""
    from_screen: int = 0
    """How many of those views have their side from the screen, and not from the header."""
    citations: tuple[Citation, ...] = ()

    @property
    def status(self) -> Status:
        return self.doubt.status if self.doubt else Status.ASSESSED

    @property
    def tier(self) -> int | None:
        return None if self.doubt else highest_tier(finding.id for finding in self.findings)

    @property
    def shows_possible(self) -> bool:
        """Otherwise they were seen in images that name no eye."""
        return self.doubt is not Doubt.UNKNOWN_EYE

    @property
    def same_day(self) -> bool:
        return any(CATEGORIES[finding.id].same_day for finding in self.findings)

    @property
    def urgency(self) -> int:
        """For sorting: by tier, counting possible findings, then same-day, then certainty."""
        named = [finding.id for finding in self.findings + self.possible]
        same_day = any(CATEGORIES[name].same_day for name in named)
        tier = highest_tier(named)
        # An eye that nobody could clear comes before a normal one.
        first = bool(self.doubt) if tier == 1 else not self.doubt
        return _PER_TIER * tier + _SAME_DAY * same_day + first


@dataclass(frozen=True)
class Assessment:
    eyes: tuple[EyeAssessment, ...]
    age_group: AgeGroup
    left_out: tuple[LeftOut, ...] = ()

    @property
    def tier(self) -> int | None:
        tiers = [eye.tier for eye in self.eyes]
        worst = max(filter(None, tiers), default=None)
        return None if worst == 1 and None in tiers else worst

    @property
    def status(self) -> Status:
        statuses = {eye.status for eye in self.eyes} or {Status.NOT_ASSESSED}
        if self.tier:
            return Status.ASSESSED
        return statuses.pop() if len(statuses) == 1 else Status.INCONCLUSIVE

    @property
    def images(self) -> int:
        return sum(eye.images for eye in self.eyes)

    @property
    def frames(self) -> int:
        return sum(max(eye.frames, eye.images) for eye in self.eyes)

    @property
    def gone(self) -> int:
        return sum(image.reason is Reason.GONE for image in self.left_out)

    @property
    def most_urgent_first(self) -> list[EyeAssessment]:
        return sorted(self.eyes, key=lambda eye: -eye.urgency)
