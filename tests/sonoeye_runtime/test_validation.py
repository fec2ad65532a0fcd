import pytest

from sonoeye_runtime.assessment import Doubt, EyeAssessment, Finding
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.categories import TUMOR, AgeGroup, Eye
from sonoeye_runtime.figures.validation import CANDIDATE, SERVING, Case, validate

CLEAR = EyeAssessment(Eye.RIGHT, None, 1, 0.0)
FOUND = EyeAssessment(Eye.RIGHT, None, 1, 1.0, True, (Finding(TUMOR, 0.9),))
UNSURE = EyeAssessment(Eye.RIGHT, Doubt.NOTHING_NAMED, 1, 1.0, True)


def validated(*groups):
    """Each group is a count of patients, their label, and what the two models say of them."""
    rows = [row for count, *row in groups for _ in range(count)]
    cases = [
        Case(
            *(f"e{n}", f"p{n}", Eye.RIGHT, AgeGroup.OLD, "AB"[label == TUMOR], "2026-03"),
            *((label,), "report", {SERVING: serving, CANDIDATE: candidate}),
        )
        for n, (label, serving, candidate) in enumerate(rows)
    ]
    return validate(cases, dict.fromkeys((SERVING, CANDIDATE), open_bundle().manifest))


AGREED = (40, TUMOR, FOUND, FOUND), (40, "normal", CLEAR, CLEAR)


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ([*AGREED, (15, "normal", UNSURE, CLEAR)], "better"),
        ([*AGREED, (15, "normal", CLEAR, FOUND)], "worse"),
        ([*AGREED, (1, "normal", FOUND, CLEAR)], "not yet known"),
        ([*AGREED, (40, "normal", FOUND, CLEAR), (8, TUMOR, FOUND, CLEAR)], "worse"),
        ([*AGREED, (40, "normal", FOUND, CLEAR), (2, TUMOR, FOUND, CLEAR)], "not yet known"),
        ([(20, TUMOR, CLEAR, FOUND)], "not yet known"),
        ([(60, "normal", FOUND, CLEAR)], "not yet known"),
        ([], "not yet known"),
    ],
)
def test_a_candidate_is_better_only_beyond_chance_and_if_it_misses_no_more(groups, verdict):
    assert validated(*groups)["comparison"]["verdict"] == verdict


def test_eyes_without_a_tier_are_counted_apart_and_the_most_underrated_come_first():
    figures = validated(*AGREED, (1, "normal", FOUND, UNSURE), (1, TUMOR, CLEAR, UNSURE))
    serving, candidate = (figures["models"][role] for role in (SERVING, CANDIDATE))
    assert candidate["per_eye"]["kappa"] == {"value": 1, "low": 1, "high": 1, "n": 80}
    assert candidate["per_eye"]["without_a_tier"]["value"] == round(2 / 82, 4)
    assert serving["by_scanner"]["B"]["serious_called_normal"]["value"] == round(1 / 41, 4)
    assert [case["exam"] for case in figures["discordant"]] == ["e81", "e80"]
