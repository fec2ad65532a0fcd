"""Run on two processes: their averaged gradient must be that of the plain CLIP loss."""

import torch
from accelerate import Accelerator
from torch.nn.functional import cross_entropy

from sonoeye_training.encoder.losses import contrastive_loss

accelerator = Accelerator(cpu=True)
torch.manual_seed(0)
images, texts, weights = torch.randn(8, 4), torch.randn(8, 4), torch.randn(4, 4, requires_grad=True)
logits, own = images @ weights @ texts.T, slice(accelerator.process_index, None, 2)
plain = (cross_entropy(logits, torch.arange(8)) + cross_entropy(logits.T, torch.arange(8))) / 2
shared = contrastive_loss(
    images[own] @ weights, texts[own], torch.ones(4, dtype=bool), torch.zeros(())
)
expected, found = (torch.autograd.grad(loss, weights)[0] for loss in (plain, shared))
torch.testing.assert_close(accelerator.reduce(found, "mean"), expected)
print("equal")
accelerator.end_training()
