"""A dual encoder as the paper's authors save it."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoTokenizer

from sonoeye_training.datasets.samples import DataError
from sonoeye_training.encoder.image import ImageEncoder, expected_input
from sonoeye_training.encoder.text import TextEncoder

_PARTS = ("config.json", "model.safetensors", "image_processor", "tokenizer")


def read_checkpoint(folder: Path) -> tuple[ImageEncoder, TextEncoder]:
    """Not by `VisionTextDualEncoderModel`, which would drop the projections' biases."""
    DataError.check([f"{folder} has no {part}" for part in _PARTS if not (folder / part).exists()])
    config = json.loads((folder / "config.json").read_bytes())
    weights = load_file(folder / "model.safetensors")
    size = len(weights["visual_projection.weight"])

    vision = _filled(_model(config["vision_config"]), weights, "vision_model")
    processor = AutoImageProcessor.from_pretrained(folder / "image_processor")
    # Its prototypes and prompts are worth most on frames as it saw them in training.
    image = ImageEncoder(vision, *expected_input(processor), size, levels_gain=False)
    _filled(image.projection, weights, "visual_projection")

    language = _filled(_model(config["text_config"]), weights, "text_model")
    tokenizer = AutoTokenizer.from_pretrained(folder / "tokenizer")
    text = TextEncoder(language, tokenizer, size, pooler=True)
    _filled(text.projection, weights, "text_projection")
    return image, text


def _model(config: dict[str, Any]) -> nn.Module:
    # ChineseCLIP's text half is a BERT, and AutoModel knows it only as that.
    kind = config.pop("model_type").replace("chinese_clip_text_model", "bert")
    settings = AutoConfig.for_model(kind, **config)
    model: nn.Module = AutoModel.from_config(settings)  # type: ignore[no-untyped-call]
    return model.float()


def _filled(module: nn.Module, weights: dict[str, Tensor], prefix: str) -> nn.Module:
    own = {n.removeprefix(f"{prefix}."): w for n, w in weights.items() if n.startswith(prefix)}
    missing = module.load_state_dict(own, strict=False).missing_keys
    DataError.check([f"the checkpoint has no {prefix}.{name}" for name in missing])
    return module
