"""How frames learn from the labels of their eyes, and what may not go wrong after that."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.categories import FINDINGS, NORMAL, TUMOR, AgeGroup, Eye
from sonoeye_training.datasets.samples import DataSet, Sample
from sonoeye_training.datasets.splits import cross_folds, training_eyes
from sonoeye_training.detector.bags import Bag, Sampler, make_bags
from sonoeye_training.detector.losses import Targets, detector_losses
from sonoeye_training.detector.model import Detector, frame_logits
from sonoeye_training.encoder.augment import augmented
from sonoeye_training.encoder.image import Encoded, level_gain
from sonoeye_training.heads.attnmil import AttnMIL
from sonoeye_training.heads.calibration import HeldOutEye, fit_fusion, fit_pooler
from sonoeye_training.heads.head import Fusion, Head, as_probabilities
from sonoeye_training.heads.validation import Trial, beats_guessing, screening_limit, validated

TEAR, CLEAR = "retinal_tear", (NORMAL,)
torch.set_num_threads(1)


def test_frames_learn_where_a_finding_is_from_the_labels_of_eyes_alone():
    torch.manual_seed(0)
    tokens, looks, bags = 0.5 * torch.randn(240, 16, 32), torch.randn(3, 32), []
    for eye in range(80):
        labels = [CLEAR, (TUMOR,), (TEAR,), CLEAR][eye % 4]
        bags.append(Bag((3 * eye, 3 * eye + 1, 3 * eye + 2), labels, eye))
        if labels != CLEAR:
            tokens[3 * eye + eye % 3, 4:8] += looks[eye % 4]
    detector, sampler, rng = Detector(32), Sampler(bags, 24), np.random.default_rng(0)
    optimizer = torch.optim.Adam(detector.parameters(), 0.01)
    for _ in range(300):
        batch = sampler.draw(rng)
        logits = detector(tokens[[frame for bag in batch for frame in bag.frames]])
        optimizer.zero_grad()
        detector_losses(logits, Targets.of(batch, torch.zeros(24, 0, 0)))["labels"].backward()
        optimizer.step()

    both = 0.5 * torch.randn(2, 16, 32)  # never seen together, and somewhere else
    both[0, :4] += looks[1]
    both[0, 12:] += looks[2]
    logits, columns = detector.eval()(both), [FINDINGS.index(TUMOR), FINDINGS.index(TEAR)]
    assert (frame_logits(logits)[:, columns] > 0).tolist() == [[True, True], [False, False]]
    assert (logits[0, columns].argmax(-1) // 4).tolist() == [0, 3]


def test_detectors_that_see_a_finding_in_different_places_still_agree_on_it():
    class Seeing(torch.nn.Module):
        def __init__(self, places):
            super().__init__()
            self.logits = torch.full((1, 19, 16), -9.0)
            self.logits[0, 0, places] = 3

        def forward(self, _):
            return self.logits

    def nothing(_):
        return torch.zeros(1, 19)

    head = Head([Seeing(slice(4)), Seeing(slice(4, 8))], nothing, Fusion([TUMOR]), nothing, nothing)
    encoded = Encoded(None, [torch.zeros(1, 4, 4, 2)])
    probabilities, _, maps, *_ = head(SimpleNamespace(grid=4, embed=nothing), encoded)
    assert (probabilities[0, 0] > 0.95, (maps[0, 0] > 1).sum()) == (True, 8)


def test_labels_of_frames_images_and_eyes_mix_in_one_data_set():
    def sample(patient, findings=(), eye_findings=()):
        return Sample("", patient, findings=findings, eye_findings=eye_findings)

    samples = [
        *(sample("a", eye_findings=(TUMOR,)), sample("a", eye_findings=(TUMOR,))),
        *(sample("b", (TEAR,)), sample("b")),
        *(sample("c", (TUMOR,), (TUMOR, TEAR)), sample("d", (TUMOR,)), sample("e", CLEAR)),
    ]
    store = SimpleNamespace(  # two frames each; only d's clip has masks
        frames_of=lambda indices: [2 * n + half for n in indices for half in (0, 1)],
        outlined=[0, 0, 0, 0, 0, 1, 0],
        shown=[0] * 11 + [1, 0, 0],
    )
    dataset = DataSet(None, samples)
    assert {bag.frames: bag.labels for bag in make_bags(dataset, store, dataset.eyes())} == {
        (0, 1, 2, 3): (TUMOR,),
        (4, 5): (TEAR,),
        (8, 9): (TUMOR, TEAR),
        (10,): CLEAR,
        (11,): (TUMOR,),
        (12,): CLEAR,
        (13,): CLEAR,
    }


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=12), st.integers(1, 33), st.integers(0, 99)
)
def test_a_batch_is_full_and_holds_whole_bags(sizes, batch_size, seed):
    bags = [
        Bag(tuple(range(100 * n, 100 * n + size)), (TUMOR,) if n % 2 else CLEAR, n)
        for n, size in enumerate(sizes)
    ]
    batch = Sampler(bags, batch_size).draw(np.random.default_rng(seed))
    assert sum(len(bag.frames) for bag in batch) == batch_size
    for bag in batch:
        whole = bags[bag.sample]
        assert (set(bag.frames) <= set(whole.frames), bag.labels) == (True, whole.labels)
        assert len(set(bag.frames)) == min(len(whole.frames), batch_size)


def test_every_patient_is_held_out_once_with_both_eyes_and_rare_findings_are_spread():
    samples = [
        Sample("", f"P{n}", eye=eye, eye_findings=(TUMOR,) if n < 5 else CLEAR, split=split)
        for n, split in enumerate(["train"] * 30 + ["val"] * 10 + ["test"] * 10)
        for eye in (Eye.RIGHT, Eye.LEFT)
    ]
    folds = cross_folds(dataset := DataSet(None, samples), training_eyes(dataset), seed=0)
    assert sorted(index for fold in folds for (index,) in fold.held_out) == list(range(80))
    for fold in folds:
        taught, held_out = ({n // 2 for (n,) in eyes} for eyes in (fold.training, fold.held_out))
        assert (taught & held_out, len(held_out & set(range(5))), max(taught) < 40) == (
            set(),
            1,
            True,
        )


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(0, 4000))
def test_whatever_attnmil_learnt_nothing_hides_a_plain_finding(seed, others):
    torch.manual_seed(seed)
    attnmil, frames = AttnMIL(), torch.rand(others + 1, 19)
    for parameter in attnmil.parameters():
        parameter.data = 10 * torch.randn_like(parameter)
    frames[:, 3] *= 0.3
    frames[0, 3] = 0.95
    assert attnmil(frames)[3] > 1


def test_the_prototypes_never_speak_against_a_finding_and_an_untaught_one_is_never_seen():
    fusion, logits = Fusion([TUMOR, TEAR]), torch.full((1, 19), 3.0)
    fusion.weight.data -= 5
    probabilities = as_probabilities(fusion(logits, torch.eye(19)[:1]))[0]
    assert {FINDINGS[n] for n in (probabilities[:-1] > 0.9).nonzero()} == {TUMOR, TEAR}
    assert probabilities[-1] <= 1 - probabilities[:-1].max() + 1e-6


def held_out(labels, logit, age=AgeGroup.UNKNOWN):
    logits = torch.full((2, 19), -9.0)
    logits[0, [0, 18]] = logit
    return HeldOutEye("", labels, age, logits, torch.zeros(2, 19), (1, 1))


def test_an_overconfident_detector_is_calibrated():
    true = (rng := np.random.default_rng(0)).normal(0, 2, 1500)
    ill = rng.random(1500) < 1 / (1 + np.exp(-true))
    eyes = [held_out((TUMOR,) if y else CLEAR, 2 * x + 1) for x, y in zip(true, ill, strict=True)]
    fusion = fit_fusion(eyes, [TUMOR])
    for logit in (-2, 0, 2):
        eye = held_out(CLEAR, 2.0 * logit + 1)
        assert fusion(eye.logits, eye.shares)[0, 0] == pytest.approx(logit, abs=0.3)


def test_a_doubtful_finding_is_reported_at_the_age_where_it_is_common():
    eyes = [held_out((TUMOR,), 0, AgeGroup.OLD), held_out(CLEAR, 0, AgeGroup.CHILD)] * 40
    pooler = fit_pooler(eyes, [as_probabilities(eye.logits) for eye in eyes], seed=0)
    old, child = (pooler.margins(as_probabilities(e.logits), e.age)[0] for e in eyes[:2])
    assert child < -1 < 1 < old


@pytest.mark.parametrize("eyes", [60, 300])
def test_the_screening_threshold_keeps_its_sensitivity_on_new_eyes(eyes):
    trials = np.random.default_rng(0).uniform(size=(500, eyes))
    assert 0.982 <= 1 - np.mean([screening_limit(list(row), 0.983) for row in trials]) <= 0.99


def test_validation_counts_what_the_node_would_say():
    def trial(labels, abnormal, tumor):
        row = np.zeros((1, 19), np.float32)
        row[0, [0, 18]] = tumor, 1 - abnormal
        return Trial(
            labels, row, lambda rows: np.log(rows[0, :18] + 1e-9) - np.log1p(-rows[0, :18])
        )

    trials = [
        *[trial((TUMOR,), 0.99, 0.9)] * 150,
        *[trial((TUMOR,), 0.4, 0.3)] * 10,
        trial((TUMOR,), 0.001, 0.001),
        *[trial(CLEAR, 0.01, 0.001)] * 50,
        *[trial(CLEAR, 0.9, 0.01)] * 2,
    ]
    manifest = validated(open_bundle().manifest, trials, 0.983, len(trials))
    counts = manifest.validation
    assert (manifest.thresholds.reporting, manifest.rules_out) == (0.25, [TUMOR])
    assert (counts.found[TUMOR], counts.called_clear[TUMOR]) == (160, 1)
    assert (counts.normal_cleared, counts.inconclusive) == (50, 2)


@pytest.mark.parametrize(
    ("true", "suggested", "kept"),
    [("aaaaabbbbb", "aaaabbbbaa", True), ("aaaaaaaabb", "a" * 10, False), ("ab", "ab", False)],
)
def test_subtypes_are_suggested_only_if_that_beats_guessing(true, suggested, kept):
    assert beats_guessing(list(zip(true, suggested, strict=True))) is kept


@pytest.mark.parametrize("gain", [0.35, 0.7, 1.3])
def test_gain_and_black_borders_do_not_change_what_the_backbone_sees(gain):
    frames = 190 * torch.rand(2, 32, 32, generator=torch.manual_seed(0))
    bordered = torch.nn.functional.pad(gain * frames, (0, 0, 0, 20))
    torch.testing.assert_close(level_gain(bordered)[:, :32], level_gain(frames), atol=0.01, rtol=0)
    assert level_gain(torch.full((1, 8, 8), 2.0)).max() <= 12  # noise is not made into tissue


def test_augmenting_moves_a_mask_with_its_frame():
    records = np.zeros(64, [("frame", "u1", (64, 64)), ("mask", "i4", (16, 16))])
    records["frame"][:, 12:28, 36:52], records["mask"][:, 3:7, 9:13] = 200, 1 << 17
    changed = augmented(records, np.random.default_rng(0))
    lit = changed["frame"].reshape(64, 16, 4, 16, 4).mean((2, 4)) > 5
    assert set(np.unique(changed["mask"])) == {0, 1 << 17}
    assert lit[changed["mask"] > 0].all()
