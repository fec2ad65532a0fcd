import pytest

from sonoeye_runtime.bundle import Validation, open_bundle
from sonoeye_runtime.categories import FINDINGS, TUMOR
from sonoeye_runtime.verdict import Fitness, verdict

FLOATERS = "mild_vitreous_opacity"


def manifest(positive_eyes=(), **changes):
    eyes = dict.fromkeys(FINDINGS, 20) | dict(positive_eyes)
    counts = {"eyes": 500, "abnormal_eyes": 300, "normal_cleared": 190, "found": eyes}
    validation = Validation(**counts | changes, positive_eyes=eyes)
    cleared = dict.fromkeys(FINDINGS, 0) | validation.called_clear
    validation = validation.model_copy(update={"called_clear": cleared})
    return open_bundle().manifest.model_copy(update={"validation": validation})


@pytest.mark.parametrize(
    ("finding", "eyes", "called_clear", "needed"),
    [
        *[(TUMOR, 10, 0, None), (TUMOR, 9, 0, 1), (TUMOR, 50, 1, None), (TUMOR, 49, 1, 1)],
        *[(FLOATERS, 10, 1, None), (FLOATERS, 15, 2, 5)],
    ],
)
def test_a_finding_is_ruled_out_only_if_enough_eyes_had_it_and_few_were_called_clear(
    finding, eyes, called_clear, needed
):
    bundle = manifest({finding: eyes}, called_clear={finding: called_clear})
    assert bundle.cannot_rule_out == ([finding] if needed else [])
    assert verdict(bundle).eyes_needed.get(finding) == needed
    assert verdict(bundle).fitness is (Fitness.LIMITED if needed else Fitness.FIT)


def test_fine_tuning_needs_more_eyes_since_it_holds_out_only_some():
    assert verdict(manifest({TUMOR: 7}, share_held_out=0.2)).eyes_needed == {TUMOR: 15}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"normal_cleared": 2}, "it cleared only 2 of 200 normal eyes"),
        ({"normal_cleared": None, "specificity": 0.01}, "it cleared only 2 of 200 normal eyes"),
        ({"eyes": 305, "normal_cleared": 5}, "only 5 normal and 300 abnormal eyes"),
        ({"found": {TUMOR: 20}}, "it named only 20 of 360 findings"),
        ({"called_clear": {TUMOR: 15}}, "it called 15 of 240 serious findings clear"),
        ({"positive_eyes": dict.fromkeys(FINDINGS, 3)}, "it can rule out no finding"),
    ],
)
def test_a_bundle_that_would_not_help_is_not_fit_to_serve(changes, cause):
    said = str(verdict(manifest(**changes)))
    assert (said.startswith("Not fit to serve: "), cause in said) == (True, True)
