"""Bundles of full-size SwinV2 models with random weights, whose speed is that of trained ones."""

from pathlib import Path

import torch
from torch.nn.functional import normalize
from transformers import Swinv2Config, Swinv2Model

from sonoeye_runtime.bundle import Preprocessing, open_bundle, seal
from sonoeye_runtime.categories import FINDINGS, AgeGroup
from sonoeye_training.datasets.splits import FOLDS
from sonoeye_training.detector.model import Detector
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.export.graphs import export, probe_frames
from sonoeye_training.heads.attnmil import AttnMIL
from sonoeye_training.heads.classifier import Classifier
from sonoeye_training.heads.head import Fusion, Head
from sonoeye_training.heads.novelty import Novelty

SIZE = 256
SIZES = {
    "T": {"embed_dim": 96, "depths": [2, 2, 6, 2], "num_heads": [3, 6, 12, 24]},
    "B": {"embed_dim": 128, "depths": [2, 2, 18, 2], "num_heads": [4, 8, 16, 32]},
}
FINDING = "retinal_detachment"


def swinv2(size):
    torch.manual_seed(0)
    return Swinv2Model(Swinv2Config(image_size=SIZE, window_size=8, **SIZES[size])).eval()


@torch.no_grad()
def random_bundle(size, folder: Path):
    """Every eye gets the one finding, so that each exam has heatmaps to make."""
    image = ImageEncoder(swinv2(size), SIZE, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], 512)
    summaries = image(torch.tensor(probe_frames(SIZE))).summary()
    classifier, subtyper = (
        Classifier(normalize(torch.randn(count, 3, 512), dim=-1), prompts)
        for count, prompts in ((19, normalize(torch.randn(19, 512), dim=-1)), (6, None))
    )
    detectors = [Detector(image.width) for _ in range(FOLDS)]
    novelty = Novelty([summaries], image.projection.in_features)
    head = Head(detectors, classifier, Fusion(FINDINGS), subtyper, novelty)
    folder.mkdir(parents=True, exist_ok=True)
    export(folder, image, head, AttnMIL())
    shipped = open_bundle().manifest
    findings = dict.fromkeys(AgeGroup, dict.fromkeys(FINDINGS, 20.0) | {FINDING: -20.0})
    thresholds = {"screening": 0.0, "novelty": 1e9, "findings": findings}
    changes = {
        "name": f"random SwinV2-{size}",
        "preprocessing": Preprocessing(image_size=SIZE),
        "thresholds": shipped.thresholds.model_copy(update=thresholds),
    }
    seal(folder, shipped.model_copy(update=changes))
    return open_bundle(folder)
