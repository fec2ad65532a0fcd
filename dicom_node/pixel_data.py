"""Frames of a DICOM image. Only those that will be used are decoded."""

import io
from collections.abc import Callable

from pydicom.dataset import Dataset
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.pixels.utils import get_expected_length, pixel_array
from pydicom.uid import RLELossless

from dicom_node import decompression, limits
from dicom_node.accepted import SYNTAXES, VIDEO_SYNTAXES
from dicom_node.attributes import number, text
from dicom_node.colour import as_shown
from dicom_node.frames import Decoded, spread
from dicom_node.video import decode_video
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.left_out import LeftOutError, Reason

_INTERPRETATIONS = {
    1: ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR"),
    3: ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_420", "YBR_ICT", "YBR_RCT"),
}
_START_OF_IMAGE = (b"\xff\xd8", b"\xff\x4f", b"\0\0\0\x0cjP")


def decode_pixel_data(dataset: Dataset) -> Decoded:
    syntax, interpretation = _check(dataset), text(dataset, "PhotometricInterpretation")
    promised = max(1, number(dataset, "NumberOfFrames") or 1)
    limits.check_shape(dataset.Rows, dataset.Columns, promised)
    if syntax in VIDEO_SYNTAXES:
        return decode_video(io.BytesIO(b"".join(_fragments(dataset))), promised)

    compressed = dataset.file_meta.TransferSyntaxUID.is_compressed
    total, stored, cut_short = _compressed(dataset) if compressed else _native(dataset)
    limits.check_shape(dataset.Rows, dataset.Columns, total)
    pictures, failure = {}, None
    for frame in spread(total):
        try:
            pictures[frame] = as_shown(stored(frame - 1), interpretation, dataset)
        except (ValueError, RuntimeError) as error:
            failure = error
    if not pictures:
        raise failure or LeftOutError(Reason.UNREADABLE, "the pixel data is cut short")
    return Decoded(pictures, total, damaged=cut_short or failure is not None)


def _check(dataset: Dataset) -> str:
    syntax = text(dataset.file_meta, "TransferSyntaxUID")
    if syntax not in SYNTAXES:
        raise LeftOutError(Reason.UNREADABLE, "its transfer syntax is not supported")
    if "PixelData" not in dataset:
        raise LeftOutError(Reason.UNREADABLE, "the pixel data is missing or cut short")
    allowed = _INTERPRETATIONS.get(number(dataset, "SamplesPerPixel") or 0, ())
    if text(dataset, "PhotometricInterpretation") not in allowed or dataset.BitsStored < 8:
        raise LeftOutError(Reason.UNREADABLE, "the description of its pixels makes no sense")
    return syntax


def _native(dataset: Dataset) -> tuple[int, Callable[[int], Pixels], bool]:
    """The frames that are really there, whatever NumberOfFrames says."""
    declared = getattr(dataset.get_item("PixelData"), "length", 0)
    dataset.NumberOfFrames = 1
    frame_bytes, present = get_expected_length(dataset), len(dataset.PixelData)
    # With a wrong Rows or Columns, the picture would be sheared or lose its far side.
    if max(declared, present) % frame_bytes >= dataset.Columns:
        raise LeftOutError(Reason.UNREADABLE, "the pixel data does not fit its rows and columns")
    total = dataset.NumberOfFrames = present // frame_bytes
    return total, lambda index: pixel_array(dataset, index=index, raw=True), present < declared


def _compressed(dataset: Dataset) -> tuple[int, Callable[[int], Pixels], bool]:
    """Offset tables are often wrong, so frames are told apart by how each one starts."""
    by_marker = dataset.file_meta.TransferSyntaxUID != RLELossless
    frames: list[list[bytes]] = []
    for fragment in _fragments(dataset):
        if by_marker and frames and not _starts_a_frame(fragment, frames[-1][-1]):
            frames[-1].append(fragment)
        else:
            frames.append([fragment])
    return len(frames), lambda i: decompression.decode(b"".join(frames[i]), dataset), False


def _starts_a_frame(fragment: bytes, previous: bytes) -> bool:
    return fragment.startswith(_START_OF_IMAGE) or b"\xff\xd9" in previous[-3:]


def _fragments(dataset: Dataset) -> list[bytes]:
    stream = io.BytesIO(dataset.PixelData)
    parse_basic_offsets(stream)
    return list(generate_fragments(stream))
