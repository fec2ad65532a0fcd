import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoeye_runtime.categories import CATEGORIES, FINDINGS, AgeGroup, Eye
from sonoeye_runtime.left_out import Reason
from tests.support.scans import DETACHMENT, OIL, TUMOR
from tests.support.verdicts import assessed, manifest, scan, unusable

MILD, ASTEROID = "mild_vitreous_opacity", "asteroid_hyalosis"
HARMLESS = (Reason.BLANK, Reason.AIR, Reason.OTHER_OBJECT, Reason.OTHER_SCAN)
DOUBTFUL = [reason for reason in Reason if reason not in HARMLESS]


def first_eye(*images, **options):
    eye = assessed(*images, **options).eyes[0]
    return eye.status, eye.tier


def test_an_eye_with_no_usable_image_is_not_assessed():
    assert first_eye(unusable("right", Reason.BLANK)) == ("not_assessed", None)


def test_an_abnormal_screen_with_no_finding_is_inconclusive_and_names_a_possibility():
    (eye,) = assessed(scan("right", abnormal=True)).eyes
    assert (eye.status, eye.tier, eye.findings) == ("inconclusive", None, ())
    assert eye.possible


@pytest.mark.parametrize("finding", [DETACHMENT, TUMOR])
def test_a_normal_screen_with_a_serious_finding_is_inconclusive(finding):
    (eye,) = assessed(scan("right", finding, abnormal=False)).eyes
    assert (eye.status, eye.tier, eye.findings) == ("inconclusive", None, ())
    assert [possible.id for possible in eye.possible] == [finding]


def test_a_normal_screen_with_a_tier_2_finding_is_tier_2():
    assert first_eye(scan("right", MILD, abnormal=False)) == ("assessed", 2)


def test_silicone_oil_with_a_retinal_detachment_is_tier_3():
    (eye,) = assessed(scan("right", DETACHMENT), scan("right", OIL)).eyes
    assert ([finding.id for finding in eye.findings], eye.tier) == ([OIL, DETACHMENT], 3)


@pytest.mark.parametrize("reason", DOUBTFUL)
def test_a_scan_that_was_not_seen_withholds_tier_1_but_no_other(reason):
    assert first_eye(scan(), unusable("right", reason)) == ("inconclusive", None)
    assert first_eye(scan("right", MILD), unusable("right", reason)) == ("assessed", 2)


@pytest.mark.parametrize("reason", HARMLESS)
def test_what_was_never_a_b_scan_withholds_nothing(reason):
    assert assessed(scan(), unusable("right", reason)).tier == 1


@pytest.mark.parametrize(
    "unknown",
    [scan("unknown", MILD), scan("unknown", abnormal=True), unusable("unknown", Reason.UNREADABLE)],
)
def test_an_unknown_group_that_is_not_clear_may_be_either_eye(unknown):
    right, left, _ = assessed(scan("right"), scan("left"), unknown).eyes
    assert (right.status, left.status) == ("inconclusive", "inconclusive")


def test_a_clear_unknown_group_and_the_scanners_own_report_withhold_nothing():
    assert assessed(scan(), scan("unknown")).tier == 1
    assert assessed(scan(), unusable("unknown", Reason.OTHER_OBJECT)).tier == 1


def test_nine_validation_eyes_rule_nothing_out():
    few = manifest(retinal_tear=9)
    assert first_eye(scan(), bundle=few) == ("limited", None)
    assert first_eye(scan("right", "retinal_tear"), bundle=few) == ("assessed", 3)
    assert assessed(scan(), scan("left"), bundle=few).status == "limited"


def test_a_clear_eye_is_tier_1_even_with_asteroid_hyalosis():
    assert first_eye(scan()) == first_eye(scan("right", ASTEROID)) == ("assessed", 1)


@pytest.mark.parametrize(
    ("images", "status", "tier"),
    [
        ([scan("right"), scan("left", TUMOR)], "assessed", 4),
        ([scan("right", MILD), scan("left", abnormal=True)], "assessed", 2),
        ([scan("right"), scan("left", abnormal=True)], "inconclusive", None),
        ([scan("right"), unusable("left", Reason.BLANK)], "inconclusive", None),
        ([unusable("right", Reason.AIR), unusable("left", Reason.BLANK)], "not_assessed", None),
        ([], "not_assessed", None),
    ],
)
def test_the_exam_takes_its_worst_eye_but_tier_1_only_from_all(images, status, tier):
    assert (assessed(*images).status, assessed(*images).tier) == (status, tier)


def test_age_moves_the_threshold():
    strict = manifest({AgeGroup.CHILD: dict.fromkeys(FINDINGS, 4.0)})
    assert first_eye(scan("right", MILD), bundle=strict, age=AgeGroup.OLD) == ("assessed", 2)
    assert first_eye(scan("right", MILD), bundle=strict, age=AgeGroup.CHILD)[1] is None


def test_a_benign_subtype_leaves_the_tier_at_4():
    (eye,) = assessed(scan("right", TUMOR)).eyes
    assert (eye.subtype.id, eye.tier) == ("choroidal_nevus", 4)


any_image = st.tuples(
    st.sampled_from(Eye),
    st.lists(st.sampled_from(FINDINGS), max_size=2),
    st.booleans(),
    st.none() | st.sampled_from(DOUBTFUL),
)


@given(st.lists(any_image, min_size=1, max_size=4))
def test_tier_1_is_never_given_beside_a_finding_or_a_doubt(drawn):
    images = [scan(eye, *names, abnormal=odd, left_out=why) for eye, names, odd, why in drawn]
    for eye in (eye for eye in assessed(*images).eyes if eye.tier == 1):
        for side, names, _, why in drawn:
            if side in (eye.eye, Eye.UNKNOWN):
                assert why is None
                assert all(CATEGORIES[name].tier == 1 for name in names)


def test_a_blank_view_that_names_no_eye_is_no_third_eye():
    assert assessed(scan("right"), unusable("unknown", Reason.BLANK)).tier == 1
    assert assessed(scan("right"), unusable("unknown", Reason.UNFAMILIAR)).tier is None
