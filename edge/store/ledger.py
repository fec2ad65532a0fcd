"""Appends facts to the ledger, and reopens the exams that they bear on. Callers hold a
transaction."""

import io
import json
from dataclasses import dataclass, replace

from dicom_node.header import Header, Kind
from edge.assessment.gaps import NEARBY_SECONDS
from edge.intake.describing import HEAD_BYTES, Description, as_offered, describe
from edge.intake.facts import ActKind, Channel, Decoding, Outcome, Route, unplaced_key
from edge.store.database import Store
from edge.store.exams import advance, find_exam, open_exam, reopen
from edge.store.lifecycle import Event
from edge.store.records import HEADER
from sonoeye_runtime.left_out import Reason

STRAY = "NOT placed AND outcome != 'own result'"
"""An arrival that has ended without naming its exam."""


@dataclass(frozen=True)
class BegunArrival:
    """An arrival with no outcome yet."""

    id: int
    channel: str
    spool: str
    header: str

    def so_far(self, db: Store, max_bytes: int = HEAD_BYTES) -> Description:
        """What has been written of it, or else what its command announced."""
        offered = HEADER.validate_json(self.header)
        try:
            with (db.objects.folder / self.spool).open("rb") as file:
                found = describe(io.BytesIO(file.read(max_bytes)))
        except OSError:
            return Description(offered)
        return replace(found, header=as_offered(found.header, offered.sop_class, offered.sop_uid))


def open_channel(db: Store, channel: Channel) -> None:
    if not db.value("SELECT 1 FROM channels WHERE id = ?", channel.id):
        db.insert("channels", **vars(channel))


def end_channel(db: Store, channel: str, *, clean: bool) -> None:
    """Whatever was still on its way has been broken off."""
    query = "SELECT * FROM arrivals WHERE channel = ? AND outcome IS NULL"
    for begun in db.records(BegunArrival, query, channel):
        end_arrival(db, begun.spool, Outcome.BROKEN_OFF, begun.so_far(db))
    ending = "UPDATE channels SET clean = ? WHERE id = ? AND clean IS NULL RETURNING study_uid"
    if study := db.value(ending, clean, channel):
        reopen(db, db.column("SELECT id FROM exams WHERE study_uid = ?", study))
    waiting = """SELECT DISTINCT exam_id FROM arrivals JOIN exams ON exams.id = exam_id
                 WHERE channel = ? AND state = 'collecting'"""
    reopen(db, db.column(waiting, channel))
    if not db.value("SELECT 1 FROM arrivals WHERE channel = ? AND placed = 1", channel):
        for stray in db.column(f"SELECT id FROM arrivals WHERE channel = ? AND {STRAY}", channel):
            reopen(db, _exams_near(db, stray))


def open_channels(db: Store, route: Route) -> list[str]:
    return db.column("SELECT id FROM channels WHERE route = ? AND clean IS NULL", route)


def spools_of(db: Store, channel: str) -> list[str]:
    return db.column("SELECT spool FROM arrivals WHERE channel = ? AND outcome IS NULL", channel)


def pull_of(db: Store, study: str, sender: str, *, moved: bool) -> str | None:
    """The pull that brought an object, if any did. With C-MOVE, it comes by an association."""
    pull: str | None = db.value(
        """SELECT id FROM channels WHERE study_uid != '' AND study_uid = ? AND route = 'pull'
           AND (? OR (clean IS NULL AND ae_title = ?)) ORDER BY rowid DESC""",
        *(study, moved, sender),
    )
    return pull


def begin_arrival(db: Store, channel: Channel, spool: str, offered: Header) -> None:
    open_channel(db, channel)
    db.insert(
        "arrivals",
        channel=channel.id,
        begun_at=db.now(),
        spool=spool,
        sop_uid=offered.sop_uid,
        header=HEADER.dump_json(offered).decode(),
    )


