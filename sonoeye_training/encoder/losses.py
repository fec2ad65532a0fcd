"""What fine-tuning learns from: the detector's losses, and the paper's on the embedding."""

import math
from dataclasses import dataclass

import torch
from accelerate import PartialState
from accelerate.utils import gather
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, pad

from sonoeye_runtime.categories import CATEGORIES, TUMOR_SUBTYPES
from sonoeye_training.detector.losses import Targets, detector_losses
from sonoeye_training.detector.model import ABNORMAL, Detector, frame_logits
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.encoder.text import TextEncoder

TEMPERATURE = 0.1
_EMBEDDING_WEIGHT = 0.2


@dataclass
class Batch:
    frames: Tensor
    targets: Targets
    subtypes: Tensor
    """This and the rest have a row for each bag."""
    reports: Tensor | list[str]
    """Their features, when the text model is frozen."""
    has_report: Tensor


def prototype_loss(embeddings: Tensor, anchors: Tensor, labels: Tensor) -> Tensor:
    """Gathers each category's embeddings, by a softmax over cosines. Findings share the target."""
    named = torch.cat([labels[:, :ABNORMAL], 1 - labels[:, ABNORMAL:]], dim=1)
    logits = embeddings @ normalize(anchors, dim=-1).T / TEMPERATURE
    return cross_entropy(logits, named / named.sum(-1, keepdim=True).clamp(min=1))


def contrastive_loss(images: Tensor, texts: Tensor, paired: Tensor, scale: Tensor) -> Tensor:
    """Symmetric CLIP loss, with the negatives of every process."""
    paired = gather(paired.int()).bool()
    images, texts = _from_all_processes(images)[paired], _from_all_processes(texts)[paired]
    logits = scale.exp().clamp(max=100) * images @ texts.T
    own = torch.arange(len(logits), device=logits.device)
    both_ways = sum(cross_entropy(side, own, reduction="sum") for side in (logits, logits.T))
    return torch.as_tensor(both_ways) / (2 * max(1, len(own)))


def _from_all_processes(rows: Tensor) -> Tensor:
    state = PartialState()
    parts = list(gather(rows.detach()).chunk(state.num_processes))
    # Each process passes back only its own rows' gradient, and the processes are then averaged.
    parts[state.process_index] = rows + (state.num_processes - 1) * (rows - rows.detach())
    return torch.cat(parts)


class Learner(nn.Module):
    """The encoders and the detector, and the small heads that only training needs."""

    def __init__(self, image: ImageEncoder, detector: Detector, text: TextEncoder | None) -> None:
        super().__init__()
        self.image, self.detector, self.text = image, detector, text
        size = image.projection.out_features
        self.anchors = nn.Parameter(normalize(torch.randn(len(CATEGORIES), size), dim=-1))
        self.subtypes = nn.Linear(size, len(TUMOR_SUBTYPES))
        self.logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        encoded = self.image(batch.frames)
        logits, reports = self.detector(encoded.tokens), batch.reports
        if self.text and isinstance(reports, list):
            reports = self.text.features(reports)
        with torch.autocast(logits.device.type, enabled=False):
            # The paper pairs a report with one image. Ours is the bag's most abnormal frame.
            abnormality = frame_logits(logits[:, ABNORMAL:].detach())
            telling = batch.targets.by_bag(abnormality).argmax(1)[:, 0]
            embeddings = self.image.embed(encoded.stages[-1].float().mean((1, 2))[telling])
            subtypes = self.subtypes(embeddings / TEMPERATURE)
            losses = {
                "prototypes": prototype_loss(embeddings, self.anchors, batch.targets.labels),
                "subtypes": cross_entropy(subtypes, batch.subtypes, reduction="none").mean(),
            }
            if self.text and isinstance(reports, Tensor):
                # Processes have equally many frames, but not bags.
                rows = (0, 0, 0, len(batch.frames) - len(embeddings))
                images, texts = pad(embeddings, rows), pad(self.text.embed(reports.float()), rows)
                paired = pad(batch.has_report, rows[2:])
                losses["reports"] = contrastive_loss(images, texts, paired, self.logit_scale)
            weighted = {name: _EMBEDDING_WEIGHT * loss for name, loss in losses.items()}
            return detector_losses(logits, batch.targets) | weighted
