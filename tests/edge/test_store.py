"""Repeats, corrections, revisions, holds, retention and erasure."""

import os
import sqlite3

import numpy as np
import pytest
from pydicom import uid

from dicom_node import limits
from dicom_node.network.listener import NoRoomError
from edge.store.database import Store, StoreError
from edge.store.retention import delete_strays, sweep
from edge.worker import JobError
from sonoeye_runtime.errors import SonoEyeError
from tests.support.bench import Bench
from tests.support.scans import (
    DETACHMENT,
    TUMOR,
    as_bytes,
    evidence,
    exam,
    joining,
    said,
    uids,
    with_pixels,
)


@pytest.fixture
def bench(tmp_path, pipeline):
    return Bench(tmp_path, pipeline)


def tier(report):
    return (
        next(iter(said(report, "Eye-RADS")), None)
        if said(report, "Assessment status")[0] == "ASSESSED"
        else None
    )


def test_an_image_sent_again_changes_nothing_even_in_another_syntax(bench):
    (image,) = exam()
    assert len(bench.reports_after(image, image)) == 1
    assert bench.reports_after(image) == []
    image.compress(uid.RLELossless, generate_instance_uid=False)
    assert bench.reports_after(image) == []
    assert len(list(bench.db.objects.iterdir())) == 3  # the image, the summary and the report


def test_a_late_image_gives_a_report_that_replaces_the_first(bench):
    (first,) = bench.reports_after(*(images := exam()))
    (second,) = bench.reports_after(*(late := joining(exam(right=[DETACHMENT]), images[0])))
    assert (tier(first), tier(second)) == ("EYERADS-1", "EYERADS-3")
    assert evidence(second) == uids(images + late)
    assert first.SOPInstanceUID in str(second.PredecessorDocumentsSequence[0])


@pytest.mark.parametrize("corrected", ["pixels", "eye", "age"])
def test_a_corrected_image_gives_a_new_report(bench, corrected):
    (image,) = exam()
    bench.reports_after(image)
    if corrected == "pixels":
        with_pixels(image, exam(right=[TUMOR])[0].pixel_array)
    image.update(
        {"eye": {"ImageLaterality": "L"}, "age": {"PatientBirthDate": "20200101"}}.get(
            corrected, {}
        )
    )
    (report,) = bench.reports_after(image)
    seen = tier(report), said(report, "Tracking Identifier"), said(report, "Age group")
    assert (
        seen
        == {
            "pixels": ("EYERADS-4", ["Right eye (OD)"], ["40-59"]),
            "eye": ("EYERADS-1", ["Left eye (OS)"], ["40-59"]),
            "age": ("EYERADS-1", ["Right eye (OD)"], ["0-17"]),
        }[corrected]
    )


def test_an_image_resent_under_another_patient_moves_and_its_report_is_withdrawn(bench):
    (image,) = exam(right=[TUMOR])
    bench.reports_after(image)
    image.PatientID, image.StudyInstanceUID = "P2", uid.generate_uid()
    reports = {report.PatientID: report for report in bench.reports_after(image)}
    assert (tier(reports["P1"]), tier(reports["P2"])) == (None, "EYERADS-4")
    assert said(reports["P1"])[1].startswith("Withdrawn")


def test_a_scanner_that_reuses_a_uid_loses_no_image(bench):
    one, other = exam("P1", right=[TUMOR], SOPInstanceUID="1.2"), exam("P2", SOPInstanceUID="1.2")
    assert [tier(report) for report in bench.reports_after(*one, *other)] == [
        "EYERADS-4",
        "EYERADS-1",
    ]


def test_a_reused_uid_in_another_syntax_or_for_the_other_eye_loses_no_image(bench):
    ill, other_eye = exam("P1", right=[TUMOR], left=[], SOPInstanceUID="1.2")
    (stranger,) = exam("P2", SOPInstanceUID="1.2")
    stranger.compress(uid.RLELossless, generate_instance_uid=False)
    reports = [
        report for image in (ill, other_eye, stranger) for report in bench.reports_after(image)
    ]
    assert [(r.PatientID, tier(r)[-1]) for r in reports] == [("P1", "4"), ("P1", "4"), ("P2", "1")]


def test_a_damaged_resend_does_not_cost_the_good_copy(bench):
    bench.reports_after(*(images := exam(right=[TUMOR])))
    (doubted,) = bench.reports_after(as_bytes(images[0])[:-5000])
    (mended,) = bench.reports_after(*images)
    assert (tier(doubted), tier(mended), said(mended, "Images left out")) == (
        "EYERADS-4",
        "EYERADS-4",
        [],
    )


@pytest.mark.parametrize("first_of_its_exam", [False, True])
def test_a_refused_view_withholds_tier_1_until_it_comes(bench, monkeypatch, first_of_its_exam):
    stored, refused = exam(views=2)
    if not first_of_its_exam:
        bench.receive(stored)
    with monkeypatch.context() as patch:
        patch.setattr(type(bench.intake), "has_room", False)
        with pytest.raises(NoRoomError, match="nearly full"):
            bench.receive(refused)
    assert [tier(report) for report in bench.reports_after(stored)] == [None]
    assert [tier(report) for report in bench.reports_after(refused)] == ["EYERADS-1"]


def test_resend_moves_results_on_from_a_destination_that_was_renamed(bench):
    bench.receive(*exam())
    bench.assess()
    renamed = bench.settings.destinations[0].model_copy(update={"name": "archive"})
    bench.actions.resend(bench.exam_id(), [renamed])
    assert bench.db.column("SELECT destination FROM deliveries") == ["archive"] * 2