def end_arrival(
    db: Store,
    spool: str,
    outcome: Outcome,
    found: Description,
    *,
    content: str | None = None,
    pull: str | None = None,
    quiet_for: float = 0,
) -> tuple[int, str | None]:
    """Returns the arrival's id and its exam's. The exam is left alone for `quiet_for` seconds."""
    arrival, channel = db.rows("SELECT id, channel FROM arrivals WHERE spool = ?", spool)[0]
    ours = outcome is not Outcome.RECEIVED and db.value(
        "SELECT 1 FROM results WHERE sop_uid = ?", found.header.sop_uid
    )
    if ours or outcome is Outcome.OWN_RESULT or found.header.kind is Kind.OWN_RESULT:
        outcome, found = Outcome.OWN_RESULT, Description(Header(Kind.OWN_RESULT))
    header, exam = found.header, None
    # What was acknowledged must show to the operator, even if it names nobody.
    if key := header.exam or (unplaced_key(channel) if outcome is Outcome.RECEIVED else None):
        details = header.details if header.exam else {}
        exam = find_exam(db, key) or open_exam(db, key, details)
    db.update(
        "arrivals",
        arrival,
        outcome=outcome,
        spool=None,
        sop_uid=header.sop_uid,
        header=HEADER.dump_json(replace(header, exam=None, details={})).decode(),
        exam_id=exam,
        placed=bool(header.exam),
        details=json.dumps(header.details if header.exam else {}),
        content=content,
        fingerprint=found.fingerprint,
        pull=pull,
    )
    if outcome is not Outcome.OWN_RESULT:
        reopen(db, _other_exams(db, arrival) - {exam})
    if exam:
        live = {} if pull else {"pulled": False}
        times = {"changed_at": db.now(), "due_at": db.now() + quiet_for}
        advance(db, exam, Event.CHANGED, tries=0, **times, **live)
    return arrival, exam


def note_decoding(db: Store, content: str, decoding: Decoding, *, left_out: Reason | None) -> None:
    query = "INSERT OR REPLACE INTO decodings VALUES (?, ?, ?, ?)"
    db.rows(query, content, decoding.extent, decoding.digest, left_out)
    for arrival, exam in db.rows("SELECT id, exam_id FROM arrivals WHERE content = ?", content):
        reopen(db, _other_exams(db, arrival) - {exam})


def note_act(db: Store, exam: str, kind: ActKind, subject: object) -> None:
    db.insert("acts", exam_id=exam, kind=kind, subject=str(subject))
    reopen(db, [exam])


def _other_exams(db: Store, arrival: int) -> set[str]:
    """The exams besides its own whose resolution an arrival may change."""
    found = db.column(
        """WITH this AS (SELECT * FROM arrivals LEFT JOIN decodings USING (content) WHERE id = ?),
           touched AS (
               SELECT exam_id FROM this WHERE placed UNION
               SELECT copy.exam_id FROM this JOIN arrivals AS copy USING (sop_uid)
               JOIN decodings AS its ON its.content = copy.content
               WHERE sop_uid != '' AND this.digest != '' AND its.digest = this.digest)
           SELECT sharing.id FROM touched CROSS JOIN exams ON exams.id = touched.exam_id
           JOIN exams AS sharing USING (study_uid)""",
        arrival,
    )
    strays = db.column(
        f"""SELECT id FROM arrivals INDEXED BY arrivals_by_uid WHERE {STRAY}
            AND sop_uid = (SELECT sop_uid FROM arrivals WHERE id = ?1)
            AND (sop_uid != '' OR id = ?1)""",
        arrival,
    )
    return {*found, *(exam for stray in strays for exam in _exams_near(db, stray))}


def _exams_near(db: Store, stray: int) -> list[str]:
    """The exams that a stray arrival may belong to."""
    channel, begun_at = db.rows("SELECT channel, begun_at FROM arrivals WHERE id = ?", stray)[0]
    beside = db.rows("SELECT DISTINCT exam_id, placed FROM arrivals WHERE channel = ?", channel)
    exams = [exam for exam, _ in beside if exam]
    is_open = db.value("SELECT clean IS NULL FROM channels WHERE id = ?", channel)
    if is_open or any(placed for _, placed in beside):
        return exams
    return exams + db.column(
        """SELECT DISTINCT exam_id FROM arrivals JOIN channels ON channels.id = channel
           WHERE placed = 1 AND begun_at BETWEEN ? AND ?
           AND (ae_title, address) = (SELECT ae_title, address FROM channels WHERE id = ?)""",
        *(begun_at - NEARBY_SECONDS, begun_at + NEARBY_SECONDS, channel),
    )
