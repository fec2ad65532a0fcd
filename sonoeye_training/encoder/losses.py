"""What the encoder learns from: reports, labels and masks, as far as the data has them."""

import math
from dataclasses import dataclass

import torch
from accelerate import PartialState
from accelerate.utils import gather
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, cross_entropy, normalize, softplus

from sonoeye_runtime.categories import CATEGORIES, FINDINGS, NORMAL, TUMOR_SUBTYPES
from sonoeye_training.datasets.samples import Labels
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.encoder.text import TextEncoder

TEMPERATURE = 0.1
_NORMAL = list(CATEGORIES).index(NORMAL)


@dataclass
class Batch:
    frames: Tensor
    labels: Tensor
    """A column for each category, and a last that says "abnormal, but in none of them"."""
    subtypes: Tensor
    masks: Tensor
    has_mask: Tensor
    reports: Tensor | list[str]
    """Their features, when the text model is frozen."""
    has_report: Tensor


def label_row(labels: Labels) -> list[bool]:
    known = [name in labels for name in CATEGORIES]
    return [*known, bool(labels) and not any(known)]


def label_loss(embeddings: Tensor, anchors: Tensor, labels: Tensor) -> Tensor:
    """The serving classifier's own form: a softmax over cosines. Findings share the target."""
    logs = (embeddings @ normalize(anchors, dim=-1).T / TEMPERATURE).log_softmax(-1)
    named, uncategorised = labels[:, :-1].float(), labels[:, -1]
    losses = -(logs * named).sum(-1) / named.sum(-1).clamp(min=1)
    return _mean(losses - uncategorised * logs[:, :_NORMAL].logsumexp(-1), labels.any(-1))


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


def _mean(losses: Tensor, counted: Tensor) -> Tensor:
    return (losses * counted).sum() / counted.sum().clamp(min=1)


class Learner(nn.Module):
    """The encoders, and the small heads that only training needs."""

    def __init__(self, image: ImageEncoder, text: TextEncoder | None) -> None:
        super().__init__()
        self.image, self.text = image, text
        width, size = image.projection.in_features, image.projection.out_features
        self.anchors = nn.Parameter(normalize(torch.randn(len(CATEGORIES), size), dim=-1))
        self.subtypes = nn.Linear(size, len(TUMOR_SUBTYPES))
        self.logit_scale = nn.Parameter(torch.tensor(math.log(1 / 0.07)))
        self.segmenter = nn.Linear(width, len(FINDINGS))
        nn.init.constant_(self.segmenter.bias, -4)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        tokens = self.image.tokens(batch.frames).float()
        reports = batch.reports
        if self.text and isinstance(reports, list):
            reports = self.text.features(reports)
        with torch.autocast(tokens.device.type, enabled=False):
            embeddings = self.image.embed(tokens.mean((1, 2)))
            subtypes = self.subtypes(embeddings / TEMPERATURE)
            losses = {
                "labels": label_loss(embeddings, self.anchors, batch.labels),
                "subtypes": cross_entropy(subtypes, batch.subtypes, reduction="none").mean(),
            }
            if self.text and isinstance(reports, Tensor):
                texts = self.text.embed(reports.float())
                paired = batch.has_report
                losses["reports"] = contrastive_loss(embeddings, texts, paired, self.logit_scale)
            if batch.masks.numel():
                losses |= self._mask_losses(tokens, batch)
        return losses

    def _mask_losses(self, tokens: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Each token learns what lies under it, and each class map to point at its lesion."""
        bits = 1 << torch.arange(len(FINDINGS), device=tokens.device, dtype=torch.int32)
        planes = (batch.masks[:, None] & bits[:, None, None]).bool().float()
        inside = adaptive_max_pool2d(planes, self.image.grid).flatten(2)
        share = inside / inside.sum(-1, keepdim=True).clamp(min=1)
        present = inside.any(-1)

        logits = self.segmenter(tokens).flatten(1, 2).transpose(1, 2)
        missed = _mean((softplus(-logits) * share).sum(-1), present)
        imagined = _mean((softplus(logits) * (1 - inside)).mean(-1).sum(-1), batch.has_mask)

        anchors = normalize(self.anchors, dim=-1)
        maps = self.image.class_maps(tokens, anchors[:_NORMAL] - anchors[_NORMAL]).flatten(2)
        astray = _mean(-(maps.log_softmax(-1) * share).sum(-1), present)
        return {"masks": missed + 10 * imagined, "maps": 0.3 * astray}
