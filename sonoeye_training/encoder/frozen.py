"""With a frozen backbone, each frame is seen once and only the projection is fitted."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import dropout, normalize

from sonoeye_runtime.categories import CATEGORIES
from sonoeye_training.datasets.frame_store import FrameStore
from sonoeye_training.datasets.samples import DataSet
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.encoder.losses import label_loss, label_row
from sonoeye_training.progress import track

_MOST_FRAMES = 20_000
_BATCH = 16
_STEPS = 400


@torch.no_grad()
def over_frames(
    function: Callable[[Tensor], Tensor],
    store: FrameStore,
    frames: NDArray[Any],
    device: torch.device,
) -> Tensor:
    starts = track(range(0, len(frames), _BATCH), "Encoding")
    batches = (store.read(frames[start : start + _BATCH])["frame"] for start in starts)
    return torch.cat([function(torch.tensor(batch, device=device)).cpu() for batch in batches])


def fit_projection(
    image: ImageEncoder, dataset: DataSet, store: FrameStore, frames: NDArray[Any]
) -> None:
    frames = frames[torch.randperm(len(frames))[:_MOST_FRAMES].numpy()]
    pooled = over_frames(lambda x: image.tokens(x).mean((1, 2)), store, frames, image.mean.device)
    labels = torch.tensor([label_row(dataset.samples[n].findings) for n in store.sample_of[frames]])
    centre, spread = pooled.mean(0), pooled.std(0) + 0.1 * pooled.std(0).mean()
    features = (pooled - centre) / spread

    head = torch.nn.Linear(image.projection.in_features, image.projection.out_features)
    anchors = normalize(torch.randn(len(CATEGORIES), head.out_features), dim=-1)
    optimizer = torch.optim.AdamW(head.parameters(), 1e-3, weight_decay=0.1)
    for _ in range(_STEPS):
        rows = torch.randint(len(features), (256,))
        embeddings = normalize(head(dropout(features[rows], 0.3)), dim=-1)
        optimizer.zero_grad()
        torch.autograd.backward(label_loss(embeddings, anchors, labels[rows]))
        optimizer.step()
    weight = head.weight / spread
    image.projection.load_state_dict({"weight": weight, "bias": head.bias - weight @ centre})
