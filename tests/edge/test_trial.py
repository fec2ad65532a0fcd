"""A candidate bundle assesses every exam, and nobody hears of it."""

import json
import shutil
import signal

import pytest

from edge.assessment.pipeline import Pipeline
from edge.assessment.trial import Trial
from edge.assessment.worker import JobError
from edge.settings import Model
from edge.store.database import Store
from edge.store.exams import exam_row
from edge.store.trials import assessments_by, trial_backlog
from engines.selection import open_engine
from sonoeye_runtime.bundle import DEMONSTRATION, open_bundle
from tests.support.bench import InlineWorker
from tests.support.scans import TUMOR, exam, joining, said
from tests.support.tools import until


@pytest.fixture
def candidate(tmp_path):
    manifest = shutil.copytree(DEMONSTRATION, tmp_path / "next") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"name": "next"}))
    return open_bundle(manifest.parent)


def tiers_by(db, bundle):
    return {
        exam_row(db, id).patient_id: a.tier for id, a in assessments_by(db, bundle.checksum).items()
    }


def test_it_assesses_stored_and_new_exams_and_sends_nothing(node, pacs, candidate):
    node.configure(pacs.settings()).start().send(exam("STORED", right=[TUMOR]))
    node.configure(pacs.settings(), model={"candidate": str(candidate.folder)})
    node.process.send_signal(signal.SIGHUP)
    node.send(exam("NEW"))
    db, expected = Store(node.data), {"STORED": 4, "NEW": 1}
    until(lambda: tiers_by(db, candidate) == expected)
    node.settle()
    assert tiers_by(db, open_bundle()) == expected
    assert [said(report, "Model")[0].split()[0] for report in pacs.reports()] == [
        "demonstration"
    ] * 2
    assert "with 0 stored exams to go" in node.http.get("/status").text
    assert node.stop() == 0


def test_it_waits_for_live_work_follows_a_late_view_and_survives_a_fault(
    bench, pipeline, candidate
):
    worker = InlineWorker(Pipeline(open_engine(candidate, "cpu"), pipeline.words))
    settings = bench.settings.model_copy(update={"model": Model(candidate=candidate.folder)})
    trial = Trial(bench.db, settings, lambda _: worker)

    def tried():
        while trial.step() == 0:
            pass
        return tiers_by(bench.db, candidate)

    def fail(_):
        raise JobError("the worker process died")

    bench.reports_after(*(images := exam()))
    bench.receive(*exam("P2"))
    assert tried() == {}
    bench.assess()
    assert tried() == {"P1": 1, "P2": 1}
    bench.reports_after(*joining(exam(right=[TUMOR]), *images))
    assert (tiers_by(bench.db, candidate), tried()) == ({"P2": 1}, {"P1": 4, "P2": 1})
    worker.score = fail
    assert bench.tiers_after(*exam("P3")) == ["EYERADS-1"]
    assert ("P3" in tried(), trial_backlog(bench.db, candidate.checksum)) == (False, 0)
