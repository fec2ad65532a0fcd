"""Reads what the ledger keeps of an object, be it whole or only begun."""

import zlib
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import BinaryIO

from pydicom import uid

from dicom_node.header import Header, read_header
from sonoeye_runtime.left_out import LeftOutError

HEAD_BYTES = 2**20
"""An object that did not arrive is described from this much of it."""

_CHECKSUM_BYTES = 4
_BLOCKS = list(accumulate(range(71), lambda size, _: size + size // 16, initial=8192))
"""Sizes, from 8 kB to 10 MB in all: fine enough for a small still, and quick for a long clip."""
_NATIVE = {uid.ImplicitVRLittleEndian: 8, uid.ExplicitVRLittleEndian: 12}
"""These store the same pixel bytes, after an element header of this length."""


@dataclass(frozen=True)
class Description:
    header: Header
    fingerprint: bytes = b""
    """A checksum of the syntax, and one of each whole block at the start of the pixel data.

    A copy that was cut short has the start of its original's, which tells a retry from another
    image under the same UID.
    """
    too_large: str = ""


def describe(file: BinaryIO, character_set: str | None = None) -> Description:
    try:
        header = read_header(file, character_set)
    except LeftOutError as error:
        return Description(Header(), too_large=str(error))
    if not header.syntax or header.syntax == uid.DeflatedExplicitVRLittleEndian:
        return Description(header)
    file.read(_NATIVE.get(uid.UID(header.syntax), 0))  # the header ends at the pixel data
    checksums = [zlib.crc32(b"" if header.syntax in _NATIVE else header.syntax.encode())]
    for size in _BLOCKS:
        if len(block := file.read(size)) < size:
            break
        checksums.append(zlib.crc32(block))
    return Description(header, b"".join(c.to_bytes(_CHECKSUM_BYTES) for c in checksums))


def as_offered(header: Header, sop_class: str, sop_uid: str) -> Header:
    """Fills in from the command what a header did not get as far as saying."""
    return replace(
        header, sop_class=header.sop_class or sop_class, sop_uid=header.sop_uid or sop_uid
    )


def shared_part(fragment: bytes, whole: bytes) -> float | None:
    """How much of the whole's fingerprint a fragment's repeats.

    It is 0 if their pixels differ, and None if they cannot be compared.
    """
    syntax = slice(_CHECKSUM_BYTES)
    if len(fragment) <= _CHECKSUM_BYTES or fragment[syntax] != whole[syntax]:
        return None
    return len(fragment) / len(whole) if whole.startswith(fragment) else 0
