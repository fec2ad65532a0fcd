"""What the clinic itself wrote about each exam, from a sheet or from the archive."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dicom_node.report_text import REPORT_CLASSES, report_text
from edge.store.database import Store

_SHEET = "sheet"
"""The source of a sheet's reports, numbered within their exam. Any other is a SOP Instance UID."""


@dataclass(frozen=True)
class Order:
    """How a RIS knows an exam."""

    exam_id: str
    accession: str
    patient_id: str


@dataclass(frozen=True)
class _Document:
    exam_id: str
    sop_uid: str
    content: str


def orders(db: Store) -> list[Order]:
    """Leaves out the exams whose images, and so their accession numbers, have been deleted."""
    query = """SELECT id AS exam_id, json_extract(details, '$.AccessionNumber') AS accession,
               patient_id FROM exams WHERE accession != ''"""
    return db.records(Order, query)


def store_sheet_reports(db: Store, reports: Mapping[Order, Sequence[str]], actor: str) -> None:
    """Replaces what earlier sheets said of these exams."""
    with db.transaction():
        for order in reports.keys() & orders(db):
            exam, earlier = order.exam_id, f"{_SHEET} %"
            db.rows("DELETE FROM clinic_reports WHERE exam_id = ? AND source LIKE ?", exam, earlier)
            for number, text in enumerate(dict.fromkeys(reports[order]), 1):
                _put(db, exam, f"{_SHEET} {number}", text)
            db.audit(exam, actor, "report imported")


def store_archive_reports(db: Store, study_uid: str) -> int:
    """Keeps the text of a study's stored SR and PDF reports, and returns how many have any."""
    query = f"""SELECT exam_id, sop_uid, content FROM arrivals JOIN exams ON exams.id = exam_id
                WHERE study_uid = ? AND content IS NOT NULL AND exams.details != '{{}}'
                AND json_extract(header, '$.sop_class') IN ({", ".join("?" * len(REPORT_CLASSES))})
                ORDER BY arrivals.id"""
    documents = db.records(_Document, query, study_uid, *REPORT_CLASSES)
    texts = {document: report_text(db.objects.path(document.content)) for document in documents}
    with db.transaction():
        # The exam may have been forgotten while its documents were being read.
        kept = [
            each
            for each in db.records(_Document, query, study_uid, *REPORT_CLASSES)
            if texts.get(each)
        ]
        for document in kept:
            _put(db, document.exam_id, document.sop_uid, texts[document])
    return len({document.sop_uid for document in kept})


def clinic_reports(db: Store, only: str | None = None) -> dict[str, list[str]]:
    """Returns each exam's reports, by its id."""
    reports = defaultdict(list)
    query = """SELECT exam_id, text FROM clinic_reports WHERE exam_id = coalesce(?, exam_id)
               ORDER BY rowid"""
    for exam, text in db.rows(query, only):
        reports[exam].append(text)
    return dict(reports)


def _put(db: Store, exam: str, source: str, text: str) -> None:
    query = """INSERT OR REPLACE INTO clinic_reports (exam_id, source, text, received_at)
               VALUES (?, ?, ?, ?)"""
    db.rows(query, exam, source, text, db.now())
