"""The eyes that clinicians have reviewed, each with the images that they were shown."""

from collections.abc import Iterator
from dataclasses import dataclass

from edge.assessment.exam import ExamImage
from edge.store.database import Store
from edge.store.overview import exam_as_assessed
from edge.store.records import Review

# A patient goes by the opaque id of their first exam, so that later exports agree with this one.
_PATIENTS = """SELECT id, first_value(id) OVER (
    PARTITION BY issuer, iif(patient_id = '', id, patient_id) ORDER BY received_at) FROM exams"""


@dataclass(frozen=True)
class ReviewedEye:
    patient: str
    """A pseudonym."""
    review: Review
    images: list[ExamImage]
    """Those with a view of this eye that are still stored."""


def reviewed_eyes(db: Store) -> Iterator[ReviewedEye]:
    patients = dict(map(tuple, db.rows(_PATIENTS)))
    for review in db.records(Review, "SELECT * FROM reviews"):
        images = [
            image
            for image in exam_as_assessed(db, review.exam_id).images
            if image.path and int(image.source) <= review.last_image
            if any(view.eye is review.eye for view in image.views)
        ]
        yield ReviewedEye(patients[review.exam_id], review, images)
