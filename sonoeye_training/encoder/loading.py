"""Opens the encoders that a recipe names."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import transformers

from sonoeye_training.datasets.samples import DataError
from sonoeye_training.encoder.checkpoint import read_checkpoint
from sonoeye_training.encoder.image import ImageEncoder, image_encoder
from sonoeye_training.encoder.text import TextEncoder, text_encoder
from sonoeye_training.recipe import Recipe


def load_encoders(recipe: Recipe, *, has_reports: bool) -> tuple[ImageEncoder, TextEncoder | None]:
    """Gives a text encoder only where it will match the images: trained along, or as imported."""
    torch.manual_seed(recipe.seed)
    if recipe.checkpoint:
        with _loading(recipe.checkpoint):
            image, text = read_checkpoint(recipe.checkpoint)
        return image, text.eval() if recipe.freeze or has_reports else None
    with _loading("[swinv2]" if recipe.swinv2 else recipe.backbone):
        image = image_encoder(recipe)
    if recipe.freeze or not (has_reports and recipe.text_encoder):
        return image, None
    with _loading(recipe.text_encoder):
        return image, text_encoder(recipe).eval()


@contextmanager
def _loading(source: object) -> Iterator[None]:
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    except DataError:
        raise
    except Exception as error:  # the hub, the files and the configuration each have their own
        raise DataError(f"{source} cannot be loaded: {error}") from error
