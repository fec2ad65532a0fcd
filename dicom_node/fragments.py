"""Encapsulated pixel data (PS3.5 A.4), read from the file a frame at a time."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from dicom_node import limits
from dicom_node.decompression import END_OF_IMAGE, STARTS, is_rle, is_whole

_ITEM, _DELIMITER = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_PIECE = 2**22
_NEXT_FRAME = re.compile(rb"\xff\xd9[\x00\xff]*?(?=\xff\xd8\xff|\xff\x4f\xff\x51)")


def fragments(file: BinaryIO) -> Iterator[bytes]:
    """Yields each item but the offset table, long ones in pieces. Raises if they end too soon."""
    is_table = True
    while (head := file.read(8))[:4] != _DELIMITER:
        if len(head) < 8 or head[:4] != _ITEM:
            raise EOFError("the fragments are cut short")
        (left,) = struct.unpack("<I", head[4:])
        while left and (piece := file.read(min(left, _PIECE))):
            left -= len(piece)
            is_table = is_table and not _is_start(piece)  # some writers leave the table out
            if not is_table:
                yield piece
        is_table = False


def compressed_frames(file: BinaryIO, promised: int) -> Iterator[bytes]:
    """Yields each frame's bytes. Offset tables are often wrong, so its start marks a frame."""
    pending, count = bytearray(), 0
    try:
        for fragment in fragments(file):
            if pending and _starts_a_frame(fragment, pending):
                yield bytes(pending)
                count += 1
                pending.clear()
            searched = max(0, len(pending) - 8)
            pending += fragment
            limits.check_frame_size(len(pending))
            for end in _inner_ends(pending, searched):
                yield bytes(pending[:end])
                count += 1
                del pending[:end]
    except EOFError:
        if pending:
            yield bytes(pending)
        if count + bool(pending) < promised:  # otherwise only the delimiter is missing
            raise
    else:
        if pending:
            yield bytes(pending)


def _is_start(fragment: bytes) -> bool:
    return fragment.startswith(STARTS) or is_rle(fragment)


def _starts_a_frame(fragment: bytes, pending: bytearray) -> bool:
    if _is_start(fragment):
        return True
    # After a whole frame comes padding, or a frame whose start is damaged, which must be missed.
    is_padding = not fragment.strip(b"\0\xff")
    return not is_rle(pending) and END_OF_IMAGE in pending[-3:] and not is_padding


def _inner_ends(pending: bytearray, start: int) -> list[int]:
    """The lengths of whole frames that share one fragment with the next."""
    lengths, first = [], 0
    for joint in () if is_rle(pending) else _NEXT_FRAME.finditer(pending, start):
        if is_whole(bytes(pending[first : joint.end()])):  # or else it ends a thumbnail
            lengths.append(joint.end() - first)
            first = joint.end()
    return lengths
