"""A data folder opens whole in every later release. formats/ holds one of each format."""

import fcntl
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from pydicom import dcmread

from edge.store.database import Store, StoreError
from edge.store.overview import exam_as_assessed
from edge.store.site_labels import site_eyes, stored_images
from edge.store.upgrading import FORMAT
from sonoeye_runtime.clinic_reports.site_phrases import NO_PHRASES
from tests.support.bench import Bench
from tests.support.scans import TUMOR, exam, said, tier


@pytest.fixture(params=range(1, FORMAT))
def old(request, tmp_path):
    with tarfile.open(Path(__file__).parent / f"formats/format-{request.param}.tar.xz") as archive:
        archive.extractall(folder := tmp_path / "old", filter="data")
    assert before(folder, "PRAGMA user_version") == [(request.param,)]
    return folder


def before(folder, query):
    with closing(sqlite3.connect(folder / "sonoeye.db")) as db:
        return db.execute(query).fetchall()


def layout(db):
    names = db.column("SELECT name FROM sqlite_schema")
    pragmas = "table_xinfo", "index_xinfo", "foreign_key_list"
    return {n: [list(map(tuple, db.rows(f"PRAGMA {p}({n})"))) for p in pragmas] for n in names}


def late_view(bench, patient):
    return exam(patient, seed=2, StudyInstanceUID=bench.stored(patient).key.study_uid)


def test_a_newer_store_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "sonoeye.db").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(StoreError, match="format 99: upgrade"):
        Store(tmp_path)


def test_an_upgraded_store_is_laid_out_as_a_new_one(old, tmp_path):
    assert layout(upgraded := Store(old)) == layout(Store(tmp_path / "new"))
    assert upgraded.value("PRAGMA user_version") == FORMAT
    assert upgraded.rows("PRAGMA foreign_key_check") == []


def test_every_exam_image_review_and_audit_entry_is_kept(old, pipeline):
    exams = before(old, "SELECT id, patient_id, tier, urgency, details FROM exams ORDER BY id")
    files = before(
        old, "SELECT file FROM images WHERE file NOT NULL AND left_out IS NOT 'unplaced'"
    )
    trail, on_disk = before(old, "SELECT * FROM audit"), sorted((old / "objects").iterdir())
    bench = Bench(old, pipeline)
    assert (
        before(old, "SELECT id, patient_id, tier, urgency, details FROM exams ORDER BY id") == exams
    )
    assert before(old, "SELECT * FROM audit")[: len(trail)] == trail
    images = [image for id, *_ in exams for image in exam_as_assessed(bench.db, id).images]
    assert sorted((image.path.name,) for image in images if image.path) == sorted(files)
    assert sorted((old / "objects").iterdir()) == on_disk
    progress = {p: bench.stored(p).progress for p in ("NORMAL", "HELD", "UNSENT", "OPEN")}
    assert list(progress.values()) == ["done", "held", "sending", "collecting"]
    (eye,) = site_eyes(bench.db, NO_PHRASES)
    images = stored_images(bench.db, eye)
    assert (eye.review.findings, len(images)) == (TUMOR, 2)
    assert all(image.views[0].scores.frames for image in images)


def test_what_was_unsent_or_open_goes_and_nothing_else(old, pipeline):
    sent = {report.PatientID: report for report in Bench(old, pipeline).reports_after()}
    assert sent.keys() == {"RELEASED", "UNSENT", "OPEN"}
    assert {report.InstanceNumber for report in sent.values()} == {1}
    assert tier(sent["UNSENT"]) == "EYERADS-1"


def test_a_late_view_revises_an_old_exam_which_keeps_its_gaps(old, pipeline):
    (bench := Bench(old, pipeline)).reports_after()
    gaps = {"DOUBTED": "too damaged", "REFUSED": "refused", "PURGED": "no longer stored"}
    for patient, gap in gaps.items():
        (report,) = bench.reports_after(*late_view(bench, patient))
        assert (report.InstanceNumber, tier(report)) == (2, None)
        assert gap in said(report, "Images left out")[0]
    (report,) = bench.reports_after(*late_view(bench, "REVISED"))
    assert (report.InstanceNumber, len(report.PredecessorDocumentsSequence)) == (3, 1)
    assert bench.reports_after(*late_view(bench, "HELD")) == []


def test_an_old_image_that_is_sent_again_makes_no_revision(old, pipeline):
    (bench := Bench(old, pipeline)).reports_after()
    for patient in ("OPEN", "NORMAL"):
        (stored,) = exam_as_assessed(bench.db, bench.exam_id(patient)).images
        said_before = bench.stored(patient).report.assessment.tier
        again = bench.reports_after(dcmread(stored.path))
        # Another demonstration bundle may judge the old scan otherwise, which is news.
        assert bool(again) == (bench.stored(patient).report.assessment.tier != said_before)
        assert len(exam_as_assessed(bench.db, bench.exam_id(patient)).images) == 1


def test_a_store_is_not_upgraded_under_a_running_node(old):
    with (old / "node.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(StoreError, match="older node is running"):
            Store(old)
