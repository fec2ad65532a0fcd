import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_node.reading import read_frames
from sonoeye_runtime.box import Box
from sonoeye_runtime.pictures.heatmaps import influence, overlay
from sonoeye_runtime.preprocessing import find_scan, model_input
from sonoeye_runtime.quality import fault_of
from sonoeye_runtime.scores import COLUMN, ScoredFrame
from sonoeye_training.simulator.exams import examine, patient_of
from tests.support.scans import DETACHMENT, exam


def frame_of(crop, class_map):
    return ScoredFrame(1, crop, np.zeros(19), np.zeros(6), np.stack([class_map] * 18))


@given(st.integers(120, 700), st.integers(120, 700), st.floats(0.1, 0.9), st.floats(0.1, 0.9))
def test_a_map_lands_where_the_model_saw_the_spot(width, height, across, down):
    crop, screen = Box(40, 70, 40 + width, 70 + height), np.zeros((800, 800), np.uint8)
    spot = round(across * width), round(down * height)
    cv2.circle(screen, (crop.left + spot[0], crop.top + spot[1]), 9, 255, cv2.FILLED)
    seen = cv2.resize(model_input(screen, crop, 192), (24, 24), interpolation=cv2.INTER_AREA)
    *_, peak = cv2.minMaxLoc(influence(frame_of(crop, seen), DETACHMENT))
    assert np.hypot(*np.subtract(peak, spot)) <= max(width, height) / 24 + 5


def test_an_overlay_keeps_the_anatomy_and_touches_nothing_outside_the_crop():
    screen = np.random.default_rng(0).integers(0, 256, (100, 100), np.uint8)
    painted = overlay(screen, frame_of(crop := Box(20, 20, 80, 80), np.ones((4, 4))), DETACHMENT)
    assert (painted[:20] == screen[:20, :, None]).all()
    assert np.polyfit(crop.cut(screen).ravel(), crop.cut(painted)[..., 1].ravel(), 1)[0] > 0.5


def test_a_tier_1_finding_is_not_painted_red():
    frame = frame_of(Box(0, 0, 8, 8), np.ones((4, 4)))
    red, _, blue = overlay(np.zeros((8, 8), np.uint8), frame, "asteroid_hyalosis")[4, 4]
    assert blue > red
    assert COLUMN["normal"] == len(frame.class_maps)


def test_the_crop_from_pixels_agrees_with_the_scanners_region():
    for number in range(1, 12):
        scan = next(examine(patient_of(3, number))).dataset
        for region in scan.get("SequenceOfUltrasoundRegions", []):
            box = find_scan(scan.pixel_array)
            assert box.top == pytest.approx(region.RegionLocationMinY0, abs=25)
            assert box.right == pytest.approx(region.RegionLocationMaxX1, abs=25)
            assert box.top > 34  # below the banner, which names the patient


def faults(path):
    return {fault_of(frame.pixels, frame.crop) for frame in read_frames(path).frames}


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        *(
            (name, "doppler")
            for name in ("rgb_ge_logiq700", "palette8_rle_cine", "ybr422_jpeg_atl")
        ),
        *((name, "doppler") for name in ("rgb_implicit_cine_acuson", "ybrfull_j2k_ge_vivid")),
        *((name, "probe_in_air") for name in ("palette8_philips_cx50", "mono2_philips_epiq5g")),
        ("palette8_rle_philips_cx50", "blank"),
        ("ybr422_jpeg_cine_sonosite", None),
    ],
)
def test_real_doppler_air_and_blank_frames_are_told_apart(public_data, name, fault):
    assert faults(public_data / f"scanners/{name}.dcm") == {fault}


def test_real_eye_scans_with_a_trace_and_marks_pass(public_data):
    paths = [*public_data.glob("ocular/oculo-examples/*"), public_data / "ocular/erdes-example.mp4"]
    assert [faults(path) for path in paths] == [{None}] * 6


def test_callipers_an_arrow_and_a_tint_are_not_doppler_but_a_patch_of_flow_is():
    pixels = exam(seed=2)[0].pixel_array
    pixels = pixels.copy() if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    crop = find_scan(pixels)
    assert fault_of((pixels.mean(2, keepdims=True) * [1, 0.6, 0.2]).astype(np.uint8), crop) is None
    cv2.line(pixels, (250, 150), (330, 260), (255, 255, 0), 2)
    assert fault_of(pixels, crop) is None
    cv2.arrowedLine(pixels, (300, 300), (370, 320), (255, 255, 0), 14)
    assert fault_of(pixels, crop) is None
    pixels[220:250, 300:350] = np.linspace((130, 0, 0), (255, 120, 0), 50)
    assert fault_of(pixels, crop) == "doppler"
