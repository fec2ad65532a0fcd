"""Every picture that a scanner sends is judged or is a gap, and goes to the eye that it names."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from pydicom import dcmread, uid

from dicom_node import limits
from dicom_node.results.forms import Form
from edge.intake.files import scored_exams, scored_file
from sonoeye_runtime.categories import Eye
from sonoeye_training.simulator.overlays import with_arrow, with_flow
from sonoeye_training.simulator.screen import split_screen
from tests.support.scans import TUMOR, assessments, said, save, tiers
from tests.support.screens import Visit, a_scan, as_jpeg, pdf_of, typed, unlabelled
from tests.support.tools import sonoeye


@pytest.fixture
def visit():
    return Visit([TUMOR])


@pytest.fixture
def graded(pipeline, tmp_path):
    return lambda *images: tiers(pipeline, *save(images, tmp_path))


def test_a_lesion_in_three_frames_of_a_sweep_is_found_counted_and_cited(pipeline, visit, tmp_path):
    screens = visit.sweep(40, lesion_frames=3)
    clip = visit.image(*screens, InstanceNumber=7)
    (exam,) = scored_exams(pipeline, save([clip], tmp_path))
    report = pipeline.report(exam)
    (eye,) = report.assessment.eyes
    frame = next(cited.frame for cited in eye.citations if cited.finding == TUMOR)
    assert (eye.tier, eye.images, eye.frames) == (4, 1, 40)
    assert TUMOR in screens[frame - 1].masks

    (result,) = pipeline.results(exam, report, [Form.SR])
    document = dcmread(*save([result.data], tmp_path))
    assert f"Intraocular tumor: Image 7, frame {frame}." in said(document, "Basis")
    assert "Views judged: 1, with distinct frames: 40." in said(document, "Basis")
    cited = [e.value for e in document.iterall() if e.keyword == "ReferencedFrameNumber"]
    assert frame in cited


def test_a_normal_sweep_is_normal_unless_it_passes_the_limit(graded, monkeypatch):
    visit = Visit()
    clip = visit.image(*visit.sweep(30))
    assert graded(clip) == {"right": 1}
    monkeypatch.setattr(limits, "DISTINCT_FRAMES", 29)
    assert graded(clip) == {"right": None}


@pytest.mark.parametrize("stated", [slice(0), slice(1), slice(2)])
def test_each_pane_is_judged(graded, visit, stated):
    screen = split_screen([visit.clear(), visit.showing()], 2)
    assert graded(visit.image(screen, regions=screen.regions[stated])) == {"right": 4}


BESIDE = {
    "Doppler": lambda v, screen: v.image(with_flow(screen, v.rng)),
    "arrow": lambda v, screen: v.image(as_jpeg(with_arrow(screen, v.rng), 75)),
    "capture": lambda v, screen: v.image(
        screen, regions=(), SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OPT"
    ),
    "photograph": lambda v, screen: v.image(
        screen, regions=(), SOPClassUID=uid.OphthalmicPhotography8BitImageStorage, Modality="OP"
    ),
    "PDF": lambda v, screen: v.document(pdf_of(v.clear(), v.clear(), screen)),
}


@pytest.mark.parametrize("form", BESIDE)
def test_a_lesion_beside_a_clear_view_is_found_in_any_form(graded, visit, form):
    assert graded(visit.image(visit.clear()), BESIDE[form](visit, visit.showing())) == {"right": 4}


def test_colour_over_much_of_a_scan_is_a_gap(pipeline, visit, tmp_path):
    screen = visit.clear()
    pixels = screen.pixels.copy() if screen.pixels.ndim == 3 else np.dstack([screen.pixels] * 3)
    screen.regions[0].grown(-screen.regions[0].width // 4).cut(pixels)[:] = 200, 0, 0
    (found,) = assessments(pipeline, *save([visit.image(replace(screen, pixels=pixels))], tmp_path))
    assert found.tier != 1
    assert [image.reason for image in found.left_out] == ["doppler"]


def test_a_pdf_of_text_is_passed_over_and_a_damaged_one_is_a_gap(graded, visit):
    clear = visit.image(visit.clear())
    assert graded(clear, visit.document(pdf_of())) == {"right": 1}
    assert graded(clear, visit.document(pdf_of(visit.showing())[:3000])) == {"right": None}
    undecodable = pdf_of(visit.showing()).replace(
        b"/FlateDecode ] /Height", b"/JPXDecode   ] /Height"
    )
    assert b"JPXDecode" in undecodable
    assert graded(clear, visit.document(undecodable)) == {"right": None}


def test_analyze_reads_a_pdf_and_says_what_a_real_scan_needs(visit, tmp_path):
    (tmp_path / "report.pdf").write_bytes(pdf_of(visit.showing()))
    line = json.loads(sonoeye("analyze", tmp_path / "report.pdf", "--json").stdout)
    assert [image["code"] for image in line["left_out"]] == ["not_synthetic"]
    assert "a model trained on real ones" in line["impression"]
    assert "scan again" not in line["impression"]


def noise(screen):
    grain = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)
    pixels = cv2.resize(grain, screen.pixels.shape[1::-1])
    pixels[:44] = 0
    return replace(screen, pixels=pixels)


@pytest.mark.parametrize(("draw", "name"), [(a_scan, "A-scan"), (noise, "UBM 50 MHz")])
def test_an_a_scan_or_ubm_that_says_so_leaves_no_doubt(graded, visit, draw, name):
    clear, other = visit.image(visit.clear()), draw(visit.clear())
    assert graded(clear, visit.image(other, SeriesDescription=name)) == {"right": 1}
    assert graded(clear, visit.image(typed(other, name, (10, 10)))) == {"right": 1}


@pytest.mark.parametrize("name", ["A-scan", "UBM"])
def test_a_b_scan_under_a_stale_label_is_still_judged(graded, visit, name):
    images = visit.image(visit.clear()), visit.image(visit.showing(), SeriesDescription=name)
    assert graded(*images) == {"right": 4}


def sided(screen, text):
    return typed(unlabelled(screen), text, (10, 12), 16)


def test_the_side_is_read_from_the_screen_and_the_report_says_so(pipeline, visit, tmp_path):
    images = [
        visit.image(sided(visit.showing(), "LT EYE"), ImageLaterality=""),
        visit.image(sided(visit.clear(), "右眼"), ImageLaterality=""),
    ]
    (exam,) = scored_exams(pipeline, save(images, tmp_path))
    report = pipeline.report(exam)
    assert {eye.eye: eye.tier for eye in report.assessment.eyes} == {"left": 4, "right": 1}
    assert "The side was read from the screen." in report.basis(report.assessment.eyes[0])


@pytest.mark.parametrize(
    ("text", "attributes", "eye"),
    [
        ("OD / OS", {}, "unknown"),
        ("GAZE LEFT", {}, "unknown"),
        ("LE", {"PatientName": "Le^Minh"}, "unknown"),
        ("OS", {"StudyDescription": "B-scan OD"}, "unknown"),
        ("OS", {"Laterality": "R", "SeriesDescription": "OS"}, "unknown"),
        ("OS", {"SeriesDescription": "OU"}, "left"),
    ],
)
def test_doubt_and_conflict_leave_the_eye_unknown(graded, visit, text, attributes, eye):
    image = visit.image(sided(visit.showing(), text), ImageLaterality="", **attributes)
    assert graded(image) == {eye: 4}


@pytest.mark.parametrize(("seed", "columns"), [(1, 2), (2, 1), (5, 2)])
def test_each_pane_has_its_own_side(graded, seed, columns):
    visit = Visit([TUMOR], seed)
    screen = split_screen([sided(visit.clear(), "OD"), sided(visit.showing(), "OS")], columns)
    assert graded(visit.image(screen, ImageLaterality="")) == {"right": 1, "left": 4}
    assert graded(visit.image(screen)) == {"right": None, "unknown": 4}


def test_a_pane_does_not_borrow_its_neighbours_side(graded, visit):
    screen = split_screen([sided(visit.clear(), "OD"), sided(visit.showing(), "")], 2)
    assert graded(visit.image(screen, ImageLaterality="")) == {"right": None, "unknown": 4}


def test_a_caption_in_a_pdf_names_its_picture(graded, visit):
    pictures = unlabelled(visit.clear()), unlabelled(visit.showing())
    document = visit.document(pdf_of(*pictures, captions=["Right eye", "Left eye"]))
    document.ImageLaterality = ""
    assert graded(document) == {"right": 1, "left": 4}


def test_a_clip_that_moves_to_the_other_eye_has_two_views(graded):
    visit = Visit([TUMOR], side=Eye.LEFT)
    screens = [sided(visit.clear(), "OD") for _ in range(2)] + [sided(visit.showing(), "OS")]
    assert graded(visit.image(*screens, ImageLaterality="")) == {"right": 1, "left": 4}


def test_no_public_scanners_screen_gives_an_eye(pipeline, public_data):
    paths = list(public_data.glob("scanners/*.png"))
    assert len(paths) >= 13
    assert {view.eye for path in paths for view in scored_file(pipeline, path).views} == {"unknown"}


def test_an_unjudged_pane_is_previewed_as_itself(pipeline, visit, tmp_path):
    screen = split_screen([visit.clear(), visit.showing()], 2)
    (path,) = save([visit.image(screen, SyntheticData="NO")], tmp_path)
    second = scored_file(pipeline, path).views[1].scores
    png = np.frombuffer(pipeline.preview(path, second.place, None), np.uint8)
    assert (cv2.imdecode(png, cv2.IMREAD_UNCHANGED) == screen.regions[1].cut(screen.pixels)).all()
