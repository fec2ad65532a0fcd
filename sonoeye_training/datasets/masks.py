"""An image's lesion masks: an .npz with an array for each outlined finding."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sonoeye_runtime.arrays import Flags
from sonoeye_runtime.categories import FINDINGS
from sonoeye_training.datasets.samples import DataError


def read_masks(path: Path) -> dict[str, NDArray[Any]]:
    with np.load(path) as saved:
        DataError.check(
            [f"{path}: '{name}' is no finding" for name in saved if name not in FINDINGS]
        )
        return dict(saved)


def mask_of(mask: NDArray[Any], number: int, shape: tuple[int, ...], path: Path) -> Flags:
    """Picks a frame's own from a clip's masks, which are frames by rows by columns."""
    own = mask[number - 1] if mask.ndim == 3 and number <= len(mask) else mask
    if own.shape != shape:
        raise DataError(f"{path}: a mask must have its image's size, and a clip's its length")
    return np.asarray(own > 0)
