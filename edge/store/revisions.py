"""Takes an exam out of the store to be concluded, and puts its conclusion back."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from dicom_node.network.peers import Destination, Message
from dicom_node.results.forms import Form, Reference
from edge.assessment.exam import Conclusion, Exam
from edge.assessment.resolver import Resolution
from edge.intake.facts import Extent
from edge.settings import Settings
from edge.store.alerts import note_findings
from edge.store.database import Store
from edge.store.deliveries import UNDELIVERED
from edge.store.exams import advance, patient_columns
from edge.store.lifecycle import Event
from edge.store.objects import Spool
from edge.store.records import REVISION, ExamRow, ResultRow, RevisionRow
from edge.store.resolving import scored_exam
from sonoeye_runtime.assessment import BELOW_ANY_FINDING, Assessment
from sonoeye_runtime.bundle import Bundle
from sonoeye_runtime.left_out import Reason

_NOT_DICOM = Reference("", "", "-")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    """A stored exam at one moment, as the pipeline takes it."""

    row: ExamRow
    resolution: Resolution
    exam: Exam
    never_sent: RevisionRow | None
    """Its last revision, if that is still wholly in the outbox. A new one takes its place."""
    silent: bool
    """Whatever is new in it came by a silent pull, so its conclusion is for the node alone."""
    stands_again: bool
    """It is back to what its destinations were last told, so `never_sent` needs no successor."""

    @property
    def needs_new_revision(self) -> bool:
        """Neither another bundle nor what retention has deleted is news of the patient."""
        row, latest = self.row, self.row.latest
        gone = sum(view.scores.left_out is Reason.GONE for view in self.exam.views)
        return (
            row.forced
            or not latest
            or row.basis != self.resolution.basis
            or (row.silent and not self.silent)
            or gone < latest.assessment.gone
        )

    def repeats_an_upgraded_outcome(self, assessment: Assessment) -> bool:
        """An outcome from an older format has no basis to compare, and so is compared itself."""

        def gist(said: Assessment) -> object:
            eyes = [(e.eye, e.doubt, e.images, [f.id for f in e.findings]) for e in said.eyes]
            return eyes, said.age_group, sorted((out.eye, out.reason) for out in said.left_out)

        latest = self.row.latest
        comparable = self.row.basis is None and not self.row.forced
        return bool(comparable and latest and gist(latest.assessment) == gist(assessment))


def revisions_of(db: Store, exam: str) -> list[RevisionRow]:
    query = "SELECT * FROM revisions WHERE exam_id = ? AND NOT void ORDER BY id"
    return db.records(RevisionRow, query, exam)


def results_of(db: Store, revision: RevisionRow) -> list[ResultRow]:
    query = "SELECT * FROM results WHERE revision_id = ? ORDER BY id"
    return db.records(ResultRow, query, revision.id)


def take_snapshot(db: Store, row: ExamRow, resolution: Resolution, bundle: Bundle) -> Snapshot:
    standing, never_sent = revisions_of(db, row.id), None
    queued = "SELECT 1 FROM results JOIN deliveries ON result_id = id WHERE revision_id = ?"
    if standing and not standing[-1].offered and db.value(queued, standing[-1].id):
        never_sent = standing.pop()
    replaces = standing[-1].outcome if standing else None
    exam = replace(
        scored_exam(db, resolution, bundle.checksum),
        revision_number=1 + max(replaces.number if replaces else 0, row.numbers_used),
        replaces=replaces,
        predecessors={
            r.form: r.reference
            for past in standing
            for r in results_of(db, past)
            if isinstance(r.form, Form)
        },
    )
    told = bool(standing) and not row.forced and not never_sent
    silent = resolution.silent or (told and _has_only_pulled_news(db, standing[-1], resolution))
    is_back = bool(never_sent and standing and not row.forced) and (
        (standing[-1].basis, standing[-1].bundle) == (resolution.basis, bundle.checksum)
        and not db.value(f"{queued} AND state != 'delivered'", standing[-1].id)
    )
    return Snapshot(row, resolution, exam, never_sent, silent, is_back)


def _has_only_pulled_news(db: Store, last: RevisionRow, resolution: Resolution) -> bool:
    """Whether the last revision was delivered, and says all that scanners have sent."""
    owed = f"""SELECT 1 FROM results JOIN deliveries ON result_id = id
               WHERE revision_id = ? AND {UNDELIVERED}"""
    if not (sent := resolution.without_silent_pulls) or db.value(owed, last.id):
        return False
    if last.basis is None:  # from an older format
        made_at = last.outcome.time.timestamp()
        return not sent.gaps and all(image.copies[0].begun_at <= made_at for image in sent.images)
    return last.basis == sent.basis


@dataclass(frozen=True)
class Concluding:
    """Writes what became of one snapshot, unless its exam has changed meanwhile."""

    db: Store
    snapshot: Snapshot
    bundle: Bundle

    def keep_outcome(self) -> None:
        """The last assessment still stands."""
        db, row, basis = self.db, self.snapshot.row, self.snapshot.resolution.basis
        with db.transaction(durable=False):
            if self._is_current():
                assert row.latest
                self._finish(row.latest.assessment, "")
                query = "UPDATE revisions SET basis = ? WHERE exam_id = ? AND basis IS NULL"
                if not self.snapshot.silent:
                    db.rows(query, basis, row.id)

    def save(
        self,
        conclusion: Conclusion,
        settings: Settings,
        failure: str = "",
        message: str | None = None,
    ) -> bool:
        """Stores a conclusion and queues it, with its HL7 `message`. False if it came too late."""
        db, assessment = self.db, conclusion.revision.assessment
        resolution = self.snapshot.resolution
        with ExitStack() as stack:
            spools = [db.objects.spool() for _ in conclusion.results]
            for spool, result in zip(spools, conclusion.results, strict=True):
                stack.callback(spool.discard)
                spool.write(result.data)
            for spool in spools:
                spool.sync()
            with db.transaction():
                if not self._is_current():
                    return False
                self._finish(
                    assessment,
                    failure,
                    bundle=self.bundle.checksum,
                    outcome=REVISION.dump_json(conclusion.revision).decode(),
                    tier=assessment.tier,
                    urgency=_urgency(assessment)
                    if assessment.eyes and not resolution.silent
                    else 0,
                    silent=self.snapshot.silent,
                    basis="" if failure else resolution.basis,  # so that it is tried again
                )
                self._audit(assessment)
                self._supersede()
                if spools:
                    db.objects.keep(spools)
                    self._post(conclusion, spools, message, settings.destinations)
                if settings.alerts and not (self.snapshot.silent or self.snapshot.row.pulled):
                    note_findings(db, self.snapshot.row.id, assessment)
        return True

    def set_aside(self, failure: str) -> None:
        """No conclusion could be made, so the exam has no outcome."""
        with self.db.transaction():
            if self._is_current():
                self._finish(None, failure, outcome=None, tier=None)

    def _is_current(self) -> bool:
        db, row, never_sent = self.db, self.snapshot.row, self.snapshot.never_sent
        offered = "SELECT offered FROM revisions WHERE id = ?"
        unchanged = db.value("SELECT changes FROM exams WHERE id = ?", row.id) == row.changes
        return bool(unchanged and not (never_sent and db.value(offered, never_sent.id)))

    def _finish(self, assessment: Assessment | None, failure: str, **outcome: object) -> None:
        db, row, resolution = self.db, self.snapshot.row, self.snapshot.resolution
        if not failure and any(scan.extent is Extent.FAILED for scan in resolution.scans):
            failure = row.failure or "the worker process failed at one of its images"
        usable = assessment and (assessment.images or self.snapshot.exam.replaces)
        event = Event.ASSESSED if usable else Event.NO_USABLE_IMAGE
        advance(
            db,
            row.id,
            Event.WORKER_FAILED if failure else event,
            finished_at=db.now(),
            forced=False,
            tries=0,
            failure=failure,
            hold=resolution.hold,
            **(patient_columns(row.key, resolution.details) if resolution.details else {}),
            **({"basis": resolution.basis} | outcome),
        )
        if failure and outcome:
            query = "UPDATE exams SET urgency = max(urgency, ?) WHERE id = ?"
            db.rows(query, BELOW_ANY_FINDING, row.id)
            db.audit(row.id, "node", "set aside", failure)
        if resolution.hold and resolution.hold is not row.hold:
            db.audit(row.id, "node", "held", resolution.hold)
            log.warning("held: %s", resolution.hold, extra={"exam": row.id})
        if any(gap.open_since is not None for gap in resolution.gaps):
            advance(db, row.id, Event.CHANGED)  # it stays under watch until the gap has settled

    def _audit(self, assessment: Assessment) -> None:
        manifest = self.bundle.manifest
        by = f"{manifest.name} {manifest.version} ({self.bundle.checksum[:12]})"
        result = f"Eye-RADS {assessment.tier}" if assessment.tier else assessment.status
        self.db.audit(self.snapshot.row.id, by, "assessed", f"as {result}")

    def _supersede(self) -> None:
        db, exam = self.db, self.snapshot.row.id
        if db.rows(
            """UPDATE deliveries SET state = 'dropped', reason = 'superseded'
               WHERE state NOT IN ('delivered', 'dropped') AND result_id IN (
                   SELECT results.id FROM revisions JOIN results ON revision_id = revisions.id
                   WHERE exam_id = ?) RETURNING 1""",
            exam,
        ):
            db.audit(exam, "node", "superseded", "results that were not yet delivered")
        if never_sent := self.snapshot.never_sent:
            db.update("revisions", never_sent.id, void=True)

    def _post(
        self,
        conclusion: Conclusion,
        spools: Sequence[Spool],
        message: str | None,
        peers: Sequence[Destination],
    ) -> None:
        db = self.db
        revision = db.insert(
            "revisions",
            exam_id=self.snapshot.row.id,
            number=conclusion.revision.number,
            bundle=self.bundle.checksum,
            basis=self.snapshot.resolution.basis,
            outcome=REVISION.dump_json(conclusion.revision).decode(),
            urgency=_urgency(conclusion.revision.assessment),
        )
        results: list[dict[str, object]] = [
            {"form": result.form, "content": spool.content, **vars(result.reference)}
            for result, spool in zip(conclusion.results, spools, strict=True)
        ]
        if message:
            results.append({"form": Message.HL7, "message": message, **vars(_NOT_DICOM)})
        for result in results:
            id = db.insert("results", revision_id=revision, **result)
            for peer in (peer for peer in peers if result["form"] in peer.takes):
                db.insert("deliveries", result_id=id, destination=peer.name, queued_at=db.now())


def _urgency(assessment: Assessment) -> int:
    """A report with no eye withdraws another, which is more urgent than any normal result."""
    return max((eye.urgency for eye in assessment.eyes), default=BELOW_ANY_FINDING)
