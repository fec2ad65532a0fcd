"""A stored exam as the pipeline takes it, and whether it has anything new to say."""

import hashlib
import json
from dataclasses import dataclass, replace

from dicom_node import limits
from dicom_node.header import ExamKey, Header, Kind
from dicom_node.results.forms import Form
from edge.assessment.exam import Exam, ExamImage
from edge.store.arrivals import unplaced_beside
from edge.store.database import Row, Store
from edge.store.pulls import was_broken_off
from edge.store.records import HEADER, REVISION, reference_of, scores_of
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredObject


@dataclass(frozen=True)
class Snapshot:
    id: str
    changes: int
    exam: Exam
    basis: str
    """Two assessments with the same basis would say the same."""
    is_news: bool
    due_at: float


def take_snapshot(db: Store, row: Row, bundle: str) -> Snapshot:
    """`bundle` is the checksum of the one that serves."""
    id = row["id"]
    rows = db.rows("SELECT * FROM images WHERE exam_id = ? ORDER BY id", id)
    images = [_image(db, r, bundle) for r in rows] + _missing(db, row, len(rows))
    last = db.rows("SELECT * FROM revisions WHERE exam_id = ? ORDER BY number DESC LIMIT 1", id)
    results = db.rows("SELECT * FROM results WHERE exam_id = ? ORDER BY id", id)
    key = ExamKey(row["issuer"], row["patient_id"], row["study_uid"])
    exam = Exam(
        key=key if key.study_uid else None,
        images=tuple(images),
        details=json.loads(row["details"]),
        replaces=REVISION.validate_json(last[0]["outcome"]) if last else None,
        predecessors={Form(r["form"]): reference_of(r) for r in results},
    )
    # Neither the bundle nor what retention has deleted counts: they are no news of the patient.
    seen = {str(r["id"]): r["digest"] or r["left_out"] for r in rows}
    scans = (image for image in images if image.header.kind is Kind.SCAN)
    facts = sorted(str((i.header.sop_uid, i.header.eye, seen.get(i.source))) for i in scans)
    basis = hashlib.sha256(str((facts, exam.age_group)).encode()).hexdigest()
    gone = sum(image.scored.views[0].left_out is Reason.GONE for image in images)
    restored = bool(exam.replaces and gone < exam.replaces.assessment.gone)
    stands = bool(last and last[0]["basis"] == basis and row["outcome"])
    is_news = bool(row["forced"]) or restored or not stands
    return Snapshot(id, row["changes"], exam, basis, is_news, row["due_at"])


def _image(db: Store, row: Row, bundle: str) -> ExamImage:
    scores, path = scores_of(row), row["file"] and db.objects / row["file"]
    missed = scores.left_out is None or scores.left_out.leaves_doubt
    if not path and missed and scores.left_out is not Reason.REFUSED:
        # What it showed still counts, if this bundle was the one that saw it.
        frames = scores.frames if row["bundle"] == bundle else ()
        scores = replace(scores, frames=frames, left_out=Reason.GONE)
    return ExamImage(
        str(row["id"]), HEADER.validate_json(row["header"]), ScoredObject((scores,)), path
    )


def _missing(db: Store, exam: Row, count: int) -> list[ExamImage]:
    """Images that may be this exam's, and are not in it."""
    reasons = [Reason.UNPLACED] * unplaced_beside(db, exam["id"])
    if was_broken_off(db, exam["study_uid"]):
        reasons.append(Reason.REFUSED)
    if count >= limits.EXAM_IMAGES:
        reasons.append(Reason.TOO_LARGE)
    return [ExamImage("", Header(), ScoredObject.unseen(reason)) for reason in reasons]
