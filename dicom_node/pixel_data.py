"""Frames of a DICOM image, read from its file one at a time."""

import io
import struct
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np
from pydicom.dataset import Dataset
from pydicom.pixels.utils import get_expected_length, pixel_array
from pydicom.uid import ExplicitVRLittleEndian

from dicom_node import decompression, limits
from dicom_node.accepted import SYNTAXES, VIDEO_SYNTAXES
from dicom_node.attributes import number, text
from dicom_node.colour import as_shown
from dicom_node.fragments import compressed_frames, fragments
from dicom_node.screens import Screen
from dicom_node.video import video_screens
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.left_out import LeftOutError, Reason

_INTERPRETATIONS = {
    1: ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"),
    3: ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_420", "YBR_ICT", "YBR_RCT"),
}
_PIXEL_DATA, _UNDEFINED_LENGTH = (0x7FE0, 0x0010), 0xFFFFFFFF


def image_screens(dataset: Dataset, file: BinaryIO) -> Iterator[Screen]:
    """Yields the frames that are really there. `file` stands at the pixel data's element."""
    syntax = text(dataset.file_meta, "TransferSyntaxUID")
    if syntax not in SYNTAXES:
        raise LeftOutError(Reason.NOT_ACCEPTED, "its transfer syntax is not supported")
    vr, length = _element(file, little_endian=dataset.file_meta.TransferSyntaxUID.is_little_endian)
    promised = max(1, number(dataset, "NumberOfFrames") or 1)
    limits.check_shape(dataset.Rows, dataset.Columns, promised)
    if length != _UNDEFINED_LENGTH:
        yield from _native(dataset, file, vr, length)
    elif syntax in VIDEO_SYNTAXES:
        yield from _video(file, promised)
    else:
        for frame, data in enumerate(compressed_frames(file, promised), 1):
            limits.check_shape(dataset.Rows, dataset.Columns, frame)
            yield Screen(frame, partial(_decompressed, data, dataset))


def _element(file: BinaryIO, *, little_endian: bool) -> tuple[str, int]:
    """Reads the pixel data's VR and length (PS3.5 7.1)."""
    order, head = "<" if little_endian else ">", file.read(8)
    if len(head) < 8 or struct.unpack(f"{order}HH", head[:4]) != _PIXEL_DATA:
        raise LeftOutError(Reason.UNREADABLE, "the pixel data is missing or cut short")
    explicit = head[4:] in (b"OB\0\0", b"OW\0\0", b"UN\0\0")
    (length,) = struct.unpack(f"{order}I", file.read(4) if explicit else head[4:])
    return "OB" if head[4:6] == b"OB" else "OW", length


def _decompressed(data: bytes, dataset: Dataset) -> Pixels:
    interpretation = text(dataset, "PhotometricInterpretation")
    return as_shown(decompression.decode(data, dataset), interpretation, dataset)


def _video(file: BinaryIO, promised: int) -> Iterator[Screen]:
    with tempfile.TemporaryFile() as stream:
        try:
            stream.writelines(fragments(file))
        except EOFError:
            yield from video_screens(stream, promised)
            raise
        yield from video_screens(stream, promised)


def _native(dataset: Dataset, file: BinaryIO, vr: str, length: int) -> Iterator[Screen]:
    interpretation = text(dataset, "PhotometricInterpretation")
    allowed = _INTERPRETATIONS.get(number(dataset, "SamplesPerPixel") or 0, ())
    if interpretation not in allowed or dataset.BitsStored < 8:
        raise LeftOutError(Reason.UNREADABLE, "the description of its pixels makes no sense")
    if dataset.file_meta.TransferSyntaxUID.is_compressed:  # a converter kept the old label
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.NumberOfFrames = 1
    size, start = get_expected_length(dataset), file.tell()
    present = min(length, file.seek(0, io.SEEK_END) - start)
    limits.check_shape(dataset.Rows, dataset.Columns, present // size)

    def read(index: int) -> bytes:
        file.seek(start + index * size)
        return file.read(min(size, present - index * size))

    def decode(index: int) -> Pixels:
        dataset.add_new("PixelData", vr, read(index) + bytes(size % 2))
        return as_shown(pixel_array(dataset, raw=True), interpretation, dataset)

    if length % size >= dataset.Columns and present >= size:
        _check_padding(read(0), read(present // size), dataset)
    for index in range(present // size):
        yield Screen(index + 1, partial(decode, index))
    if present < length or present < size:
        raise LeftOutError(Reason.UNREADABLE, "the pixel data is cut short")


def _check_padding(frame: bytes, rest: bytes, dataset: Dataset) -> None:
    """Bytes after the last frame are padding, unless a wrong Rows or Columns left them over."""
    pixel = len(frame) // (dataset.Rows * dataset.Columns)
    pixel //= 3 if number(dataset, "PlanarConfiguration") and pixel % 3 == 0 else 1
    row = pixel * dataset.Columns
    # In a picture, each row resembles the next more than it does at any other offset.
    sheared = _change(frame, row) > min(_change(frame, row + n * pixel) for n in (-9, -1, 1, 9))
    sheared |= _change(frame, row) > 0.7 * _change(frame, row * 3 // 2 // pixel * pixel)
    continues = len(rest) > 2 * row and _change(rest, row) < 0.7 * _change(rest, row * 3 // 2)
    if sheared or continues:
        raise LeftOutError(Reason.UNREADABLE, "the pixel data does not fit its rows and columns")


def _change(data: bytes, offset: int) -> float:
    values = np.frombuffer(data, np.uint8).astype(np.int16)
    return float(np.abs(values[offset:] - values[:-offset]).mean())
