"""What the node deletes, erases and exports."""

import sqlite3
from contextlib import closing

import pytest

from edge.store.database import StoreError
from edge.store.retention import sweep
from sonoeye_runtime.errors import SonoEyeError
from tests.support.bench import full_disk
from tests.support.scans import (
    DETACHMENT,
    TUMOR,
    exam,
    joining,
    said,
    tier,
)


def test_retention_deletes_delivered_exams_only(bench):
    (gone,) = exam("P1", PatientName="Vanishing^Name", PatientBirthDate="19470203")
    bench.reports_after(gone)
    bench.receive(*exam("P2"))
    bench.assess()
    sweep(bench.db, keep_days=1)
    assert b"Vanishing" in bench.bytes_on_disk()
    sweep(bench.db, keep_days=0)
    assert not any(text in bench.bytes_on_disk() for text in (b"anishing", b"19470203"))
    assert [report.PatientID for report in bench.deliver()] == ["P2"]


@pytest.mark.parametrize(("earlier", "revised"), [([DETACHMENT], "EYERADS-3"), ([], None)])
def test_a_revision_after_retention_keeps_findings_and_says_what_it_rests_on(
    bench, earlier, revised
):
    bench.reports_after(*(images := exam(right=earlier)))
    sweep(bench.db, keep_days=0)
    (report,) = bench.reports_after(*joining(exam(seed=2), images[0]))
    assert tier(report) == revised
    assert any("no longer stored: 1" in line for line in said(report))
    if not revised:  # with the earlier image back, the eye can be cleared
        assert bench.tiers_after(*images) == ["EYERADS-1"]


def test_an_image_sent_again_after_retention_changes_nothing(bench):
    bench.reports_after(*(images := exam(views=2)))
    sweep(bench.db, keep_days=0)
    assert bench.reports_after(images[0]) == []


def test_forget_leaves_no_trace_of_one_patient(bench):
    images = exam("ERASE-ME", right=[TUMOR], PatientName="Unique^Name")
    bench.reports_after(*images, *exam("P2"))
    bench.receive(*exam("ERASE-ME"), *exam("ERASE-ME", StudyInstanceUID=""))
    assert bench.actions.forget("ERASE-ME", None) == 2
    left = bench.bytes_on_disk().lower()
    traces = "erase-me", "unique^", images[0].StudyInstanceUID, images[0].SOPInstanceUID
    assert not any(trace.encode() in left for trace in traces)
    assert bench.exam_id("P2")


def test_forget_asks_which_issuer_is_meant(bench):
    bench.receive(*exam(IssuerOfPatientID="A"), *exam(IssuerOfPatientID="B"))
    with pytest.raises(SonoEyeError, match="give --issuer"):
        bench.actions.forget("P1", None)
    assert bench.actions.forget("P1", "A") == 1


def test_a_file_that_no_row_names_is_kept_as_long_as_any_other(bench):
    bench.receive(*exam())
    (stray := bench.db.objects.path("stray")).touch()
    bench.wait(86400)
    sweep(bench.db, keep_days=2)
    assert stray.exists()
    bench.wait(2 * 86400)
    sweep(bench.db, keep_days=2)
    kept = [path.stem for path in bench.db.objects.folder.iterdir()]
    assert kept == bench.db.column("SELECT content FROM arrivals")


def test_forget_takes_the_copy_that_was_first_filed_under_another_patient(bench):
    (image,) = exam(right=[TUMOR])
    bench.reports_after(image)
    bench.reports_after(*joining([image], *exam("P2")))
    bench.actions.forget("P2", None)
    assert image.PixelData not in bench.bytes_on_disk()
    assert bench.reports_after() == []


def test_the_sweep_frees_room_on_a_disk_that_is_full(bench):
    bench.reports_after(*exam())
    with full_disk(), pytest.raises(sqlite3.OperationalError):
        sweep(bench.db, keep_days=0)
    assert list(bench.db.objects.folder.iterdir()) == []


@pytest.mark.parametrize("again", ["forget", "sweep"])
def test_an_erasure_that_a_reader_held_up_is_finished_later(bench, again):
    bench.reports_after(*exam(PatientName="Unique^Name"))
    bench.db.scrub()
    with closing(sqlite3.connect(bench.db.folder / "sonoeye.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM exams")
        with pytest.raises(StoreError, match="try again"):
            bench.actions.forget("P1", None)
    assert b"Unique^Name" in bench.bytes_on_disk()
    if again == "sweep":
        sweep(bench.db, keep_days=1)
    else:
        with pytest.raises(SonoEyeError, match="no stored exam"):
            bench.actions.forget("P1", None)
    assert b"Unique^Name" not in bench.bytes_on_disk()
