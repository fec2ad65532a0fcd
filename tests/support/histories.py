"""Things that can happen to one patient's right eye, and a stand-in for the model."""

import io
import json
import random
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from types import SimpleNamespace
from unittest import mock

from pydicom import uid
from pydicom.dataset import FileMetaDataset

from dicom_node.attributes import item
from dicom_node.network.receiving import NotStoredError, Offer
from dicom_node.results.forms import Form, Reference, Result
from edge.assessment.exam import Conclusion
from edge.intake.describing import describe
from edge.intake.facts import Arrival, Channel, Decoding, Ledger, Outcome, Route
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.report import Revision
from sonoeye_runtime.scores import ScoredObject
from tests.support import verdicts
from tests.support.bench import scanner
from tests.support.scans import TUMOR, as_bytes

_SIDE = 256


@dataclass(frozen=True)
class Event:
    """One try at sending one image."""

    picture: str
    sop_uid: str
    patient: str = "P1"
    outcome: Outcome = Outcome.RECEIVED
    share: float = 1
    """Of its bytes that came."""

    @property
    def is_whole(self):
        return self.outcome is Outcome.RECEIVED and self.share == 1

    @property
    def data(self):
        whole = _file(self.picture, self.sop_uid, self.patient)
        return whole[: int(self.share * len(whole))]


CLEAR, SERIOUS = Event("clear", "1.1"), Event("serious", "1.2")
EVENTS = {
    "clear": CLEAR,
    "serious": SERIOUS,
    "clear, under the serious view's UID": replace(CLEAR, sop_uid=SERIOUS.sop_uid),
    "serious, refiled": replace(SERIOUS, patient="P2"),
    "serious, broken off": replace(SERIOUS, outcome=Outcome.BROKEN_OFF, share=0.4),
    "clear, broken off before its header": replace(CLEAR, outcome=Outcome.BROKEN_OFF, share=0),
    "serious, cut short": replace(SERIOUS, share=0.4),
}
MORE_EVENTS = EVENTS | {
    "clear, broken off": replace(CLEAR, outcome=Outcome.BROKEN_OFF, share=0.7),
    "clear, refused": replace(CLEAR, outcome=Outcome.REFUSED),
    "serious, refused": replace(SERIOUS, outcome=Outcome.REFUSED),
    "second serious, broken off before its header": Event(
        "serious too", "1.3", outcome=Outcome.BROKEN_OFF, share=0
    ),
    "second serious": Event("serious too", "1.3"),
}


@cache
def _file(picture, sop_uid, patient):
    image = item(
        SOPClassUID=uid.UltrasoundImageStorage,
        SOPInstanceUID=sop_uid,
        PatientID=patient,
        StudyInstanceUID=f"1.9.{patient[1:]}",
        ImageLaterality="R",
        BitsAllocated=8,
        PixelData=_pixels(picture),
    )
    image.file_meta = FileMetaDataset(item(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
    return as_bytes(image)


@cache
def _pixels(picture):
    return random.Random(picture).randbytes(_SIDE**2)


def play(bench, event, caller, meanwhile=lambda: None):
    """`meanwhile` is called while the image is on its way."""
    bench.wait(0.001)
    floor = mock.patch.object(type(bench.intake), "has_room", event.outcome is not Outcome.REFUSED)
    transfer = bench.intake.begin(caller, Offer(uid.UltrasoundImageStorage, event.sop_uid))
    with floor, suppress(NotStoredError):
        transfer.write(event.data[:20_000])
        meanwhile()
        transfer.write(event.data[20_000:])
        transfer.abandon() if event.outcome is Outcome.BROKEN_OFF else transfer.finish()


def play_alone(bench, event, meanwhile=lambda: None):
    play(bench, event, caller := scanner(), meanwhile)
    bench.intake.ended(caller, clean=event.outcome is not Outcome.BROKEN_OFF)


def as_ledger(history):
    """The facts of a history in which each image has an association of its own."""
    return Ledger([_arrival(id, event) for id, event in enumerate(history)])


@cache
def _arrival(id, event):
    found, received = describe(io.BytesIO(event.data)), event.outcome is Outcome.RECEIVED
    return Arrival(
        id,
        Channel(str(id), Route.ASSOCIATION, clean=True),
        replace(found.header, sop_uid=event.sop_uid),
        event.outcome,
        content=sha256(event.data).hexdigest() * received,
        fingerprint=found.fingerprint,
        decoding=Decoding.of(scored(event.data)) if received else None,
    )


@cache
def scored(data):
    for picture in ("clear", "serious", "serious too"):
        if data.endswith(_pixels(picture)):
            view = verdicts.scan("right", *[TUMOR] * (picture != "clear"))
            return ScoredObject((view.scores,), picture)
    return ScoredObject.unseen(Reason.UNREADABLE)


def possible_tiers(history):
    """What P1's exam may be called after these events. Written without the resolver."""
    last_filed = {(e.picture, e.sop_uid): e.patient for e in history if e.is_whole}
    pictures = {picture for (picture, _), patient in last_filed.items() if patient == "P1"}
    if pictures - {"clear"}:
        return {4}
    failed = [(n, event) for n, event in enumerate(history) if not event.is_whole]
    unseen = {e.picture for _, e in failed if (e.picture, e.sop_uid) not in last_filed}
    if not pictures or unseen - {"clear"}:
        return {None}
    retried = all(
        replace(event, outcome=Outcome.RECEIVED, share=1) in history[n:] for n, event in failed
    )
    return {1} if retried else {1, None}


class FakePipeline:
    """Knows the pictures by their bytes, and decides as the real one does."""

    words = None

    def __init__(self):
        self.engine, self._manifest = SimpleNamespace(bundle=open_bundle()), verdicts.manifest()

    def score(self, paths):
        return [scored(path.read_bytes()) for path in paths]

    def report(self, exam):
        assessment = verdicts.assessed(*exam.views, bundle=self._manifest)
        return SimpleNamespace(revision=Revision(exam.revision_number, exam.time, assessment))

    def conclude(self, exam, forms):
        revision, name = self.report(exam).revision, uuid.uuid4().hex
        if not (exam.key and (revision.assessment.images or exam.replaces)):
            return Conclusion(revision, ())
        said = [exam.key.patient_id, revision.number, revision.assessment.tier, name]
        return Conclusion(
            revision, (Result(Form.SR, Reference("", "", name), json.dumps(said).encode()),)
        )


def delivered(bench):
    """The patient, the revision and the tier of each result that the outbox lets go."""
    return [tuple(json.loads(data)[:3]) for _, data in bench.delivered_files()]
