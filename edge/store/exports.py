"""Which labels have been exported, since retention deletes the images that they are of."""

from collections.abc import Iterable

from edge.store.database import Store

NOTICE_DAYS = 7
_DAY = 86400


def note_export(db: Store, exams: Iterable[str], actor: str) -> None:
    with db.transaction():
        for exam in exams:
            db.audit(exam, actor, "exported")


def export_warning(db: Store, keep_days: float) -> str:
    """Says how many exams will soon be deleted with a label or report newer than any export."""
    query = """SELECT count(*) FROM exams INDEXED BY finished_exams WHERE finished_at <= ?
               AND id IN (SELECT exam_id FROM reviews UNION SELECT exam_id FROM clinic_reports)
               AND 'exported' IS NOT (
                   SELECT action FROM audit WHERE exam_id = exams.id
                   AND action IN ('exported', 'review', 'report imported') ORDER BY rowid DESC)"""
    if count := db.value(query, db.now() - (keep_days - NOTICE_DAYS) * _DAY):
        return (
            f"Exams with a label that was never exported, to be deleted within {NOTICE_DAYS} days: "
            f"{count}. Run `exams export`, or raise keep_days"
        )
    return ""
