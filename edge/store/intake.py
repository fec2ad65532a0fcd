"""Takes an object in: on disk and in its exam, before the sender hears "success"."""

import hashlib
import io
import json
import logging
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass

from dicom_node import limits
from dicom_node.header import ExamKey, Header, Kind, read_header
from dicom_node.network.listener import Caller, NoRoomError
from edge.settings import Settings
from edge.store.arrivals import exams_in_doubt, note_arrival, unplaced_beside, unplaced_key
from edge.store.database import Store
from edge.store.deliveries import recall
from edge.store.lifecycle import State
from edge.store.records import header_column
from edge.store.resends import Relation, note_repeat, relatives
from edge.store.transitions import reopen
from sonoeye_runtime.left_out import LeftOutError, Reason

_LONGEST_WAIT = 300
"""With no quiet time, for a scanner that never ends its association."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Intake:
    db: Store
    settings: Settings
    wake: Callable[[], None] = lambda: None

    @property
    def has_room(self) -> bool:
        return shutil.disk_usage(self.db.folder).free >= self.settings.storage.least_free_mb * 2**20

    def store(self, data: bytes, caller: Caller) -> None:
        try:
            header = read_header(file := io.BytesIO(data), caller.character_set)
        except LeftOutError as error:
            self.broke_off(data, caller)
            raise NoRoomError(f"the object is too large: {error}") from None
        if header.kind is Kind.OWN_RESULT:
            return
        # Reading a header stops at the pixel data, but a deflated or damaged one reads to the end.
        pixels = memoryview(data)[file.tell() :] or memoryview(data)
        try:
            if not self.has_room:
                raise NoRoomError("the disk is nearly full")
            with self.db.writing([data]) as written:
                content = _digest(pixels)  # while the disk is at work
                (name,) = written()
                with self.db.transaction():
                    replaced = self._record(header, content, name, caller)
                self.db.delete(replaced)
        except Exception as error:
            self._refuse(header, _digest(pixels), caller)
            if isinstance(error, NoRoomError | OSError | sqlite3.Error):
                raise NoRoomError(f"not stored: {getattr(error, 'strerror', error)}") from error
            raise
        self.wake()

    def broke_off(self, beginning: bytes, caller: Caller) -> None:
        try:
            header = read_header(io.BytesIO(beginning), caller.character_set)
        except LeftOutError:
            header = Header()
        if not self.db.value("SELECT 1 FROM results WHERE sop_uid = ?", header.sop_uid):
            self._refuse(header, "", caller)

    def association_ended(self, caller: Caller) -> None:
        if not self.settings.listener.quiet_seconds:
            self.db.rows(
                """UPDATE exams INDEXED BY open_exams SET due_at = ?
                   WHERE state = 'collecting' AND association = ?""",
                *(time.time(), caller.association),
            )
            self.wake()

    def _record(self, header: Header, content: str, name: str, caller: Caller) -> list[str]:
        """Returns the files that this one replaces."""
        db, now, sender = self.db, time.time(), f"{caller.ae_title}@{caller.address}"
        exam, scan = self._exam_of(header, caller), header.kind is Kind.SCAN
        earlier = relatives(db, exam, header, content, caller.association)
        for row in earlier[Relation.REPLACES]:
            db.rows("DELETE FROM images WHERE id = ?", row["id"])
            self._reopen(row["exam_id"], caller)
            db.audit(
                row["exam_id"], sender, "replaced", f"stored object {row['id']}, in exam {exam}"
            )
            if scan and row["study_uid"] and row["exam_id"] != exam:
                recall(db, row["exam_id"])
        replaced = [row["file"] for row in earlier[Relation.REPLACES]]

        if earlier[Relation.REPEATS]:
            note_repeat(db, same := earlier[Relation.REPEATS][0], caller.association)
            if same["file"] is None:  # deleted since; with it back, a revision need not do without
                db.rows("UPDATE images SET file = ?, bundle = NULL WHERE id = ?", name, same["id"])
                self._note_patient(exam, header, now)
            if same["file"] is None or unplaced_beside(db, exam):
                self._reopen(exam, caller)
            db.audit(exam, sender, "received again", f"stored object {same['id']}")
            return replaced
        for row in earlier[Relation.CORRECTS]:
            db.rows("UPDATE images SET corrected = 1 WHERE id = ?", row["id"])
        if self._count(exam) >= limits.EXAM_IMAGES:
            raise NoRoomError(f"an exam holds at most {limits.EXAM_IMAGES} images")

        reason = Reason.OTHER_OBJECT if not scan else None if header.exam else Reason.UNPLACED
        image = self._add(exam, header, caller, content=content, file=name, left_out=reason)
        if scan or not db.value("SELECT search FROM exams WHERE id = ?", exam):
            self._note_patient(exam, header, now)
        db.audit(exam, sender, "received", f"stored object {image}")
        return replaced

    def _refuse(self, header: Header, content: str, caller: Caller) -> None:
        """Until it is sent again, its eye has a view that nobody saw."""

        def note() -> None:
            exam = self._exam_of(header, caller)
            earlier = relatives(self.db, exam, header, content, caller.association)
            known = earlier[Relation.REPEATS] or any(
                (row["exam_id"], row["left_out"]) == (exam, Reason.REFUSED)
                for row in earlier[Relation.REPLACES]
            )
            if not known and self._count(exam) < limits.EXAM_IMAGES:
                self._add(exam, header, caller, content=content, left_out=Reason.REFUSED)

        if header.kind is Kind.SCAN:
            self.db.insist((header.exam or caller, header.sop_uid, header.eye, content), note)
            self.wake()

    def _exam_of(self, header: Header, caller: Caller) -> str:
        key = header.exam or unplaced_key(caller.association)
        exam = self._find(key) or self._open(key)
        note_arrival(self.db, exam, caller.association)
        if header.kind is Kind.SCAN and header.exam:
            self._hold_if_the_study_is_shared(exam, header.exam)
        return exam

    def _add(self, exam: str, header: Header, caller: Caller, **columns: object) -> int:
        image = self.db.insert(
            "images",
            exam_id=exam,
            sop_uid=header.sop_uid,
            is_scan=header.kind is Kind.SCAN,
            header=header_column(header),
            sender=caller.ae_title,
            association=caller.association,
            received_at=time.time(),
            **columns,
        )
        self._reopen(exam, caller)
        return image

    def _count(self, exam: str) -> int:
        return int(self.db.value("SELECT count(*) FROM images WHERE exam_id = ?", exam))

    def _find(self, key: ExamKey) -> str | None:
        query = "SELECT id FROM exams WHERE study_uid = ? AND patient_id = ? AND issuer = ?"
        exam: str | None = self.db.value(query, key.study_uid, key.patient_id, key.issuer)
        return exam

    def _open(self, key: ExamKey) -> str:
        exam, now = secrets.token_hex(6), time.time()
        pulled = bool(self.db.value("SELECT 1 FROM pulls WHERE study_uid = ?", key.study_uid))
        columns = {"id": exam, "state": State.COLLECTING, "received_at": now, "pulled": pulled}
        self.db.insert("exams", **columns, **vars(key))
        log.info("opened", extra={"exam": exam})
        return exam

    def _note_patient(self, exam: str, header: Header, now: float) -> None:
        if header.exam:
            name = header.details["PatientName"].replace("^", " ")
            search = f"{name} {header.exam.patient_id} {header.details['AccessionNumber']}"
            self.db.rows(
                "UPDATE exams SET details = ?, search = ?, finished_at = ? WHERE id = ?",
                *(json.dumps(header.details), search.casefold(), now, exam),
            )

    def _reopen(self, exam: str, caller: Caller) -> None:
        due_at = time.time() + (self.settings.listener.quiet_seconds or _LONGEST_WAIT)
        for touched in {exam, *exams_in_doubt(self.db, exam)}:
            reopen(self.db, touched, due_at, caller.association)

    def _hold_if_the_study_is_shared(self, exam: str, key: ExamKey) -> None:
        """A PACS may file by the study's UID alone, and so under the other patient."""
        with_scans = self.db.column(
            """SELECT id FROM exams WHERE study_uid = ? AND (
                   EXISTS (SELECT 1 FROM images WHERE exam_id = exams.id AND is_scan)
                   OR EXISTS (SELECT 1 FROM revisions WHERE exam_id = exams.id) OR held)""",
            key.study_uid,
        )
        if with_scans and exam not in with_scans:
            for held in (exam, *with_scans):
                self.db.rows("UPDATE exams SET held = 1 WHERE id = ?", held)
                self.db.audit(held, "node", "held", "another patient has the same study UID")
                log.warning("held: another patient has the same study UID", extra={"exam": held})


def _digest(pixels: memoryview) -> str:
    return hashlib.sha256(pixels).hexdigest()
