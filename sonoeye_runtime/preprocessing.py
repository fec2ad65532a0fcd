"""From a scanner's screen to what the model sees. Training and serving share every step."""

import cv2
import numpy as np

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box


def grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def model_input(pixels: Pixels, crop: Box, size: int) -> Pixels:
    """The crop in grey on a black square. It is never stretched: a long globe is a finding."""
    place = crop.fitted(size)
    square = np.zeros((size, size), np.uint8)
    method = cv2.INTER_AREA if place.width < crop.width else cv2.INTER_LINEAR
    scan = grey(crop.cut(pixels))
    place.cut(square)[:] = cv2.resize(scan, (place.width, place.height), interpolation=method)
    return square
