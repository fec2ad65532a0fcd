"""Images that come again: repeats, corrections, moves and reused UIDs."""

import numpy as np
import pytest
from pydicom import uid

from sonoeye_runtime.errors import SonoEyeError
from tests.support.scans import (
    DETACHMENT,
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


def test_an_image_sent_again_changes_nothing_even_in_another_syntax(bench):
    (image,) = exam()
    assert len(bench.reports_after(image, image)) == 1
    assert bench.reports_after(image) == []
    image.compress(uid.RLELossless, generate_instance_uid=False)
    assert bench.reports_after(image) == []
    assert (
        len(list(bench.db.objects.folder.iterdir())) == 4
    )  # two copies, the summary and the report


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
    assert bench.tiers_after(*one, *other) == [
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
    assert bench.reports_after(as_bytes(images[0])[:-5000]) == []
    assert bench.stored().report.assessment.tier == 4


@pytest.mark.parametrize("reuser", ["clear", "blank"])
@pytest.mark.parametrize("serious_first", [False, True])
def test_a_view_that_reuses_a_uid_in_a_new_association_removes_none(bench, reuser, serious_first):
    (ill,) = exam(right=[TUMOR], SOPInstanceUID="1.2")
    (other,) = joining(exam(SOPInstanceUID="1.2"), ill)
    if reuser == "blank":
        with_pixels(other, np.zeros_like(other.pixel_array))
    for image in (ill, other) if serious_first else (other, ill):
        tiers = bench.tiers_after(image)
    assert tiers == ["EYERADS-4"]


def encoded(image, syntax):
    if syntax == uid.RLELossless:
        image.compress(syntax, generate_instance_uid=False)
    image.file_meta.TransferSyntaxUID = syntax
    return image


SYNTAXES = uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless


@pytest.mark.parametrize("first", SYNTAXES)
@pytest.mark.parametrize("second", SYNTAXES)
@pytest.mark.parametrize(("eye", "together"), [("R", True), ("L", True), ("L", False)])
def test_a_reused_uid_costs_no_view_in_any_two_syntaxes(bench, first, second, eye, together):
    ill, clear = exam(right=[TUMOR], left=[], SOPInstanceUID="1.2")
    clear.ImageLaterality, images = eye, [encoded(ill, first), encoded(clear, second)]
    if not together:
        bench.reports_after(images.pop(0))
    assert bench.tiers_after(*images) == ["EYERADS-4"]


def test_an_eye_corrected_in_another_syntax_is_one_image(bench):
    bench.reports_after(*(images := exam()))
    images[0].ImageLaterality = "L"
    (report,) = bench.reports_after(encoded(images[0], uid.RLELossless))
    assert said(report, "Tracking Identifier") == ["Left eye (OS)"]


def test_the_other_eye_does_not_stand_in_for_an_unreadable_view_with_its_uid(bench):
    ill, clear = exam(right=[TUMOR], left=[], SOPInstanceUID="1.2")
    bench.reports_after(as_bytes(ill)[:-5000])
    assert bench.tiers_after(clear) == [None]


def test_a_clip_that_was_cut_short_does_not_cost_the_whole_one(bench):
    (clip,), (ill,) = exam(), exam(right=[TUMOR])
    del clip.SequenceOfUltrasoundRegions
    frames = np.zeros((4, 900, 1100), np.uint8)
    for frame, image in zip(frames, (clip, clip, ill, ill), strict=True):
        frame[: image.Rows, : image.Columns] = np.atleast_3d(image.pixel_array)[..., 0]
    whole = as_bytes(with_pixels(clip, frames))
    copies = (cut := whole[: -frames[2:].nbytes]), whole, cut
    reports = [report for copy in copies for report in bench.reports_after(copy)]
    assert [tier(report) for report in reports] == [None, "EYERADS-4"]
    assert [len(said(report, "Images left out")) for report in reports] == [1, 0]


@pytest.mark.parametrize("damaged_first", [False, True])
def test_an_object_too_damaged_to_place_counts_beside_mere_repeats(bench, damaged_first):
    bench.reports_after(*(images := exam()))
    data = as_bytes(*joining(exam(right=[TUMOR]), images[0]))
    images.insert(0 if damaged_first else 1, data[: data.index(b"Doe^")])
    assert bench.tiers_after(*images) == [None]


def test_a_report_that_is_known_to_be_misfiled_is_not_sent(bench):
    (image,) = exam(right=[TUMOR])
    bench.receive(image)
    bench.assess()
    image.PatientID, image.StudyInstanceUID = "P2", uid.generate_uid()
    sent = sorted((report.PatientID, tier(report)) for report in bench.reports_after(image))
    assert sent == [("P2", "EYERADS-4")]


def test_an_image_that_moves_away_and_back_is_still_reported(bench):
    (image,) = exam(right=[TUMOR])
    bench.receive(first := as_bytes(image))
    bench.assess()
    image.PatientID, image.StudyInstanceUID = "P2", uid.generate_uid()
    bench.receive(image)
    assert [(r.PatientID, tier(r)) for r in bench.reports_after(first)] == [("P1", "EYERADS-4")]


def test_a_study_sent_again_with_one_more_view_under_the_same_uid_keeps_both(bench):
    ill, clear = exam(right=[TUMOR], left=[], SOPInstanceUID="1.2")
    clear.ImageLaterality = "R"
    bench.reports_after(ill)
    assert bench.tiers_after(ill, clear) == ["EYERADS-4"]


@pytest.mark.parametrize("damaged_first", [False, True])
@pytest.mark.parametrize("placed", [False, True])
def test_only_the_damaged_view_itself_clears_the_doubt_of_a_reused_uid(
    bench, placed, damaged_first
):
    clear, lost = exam(views=2, SOPInstanceUID="1.2")
    data = as_bytes(lost)
    images = [clear, data[: -5000 if placed else data.index(b"Doe^")]]
    assert bench.tiers_after(*images[:: -1 if damaged_first else 1]) == [None]
    later = bench.reports_after(clear, *exam("P2", seed=2, SOPInstanceUID="1.2"))
    assert [report.PatientID for report in later] == ["P2"]
    (mended,) = bench.reports_after(clear, lost)
    assert (tier(mended), said(mended, "Images left out")) == ("EYERADS-1", [])


def test_a_recalled_report_cannot_be_resent(bench):
    bench.receive(*(images := exam(right=[TUMOR])))
    bench.assess()
    bench.receive(*joining(images, *exam("P2")))
    bench.assessor.step()  # it is decoded, and so known to be the same picture
    with pytest.raises(SonoEyeError, match="out of date"):
        bench.actions.resend(bench.exam_id("P1"), bench.settings.destinations)
