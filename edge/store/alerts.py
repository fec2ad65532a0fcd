"""The exams whose findings must reach a person. Writers hold a transaction."""

import json
from dataclasses import dataclass

from edge.store.database import Store
from sonoeye_runtime.assessment import Assessment
from sonoeye_runtime.categories import CATEGORIES

_URGENT_TIER = 4


@dataclass(frozen=True)
class Alert:
    exam_id: str
    raised_at: float
    next_at: float
    rounds: int


def note_findings(db: Store, exam: str, assessment: Assessment) -> None:
    """Raises an alert for an urgent finding that is new, and ends one whose findings have gone."""
    subjects = {
        f"{eye.eye} {finding.id}"
        for eye in assessment.eyes
        for finding in eye.findings + (eye.possible if eye.shows_possible else ())
        if CATEGORIES[finding.id].tier == _URGENT_TIER or CATEGORIES[finding.id].same_day
    }
    known = db.value("SELECT subjects FROM alerts WHERE exam_id = ?", exam)
    if not subjects:
        db.rows("DELETE FROM alerts WHERE exam_id = ?", exam)
    elif subjects - set(json.loads(known or "[]")):
        db.rows(
            """INSERT INTO alerts VALUES (?1, ?2, ?3, ?3, 0) ON CONFLICT DO UPDATE SET
               subjects = ?2, raised_at = iif(next_at IS NULL, ?3, raised_at), next_at = ?3,
               rounds = 0""",
            *(exam, json.dumps(sorted(subjects)), db.now()),
        )


def is_alerting(db: Store, exam: str) -> bool:
    return bool(db.value("SELECT 1 FROM alerts WHERE exam_id = ? AND next_at IS NOT NULL", exam))


def acknowledge(db: Store, exam: str, actor: str) -> None:
    if is_alerting(db, exam):
        db.rows("UPDATE alerts SET next_at = NULL WHERE exam_id = ?", exam)
        db.audit(exam, actor, "opened", "which ends its alert")


def due_alert(db: Store) -> Alert | None:
    query = "SELECT * FROM alerts WHERE next_at <= ? ORDER BY next_at LIMIT 1"
    return next(iter(db.records(Alert, query, db.now())), None)


def next_alert_at(db: Store) -> float | None:
    due: float | None = db.value("SELECT min(next_at) FROM alerts WHERE next_at IS NOT NULL")
    return due


def postpone(db: Store, alert: Alert, until: float, *, sent: bool) -> None:
    """Does nothing if the alert has been ended or raised anew meanwhile."""
    query = """UPDATE alerts SET next_at = ?, rounds = rounds + ?
               WHERE exam_id = ? AND next_at = ?"""
    db.rows(query, until, sent, alert.exam_id, alert.next_at)


def limit_waits(db: Store, latest: float) -> None:
    db.rows("UPDATE alerts SET next_at = ?1 WHERE next_at > ?1", latest)
