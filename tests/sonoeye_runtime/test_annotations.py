import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoeye_runtime.annotations import mentions, scan_kind


def eyes(text, **context):
    return {mention.eye for mention in mentions(text, **context)}


@pytest.mark.parametrize(
    "text",
    [
        *(
            "OD",
            "o.d.",
            "RE",
            "R.E.",
            "RT EYE",
            "R eye",
            "Eye: R",
            "RIGHTEYE",
            "0D AXIAL",
            "右眼B超",
        ),
        *("Œil droit", "ojo der.", "Augen-US RA", "Правый глаз", "B-scan right", "post op OD"),
        *("Mass OD, thicker than OS", "right eye left gaze", "右眼肿物，较左眼厚", "DOE JANE OD"),
    ],
)
def test_the_right_eye_as_people_write_it(text):
    assert eyes(text) == {"right"}


@pytest.mark.parametrize(
    "text",
    [
        *("OS", "LE", "OG", "OI", "OE", "LT", "US B-SCAN LT", "Olho esquerdo", "左眼", "좌안"),
        *("OS MASS", "tumor OS", "OS: retinal detachment", "Left eye, mass to the right of disc"),
    ],
)
def test_the_left_eye_as_people_write_it(text):
    assert eyes(text) == {"left"}


@pytest.mark.parametrize(
    "text",
    [
        *("mass left of disc", "Temporal mass, left", "Left lateral rectus", "gaze: left"),
        *("eye looking left", "向左注视", "RT KIDNEY", "R", "L9", "mass nasal to OD"),
        *("thicker than OS", "cf. OS", "like the left eye", "OS normal last year", "较左眼厚"),
        *("os dois", "OS DOIS OLHOS", "os olhos", "le patient bouge", "LA MACULA", "od 3 dni"),
        *("RE-SCAN", "RE: mass", "Reye syndrome", "3.0D", "0:0S", "OSCAR", "Op: OS"),
        *("LE VAN MINH", "MINH LE", "LE, MINH", "J. Smith, OD"),
    ],
)
def test_directions_comparisons_other_languages_and_names_are_no_eye(text):
    assert eyes(text) == set()


def test_a_patients_name_and_the_gaze_beside_a_word_are_no_eye():
    assert eyes("LE", names=["le", "minh"]) == eyes("LEFT", in_motion=True) == set()


@given(st.text())
def test_any_text_can_be_read(text):
    assert eyes(text) <= {"right", "left", "unknown"}


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["A-Scan OD"], "a_scan"),
        (["A超"], "a_scan"),
        (["UBM", "50MHz"], "ubm"),
        (["UBM", "10 MHz"], None),
        (["A/B scan"], "b_scan"),
        (["UBM", "B-scan"], "b_scan"),
        (["Axial"], None),
    ],
)
def test_any_word_of_a_b_scan_outranks_the_other_kinds(texts, kind):
    assert scan_kind(texts) == kind