def test_visits_issuers_and_nameless_patients_never_mix(bench):
    keys = [{}, {}, {"IssuerOfPatientID": "B"}, {"PatientID": ""}, {"PatientID": ""}]
    images = [exam(**key)[0] for key in keys]
    assert sorted(map(evidence, bench.reports_after(*images))) == [[uid] for uid in uids(images)]


def test_two_patients_under_one_study_uid_are_held_until_released(bench):
    (one,), (other,) = exam("P1"), exam("P2", right=[TUMOR])
    other.StudyInstanceUID = one.StudyInstanceUID
    assert bench.reports_after(one, other) == []
    with pytest.raises(SonoEyeError, match="release the exam first"):
        bench.actions.resend(bench.exam_id("P2"), bench.settings.destinations)
    bench.actions.release(bench.exam_id("P2"))
    (report,) = bench.deliver()
    assert (report.PatientID, evidence(report)) == ("P2", uids([other]))


def test_the_scanners_own_report_is_set_aside_and_revises_nothing(bench):
    image, document, later = exam(views=3)
    for other in (document, later):
        other.SOPClassUID, other.Modality, other.ImageLaterality = uid.BasicTextSRStorage, "SR", ""
    assert [tier(report) for report in bench.reports_after(document, image)] == ["EYERADS-1"]
    assert bench.reports_after(later) == []


def test_an_object_too_damaged_to_place_withholds_tier_1_until_it_comes_whole(bench):
    (clear,), (ill,), (apart,) = exam("P1"), exam("P2", right=[TUMOR]), exam("P3")
    data = as_bytes(ill)
    (report,) = bench.reports_after(clear, data[: data.index(b"Doe^")])
    assert (tier(report), "too damaged" in said(report, "Images left out")[0]) == (None, True)
    assert [tier(report) for report in bench.reports_after(apart)] == ["EYERADS-1"]
    mended = {report.PatientID: tier(report) for report in bench.reports_after(ill)}
    assert mended == {"P1": "EYERADS-1", "P2": "EYERADS-4"}


def test_an_exam_with_no_usable_image_sends_nothing_and_shows(bench):
    assert bench.reports_after(with_pixels(exam()[0], np.zeros((480, 640), np.uint8))) == []
    assert tuple(bench.db.rows("SELECT state, urgency > 0 FROM exams")[0]) == (
        "nothing to report",
        1,
    )


def test_an_exam_past_its_limit_refuses_images_and_is_not_called_normal(bench, monkeypatch):
    monkeypatch.setattr(limits, "EXAM_IMAGES", 2)
    *fitting, extra = exam(views=3)
    bench.receive(*fitting)
    with pytest.raises(NoRoomError, match="at most 2 images"):
        bench.receive(extra)
    assert [tier(report) for report in bench.reports_after()] == [None]


def test_an_exam_that_keeps_crashing_the_worker_is_set_aside_and_the_rest_go_on(bench):
    def score(paths, real=bench.worker.score):
        if any(b"POISON" in path.read_bytes() for path in paths):
            raise JobError("the worker process died (status -11)")
        return real(paths)

    bench.worker.score = score
    reports = bench.reports_after(*exam("P1"), *exam("POISON"), *exam("P3"))
    assert sorted(report.PatientID for report in reports) == ["P1", "P3"]
    row = bench.db.rows("SELECT state, failure FROM exams WHERE patient_id = 'POISON'")[0]
    assert tuple(row) == ("set aside", "the worker process died (status -11)")


def test_an_image_that_arrives_during_an_assessment_is_in_its_one_report(bench):
    first, *late = exam(views=2)

    def conclude(*arguments, real=bench.worker.conclude):
        if late:
            bench.receive(late.pop())
        return real(*arguments)

    bench.worker.conclude = conclude
    assert [len(evidence(report)) for report in bench.reports_after(first)] == [2]


def test_reassess_gives_a_revision_of_the_same_images(bench):
    bench.reports_after(*exam())
    bench.actions.reassess(bench.exam_id())
    assert [report.InstanceNumber for report in bench.reports_after()] == [2]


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
        assert [tier(report) for report in bench.reports_after(*images)] == ["EYERADS-1"]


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


def test_the_audit_trail_follows_an_exam(bench):
    bench.reports_after(*exam())
    bench.actions.resend(bench.exam_id(), bench.settings.destinations)
    trail = [
        (row["actor"].split()[0], row["action"]) for row in bench.db.rows("SELECT * FROM audit")
    ]
    assert trail == [
        ("BSCAN1@127.0.0.1", "received"),
        ("demonstration", "assessed"),
        *[("pacs", "delivered")] * 2,
        ("test", "resend"),
    ]


def test_an_image_and_its_folder_are_synced_before_it_is_recorded(bench, monkeypatch):
    synced = []

    def fsync(descriptor):
        name = os.path.realpath(f"/proc/self/fd/{descriptor}")
        synced.append((name.rpartition("/")[2][-4:], bench.db.value("SELECT count(*) FROM images")))

    monkeypatch.setattr(os, "fsync", fsync)
    bench.receive(*exam())
    assert synced == [(".dcm", 0), ("ects", 0)]
    assert bench.db.value("PRAGMA synchronous") == 2  # FULL


def test_a_file_that_a_crash_left_is_swept_up(bench):
    bench.receive(*exam())
    (bench.db.objects / "stray.dcm").touch()
    delete_strays(bench.db, older_than=0)
    assert [path.name for path in bench.db.objects.iterdir()] == bench.db.column(
        "SELECT file FROM images"
    )


def test_a_newer_store_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "sonoeye.db").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(StoreError, match="format 2: upgrade"):
        Store(tmp_path)
