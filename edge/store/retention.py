"""Deletes what the node no longer needs, and patients who are to be forgotten."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from dicom_node.attributes import parse, text
from edge.assessment.people import anonymised
from edge.store.database import Store
from edge.store.deliveries import UNDELIVERED
from edge.store.exams import exam_row, reopen
from edge.store.exports import export_warning
from edge.store.records import ExamRow
from edge.store.search import folded
from sonoeye_runtime.errors import SonoEyeError, WrongCallError
from sonoeye_runtime.scores import ScoredObject

_DAY, _HOUR = 86400, 3600
_OF_THE_EXAM = "revision_id IN (SELECT id FROM revisions WHERE exam_id = ?)"

log = logging.getLogger(__name__)


def sweep(db: Store, keep_days: float, stopping: Callable[[], bool] = lambda: False) -> None:
    before = db.now() - keep_days * _DAY
    if warning := export_warning(db, keep_days):
        log.warning(warning)
    while not stopping() and _purge_one(db, before):
        pass
    with db.transaction():
        own = "DELETE FROM arrivals WHERE placed = 0 AND begun_at <= ? AND outcome = 'own result'"
        db.rows(own, before)
    # A crash can leave a file with no row. So can an old database, so these are kept as long.
    for path in unreferenced_files(db):
        with db.transaction(), suppress(FileNotFoundError):
            if path.stat().st_mtime <= before - _HOUR and not is_referenced(db, path):
                path.unlink()
    db.scrub()


def _purge_one(db: Store, before: float) -> bool:
    """Ids, UIDs, eye, age and probabilities stay: a late image needs them for its revision."""
    with db.transaction():
        exam = db.value(
            f"""SELECT id FROM exams INDEXED BY finished_exams
                WHERE finished_at <= ? AND state IN ('reported', 'nothing to report')
                AND NOT EXISTS (
                    SELECT 1 FROM revisions JOIN results ON revision_id = revisions.id
                    JOIN deliveries ON result_id = results.id
                    WHERE exam_id = exams.id AND {UNDELIVERED})
                AND NOT EXISTS (SELECT 1 FROM alerts WHERE exam_id = exams.id AND next_at NOT NULL)
                LIMIT 1""",
            before,
        )
        if exam is None:
            return False
        db.objects.delete(contents := _contents(db, exam))  # first, since the commit needs room too
        db.rows(f"UPDATE results SET content = NULL, message = NULL WHERE {_OF_THE_EXAM}", exam)
        db.rows("DELETE FROM clinic_reports WHERE exam_id = ?", exam)
        for content in contents:
            for id, record in db.rows(
                "SELECT rowid, record FROM scores WHERE content = ?", content
            ):
                kept = ScoredObject.from_bytes(record).without_pictures().to_bytes()
                db.rows("UPDATE scores SET record = ? WHERE rowid = ?", kept, id)
        for id, details in db.rows("SELECT id, details FROM arrivals WHERE exam_id = ?", exam):
            db.update("arrivals", id, details=json.dumps(anonymised(json.loads(details))))
        db.rows(
            """UPDATE exams SET details = '{}', search = ?2, finished_at = NULL
               WHERE id = ?1""",
            *(exam, folded(exam_row(db, exam).patient_id)),
        )
        db.audit(exam, "node", "images deleted")
    log.info("images and patient details deleted", extra={"exam": exam})
    return True


def _contents(db: Store, exam: str) -> list[str]:
    """The exam's files, but for any that another exam still keeps."""
    return db.column(
        f"""SELECT content FROM results WHERE {_OF_THE_EXAM} AND content IS NOT NULL
            UNION SELECT content FROM arrivals AS own WHERE exam_id = ?1 AND content IS NOT NULL
            AND NOT EXISTS (
                SELECT 1 FROM arrivals JOIN exams ON exams.id = exam_id
                WHERE content = own.content AND exam_id != ?1
                AND (finished_at IS NOT NULL OR state = 'collecting'))""",
        exam,
    )


def is_referenced(db: Store, path: Path) -> bool:
    query = """SELECT 1 FROM arrivals WHERE content = ?1 OR spool = ?2
               UNION SELECT 1 FROM results WHERE content = ?1"""
    return bool(db.value(query, path.stem, path.name))


def unreferenced_files(db: Store) -> list[Path]:
    return [path for path in db.objects.folder.iterdir() if not is_referenced(db, path)]


def forget(db: Store, patient_id: str, issuer: str | None, actor: str) -> int:
    """Erases a patient's exams, sent or not, and returns how many. The PACS is not touched."""
    db.scrub()  # an earlier try may have got no further than this
    # These name no study, or have no row, but may still name the patient.
    unplaced = db.column("SELECT content FROM arrivals WHERE placed = 0 AND content IS NOT NULL")
    loose = [*map(db.objects.path, unplaced), *unreferenced_files(db)]
    loose = [path for path in loose if _patient_of(path) == patient_id]
    with db.transaction():
        query = "SELECT * FROM exams WHERE patient_id = ? AND issuer = coalesce(?, issuer)"
        exams = db.records(ExamRow, query, patient_id, issuer)
        if not patient_id or not (exams or loose):
            raise SonoEyeError("no stored exam has that patient id")
        if len(issuers := {exam.issuer for exam in exams}) > 1:
            raise WrongCallError(
                f"the id has several issuers: give --issuer, one of {sorted(issuers)}"
            )
        for path in loose:
            path.unlink(missing_ok=True)
            db.rows("DELETE FROM arrivals WHERE content = ? AND NOT placed", path.stem)
        for exam in exams:
            _erase(db, exam)
            db.audit(exam.id, actor, "forget")
    db.scrub()
    return len(exams)


def _erase(db: Store, exam: ExamRow) -> None:
    # Its images' earlier copies go too: those filed under another patient, and those cut short.
    arrivals = db.rows(
        """SELECT id, content FROM arrivals WHERE exam_id = ?1
           UNION SELECT copy.id, copy.content FROM arrivals AS own
           JOIN arrivals AS copy ON copy.sop_uid = own.sop_uid AND copy.id < own.id
           LEFT JOIN decodings ON decodings.content = own.content
           LEFT JOIN decodings AS its ON its.content = copy.content
           WHERE own.exam_id = ?1 AND own.sop_uid != '' AND copy.outcome IS NOT NULL
           AND (NOT copy.placed OR (its.digest = decodings.digest AND its.digest != ''))""",
        exam.id,
    )
    # Files first: after a crash here, the command can find the patient again.
    contents = [content for _, content in arrivals if content]
    db.objects.delete([*contents, *_contents(db, exam.id)])
    for id, content in arrivals:
        db.rows("DELETE FROM arrivals WHERE id = ?", id)
        db.rows("DELETE FROM scores WHERE content = ?", content)
        db.rows("DELETE FROM decodings WHERE content = ?", content)
    db.rows("DELETE FROM exams WHERE id = ?", exam.id)
    db.rows("UPDATE audit SET detail = '' WHERE exam_id = ?", exam.id)
    if sharing := db.column("SELECT id FROM exams WHERE study_uid = ?", exam.study_uid):
        reopen(db, sharing)
    else:
        pulls = "UPDATE channels SET study_uid = '' WHERE study_uid != '' AND study_uid = ?"
        db.rows(pulls, exam.study_uid)


def _patient_of(path: Path) -> str | None:
    with suppress(Exception), path.open("rb") as file:  # damage surfaces as any error
        return text(parse(file), "PatientID")
    return None
