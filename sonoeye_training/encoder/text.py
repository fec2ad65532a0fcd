"""The text encoder, which only training runs: a bundle holds its prompts as constants."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from sonoeye_training.progress import track
from sonoeye_training.recipe import Recipe

_MOST_TOKENS = 128
_BATCH = 32


class TextEncoder(nn.Module):
    centre: Tensor

    def __init__(self, model: Any, tokenizer: Any, embedding_size: int, *, pooler: bool) -> None:
        """`pooler` takes the model's own summary, as the authors do; else tokens are averaged."""
        super().__init__()
        self.model, self.tokenizer, self.pooler = model, tokenizer, pooler
        if not pooler:
            model.pooler = None
        self.projection = nn.Linear(model.config.hidden_size, embedding_size)
        self.register_buffer("centre", torch.zeros(model.config.hidden_size))

    def features(self, texts: Sequence[str]) -> Tensor:
        batch = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt"
        ).to(self.centre.device)
        output = self.model(**batch)
        if self.pooler:
            return torch.as_tensor(output.pooler_output)
        present = batch["attention_mask"][..., None]
        return torch.as_tensor((output.last_hidden_state * present).sum(1) / present.sum(1))

    def embed(self, features: Tensor) -> Tensor:
        return normalize(self.projection(features - self.centre), dim=-1)

    def forward(self, texts: Sequence[str]) -> Tensor:
        return self.embed(self.features(texts))

    @torch.no_grad()
    def save_features(self, texts: Sequence[str], path: Path) -> None:
        """A frozen model needs to read each different report only once."""
        shape, partial = (len(texts), len(self.centre)), path.with_suffix(".partial")
        table = np.lib.format.open_memmap(partial, "w+", np.float16, shape)
        order = np.argsort([len(text) for text in texts], kind="stable")
        for start in track(range(0, len(texts), _BATCH), "Reading reports"):
            rows = order[start : start + _BATCH]
            table[rows] = self.features([texts[row] for row in rows]).float().cpu().numpy()
        table.flush()
        partial.replace(path)


def text_encoder(recipe: Recipe) -> TextEncoder:
    model = AutoModel.from_pretrained(recipe.text_encoder, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(recipe.text_encoder)
    text_half = getattr(model, "text_model", model)  # of a CLIP
    return TextEncoder(text_half, tokenizer, recipe.embedding_size, pooler=False)
