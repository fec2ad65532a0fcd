"""From the ledger's facts to one exam's images and gaps, for `serve` and `analyze` alike. Pure."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from itertools import combinations
from pathlib import Path

from dicom_node.header import ExamKey
from edge.assessment import people
from edge.assessment.exam import Exam, ExamImage
from edge.assessment.gaps import Gap, gaps_of, is_mended
from edge.intake.facts import ActKind, Arrival, Extent, Ledger, Route, unplaced_key
from sonoeye_runtime.categories import AgeGroup
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredObject

_DAMAGED = (Extent.PART, Extent.NOTHING, Extent.FAILED)


class Hold(StrEnum):
    """Why an exam's results may not leave the node."""

    MIXED_PEOPLE = "its images name different people"
    SHARED_STUDY = "another patient has the same study UID"


@dataclass(frozen=True)
class Image:
    """One picture under one UID, however often it came."""

    copies: tuple[Arrival, ...]

    @property
    def source(self) -> str:
        return str(self.copies[0].id)

    @property
    def latest(self) -> Arrival:
        """The copy whose header counts: the last that was sent, so that a correction wins."""
        return max(self.copies, key=lambda copy: (not copy.pull, copy.id))


@dataclass(frozen=True)
class Resolution:
    key: ExamKey
    images: tuple[Image, ...]
    """In the order of their latest copies."""
    gaps: tuple[Gap, ...]
    hold: Hold | None = None
    silent: bool = False
    """Only silent pulls have brought it anything."""
    sender_connected: bool = False
    without_silent_pulls: "Resolution | None" = None
    """Set if it was sent, and a silent pull has asked for it too."""

    @property
    def scans(self) -> list[Arrival]:
        return [image.latest for image in self.images if image.latest.is_scan]

    @property
    def details(self) -> Mapping[str, str]:
        """The patient and the study, from the last scan that names somebody."""
        others = [image.latest.header for image in self.images] + [g.header for g in self.gaps]
        found = [scan.header.details for scan in reversed(self.scans)] + [h.details for h in others]
        return max(found, key=lambda details: bool(details.get("PatientName")), default={})

    @property
    def clearable(self) -> list[str]:
        """The sources of what a person may declare to hide nothing."""
        unread = (i for i in self.images if i.latest.extent in (Extent.NOTHING, Extent.FAILED))
        settled = (gap for gap in self.gaps if gap.open_since is None)
        return [image.source for image in unread] + [gap.source for gap in settled]

    @property
    def basis(self) -> str:
        """A digest of what a result rests on. The same basis gives the same result."""
        ages = (scan.header.age for scan in reversed(self.scans))
        facts = (
            sorted((*a.identity, a.header.eye, a.header.synthetic) for a in self.scans),
            sorted({gap.identity for gap in self.gaps}),
            AgeGroup.of(next((age for age in ages if age is not None), None)),
            people.anonymised(self.details),
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def as_exam(
        self, look_up: Callable[[Image], tuple[ScoredObject, Path | None]], time: datetime
    ) -> Exam:
        """Joins each image to its scores and its file, and makes each gap an unseen image."""
        images = []
        for image in self.images:
            scored, path = look_up(image)
            images.append(ExamImage(image.source, image.latest.header, scored, path))
        # A transfer that failed three times is still one missing image.
        for gap in {gap.identity: gap for gap in self.gaps}.values():
            images.append(ExamImage(gap.source, gap.header, ScoredObject.unseen(gap.reason)))
        return Exam(self.key if self.key.study_uid else None, tuple(images), time, self.details)


def resolve(ledger: Ledger, key: ExamKey) -> Resolution:
    """Every distinct picture counts, and whatever is not known to have finished is a gap."""
    cleared = {act.subject for act in ledger.acts if (act.exam, act.kind) == (key, ActKind.CLEAR)}
    if not key.study_uid:
        return Resolution(
            key, (), tuple(g for g in _strays(ledger, key) if g.source not in cleared)
        )
    filed = _images_by_exam(ledger)
    images = [
        image
        for image in filed[key]
        if image.latest.extent not in _DAMAGED
        or not (image.source in cleared or is_mended(image.copies[0], ledger, key))
    ]
    own = [arrival for arrival in ledger.arrivals if arrival.exam == key]
    silent = bool(own) and all(arrival.silent for arrival in own)
    sent = replace(
        ledger,
        arrivals=[arrival for arrival in ledger.arrivals if not arrival.silent],
        study_channels=[channel for channel in ledger.study_channels if not channel.silent],
    )
    was_pulled = len(sent.study_channels) < len(ledger.study_channels)
    return Resolution(
        key,
        tuple(images),
        tuple(gap for gap in gaps_of(ledger, key) if gap.source not in cleared),
        _hold(ledger, key, images, filed),
        silent=silent,
        without_silent_pulls=resolve(sent, key) if was_pulled and not silent else None,
        sender_connected=any(
            a.channel.route is Route.ASSOCIATION and a.channel.is_open for a in own
        ),
    )


def _images_by_exam(ledger: Ledger) -> dict[ExamKey, list[Image]]:
    """An image that was sent under several exams has been refiled, and belongs to the last.

    A pull refiles nothing, since the archive may still hold the image as it was first sent.
    """
    copies: dict[tuple[ExamKey, tuple[str, str]], list[Arrival]] = defaultdict(list)
    last_sent: dict[tuple[str, str], ExamKey] = {}
    for arrival in ledger.arrivals:
        if arrival.received and arrival.exam:
            copies[arrival.exam, arrival.identity].append(arrival)
            if arrival.header.sop_uid and arrival.extent is Extent.WHOLE and not arrival.pull:
                last_sent[arrival.identity] = arrival.exam
    filed: dict[ExamKey, list[Image]] = defaultdict(list)
    for (exam, identity), group in copies.items():
        if last_sent.get(identity, exam) == exam or all(copy.pull for copy in group):
            filed[exam].append(Image(tuple(group)))
    for images in filed.values():
        images.sort(key=lambda image: (not image.latest.pull, image.latest.id))
    return filed


def _strays(ledger: Ledger, key: ExamKey) -> Iterator[Gap]:
    """Yields the received objects of one channel that name no exam."""
    for stray in ledger.arrivals:
        unplaced = stray.received and not stray.exam and unplaced_key(stray.channel.id) == key
        if unplaced and not is_mended(stray, ledger, key):
            reason = Reason.UNPLACED if stray.is_scan else Reason.OTHER_OBJECT
            yield Gap(str(stray.id), stray.content, reason, stray.header)


def _hold(
    ledger: Ledger, key: ExamKey, images: Sequence[Image], filed: Mapping[ExamKey, list[Image]]
) -> Hold | None:
    """A release covers the causes that had arrived by then, and no later one."""
    releases = (act for act in ledger.acts if (act.exam, act.kind) == (key, ActKind.RELEASE))
    released = max((int(act.subject) for act in releases), default=0)

    def first_scan(among: Sequence[Image]) -> int | None:
        return min((image.copies[0].id for image in among if image.latest.is_scan), default=None)

    if (own := first_scan(images)) is None:
        return None
    persons: dict[tuple[tuple[str, str], ...], int] = {}
    for image in (image for image in images if image.latest.is_scan):
        details = image.latest.header.details
        since = next(copy.id for copy in image.copies if copy.header.details == details)
        person = tuple(details.items())
        persons[person] = min(since, persons.get(person, since))
    for (one, since), (other, other_since) in combinations(persons.items(), 2):
        different = people.are_different(dict(one), dict(other), key.patient_id)
        if different and max(since, other_since) > released:
            return Hold.MIXED_PEOPLE
    # A PACS may file by the study's UID alone, and so under the other patient.
    others = (first_scan(i) for k, i in filed.items() if k != key and k.study_uid == key.study_uid)
    if any(max(own, other) > released for other in others if other is not None):
        return Hold.SHARED_STUDY
    return None
