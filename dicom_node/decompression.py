"""One compressed frame to its stored values, by imagecodecs: it is quick, and none of it is GPL."""

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from sonoeye_runtime.arrays import Pixels

_END_OF_IMAGE = b"\xff\xd9"


def decode(data: bytes, dataset: Dataset) -> Pixels:
    """The codec writes into a frame of the header's size, so it can allocate no other."""
    syntax, samples = dataset.file_meta.TransferSyntaxUID, dataset.SamplesPerPixel
    rows, columns = dataset.Rows, dataset.Columns
    kind = np.uint8 if dataset.BitsAllocated == 8 else np.uint16
    if syntax == uid.RLELossless:
        planes = np.empty((samples, rows, columns), kind)
        filled = imagecodecs.dicomrle_decode(data, kind, out=planes.data.cast("B"))
        if len(filled) != planes.nbytes:
            raise ValueError("the RLE frame is incomplete")
        return np.moveaxis(planes, 0, -1) if samples > 1 else planes[0]

    # Decoders paint the rest of a frame that was cut short, and say nothing.
    if _END_OF_IMAGE not in data[-16:] and not data.rstrip(b"\0").endswith(_END_OF_IMAGE):
        raise ValueError("the frame is cut short")
    frame = np.empty((rows, columns, samples) if samples > 1 else (rows, columns), kind)
    if syntax in uid.JPEG2000TransferSyntaxes:
        return imagecodecs.jpeg2k_decode(data, out=frame)
    if syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(data, out=frame)
    space = "RGB" if samples > 1 else "GRAYSCALE"  # the same in and out: no conversion here
    return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space, out=frame)
