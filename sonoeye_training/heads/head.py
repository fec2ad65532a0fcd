"""Everything that stands on the image encoder in a bundle's image graph."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from sonoeye_runtime.categories import FINDINGS
from sonoeye_training.detector.model import ABNORMAL, Detector, frame_logits
from sonoeye_training.encoder.image import Encoded, ImageEncoder
from sonoeye_training.heads.classifier import Classifier
from sonoeye_training.heads.novelty import Novelty

_NEVER = -30.0


class Fusion(nn.Module):
    """Weighs the detector against the prototypes and prompts, and calibrates the sum.

    The prototypes share a softmax, so they may speak for a finding but never against one.
    """

    untaught: Tensor

    def __init__(self, findings: Collection[str]) -> None:
        super().__init__()
        # Each has one value for all findings, and one for "abnormal".
        self.log_scale, self.weight, self.bias = (nn.Parameter(torch.zeros(2)) for _ in range(3))
        self.register_buffer("untaught", torch.tensor([n not in findings for n in FINDINGS]))

    def forward(self, logits: Tensor, shares: Tensor) -> Tensor:
        """Takes the detector's logits and the classifier's probabilities, each (..., 19)."""
        scale, weight = self.log_scale.exp(), self.weight.abs()
        kinds, abnormal = torch.split(logits, [ABNORMAL, 1], -1)
        named, normal = torch.split(shares, [ABNORMAL, 1], -1)
        kinds = scale[0] * kinds + weight[0] * named + self.bias[0]
        abnormal = scale[1] * abnormal + weight[1] * (1 - normal) + self.bias[1]
        return torch.cat([kinds.masked_fill(self.untaught, _NEVER), abnormal], -1)


def as_probabilities(logits: Tensor) -> Tensor:
    """Gives a bundle's 19 columns. A frame is no likelier normal than free of any one finding."""
    normal = (-logits.amax(-1, keepdim=True)).sigmoid()
    return torch.cat([logits[..., :ABNORMAL].sigmoid(), normal], -1)


class Head(nn.Module):
    def __init__(
        self,
        detectors: Sequence[Detector],
        classifier: Classifier,
        fusion: Fusion,
        subtyper: Classifier,
        novelty: Novelty,
    ) -> None:
        super().__init__()
        self.detectors, self.classifier, self.fusion = nn.ModuleList(detectors), classifier, fusion
        self.subtyper, self.novelty = subtyper, novelty

    def forward(self, image: ImageEncoder, encoded: Encoded) -> tuple[Tensor, ...]:
        """Gives probabilities, embedding, class maps, novelty and subtypes."""
        logits = torch.stack([detector(encoded.tokens) for detector in self.detectors], 1)
        embedding = image.embed(summary := encoded.summary())
        # Each is pooled first: they may see a diffuse finding in different places, and the mean of
        # their maps would then show it nowhere.
        fused = self.fusion(frame_logits(logits).mean(1), self.classifier(embedding))
        maps = torch.unflatten(
            softplus(logits[:, :, :ABNORMAL] + 2).mean(1), 2, (image.grid, image.grid)
        )
        novelty, subtypes = self.novelty(summary), self.subtyper(embedding)
        return as_probabilities(fused), embedding, maps, novelty, subtypes
