import dataclasses
from string import Formatter

import pytest

from sonoeye_runtime.categories import CATEGORIES, TUMOR_SUBTYPES, AgeGroup
from sonoeye_runtime.errors import WrongCallError
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.wording import load_wording
from tests.support.scans import DETACHMENT, OIL, TUMOR
from tests.support.verdicts import manifest, reported, scan, unusable


def test_the_impression_leads_with_the_urgent_eye():
    assert reported(scan("right"), scan("left", DETACHMENT)).impression == [
        "Eye-RADS 3, high-vision risk: prompt evaluation, same-day review.",
        "Left eye (OS): Eye-RADS 3, high-vision risk. Retinal detachment (95%).",
        "Right eye (OD): Eye-RADS 1, normal. No abnormality seen.",
    ]


def test_a_possible_tumor_comes_before_a_certain_tier_2():
    report = reported(scan("right", OIL), scan("left", TUMOR, abnormal=False))
    assert report.impression[0].startswith(
        "Left eye (OS) needs review, possible: Intraocular tumor"
    )
    assert (report.assessment.tier, report.tone) == (2, None)


def test_a_same_day_finding_is_not_hidden_by_a_tumor_in_the_other_eye():
    headline = reported(scan("right", TUMOR), scan("left", DETACHMENT)).headline
    assert headline.endswith("ocular oncology, same-day review")


def test_an_eye_that_was_not_examined_is_said_to_be_so():
    assert reported(scan("left")).impression[-1] == "Right eye (OD): not examined."
    assert "Right eye (OD): no image names this eye." in reported(scan("unknown")).impression


def test_a_limited_report_names_what_it_did_and_did_not_rule_out():
    report = reported(scan(), bundle=manifest(retinal_tear=0, silicone_oil=3))
    assert "None of these 16 findings seen" in report.impression[1]
    assert report.footer["not_looked_for"] == "Silicone oil, Retinal tear"


def test_an_inconclusive_eye_has_its_reason_and_asks_for_review():
    report = reported(scan(), unusable("right", Reason.UNREADABLE), age=AgeGroup.UNKNOWN)
    assert "could not be assessed (unreadable)" in report.impression[1]
    assert report.recommendation == ["Right eye (OD): Review the images."]
    assert report.footer["age_group"].startswith("unknown")


def test_a_tier_given_beside_an_unseen_image_says_so():
    report = reported(scan("right", OIL), unusable("right", Reason.UNFAMILIAR))
    assert "Silicone oil (95%). An image that may show a finding could not" in report.impression[1]


def test_a_combination_adds_its_advice():
    assert "may be a recurrence" in reported(scan("right", OIL, DETACHMENT)).recommendation[0]


def _shape(value):
    if isinstance(value, dict):
        return {key: _shape(inner) for key, inner in value.items()}
    return {field for _, field, *_ in Formatter().parse(value) if field}


def test_both_languages_say_everything():
    english, chinese = (dataclasses.asdict(load_wording(language)) for language in ("en", "zh"))
    assert _shape(english) == _shape(chinese)
    assert english["findings"].keys() == {*CATEGORIES, *TUMOR_SUBTYPES}
    assert english["left_out"].keys() == set(Reason)
    assert "视网膜脱离 (95%)" in reported(scan("right", DETACHMENT), language="zh").impression[1]


def test_a_site_replaces_only_what_it_names(tmp_path):
    (file := tmp_path / "site.toml").write_text(
        '[findings.retinal_tear]\nname = "Break"\n'
        '[combinations]\n"retinal_tear+silicone_oil" = "Call the surgeon."'
    )
    words = load_wording("en", file)
    assert (words.name("retinal_tear"), words.name(OIL)) == ("Break", "Silicone oil")
    assert words.combinations["retinal_tear+silicone_oil"] == "Call the surgeon."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[findings.retinal_taer]\nname = "x"', "is it retinal_tear?"),
        ('[phrases]\ntier = "Grade {grade}"', "same placeholders"),
        ('[phrases]\nsimulated = ""', "must be text"),
        ("[phrases", "site.toml"),
    ],
)
def test_wrong_site_wording_is_refused_with_its_cause(tmp_path, text, cause):
    (file := tmp_path / "site.toml").write_text(text)
    with pytest.raises(WrongCallError, match=cause):
        load_wording("en", file)


@pytest.mark.parametrize(
    ("reason", "advice"),
    [
        (Reason.BLANK, "Scan again."),
        (Reason.UNFAMILIAR, "Review the images."),
        (Reason.UNREADABLE, "Review the images, have them sent again."),
        (Reason.NOT_ACCEPTED, "Review the images, have the scanner send them in another format."),
    ],
)
def test_an_unassessed_eye_gets_advice_that_can_help(reason, advice):
    report = reported(unusable("right", reason))
    assert report.advice(report.assessment.eyes[0]) == [advice]
