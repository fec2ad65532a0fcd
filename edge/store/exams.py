"""Finds and opens exams, and moves them through their life cycle. Writers hold a transaction."""

import json
import logging
import secrets
from collections.abc import Iterable, Mapping

from dicom_node.header import ExamKey
from edge.store.database import Store
from edge.store.lifecycle import TRANSITIONS, Event, State
from edge.store.records import ExamRow
from edge.store.search import folded
from sonoeye_runtime.errors import WrongCallError

log = logging.getLogger(__name__)


def exam_row(db: Store, id: str) -> ExamRow:
    if not (rows := db.records(ExamRow, "SELECT * FROM exams WHERE id = ?", id)):
        raise WrongCallError(f"there is no exam {id}: `exams list` shows the ids")
    return rows[0]


def find_exam(db: Store, key: ExamKey) -> str | None:
    query = "SELECT id FROM exams WHERE study_uid = ? AND patient_id = ? AND issuer = ?"
    exam: str | None = db.value(query, key.study_uid, key.patient_id, key.issuer)
    return exam


def open_exam(db: Store, key: ExamKey, details: Mapping[str, str]) -> str:
    exam, now = secrets.token_hex(6), db.now()
    columns = {"state": State.COLLECTING, "received_at": now, "changed_at": now, "pulled": True}
    db.insert("exams", id=exam, **columns, **vars(key), **patient_columns(key, details))
    log.info("opened", extra={"exam": exam})
    return exam


def patient_columns(key: ExamKey, details: Mapping[str, str]) -> dict[str, str]:
    parts = details.get("PatientName", ""), key.patient_id, details.get("AccessionNumber", "")
    return {"details": json.dumps(details), "search": " ".join(map(folded, parts))}


def advance(db: Store, exam: str, event: Event, **columns: object) -> None:
    state, changes = db.rows("SELECT state, changes FROM exams WHERE id = ?", exam)[0]
    db.update("exams", exam, state=TRANSITIONS[State(state), event], changes=changes + 1, **columns)


def reopen(db: Store, exams: Iterable[str]) -> None:
    """Has these exams resolved again. That alone never makes a revision."""
    for exam in exams:
        advance(db, exam, Event.CHANGED, due_at=db.now())
