"""The maths, each against an independent reference."""

import numpy as np
import pytest
import torch
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from torch.nn.functional import normalize

from sonoeye_runtime.figures.bootstrap import Bootstrap
from sonoeye_training.encoder.image import ImageEncoder, untrained_swinv2
from sonoeye_training.export.swinv2 import FoldedSwinV2
from sonoeye_training.heads.classifier import Classifier
from sonoeye_training.heads.prototypes import prototypes
from tests.support.training import TINY_SWIN


@pytest.fixture
def image():
    torch.manual_seed(0)
    model = untrained_swinv2(TINY_SWIN)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return ImageEncoder(model, 64, [0.2], [0.25], 16)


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
