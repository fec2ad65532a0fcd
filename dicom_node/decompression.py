"""One compressed frame to its stored values, by imagecodecs: it is quick, and none of it is GPL.

Converters leave stale labels in the header, so the frame's own bytes name its codec and size.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass

import imagecodecs
import numpy as np
from pydicom.dataset import Dataset

from dicom_node import limits
from sonoeye_runtime.arrays import Pixels

_JPEG, _JPEG_2000, _JP2 = STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")
END_OF_IMAGE = b"\xff\xd9"
_START_OF_SCAN, _JPEG_LS = 0xDA, 0xF7
_STARTS_OF_FRAME = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_RLE_HEADER = struct.Struct("<16I")
_LONGEST_RUN = 128


@dataclass(frozen=True)
class _Layout:
    rows: int
    columns: int
    samples: int
    data_start: int
    is_jpeg_ls: bool = False


def decode(data: bytes, dataset: Dataset) -> Pixels:
    """Returns rows x columns, with a last axis if there are three samples."""
    if is_rle(data):
        return _decode_rle(data, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel)
    if not is_whole(data):  # decoders paint the rest of such a frame, and say nothing
        raise ValueError("the frame is cut short")
    layout, data = _layout(data), data[: data.rfind(END_OF_IMAGE) + 2]
    limits.check_shape(layout.rows, layout.columns)
    if layout.samples not in (1, 3):
        raise ValueError("the frame is neither grey nor colour")
    if not data.startswith(_JPEG):
        frame = imagecodecs.jpeg2k_decode(data)
    elif layout.is_jpeg_ls:
        frame = imagecodecs.jpegls_decode(data)
    else:
        space = "RGB" if layout.samples > 1 else "GRAYSCALE"  # in and out: no conversion here
        frame = imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    if frame.shape[:2] != (dataset.Columns, dataset.Rows):
        return frame
    # Width and height are swapped, in the frame or in the header. The wrong one shears the picture.
    return min(frame, frame.reshape(dataset.Rows, dataset.Columns, *frame.shape[2:]), key=_shear)


def is_rle(data: bytes | bytearray) -> bool:
    """Whether it starts with the header of PS3.5 G.5."""
    return len(data) >= _RLE_HEADER.size and 0 < data[0] < 16 and data[1:8] == b"\0\0\0\x40\0\0\0"


def is_whole(data: bytes) -> bool:
    """Whether a frame of the JPEG family has its end marker, whatever padding follows that."""
    with suppress(ValueError, struct.error):
        return data.rfind(END_OF_IMAGE) > _layout(data).data_start
    return False


def _layout(data: bytes) -> _Layout:
    if data.startswith((_JPEG_2000, _JP2)):  # ITU-T T.800 A.5.1
        start = data.index(_JPEG_2000)
        right, bottom, left, top, samples = struct.unpack_from(">8x4I16xH", data, start)
        return _Layout(bottom - top, right - left, samples, start)
    place, shape, is_jpeg_ls = 2, None, False
    while data.startswith(_JPEG):  # ITU-T T.81 B.2
        lead, marker, length = struct.unpack_from(">BBH", data, place)
        if lead != 0xFF or marker == 0xFF:  # fill bytes
            place += 1
            continue
        if marker in _STARTS_OF_FRAME:
            shape, is_jpeg_ls = struct.unpack_from(">5xHHB", data, place), marker == _JPEG_LS
        if marker == _START_OF_SCAN and shape:
            return _Layout(shape[0], shape[1], shape[2], place, is_jpeg_ls)
        place += 2 + length
    raise ValueError("the frame is in no known format")


def _decode_rle(data: bytes, rows: int, columns: int, samples: int) -> Pixels:
    count, *offsets = _RLE_HEADER.unpack_from(data)
    if count not in (samples, 2 * samples):
        raise ValueError("the RLE frame has the wrong number of segments")
    ends, planes = [*offsets[1:count], len(data)], np.empty((count, rows * columns), np.uint8)
    for plane, start, end in zip(planes, offsets, ends, strict=False):
        plane[:] = _unpacked(data[start:end], len(plane), columns)
    by_sample = np.ascontiguousarray(planes.T).view(f">u{count // samples}")
    return by_sample.reshape(rows, columns, samples).squeeze().astype(f"u{count // samples}")


def _unpacked(segment: bytes, size: int, columns: int) -> Pixels:
    """One RLE segment. As in DCMTK, what follows its last pixel is ignored."""
    for runs in (segment, segment[:-1]):  # its padding byte may look like the start of a run
        with suppress(imagecodecs.PackbitsError):
            values = imagecodecs.packbits_decode(runs, out=size + max(columns - 1, _LONGEST_RUN))
            if len(values) >= size:
                return np.frombuffer(values, np.uint8, size)
    raise ValueError("the RLE frame is incomplete, or larger than its header says")


def _shear(frame: Pixels) -> float:
    return float(np.abs(np.diff(frame[:, ::4].astype(np.float32), axis=0)).mean())
