"""Prototypes by k-means, and the prompt that suits each category best."""

import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files

import torch
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn.functional import normalize

from sonoeye_runtime.clinic_reports.rules import standard_name
from sonoeye_runtime.wording import Language, load_wording
from sonoeye_training.encoder.text import TextEncoder

PER_CATEGORY = 3
_KNOWLEDGE = tomllib.loads((files("sonoeye_runtime") / "data/knowledge.toml").read_text("utf-8"))


def prototypes(embeddings: Mapping[str, Tensor], names: Sequence[str], size: int) -> Tensor:
    """Names, prototypes, embedding. A name without images gets zeros."""
    table = torch.zeros(len(names), PER_CATEGORY, size)
    for row, name in enumerate(names):
        if name not in embeddings:
            continue
        centres = torch.unique(embeddings[name], dim=0)
        if len(centres) > PER_CATEGORY:
            clusters = KMeans(PER_CATEGORY, n_init=4, random_state=0).fit(embeddings[name].numpy())
            centres = torch.tensor(clusters.cluster_centers_)
        table[row] = normalize(centres[torch.arange(PER_CATEGORY) % len(centres)], dim=-1)
    return table


def candidate_prompts(category: str, language: Language) -> list[str]:
    entry, name = _KNOWLEDGE[language][category], standard_name(category, language)
    description = load_wording(language).findings[category]["description"]
    features, differential = entry["features"], entry["differential"]
    endings = [[], *([one] for one in features), features, [description], [*features, differential]]
    return [{"zh": "，", "en": ", "}[language].join([name, *ending]) for ending in endings]


@torch.no_grad()
def best_prompt(
    category: str, images: Tensor, text: TextEncoder, language: Language
) -> tuple[str, Tensor]:
    """The candidate that is closest, on average, to the category's images."""
    candidates = candidate_prompts(category, language)
    embeddings = text(candidates).float().cpu()
    best = int((images @ embeddings.T).mean(0).argmax())
    return candidates[best], embeddings[best]
