"""The site's own labels: a clinician's for an eye, or else what the clinic's reports say of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from edge.assessment.exam import ExamImage
from edge.store.clinic_reports import clinic_reports
from edge.store.database import Store
from edge.store.overview import exam_as_assessed
from edge.store.records import ExamRow, Review
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.clinic_reports.reading import EyeReport, Reading, agreed, read_report
from sonoeye_runtime.clinic_reports.site_phrases import SitePhrases
from sonoeye_runtime.trained_on import HELD_OUT

# A patient goes by the opaque id of their first exam, so that later exports agree with this one.
_PATIENTS = """SELECT id, first_value(id) OVER (
    PARTITION BY issuer, iif(patient_id = '', id, patient_id) ORDER BY received_at) FROM exams"""


_SWAPPED = Reading({Eye.UNKNOWN: EyeReport(unclear="a clinician found the exam's sides wrong")})


class Source(StrEnum):
    CLINICIAN = "clinician"
    REPORT = "report"


@dataclass(frozen=True)
class SiteEye:
    exam: ExamRow
    patient: str
    """A pseudonym."""
    eye: Eye
    """The group of views, as the node formed it."""
    review: Review | None
    report: EyeReport

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty if the report is unclear, and no clinician has settled it."""
        return tuple(self.review.findings.split(";")) if self.review else self.report.findings

    @property
    def source(self) -> Source:
        return Source.CLINICIAN if self.review else Source.REPORT

    @property
    def side(self) -> Eye:
        return self.review.side if self.review else self.eye

    def is_held_out(self, share: float = HELD_OUT) -> bool:
        """Pseudonyms are random, so a patient stays on one side from export to export."""
        return int(self.patient, 16) < share * (1 << 4 * len(self.patient))


def pseudonyms(db: Store) -> dict[str, str]:
    """Returns each exam's patient."""
    return dict(map(tuple, db.rows(_PATIENTS)))


def site_eyes(db: Store, site_phrases: SitePhrases, only: str | None = None) -> Iterator[SiteEye]:
    """Yields each eye that has a review or a report. A held exam may not be its report's."""
    query = """SELECT * FROM exams WHERE id = coalesce(?, id)
               AND id IN (SELECT exam_id FROM reviews UNION SELECT exam_id FROM clinic_reports)
               ORDER BY received_at"""
    with db.reading():
        exams = db.records(ExamRow, query, only)
        patients, texts = pseudonyms(db), clinic_reports(db, only)
        reviews = {(r.exam_id, r.eye): r for r in db.records(Review, "SELECT * FROM reviews")}
    for exam in exams:
        scanned = [eye.eye for eye in exam.latest.assessment.eyes] if exam.latest else []
        own = [] if exam.hold else texts.get(exam.id, [])
        readings = [read_report(text, site_phrases) for text in own]
        reviewed = {eye: reviews[exam.id, eye] for eye in Eye if (exam.id, eye) in reviews}
        if any(eye not in (review.side, Eye.UNKNOWN) for eye, review in reviewed.items()):
            readings = [_SWAPPED] if readings else []
        for eye in Eye:
            review = reviewed.get(eye)
            if review or (readings and eye in scanned):
                report = agreed([reading.of(eye, scanned) for reading in readings])
                yield SiteEye(exam, patients[exam.id], eye, review, report)


def stored_images(db: Store, eye: SiteEye) -> list[ExamImage]:
    """Returns the images with a view of this eye. A clinician's label is of those they saw."""
    return [
        image
        for image in exam_as_assessed(db, eye.exam.id).images
        if image.path and any(view.eye is eye.eye for view in image.views)
        if not eye.review or int(image.source) <= eye.review.last_image
    ]


def awaiting_assessment(db: Store) -> int:
    """Counts the exams with a report whose eyes the node has yet to tell apart."""
    query = """SELECT count(*) FROM exams WHERE state = 'collecting' AND outcome IS NULL
               AND id IN (SELECT exam_id FROM clinic_reports)"""
    return int(db.value(query))
