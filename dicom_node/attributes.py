"""DICOM attributes. Only those asked for are parsed, so that damage stays local."""

import io
import re
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from pydicom import config, dcmread, uid
from pydicom.charset import convert_encodings
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import _read_file_meta_info, read_preamble
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence
from pydicom.tag import Tag

from dicom_node import limits

# pydicom's complaints quote the value, which may be a patient's name.
config.settings.reading_validation_mode = config.settings.writing_validation_mode = config.IGNORE
config.logger.disabled = True
warnings.filterwarnings("ignore", module="pydicom")

_tag = cache(Tag)
_HEAD_BYTES = 8 * 2**20
"""How much of a deflated object is kept to read its header from."""
_LARGE_VALUE = 2**20
"""A longer value stays on disk until it is asked for."""
_GB2312_ESCAPE = "\x1b$)A"  # pydicom decodes what follows it, but leaves it in
_UNINFORMATIVE_CHARACTER_SETS = ("", "ISO_IR 6", "ISO_IR 100", "ISO-IR 100")


def parse(file: BinaryIO, *, character_set: str | None = None) -> Dataset:
    """Reads the header. `character_set` is the sender's, when it declares Latin-1 or none."""
    dataset = _read_to_pixels(file, io.BytesIO(), _HEAD_BYTES)[0]
    if character_set and text(dataset, "SpecificCharacterSet") in _UNINFORMATIVE_CHARACTER_SETS:
        implicit, little = dataset.original_encoding
        dataset.set_original_encoding(implicit, little, convert_encodings(character_set))
    return dataset


@contextmanager
def opened(path: Path) -> Iterator[tuple[Dataset, BinaryIO]]:
    """Gives the header, and a stream that stands at the pixel data's element."""
    with path.open("rb") as file, tempfile.TemporaryFile() as inflated:
        yield _read_to_pixels(file, inflated, limits.OBJECT_BYTES)


def file_meta(file: BinaryIO) -> Dataset:
    file.seek(0)
    read_preamble(file, force=True)
    return _read_file_meta_info(file)


def _read_to_pixels(file: BinaryIO, inflated: BinaryIO, max_bytes: int) -> tuple[Dataset, BinaryIO]:
    limits.check_size(file.seek(0, io.SEEK_END))
    meta = file_meta(file)
    deflated = meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    stream = _inflate(file, inflated, max_bytes) if deflated else file
    stream.seek(0)
    dataset = dcmread(stream, defer_size=_LARGE_VALUE, stop_before_pixels=True, force=True)
    if deflated:
        dataset.file_meta = FileMetaDataset(meta)
    elif "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset, stream


def _inflate(file: BinaryIO, inflated: BinaryIO, max_bytes: int) -> BinaryIO:
    """Keeps the start of what is there. pydicom would inflate all of it in memory, or nothing."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    with suppress(zlib.error):
        while not inflater.eof and (chunk := file.read(2**12)):
            data = inflater.decompress(chunk)
            inflated.write(data[: max(0, max_bytes - size)])
            size += len(data)
            limits.check_size(size)
    return inflated


def item(**attributes: object) -> Dataset:
    dataset = Dataset()
    for keyword, content in attributes.items():
        setattr(dataset, keyword, content)
    return dataset


def value(dataset: Dataset, keyword: str) -> Any:
    with suppress(Exception):  # a damaged element can raise nearly anything
        if (element := dataset.get(_tag(keyword))) is not None:
            return element.value
    return None


def text(dataset: Dataset, keyword: str) -> str:
    found = value(dataset, keyword)
    parts = found if isinstance(found, MultiValue) else [found]
    joined = "\\".join("" if part is None else str(part) for part in parts)
    return joined.replace(_GB2312_ESCAPE, "").strip(" \0")


def number(dataset: Dataset, keyword: str) -> int | None:
    with suppress(TypeError, ValueError, OverflowError):
        return int(value(dataset, keyword))
    return None


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    found = value(dataset, keyword)
    return list(found) if isinstance(found, Sequence) else []


def day(dataset: Dataset, keyword: str) -> date | None:
    """Also reads 1950-01-01 and 1950.01.01."""
    with suppress(ValueError):
        return date.fromisoformat(re.sub(r"[-./]", "", text(dataset, keyword)))
    return None
