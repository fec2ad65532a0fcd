"""Pictures as a PDF: it looks the same in every viewer, and its text can still be searched."""

import io
from collections.abc import Sequence

from PIL import Image
from reportlab.lib.pagesizes import A4
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfgen.canvas import Canvas

from sonoeye_runtime.pictures.canvas import Picture

_MARGIN, _GAP = 28, 14
_INVISIBLE = 3
_LATIN, _CHINESE = "Helvetica", "STSong-Light"

pdfmetrics.registerFont(UnicodeCIDFont(_CHINESE))


def as_pdf(title: str, summary: Picture, heatmaps: Sequence[Picture]) -> bytes:
    width, height = A4[0] - 2 * _MARGIN, A4[1] - 2 * _MARGIN
    pdf = Canvas(file := io.BytesIO(), A4)
    pdf.setTitle(title)
    _place(pdf, summary, A4[1] - _MARGIN, width, height)
    for index, heatmap in enumerate(heatmaps):
        if index % 2 == 0:
            pdf.showPage()
        top = A4[1] - _MARGIN - index % 2 * (height + _GAP) / 2
        _place(pdf, heatmap, top, width, (height - _GAP) / 2)
    pdf.save()
    return file.getvalue()


def _place(pdf: Canvas, picture: Picture, top: float, width: float, height: float) -> None:
    rows, columns = picture.pixels.shape[:2]
    zoom = min(width / columns, height / rows)
    left = (A4[0] - zoom * columns) / 2
    Image.fromarray(picture.pixels).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    pdf.drawImage(ImageReader(jpeg), left, top - zoom * rows, zoom * columns, zoom * rows)
    for line in filter(lambda line: line.text, picture.lines):
        font, size = _LATIN if max(line.text) <= "\xff" else _CHINESE, zoom * line.style.size
        text = pdf.beginText(left + zoom * line.x, top - zoom * line.baseline)
        text.setTextRenderMode(_INVISIBLE)
        text.setFont(font, size)
        text.setHorizScale(100 * zoom * line.width / pdf.stringWidth(line.text, font, size))
        text.textOut(line.text)
        pdf.drawText(text)
