"""The maths, each against an independent reference."""

import numpy as np
import pytest
import torch
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from torch.nn.functional import normalize

from sonoeye_runtime.categories import FINDINGS, AgeGroup
from sonoeye_training.encoder.augment import augment
from sonoeye_training.encoder.image import ImageEncoder, untrained_swinv2
from sonoeye_training.evaluation.bootstrap import Bootstrap
from sonoeye_training.export.swinv2 import FoldedSwinV2
from sonoeye_training.heads.attnmil import Bag, train_attnmil
from sonoeye_training.heads.classifier import Classifier
from sonoeye_training.heads.prototypes import prototypes
from sonoeye_training.heads.screening import screening_threshold
from tests.support.training import TINY_SWIN


@pytest.fixture
def image():
    torch.manual_seed(0)
    model = untrained_swinv2(TINY_SWIN)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return ImageEncoder(model, 64, [0.2], [0.25], 16)


def test_the_closed_form_is_autograds_grad_cam(image):
    tokens = image.tokens(255 * torch.rand(2, 64, 64)).detach().requires_grad_()
    direction = torch.randn(1, 16)
    (gradient,) = torch.autograd.grad(
        (image.embed(tokens.mean((1, 2))) @ direction.T).sum(), tokens
    )
    expected = (tokens * gradient.sum((1, 2), keepdim=True)).sum(-1)
    torch.testing.assert_close(image.class_maps(tokens, direction)[:, 0], expected)


def test_the_folded_swinv2_is_transformers_swinv2(image):
    pixels = torch.randn(3, 1, 64, 64)
    expected = image.backbone(pixels).last_hidden_state
    torch.testing.assert_close(
        FoldedSwinV2(image.backbone)(pixels).last_hidden_state, expected, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(("cosine", "weight"), [(0.9, 0.7), (0.2, 0.5)])
def test_fusion_weighs_the_prototypes_by_how_near_they_are(cosine, weight):
    axes = torch.eye(4)
    embedding = torch.tensor([[cosine, 0, 0, (1 - cosine**2) ** 0.5]])
    table = torch.stack([axes[[0, 2, 2]], axes[[1, 1, 1]], torch.zeros(3, 4)])
    fused = Classifier(table, prompts=-axes[:3])(embedding)[0]
    by_prototype, by_text = (torch.tensor([sign * cosine / 0.1, 0]).softmax(0) for sign in (1, -1))
    torch.testing.assert_close(fused[:2], weight * by_prototype + (1 - weight) * by_text)
    assert fused[2] == 0  # a category that was never taught


def test_three_prototypes_are_found_and_fewer_images_are_kept():
    axes = torch.eye(3)
    many = normalize(axes.repeat(9, 1) + 0.01 * torch.randn(27, 3), dim=-1)
    table = prototypes({"many": many, "few": axes[:2]}, ["many", "few", "none"], 3)
    assert (table[0] @ axes).amax(0).min() > 0.99
    assert ({tuple(row) for row in table[1].tolist()}, table[2].any()) == (
        {(1, 0, 0), (0, 1, 0)},
        False,
    )


def test_attnmil_finds_one_view_among_many_and_learns_a_threshold_for_each_age():
    pure, name = torch.eye(19), FINDINGS[3]
    faint, clear = 0.5 * (pure[3] + pure[-1])[None], pure[-1:]
    bags = [
        Bag(torch.cat([faint, clear, clear]), (name if age is AgeGroup.OLD else "normal",), age)
        for age in (AgeGroup.CHILD, AgeGroup.OLD)
    ] * 20 + [Bag(clear, ("normal",), AgeGroup.OLD)] * 20
    model, thresholds = train_attnmil(bags, FINDINGS, seed=0)
    logit = model(bags[0].probabilities)[3]
    assert thresholds[AgeGroup.OLD][name] < logit < thresholds[AgeGroup.CHILD][name]
    assert model(torch.cat([pure[3:4], *[clear] * 9]))[3] > thresholds[AgeGroup.UNKNOWN][name]


@pytest.mark.parametrize("eyes", [5, 60, 1000])
def test_the_screening_threshold_keeps_its_sensitivity(eyes):
    scores = np.random.default_rng(0).uniform(size=eyes)
    assert 0.983 <= np.mean(scores >= screening_threshold(list(scores), 0.983)) <= 1


def test_augmenting_moves_a_mask_with_its_frame():
    frames, masks = torch.zeros(32, 64, 64), torch.zeros(32, 16, 16, dtype=torch.int32)
    frames[:, 12:28, 36:52], masks[:, 3:7, 9:13] = 200, 1 << 17
    frames, masks = augment(frames, masks, torch.manual_seed(0))
    lit = torch.nn.functional.avg_pool2d(frames, 4) > 20
    assert set(masks.unique().tolist()) == {0, 1 << 17}
    assert lit[masks > 0].all()


def test_the_figures_agree_with_scikit_learn_and_resample_whole_patients():
    rng = np.random.default_rng(0)
    patients, true = [str(n // 2) for n in range(200)], rng.integers(1, 5, 200)
    given, score = (
        np.clip(true + rng.integers(-1, 2, 200), 1, 4),
        (true + rng.normal(size=200)).round(),
    )
    boot = Bootstrap(patients)
    kappa = boot.kappa(list(zip(patients, true, given, strict=True)))
    auc = boot.auc(list(zip(patients, true > 2, score, strict=True)))
    assert kappa["value"] == pytest.approx(
        cohen_kappa_score(true, given, weights="linear"), abs=1e-4
    )
    assert auc["value"] == pytest.approx(roc_auc_score(true > 2, score), abs=1e-4)
    twins = boot.share((patient, int(patient) % 2 == 0) for patient in patients)
    assert twins["high"] - twins["low"] == pytest.approx(2 * 1.96 * 0.5 / 100**0.5, abs=0.02)
