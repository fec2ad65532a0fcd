"""The store, the assessor and the pipeline in one process, a step at a time."""

import io
import resource
import time
from contextlib import contextmanager

from pydicom import dcmread

from dicom_node.network.peers import Destination
from dicom_node.network.receiving import Caller, Offer
from edge.assessment.assessor import Assessor
from edge.assessment.worker import Serving
from edge.delivery.oru import oru_message
from edge.delivery.outbox import Outbox
from edge.intake.facts import Route
from edge.intake.pulling import recover_pulls
from edge.intake.receiver import Intake
from edge.service.metrics import Metrics
from edge.settings import Listening, Settings, Storage
from edge.store.actions import Actions
from edge.store.database import Store
from edge.store.deliveries import Deliveries
from edge.store.overview import Exams
from edge.store.queue import shorten_waits
from tests.support.scans import as_bytes, tier

_METRICS = Metrics()


@contextmanager
def full_disk():
    """Every write to a file fails, the database's too."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


class InlineWorker:
    alive = True

    def __init__(self, pipeline):
        self.score, self.conclude = pipeline.score, pipeline.conclude
        self.hl7_message = lambda exam: oru_message(pipeline.report(exam), exam.key, exam.details)
        self.assess = lambda exam: pipeline.report(exam).revision
        self.serving = Serving(pipeline.engine.bundle, "cpu", "", 1)
        self.ready, self.stop = lambda: self.serving, lambda: None


def scanner(title="BSCAN1"):
    """A new association."""
    return Caller(title, "127.0.0.1")


class Bench:
    """Its clock moves only when it is told to `wait`, and a millisecond for each object."""

    def __init__(self, folder, pipeline, quiet_seconds=0, **more):
        self.settings = Settings.model_construct(
            data_dir=folder,
            listener=Listening(quiet_seconds=quiet_seconds),
            storage=Storage(least_free_mb=0),
            **{"destinations": [Destination(name="pacs", host="127.0.0.1")]} | more,
        )
        self.time, self.worker, self._words = time.time(), InlineWorker(pipeline), pipeline.words
        self._start()

    def _start(self):
        self.db = Store(self.settings.data_dir, lambda: self.time)
        self.intake, self.actions = Intake(self.db, self.settings), Actions(self.db, "test")
        self.assessor = Assessor(
            self.db, self.settings, _METRICS, lambda: None, lambda _: self.worker
        )

    def crash(self):
        """Loses what is not on disk, and starts as the node does."""
        self.db.close()
        self._start()
        self.intake.recover(Route.ASSOCIATION)
        recover_pulls(self.intake)
        shorten_waits(self.db)

    def wait(self, seconds):
        self.time += seconds

    def begin(self, image, caller, share=0.5):
        """Sends the command and a share of the bytes. Returns the transfer, and the rest."""
        data = image if isinstance(image, bytes) else as_bytes(image)
        offer = (
            Offer() if isinstance(image, bytes) else Offer(image.SOPClassUID, image.SOPInstanceUID)
        )
        self.wait(0.001)
        transfer, end = self.intake.begin(caller, offer), int(share * len(data))
        transfer.write(data[:end])
        return transfer, data[end:]

    def store(self, image, caller):
        self.begin(image, caller, share=1)[0].finish()

    def receive(self, *images):
        """In one association."""
        caller = scanner()
        try:
            for image in images:
                self.store(image, caller)
        finally:
            self.intake.ended(caller, clean=True)

    def assess(self):
        while self.assessor.step() == 0:
            pass

    def delivered_files(self):
        """Plays the outbox, and yields the form and the bytes of each result that may go."""
        outbox = Deliveries(self.db, "pacs")
        outbox.retry_now()
        for result in outbox.due(1000):
            if outbox.may_send(result, sending=True):
                yield result.form, self.db.objects.path(result.content).read_bytes()
                outbox.delivered(result)

    def run_outbox(self):
        """The real one, for the first destination, until nothing is due."""
        outbox = Outbox(self.db, self.settings.destinations[0], "SONOEYE", _METRICS)
        outbox.drop_unwanted()
        outbox.retry_now()
        while (due := outbox.step()) is not None and due <= self.time:
            pass
        return outbox

    def deliver(self):
        """The reports among what was due."""
        return [dcmread(io.BytesIO(data)) for form, data in self.delivered_files() if form == "sr"]

    def reports_after(self, *images):
        self.receive(*images)
        self.assess()
        return self.deliver()

    def tiers_after(self, *images):
        return [tier(report) for report in self.reports_after(*images)]

    def exam_id(self, patient="P1"):
        return self.db.value("SELECT id FROM exams WHERE patient_id = ?", patient)

    def stored(self, patient="P1"):
        return Exams(self.db, self._words, self.settings.destinations).one(self.exam_id(patient))

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in self.db.folder.rglob("*") if path.is_file())
