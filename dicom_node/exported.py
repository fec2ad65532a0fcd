"""Pictures, clips and documents, from scanners that export files and speak no DICOM."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from dicom_node import limits
from dicom_node.colour import eight_bit
from dicom_node.documents import pdf_screens
from dicom_node.screens import Screen
from dicom_node.video import video_screens
from sonoeye_runtime.arrays import Pixels

PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
CLIPS = (".avi", ".mp4")
DOCUMENTS = (".pdf",)

Image.MAX_IMAGE_PIXELS = None  # the limit is ours, checked before any pixel is read


def is_export(path: Path) -> bool:
    return path.suffix.lower() in PICTURES + CLIPS + DOCUMENTS


def export_screens(path: Path) -> Iterator[Screen]:
    limits.check_size(path.stat().st_size)
    with path.open("rb") as file:
        if path.suffix.lower() in CLIPS:
            yield from video_screens(file)
        elif path.suffix.lower() in DOCUMENTS:
            yield from pdf_screens(file)
        else:
            picture = Image.open(file, formats=["JPEG", "PNG", "BMP", "TIFF"])
            for number, frame in enumerate(ImageSequence.Iterator(picture), 1):
                limits.check_shape(frame.height, frame.width, number)
                yield Screen(number, partial(_upright, frame))


def _upright(picture: Image.Image) -> Pixels:
    upright = ImageOps.exif_transpose(picture)
    if upright.mode == "F":
        values = np.asarray(upright)
        return np.asarray(values.clip(0) * (255 / max(1, values.max())), np.uint8)
    is_grey = upright.mode == "L" or upright.mode.startswith("I")
    return eight_bit(np.asarray(upright if is_grey else upright.convert("RGB")))
