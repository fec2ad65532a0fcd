import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sonoeye_runtime.box import Box
from sonoeye_runtime.pictures.heatmaps import influence, overlay
from sonoeye_runtime.preprocessing import model_input
from sonoeye_runtime.scores import COLUMN, ScoredFrame
from tests.support.scans import DETACHMENT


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
