import os

import torch
from transformers import (
    AutoTokenizer,
    ChineseCLIPConfig,
    ChineseCLIPModel,
    ChineseCLIPTextConfig,
)

from sonoeye_training.recipe import Recipe
from tests.support.node import toml

TINY_SWIN = {
    "image_size": 64,
    "num_channels": 1,
    "window_size": 4,
    "embed_dim": 16,
    "depths": [2, 2],
    "num_heads": [1, 2],
    "drop_path_rate": 0.0,
}
TINY = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
TINY_TEXT = ChineseCLIPTextConfig(vocab_size=21128, **TINY)
ONE_THREAD = {"OMP_NUM_THREADS": "1"}

# Two test processes share two cores, and threads that wait by spinning would starve each other.
torch.set_num_threads(1)
os.environ.update(ONE_THREAD)


def tokenizer():
    return AutoTokenizer.from_pretrained("google-bert/bert-base-chinese")


def tiny_chinese_clip(folder):
    """The default text encoder's architecture, with random weights."""
    vision = TINY | {"image_size": 32, "patch_size": 16}
    ChineseCLIPModel(
        ChineseCLIPConfig(text_config=TINY_TEXT.to_dict(), vision_config=vision)
    ).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return str(folder)


def tiny_recipe(**changes):
    values = {"swinv2": TINY_SWIN, "embedding_size": 16, "epochs": 1, "learning_rate": 1e-3}
    values |= {"augmentations": 0} if changes.get("freeze") else {}
    return Recipe(**values | {"text_encoder": ""} | changes)


def recipe_file(folder, recipe):
    values = recipe.model_dump(exclude_defaults=True)
    (folder / "recipe.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in values.items()))
    return folder / "recipe.toml"
