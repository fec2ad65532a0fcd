"""The store, the assessor and the pipeline in one process, a step at a time."""

import io
import resource
from contextlib import contextmanager

from pydicom import dcmread

from dicom_node.network.listener import Caller
from dicom_node.network.peers import Destination
from edge.assessment.assessor import Assessor
from edge.assessment.worker import Serving
from edge.service.metrics import Metrics
from edge.settings import Listening, Settings, Storage
from edge.store.actions import Actions
from edge.store.database import Store
from edge.store.deliveries import Deliveries
from edge.store.intake import Intake
from tests.support.scans import as_bytes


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
        self.ready = lambda: Serving(pipeline.engine.bundle, "cpu", "", 1)


class Bench:
    def __init__(self, folder, pipeline):
        self.settings = Settings(
            data_dir=folder,
            listener=Listening(quiet_seconds=0),
            storage=Storage(least_free_mb=0),
            destinations=[Destination(name="pacs", host="127.0.0.1")],
        )
        self.db, self.worker = Store(folder), InlineWorker(pipeline)
        self.intake, self.actions = Intake(self.db, self.settings), Actions(self.db, "test")
        self._assessor = Assessor(
            self.db, self.settings, Metrics(), lambda: None, lambda _: self.worker
        )

    def receive(self, *images):
        """In one association."""
        caller = Caller("BSCAN1", "127.0.0.1")
        try:
            for image in images:
                self.intake.store(image if isinstance(image, bytes) else as_bytes(image), caller)
        finally:
            self.intake.association_ended(caller)

    def assess(self):
        while self._assessor.step() == 0:
            pass

    def deliver(self):
        """The reports among what was due."""
        outbox, reports = Deliveries(self.db, "pacs"), []
        while due := outbox.due(100):
            for result in due:
                data = (self.db.objects / result["file"]).read_bytes()
                reports += [dcmread(io.BytesIO(data))] if result["form"] == "sr" else []
                outbox.delivered(result)
        return reports

    def reports_after(self, *images):
        self.receive(*images)
        self.assess()
        return self.deliver()

    def exam_id(self, patient="P1"):
        return self.db.value("SELECT id FROM exams WHERE patient_id = ?", patient)

    def bytes_on_disk(self):
        return b"".join(path.read_bytes() for path in self.db.folder.rglob("*") if path.is_file())
