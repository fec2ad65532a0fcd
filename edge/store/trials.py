"""What a candidate bundle makes of the stored exams, beside the bundle that serves."""

from edge.store.database import Store
from edge.store.records import REVISION, ExamRow
from sonoeye_runtime.assessment import Assessment
from sonoeye_runtime.report import Revision
from sonoeye_runtime.scores import ScoredObject

_TRIED = """SELECT trials.outcome FROM trials
            WHERE exam_id = exams.id AND trials.bundle = ?1 AND trials.basis IS exams.basis"""
_UNTRIED = f"""FROM exams INDEXED BY finished_exams WHERE finished_at IS NOT NULL
               AND state != 'collecting' AND study_uid != '' AND NOT EXISTS ({_TRIED})"""


def assessments_by(db: Store, bundle: str) -> dict[str, Assessment]:
    """Returns what a bundle, serving or on trial, made of each exam as it now stands."""
    query = f"""SELECT id, iif(exams.bundle = ?1, outcome, ({_TRIED})) AS said FROM exams
                WHERE state != 'collecting' AND study_uid != '' AND said IS NOT NULL"""
    return {id: REVISION.validate_json(said).assessment for id, said in db.rows(query, bundle)}


def trial_backlog(db: Store, bundle: str) -> int:
    """Counts the stored exams that a candidate has yet to assess."""
    return int(db.value(f"SELECT count(*) {_UNTRIED}", bundle))


def next_untried(db: Store, bundle: str) -> ExamRow | None:
    """The newest first."""
    rows = db.records(ExamRow, f"SELECT * {_UNTRIED} ORDER BY finished_at DESC LIMIT 1", bundle)
    return rows[0] if rows else None


def needs_scores(db: Store, content: str, bundle: str) -> bool:
    query = "SELECT 1 FROM scores WHERE content = ? AND bundle = ? AND NOT stale"
    return db.objects.path(content).exists() and not db.value(query, content, bundle)


def save_scores(db: Store, content: str, bundle: str, scored: ScoredObject) -> None:
    """Saves nothing for a file that has been deleted meanwhile."""
    with db.transaction(durable=False):
        if db.objects.path(content).exists():
            query = "INSERT OR REPLACE INTO scores VALUES (?, ?, 0, ?)"
            db.rows(query, content, bundle, scored.to_bytes())


def save_trial(db: Store, exam: ExamRow, bundle: str, revision: Revision | None) -> None:
    outcome = REVISION.dump_json(revision).decode() if revision else None
    with db.transaction(durable=False):
        db.rows(
            """INSERT OR REPLACE INTO trials
               SELECT id, ?, basis, ? FROM exams WHERE id = ? AND changes = ?""",
            *(bundle, outcome, exam.id, exam.changes),
        )


def has_live_work(db: Store) -> bool:
    """Whether a scanner's exam is due, or has a file that no bundle has seen."""
    return bool(
        db.value(
            """SELECT 1 FROM exams INDEXED BY open_exams WHERE state = 'collecting' AND pulled = 0
               AND (due_at <= ? OR EXISTS (
                   SELECT 1 FROM arrivals WHERE exam_id = exams.id AND placed AND content NOT NULL
                   AND NOT EXISTS (SELECT 1 FROM scores WHERE content = arrivals.content)))""",
            db.now(),
        )
    )
