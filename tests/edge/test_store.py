"""Exams in the store: how they are kept apart, held, doubted and set aside."""

import os

import numpy as np
import pytest
from pydicom import uid

from dicom_node import limits
from dicom_node.network.receiving import NotStoredError
from edge.assessment.worker import JobError
from engines.interface import EngineError
from sonoeye_runtime.errors import SonoEyeError
from tests.support.bench import full_disk
from tests.support.scans import (
    TUMOR,
    as_bytes,
    evidence,
    exam,
    joining,
    said,
    tier,
    uids,
    with_pixels,
)


@pytest.mark.parametrize("first_of_its_exam", [False, True])
def test_a_refused_view_withholds_tier_1_until_it_comes(bench, monkeypatch, first_of_its_exam):
    stored, refused = exam(views=2)
    if not first_of_its_exam:
        bench.receive(stored)
    with monkeypatch.context() as patch:
        patch.setattr(type(bench.intake), "has_room", False)
        with pytest.raises(NotStoredError, match="nearly full"):
            bench.receive(refused)
    assert bench.tiers_after(stored) == [None]
    assert bench.tiers_after(refused) == ["EYERADS-1"]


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
        del other.PixelData, other.Rows
    assert bench.tiers_after(document, image) == ["EYERADS-1"]
    assert bench.reports_after(later) == []


def test_an_object_too_damaged_to_place_withholds_tier_1_until_it_comes_whole(bench):
    (clear,), (ill,), (apart,) = exam("P1"), exam("P2", right=[TUMOR]), exam("P3")
    data = as_bytes(ill)
    (report,) = bench.reports_after(clear, data[: data.index(b"Doe^")])
    assert (tier(report), "too damaged" in said(report, "Images left out")[0]) == (None, True)
    assert bench.tiers_after(apart) == ["EYERADS-1"]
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
    with pytest.raises(NotStoredError, match="at most 2 images"):
        bench.receive(extra)
    assert bench.tiers_after() == [None]


def test_an_exam_that_keeps_crashing_the_worker_is_set_aside_and_the_rest_go_on(bench):
    def score(paths, real=bench.worker.score):
        if any(b"POISON" in path.read_bytes() for path in paths):
            raise JobError("the worker process died (status -11)")
        return real(paths)

    bench.worker.score = score
    reports = bench.reports_after(*exam("P1"), *exam("POISON"), *exam("P3"))
    assert sorted(report.PatientID for report in reports) == ["P1", "P3"]
    poison = bench.stored("POISON")
    assert (poison.progress, poison.failure) == (
        "set aside",
        "the worker process died (status -11)",
    )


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
        synced.append(
            (name.rpartition("/")[2][-4:], bench.db.value("SELECT count(outcome) FROM arrivals"))
        )

    monkeypatch.setattr(os, "fsync", fsync)
    bench.receive(*exam())
    assert synced == [("part", 0), ("ects", 0)]
    assert bench.db.value("PRAGMA synchronous") == 2  # FULL


@pytest.mark.parametrize("while_concluding", [False, True])
def test_a_view_refused_on_a_disk_too_full_to_note_it_withholds_tier_1(bench, while_concluding):
    stored, refused = exam(views=2)

    def refuse():
        with full_disk(), pytest.raises(NotStoredError):
            bench.receive(refused)

    def conclude(*arguments, real=bench.worker.conclude):
        bench.worker.conclude = real
        refuse()
        return real(*arguments)

    bench.receive(stored)
    if while_concluding:
        bench.worker.conclude = conclude
    else:
        refuse()
    assert bench.tiers_after() == [None]
    assert bench.tiers_after(refused) == ["EYERADS-1"]


def test_an_ultrasound_picture_of_any_class_is_a_scan(bench):
    (clear,) = exam()
    (ill,) = joining(exam(right=[TUMOR], SOPClassUID=uid.EnhancedUSVolumeStorage), clear)
    assert bench.tiers_after(clear, ill) == ["EYERADS-4"]


def test_an_engine_that_cannot_start_is_not_tried_at_every_wake(bench):
    def ready():
        tries.append(1)
        raise EngineError("no GPU")

    tries, bench.worker.alive, bench.worker.ready = [], False, ready
    for _ in range(5):
        bench.assess()
    assert len(tries) == 1
