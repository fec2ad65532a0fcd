import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoeye_runtime.categories import FINDINGS, by_rank
from sonoeye_training.simulator.reports import write_report
from sonoeye_training.tokenizer import standardise

RD, TEAR, PVD = "retinal_detachment", "retinal_tear", "posterior_vitreous_detachment"
MILD, MARKED = "mild_vitreous_opacity", "marked_vitreous_opacity"


@pytest.mark.parametrize(
    ("report", "findings"),
    [
        ("No retinal detachment.", []),
        ("未见视网膜脱离", []),
        ("视网膜脱离未见，玻璃体后脱离", [PVD]),
        ("未见视网膜脱离、裂孔及占位，可见玻璃体后脱离", [PVD]),
        ("No tear, mass or retinal detachment. PVD.", [PVD]),
        ("No tear, dense vitreous hemorrhage", [MARKED]),
        ("PVD without a tear", [PVD]),
        ("No mass but a retinal tear", [TEAR]),
        ("Retinal detachment: no; Retinal tear: yes", [TEAR]),
        ("Tear or retinal detachment is not seen", []),
        ("Retinal detachment with no aftermovement", [RD]),
        ("Retinal detachment cannot be excluded", [RD]),
        ("不除外视网膜脱离", [RD]),
        ("视网膜脱离术后，硅油眼", ["silicone_oil"]),
        ("玻璃体混浊；玻璃体后脱离；视网膜脱离", [RD, MILD, PVD]),
        ("VITREOUS OPACITIES and Retinal-Tears", [TEAR, MILD]),
        ("玻璃体内见大量点状回声。提示：玻璃体混浊", [MARKED]),
        ("Third scan, massive improvement", []),
        ("双眼未见明显异常", ["normal"]),
    ],
)
def test_only_what_a_report_affirms_is_a_finding(report, findings):
    assert list(standardise(report).findings) == findings


def test_amounts_echoes_and_places_are_standardised():
    chinese = standardise("中后部见少～中量回声及纤细带状回声，后运动（＋）。玻璃体后脱离")
    english = standardise(
        "PVD: thin membrane in the mid to posterior vitreous, small-moderate amount, after-movement"
    )
    assert chinese == english
    assert chinese.text("zh") == "玻璃体后脱离，少-中量，细带状回声，后运动阳性，中后段"


@given(
    st.sets(st.sampled_from([f for f in FINDINGS if f != MILD]), max_size=3),
    st.sampled_from(["zh", "en"]),
    st.integers(0),
)
def test_simulated_reports_give_their_findings_back(findings, language, seed):
    report = write_report(by_rank(findings), language, np.random.default_rng(seed))
    assert list(standardise(report).findings) == (by_rank(findings) or ["normal"])
