"""The reports here are model-written, and no clinician has reviewed them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.reports import RIGHT, UNLABELLED, score
from sonoeye_runtime.categories import CATEGORIES, FINDINGS, Eye, by_rank
from sonoeye_runtime.clinic_reports import rules
from sonoeye_runtime.clinic_reports.reading import MAX_CHARACTERS, read_report
from sonoeye_training.simulator.reports import write_report

RD, TEAR, PVD = "retinal_detachment", "retinal_tear", "posterior_vitreous_detachment"
MILD, MARKED = "mild_vitreous_opacity", "marked_vitreous_opacity"
CD, TUMOR, OIL, NORMAL = "choroidal_detachment", "intraocular_tumor", "silicone_oil", "normal"


def labels(report):
    return {eye: list(findings) for eye, findings in read_report(report).labels.items()}


def findings(report):
    (eye,) = read_report(report).eyes.values()
    return list(eye.findings)


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("视网膜脱离未见，玻璃体后脱离", [PVD]),
        ("未见视网膜脱离、裂孔及占位，可见玻璃体后脱离", [PVD]),
        ("No tear, mass or retinal detachment. PVD.", [PVD]),
        ("Tear, mass or retinal detachment not seen. PVD", [PVD]),
        ("No tear, dense vitreous hemorrhage", [MARKED]),
        ("PVD without a tear", [PVD]),
        ("No mass but a retinal tear", [TEAR]),
        ("Retinal detachment: no; Retinal tear: yes", [TEAR]),
        ("Retinal detachment: -\nPVD: +", [PVD]),
        ("Retinal detachment: 0; PVD: 1", [PVD]),
        ("Retinal detachment\nNot seen\nPVD\nPresent", [PVD]),
        ("RD -ve, VH +ve", [MARKED]),
        ("No evidence of\nretinal tear or mass.\nPVD.", [PVD]),
        ("Retinal detachment with no aftermovement", [RD]),
        ("Retinal detachment not resolved. Orbit unremarkable.", [RD]),
        ("Foreign body has not yet been removed", ["intraocular_foreign_body"]),
        ("Non-clearing vitreous haemorrhage. No retinal detachment or mass.", [MARKED]),
        ("No improvement of the retinal detachment", [RD]),
        ("左眼不完全玻璃体后脱离，余未见明显异常", [PVD]),
        ("玻璃体积血未吸收，眼眶未见异常", [MARKED]),
        ("非孔源性视网膜脱离", [RD]),
    ],
)
def test_a_denial_reaches_its_own_findings_and_no_others(report, expected):
    assert findings(report) == expected


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("PVD. Retinal detachment precautions were discussed", [PVD]),
        ("Asteroid hyalosis, simulating vitreous hemorrhage", ["asteroid_hyalosis"]),
        ("Thick posterior hyaloid, detached, rather than RD", [PVD]),
        ("Retinal detachment is unlikely. PVD", [PVD]),
        ("Referred for retinal detachment. PVD", [PVD]),
        ("Indication: melanoma, tear.\nFindings: PVD.\nPlan: laser for any tear.", [PVD]),
        ("临床诊断：视网膜脱离。超声提示：玻璃体后脱离。建议复查排除裂孔", [PVD]),
        ("History of retinal detachment. Recurrent retinal detachment inferiorly.", [RD]),
        ("Retinal detachment, resolved. PVD", [PVD]),
        ("Vitreous hemorrhage partially resolved", [MARKED]),
        ("视网膜脱离术后，硅油眼", [OIL]),
        ("视网膜脱离术后复发", [RD]),
        ("S/p vitrectomy and silicone oil for RD. Retina attached.", [OIL]),
        ("S/p silicone oil removal. Few vitreous opacities.", [MILD]),
        ("Orbital mass. PVD.", [PVD]),
    ],
)
def test_only_what_is_seen_today_is_a_finding(report, expected):
    assert findings(report) == expected


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("Retinal and choroidal detachment", [RD, CD]),
        ("Detachment of the retina and choroid", [RD, CD]),
        ("Retinal tear and detachment", [RD, TEAR]),
        ("Choroidal melanoma with a shallow detachment", [TUMOR, RD]),
        ("視網膜及脈絡膜剝離", [RD, CD]),
        ("Hemorrhagic CD", ["suprachoroidal_hemorrhage"]),
        ("Dense VH. PVD.", [MARKED, PVD]),
        ("Mild VH", [MILD]),
        ("VITREOUS OPACITIES and Retinal-Tears", [TEAR, MILD]),
        ("Retinal detachement, vitreous hemmorhage", [RD, MARKED]),
        ("玻璃体内见大量点状回声。提示：玻璃体混浊", [MARKED]),
        ("玻璃体混浊（重度）", [MARKED]),
        ("Probable retinal tear", [TEAR]),
    ],
)
def test_a_finding_is_known_by_its_many_names(report, expected):
    assert findings(report) == expected


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("Right eye: total retinal detachment", {"right": [RD]}),
        ("右眼视网膜脱离，左眼未见异常", {"right": [RD], "left": [NORMAL]}),
        ("RD in the left eye and PVD in the right", {"right": [PVD], "left": [RD]}),
        ("VH and tear OD, PVD OS", {"right": [TEAR, MARKED], "left": [PVD]}),
        ("Bilateral PVD with a tear in the left eye", {"right": [PVD], "left": [TEAR, PVD]}),
        ("RE: RD LE: WNL", {"right": [RD], "left": [NORMAL]}),
        ("Left phthisis, smaller than the right eye", {"left": ["phthisis_bulbi"]}),
        ("Left eye: PVD. The fellow eye is normal.", {"right": [NORMAL], "left": [PVD]}),
        ("Indication: trauma OS.\nImpression: RD.", {"left": [RD]}),
        ("OD\nImpression: PVD\nFindings (OS): RD", {"right": [PVD], "left": [RD]}),
        ("Right eye: retinal detachment. Left eye: no tear", {"right": [RD]}),
        ("PVD in both eyes. Small tear.", {}),
        ("Total retinal detachment", {"unknown": [RD]}),
    ],
)
def test_each_eye_gets_its_own_findings(report, expected):
    assert labels(report) == expected


@pytest.mark.parametrize("ending", ["", ". Orbit unremarkable", ". Normal study", "。未见明显异常"])
@pytest.mark.parametrize(
    "report",
    [
        "Thick membrane attached at the disc. Otherwise unremarkable",
        "Dome-shaped elevation with low internal reflectivity",
        "The retina is not attached",
        "Retina attached: no",
        "Lens in the vitreous",
        "Lens not seen",
        "Vitreous is not clear",
        "Not a normal study",
        "Axial length 31.2 mm",
        "T-sign with fluid in Tenon's space",
        "History of retinal detachment",
        "Retinal detachment repaired",
        "Desprendimiento de retina",
        "Отслойка сетчатки",
        "玻璃体内探及强带状回声，眼眶未见异常",
        "球壁见半球形实性隆起，余未见明显异常",
        "玻璃体内见少量点状回声",
        "球壁欠光滑",
        "视网膜未在位",
        "视网膜脱离术后",
        "眼内结构显示不清",
    ],
)
def test_an_eye_that_may_be_abnormal_is_never_normal(report, ending):
    assert findings(report + ending) != [NORMAL]


@pytest.mark.parametrize("ending", ["", ". PVD", ". Normal study"])
@pytest.mark.parametrize(
    "report",
    [
        "Retinal detachment cannot be excluded",
        "不除外视网膜脱离",
        "VH, ?tear",
        "Retinal detachment versus thick membrane",
        "History of trauma with total retinal detachment. Orbit unremarkable",
        "No retinal detachment progression",
        "Retinal detachment? No",
        "No tear and retinal detachment",
        "No tear - retinal detachment",
        "Retinal detachment. No retinal detachment",
        "No evidence of:\n1. Retinal detachment\n2. Mass",
        "未见占位，视网膜脱离及玻璃体积血",
        "未见视网膜脱离好转",
        "Dense XYZ",
        "Retinal tear refuted",
    ],
)
def test_a_report_in_doubt_gives_no_label(report, ending):
    assert labels(report + ending) == {}


@pytest.mark.parametrize(
    "report",
    ["Orbit unremarkable.", "Optic nerve:\nwithin normal limits", "眼眶未见异常", "No RD.", ""],
)
def test_a_normal_part_is_not_a_normal_eye(report):
    assert labels(report) == {}


@pytest.mark.parametrize(
    "report",
    [
        "The vitreous is clear. The retina is attached. No mass or detachment.",
        "Vitreous: no opacities. Optic nerve unremarkable.\nImpression: normal B-scan OD.",
        "No evidence of retinal tear, mass, or foreign body. No abnormality detected.",
        "1. Lens in place, globe contour smooth. 2. Unremarkable ocular ultrasound.",
        "右眼球形态正常，玻璃体腔内未见异常回声，球后组织未见异常。超声提示：右眼未见异常声像",
    ],
)
def test_a_plainly_normal_report_is_normal(report):
    assert findings(report) == [NORMAL]


def test_amounts_echoes_and_places_are_standardised_for_each_eye():
    chinese = read_report(
        "右眼中后部见少～中量回声及纤细带状回声，后运动（＋）。玻璃体后脱离。左眼全段大量点状回声"
    )
    english = read_report(
        "OD PVD: thin membrane in the mid to posterior vitreous, "
        "small-moderate amount, after-movement"
    )
    assert chinese.eyes[Eye.RIGHT] == english.eyes[Eye.RIGHT]
    text = chinese.eyes[Eye.RIGHT].text("zh")
    assert text == "玻璃体后脱离，少-中量，细带状回声，后运动阳性，中后段"


@given(
    st.dictionaries(
        st.sampled_from([Eye.RIGHT, Eye.LEFT]),
        st.sets(st.sampled_from([f for f in FINDINGS if f != MILD]), max_size=3).map(by_rank),
        min_size=1,
    ),
    st.sampled_from(["zh", "en"]),
    st.integers(0),
)
def test_simulated_reports_give_each_eyes_findings_back(eyes, language, seed):
    report = write_report(eyes, language, np.random.default_rng(seed))
    assert labels(report) == {eye: names or [NORMAL] for eye, names in eyes.items()}


WORDS = (
    "no not RD tear and or with , . : ? ( \n OD OS both fellow normal retina s/p 未见 右 脱离 提示"
)


@given(st.lists(st.sampled_from(WORDS.split(" ")) | st.text(max_size=3), max_size=14).map(" ".join))
def test_any_text_gives_labels_or_a_reason(text):
    eyes = read_report(text).eyes.values()
    assert eyes
    assert all(bool(eye.findings) != bool(eye.unclear) for eye in eyes)


def test_a_report_past_the_limit_is_left_unread():
    assert "characters" in read_report("PVD. " * MAX_CHARACTERS).eyes[Eye.UNKNOWN].unclear


def test_the_rules_name_only_findings_parts_and_signs_that_exist():
    meanings = {*CATEGORIES, *rules.SIGNS, rules.INCIDENTAL}
    for condition in rules.CONDITIONS.values():
        assert {condition.alone, *condition.of.values()} <= meanings
        assert condition.of.keys() <= rules.MEDICINE["parts"].keys()
    for sign in rules.SIGNS.values():
        named = {*(sign.explained_by or ()), *sign.unless, sign.means, sign.suggests}
        assert named <= {*FINDINGS, rules.GRADED, ""}
    assert rules.MEDICINE["findings"].keys() <= set(FINDINGS)
    for name in CATEGORIES:
        assert [findings(rules.standard_name(name, each)) for each in ("zh", "en")] == [[name]] * 2


def test_reports_that_the_rules_were_mended_on_stay_right(public_data):
    own = score(Path(__file__).with_name("reports.csv"))
    assert own.keys() <= {RIGHT, UNLABELLED}
    assert own[RIGHT] >= 0.97 * own.total()
    assert score(public_data / "reports.csv").keys() == {RIGHT}
