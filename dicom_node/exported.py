"""Pictures and clips, from scanners that export files and speak no DICOM."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from dicom_node import limits
from dicom_node.colour import eight_bit
from dicom_node.frames import Decoded
from dicom_node.video import decode_video

PICTURES = (".jpg", ".jpeg", ".png", ".bmp")
CLIPS = (".avi", ".mp4")

Image.MAX_IMAGE_PIXELS = None  # the limit is ours, checked before any pixel is read


def is_export(path: Path) -> bool:
    return path.suffix.lower() in PICTURES + CLIPS


def decode_export(path: Path) -> Decoded:
    limits.check_size(path.stat().st_size)
    if path.suffix.lower() in CLIPS:
        with path.open("rb") as stream:
            return decode_video(stream)
    with Image.open(path, formats=["JPEG", "PNG", "BMP"]) as picture:
        limits.check_shape(picture.height, picture.width)
        upright = ImageOps.exif_transpose(picture)
        pixels = np.asarray(upright if upright.mode in ("L", "I;16") else upright.convert("RGB"))
    return Decoded({1: eight_bit(pixels)}, total=1)
