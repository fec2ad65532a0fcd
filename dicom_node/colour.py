"""From a frame's stored values to the 8-bit grey or RGB that the scanner's screen showed."""

import cv2
import numpy as np
from pydicom.dataset import Dataset
from pydicom.pixels.processing import apply_color_lut

from sonoeye_runtime.arrays import Pixels


def as_shown(stored: Pixels, interpretation: str, dataset: Dataset) -> Pixels:
    if interpretation == "PALETTE COLOR" and stored.ndim == 2:
        return np.take(_palette(dataset), stored, axis=0, mode="clip")
    pixels = np.ascontiguousarray(eight_bit(stored))
    if pixels.ndim == 2:
        return 255 - pixels if interpretation == "MONOCHROME1" else pixels
    if _is_luma_and_chroma(pixels, labelled=interpretation.startswith("YBR_FULL")):
        luma, blue, red = cv2.split(pixels)
        return cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)
    return pixels


def eight_bit(values: Pixels) -> Pixels:
    """By the bits in use: words often hold 8, 10 or 12 bits, whatever the header says."""
    if values.dtype == np.uint8:
        return values
    spare = max(0, int(values.max()).bit_length() - 8)
    return (np.maximum(values, 0) >> spare).astype(np.uint8)


def _palette(dataset: Dataset) -> Pixels:
    table = apply_color_lut(np.arange(2 ** min(dataset.BitsAllocated, 16)), dataset)[:, :3]
    big_endian = not dataset.file_meta.TransferSyntaxUID.is_little_endian
    # pydicom reads a plain table as little-endian, whatever the file is.
    swapped = big_endian and "RedPaletteColorLookupTableData" in dataset
    return eight_bit(table.byteswap() if swapped else table)


def _is_luma_and_chroma(pixels: Pixels, *, labelled: bool) -> bool:
    """Labels lie both ways, but a scanner's screen is mostly grey in only one of the readings."""
    first, second, third = pixels[::8, ::8].reshape(-1, 3).T.astype(np.int16)
    grey_as_rgb = np.mean((abs(second - first) < 8) & (abs(third - first) < 8))
    grey_as_ybr = np.mean((abs(second - 128) < 8) & (abs(third - 128) < 8))
    return labelled if abs(grey_as_ybr - grey_as_rgb) < 0.3 else bool(grey_as_ybr > grey_as_rgb)
