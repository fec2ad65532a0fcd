"""What an operator or a clinician can do to an exam. Each goes on the audit trail."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from dicom_node.attributes import parse, text
from dicom_node.network.peers import Destination
from edge.store.database import Row, Store
from edge.store.deliveries import RESENT
from edge.store.overview import exam_row
from edge.store.records import REVISION
from edge.store.retention import files_of
from edge.store.transitions import reopen
from sonoeye_runtime.categories import NORMAL, Eye, by_rank
from sonoeye_runtime.errors import SonoEyeError, WrongCallError


@dataclass(frozen=True)
class Actions:
    db: Store
    actor: str

    def resend(self, exam: str, destinations: Sequence[Destination], only: str = "") -> int:
        """The last revision, and whatever was refused: the same UIDs, the same bytes."""
        with self.db.transaction():
            if (row := exam_row(self.db, exam))["held"]:
                raise SonoEyeError("its results are held: release the exam first")
            if row["forced"]:
                raise SonoEyeError("its results are out of date: a new revision must come first")
            results = self.db.rows(
                """SELECT id, form, revision = max(revision) OVER () AS last FROM results
                   WHERE exam_id = ? AND file IS NOT NULL""",
                exam,
            )
            parked = """SELECT 1 FROM deliveries
                        WHERE result_id = ? AND destination = ? AND state = 'parked'"""
            wanted = [
                (result["id"], peer.name)
                for peer in destinations
                if only in ("", peer.name)
                for result in results
                if (result["last"] and result["form"] in peer.forms)
                or self.db.value(parked, result["id"], peer.name)
            ]
            if not wanted:
                raise SonoEyeError("it has no stored result that a destination takes")
            for result_id, name in wanted:
                self.db.rows(
                    """INSERT OR REPLACE INTO deliveries (result_id, destination, queued_at, reason)
                       VALUES (?, ?, ?, ?)""",
                    *(result_id, name, time.time(), RESENT),
                )
            # What a renamed or removed destination was owed would wait for ever.
            self.db.rows(
                """DELETE FROM deliveries WHERE state != 'delivered'
                   AND destination NOT IN (SELECT value FROM json_each(?))
                   AND result_id IN (SELECT id FROM results WHERE exam_id = ?)""",
                *(json.dumps([peer.name for peer in destinations]), exam),
            )
            self.db.audit(exam, self.actor, "resend", only)
        return len(wanted)

    def reassess(self, exam: str) -> None:
        with self.db.transaction():
            exam_row(self.db, exam)
            stored = "UPDATE images SET bundle = NULL WHERE exam_id = ? AND file IS NOT NULL"
            if not self.db.rows(f"{stored} RETURNING id", exam):
                raise SonoEyeError("its images are no longer stored: send them again")
            reopen(self.db, exam, time.time())
            self.db.rows("UPDATE exams SET forced = 1 WHERE id = ?", exam)
            self.db.audit(exam, self.actor, "reassess")

    def release(self, exam: str) -> None:
        with self.db.transaction():
            if not exam_row(self.db, exam)["held"]:
                raise SonoEyeError("it is not held")
            self.db.rows("UPDATE exams SET held = 0 WHERE id = ?", exam)
            self.db.audit(exam, self.actor, "release")

    def mark_read(self, exam: str) -> None:
        with self.db.transaction():
            exam_row(self.db, exam)
            self.db.rows("UPDATE exams SET urgency = 0 WHERE id = ?", exam)
            self.db.audit(exam, self.actor, "read")

    def review(
        self, exam: str, eye: Eye, side: Eye, findings: Sequence[str], last_image: int
    ) -> None:
        """No findings means normal. `last_image` is the newest that the reviewer was shown."""
        with self.db.transaction():
            outcome = exam_row(self.db, exam)["outcome"]
            eyes = REVISION.validate_json(outcome).assessment.eyes if outcome else ()
            if not (said := next((assessed for assessed in eyes if assessed.eye is eye), None)):
                raise WrongCallError("the exam has no such eye")
            labels = by_rank(findings)
            agrees = said.tier is not None and labels == [finding.id for finding in said.findings]
            self.db.rows(
                "INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?)",
                *(exam, eye, side, ";".join(labels) or NORMAL, agrees, last_image),
            )
            self.db.audit(
                exam, self.actor, "review", f"{eye} eye, {'confirmed' if agrees else 'corrected'}"
            )

    def forget(self, patient_id: str, issuer: str | None) -> int:
        """Undelivered results go too. What the PACS already holds is not touched."""
        self.db.scrub()  # an earlier try may have got no further than this
        with self.db.transaction():
            exams = self.db.rows(
                "SELECT * FROM exams WHERE patient_id = ? AND issuer = coalesce(?, issuer)",
                *(patient_id, issuer),
            )
            strays = self._unplaced_objects_of(patient_id)
            if not patient_id or not (exams or strays):
                raise SonoEyeError("no stored exam has that patient id")
            if len(issuers := {exam["issuer"] for exam in exams}) > 1:
                raise WrongCallError(
                    f"the id has several issuers: give --issuer, one of {sorted(issuers)}"
                )
            for stray in strays:
                self.db.delete([stray["file"]])
                self.db.rows("DELETE FROM images WHERE id = ?", stray["id"])
            for exam in exams:
                # Files first: after a crash here, the command can find the patient again.
                self.db.delete(files_of(self.db, exam["id"]))
                self.db.rows("DELETE FROM pulls WHERE study_uid = ?", exam["study_uid"])
                self.db.rows("DELETE FROM exams WHERE id = ?", exam["id"])
                self.db.rows("UPDATE audit SET detail = '' WHERE exam_id = ?", exam["id"])
                self.db.audit(exam["id"], self.actor, "forget")
        self.db.scrub()
        return len(exams)

    def _unplaced_objects_of(self, patient_id: str) -> list[Row]:
        """They name no study, but may still name the patient."""
        found = []
        query = "SELECT images.* FROM exams JOIN images ON exam_id = exams.id WHERE study_uid = ''"
        for image in self.db.rows(query):
            with suppress(Exception), (self.db.objects / image["file"]).open("rb") as file:
                if text(parse(file), "PatientID") == patient_id:
                    found.append(image)
        return found
