"""What `train` can be told. The defaults are the paper's."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from sonoeye_runtime.wording import Language

DEMONSTRATION = "demonstration"
_ENCODERS = ("backbone", "swinv2", "checkpoint")


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = ""
    """By default, the name of the bundle's folder."""
    version: str = "1"
    seed: int = Field(0, ge=0)

    backbone: str = "microsoft/swinv2-tiny-patch4-window8-256"
    """A hub name or a folder, of transformers or timm."""
    swinv2: dict[str, Any] | None = None
    """In its place, the arguments of a `Swinv2Config`, to train from random weights."""
    checkpoint: Path | None = None
    """In its place, a dual encoder in the authors' format."""
    image_size: int | None = Field(None, ge=32)
    """For `backbone`; by default, the size that it was trained at."""
    embedding_size: int = Field(512, ge=8)
    freeze: bool = False
    augmentations: int | None = Field(None, ge=0)
    """With `freeze`, how often each frame is also encoded in a changed form. By default 1 to 7:
    the fewer the frames, the more."""

    text_encoder: str = "OFA-Sys/chinese-clip-vit-base-patch16"
    """Empty for no text branch, even when there are reports."""
    text_language: Language = "zh"
    freeze_text: bool = False

    epochs: int = Field(10, ge=1)
    batch_size: int = Field(32, ge=2)
    """Over all processes."""
    learning_rate: float = Field(5e-5, gt=0)
    head_learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    warmup_steps: int = Field(500, ge=0)
    bfloat16: bool | None = None
    """By default, where the processor has it. Without it a GPU uses FP16, and a CPU FP32."""
    compile: bool = False

    held_out: float = Field(0.2, gt=0, lt=0.5)
    """The share of patients that fine-tuning never sees. With `freeze`, all are used in turn."""
    sensitivity: float = Field(0.983, gt=0, le=1)

    @model_validator(mode="after")
    def _nothing_would_be_ignored(self) -> Self:
        given = [
            n for n in _ENCODERS if n in self.model_fields_set and getattr(self, n) is not None
        ]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each name the image encoder: keep one")
        if self.augmentations is not None and not self.freeze:
            raise ValueError("augmentations applies only with freeze: remove it")
        if self.image_size and self.swinv2 is not None:
            raise ValueError("image_size does not apply to swinv2: set it under [swinv2]")
        if self.image_size and self.checkpoint:
            raise ValueError(
                "image_size does not apply to a checkpoint, which has its own: remove it"
            )
        return self

    @classmethod
    def read(cls, source: str | None, **overrides: object) -> "Recipe":
        """`source` is a TOML file, or the name of the recipe that ships."""
        shipped = files(__package__) / f"data/{DEMONSTRATION}.toml"
        path = shipped if source == DEMONSTRATION else source and Path(source)
        values = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        if any(overrides.get(name) for name in _ENCODERS):
            values = {key: value for key, value in values.items() if key not in _ENCODERS}
        return cls(**values | {key: new for key, new in overrides.items() if new is not None})
