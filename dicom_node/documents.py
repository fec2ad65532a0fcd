"""The pages of a PDF, drawn by PDFium as a reader would see them, with their captions."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import BinaryIO

import pypdfium2

from dicom_node import limits
from dicom_node.screens import Screen
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.left_out import LeftOutError, Reason

_LONG_SIDE = 2400
"""Pixels: about 200 to the inch on A4, so that a scan 25 mm wide still fills the model's input."""


def pdf_screens(source: BinaryIO | bytes) -> Iterator[Screen]:
    with closing(pypdfium2.PdfDocument(source)) as document:
        for index in range(min(len(document), limits.PAGES)):
            yield Screen(index + 1, partial(_drawn, document, index), is_page=True)
        if len(document) > limits.PAGES:
            raise LeftOutError(Reason.TOO_LARGE, f"more than {limits.PAGES} pages")
        if document.count_attachments():
            raise LeftOutError(Reason.NOT_ACCEPTED, "the files attached to it are not read")


def _drawn(document: pypdfium2.PdfDocument, index: int) -> Pixels:
    with closing(document[index]) as page:
        for image in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]):
            limits.check_shape(*image.get_px_size())
            image.get_bitmap()  # raises for a damaged one, which would be drawn as paper
        bitmap = page.render(_LONG_SIDE / max(page.get_size()), rev_byteorder=True)
        pixels: Pixels = bitmap.to_numpy()[..., :3].copy()
        return pixels
