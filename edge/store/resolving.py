"""Reads the facts that bear on one exam, and hands them to the resolver.

Callers hold a transaction, or are `reading`, so that the facts are of one moment.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from dicom_node.header import ExamKey
from edge.assessment.exam import Exam
from edge.assessment.gaps import NEARBY_SECONDS
from edge.assessment.resolver import Image, Resolution, resolve
from edge.intake.facts import Act, ActKind, Arrival, Channel, Decoding, Extent, Ledger, Outcome
from edge.store.database import Store
from edge.store.ledger import BegunArrival
from edge.store.records import HEADER, ExamRow
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredObject, Scores

_HEADER_BYTES = 2**17
_RELEVANT = """
    WITH own AS MATERIALIZED (SELECT channel, begun_at FROM arrivals WHERE exam_id = ?1),
    study AS MATERIALIZED (
        SELECT arrivals.id, sop_uid, content FROM exams JOIN arrivals ON exam_id = exams.id
        WHERE study_uid = ?2 AND ?2 != ''),
    strays AS MATERIALIZED (
        SELECT id, channel, sop_uid FROM arrivals WHERE outcome IS NOT 'own result' AND id IN (
            SELECT id FROM arrivals WHERE channel IN (SELECT channel FROM own) AND placed = 0
            UNION SELECT arrivals.id FROM own CROSS JOIN arrivals ON placed = 0
            AND arrivals.begun_at BETWEEN own.begun_at - ?3 AND own.begun_at + ?3
            UNION SELECT id FROM arrivals INDEXED BY arrivals_on_their_way WHERE outcome IS NULL))
    SELECT id FROM study
    UNION SELECT id FROM strays
    -- Where its images, and those of other patients in its study, may have been refiled.
    UNION SELECT copy.id FROM study CROSS JOIN decodings USING (content)
        CROSS JOIN arrivals AS copy ON copy.sop_uid = study.sop_uid
        CROSS JOIN decodings AS its ON its.content = copy.content
        WHERE study.sop_uid != '' AND its.digest = decodings.digest AND its.digest != ''
    -- What may have mended a stray, and whether its channel named any exam.
    UNION SELECT copy.id FROM strays CROSS JOIN arrivals AS copy USING (sop_uid) WHERE sop_uid != ''
    UNION SELECT (SELECT min(id) FROM arrivals WHERE channel = strays.channel AND placed = 1)
        FROM strays"""


def resolve_exam(db: Store, exam: ExamRow) -> Resolution:
    arrivals = load_arrivals(db, db.column(_RELEVANT, exam.id, exam.study_uid, NEARBY_SECONDS))
    whole = "SELECT * FROM channels WHERE study_uid != '' AND study_uid = ? ORDER BY rowid"
    acts = db.rows("SELECT kind, subject FROM acts WHERE exam_id = ?", exam.id)
    ledger = Ledger(
        arrivals,
        db.records(Channel, whole, exam.study_uid),
        [Act(exam.key, ActKind(kind), subject) for kind, subject in acts],
    )
    return resolve(ledger, exam.key)


def load_arrivals(db: Store, ids: Iterable[int]) -> list[Arrival]:
    rows = db.rows(
        """SELECT arrivals.*, issuer, patient_id, exams.study_uid, extent, digest
           FROM arrivals LEFT JOIN exams ON exams.id = exam_id LEFT JOIN decodings USING (content)
           WHERE arrivals.id IN (SELECT value FROM json_each(?)) ORDER BY arrivals.id""",
        json.dumps(list(ids)),
    )
    query = "SELECT * FROM channels WHERE id IN (SELECT value FROM json_each(?))"
    named = json.dumps([row[column] for row in rows for column in ("channel", "pull")])
    channels = {channel.id: channel for channel in db.records(Channel, query, named)}
    arrivals = []
    for row in rows:
        arrival = Arrival(
            row["id"],
            channels[row["channel"]],
            HEADER.validate_json(row["header"]),
            row["outcome"] and Outcome(row["outcome"]),
            row["begun_at"],
            row["content"] or "",
            row["fingerprint"],
            row["extent"] and Decoding(Extent(row["extent"]), row["digest"]),
            channels.get(row["pull"]),
        )
        if row["placed"]:
            key = ExamKey(row["issuer"], row["patient_id"], row["study_uid"])
            header = replace(arrival.header, exam=key, details=json.loads(row["details"]))
            arrival = replace(arrival, header=header)
        elif not arrival.outcome:
            begun = BegunArrival(row["id"], row["channel"], row["spool"], row["header"])
            arrival = replace(arrival, header=begun.so_far(db, _HEADER_BYTES).header)
        arrivals.append(arrival)
    return arrivals


def scored_exam(db: Store, resolution: Resolution, bundle: str | None) -> Exam:
    """Gives a resolved exam its files, and the scores of the bundle with that checksum."""

    def look_up(image: Image) -> tuple[ScoredObject, Path | None]:
        latest_first = [copy.content for copy in reversed(image.copies)]
        stored = [content for content in latest_first if db.objects.path(content).exists()]
        query = "SELECT record FROM scores WHERE content = ? AND bundle = ?"
        records = (db.value(query, content, bundle) for content in stored or latest_first)
        scored = next(map(ScoredObject.from_bytes, filter(None, records)), None)
        if not image.latest.is_scan:
            scored = scored or ScoredObject.unseen(Reason.OTHER_OBJECT)
        if stored:
            return scored or ScoredObject.unseen(Reason.UNFINISHED), db.objects.path(stored[0])
        scored = scored or ScoredObject.unseen(Reason.GONE)
        return replace(scored, views=tuple(map(_without_its_file, scored.views))), None

    return resolution.as_exam(look_up, datetime.fromtimestamp(db.now()))


def _without_its_file(view: Scores) -> Scores:
    """What it showed still counts, but it can no longer clear an eye."""
    harmless = view.left_out and not view.left_out.leaves_doubt and not view.frames
    return view if harmless else replace(view, left_out=Reason.GONE)
