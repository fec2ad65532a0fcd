"""The whole result on one page, for an archive that shows no Structured Report."""

from collections.abc import Mapping, Sequence

import cv2

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.assessment import EyeAssessment
from sonoeye_runtime.box import Box
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.pictures.canvas import Canvas, Colour, Picture, Style
from sonoeye_runtime.pictures.fonts import can_draw
from sonoeye_runtime.report import Report

TIER_COLOURS: dict[int | None, Colour] = {
    None: (84, 92, 110),
    1: (30, 110, 84),
    2: (146, 104, 0),
    3: (190, 74, 16),
    4: (168, 24, 48),
}
_WHITE, _INK, _GREY, _RULE = (255, 255, 255), (24, 28, 36), (92, 99, 112), (216, 220, 226)
_WIDTH, _MARGIN, _THUMBNAIL = 900, 32, 230


def summary_page(
    report: Report, patient: Sequence[str], thumbnails: Mapping[Eye, Pixels], scale: int = 1
) -> Picture:
    """`patient` is a name, an id and the like. Any that no font here can draw is left off."""
    page, words = _Page(scale), report.words
    if report.manifest.simulated:
        page.band(words.say("simulated"), 16, _INK, (255, 214, 92), padding=7)
    page.space(18)
    page.text(words.say("title"), 22, _INK, 600)
    page.text("   ".join(part for part in patient if part and can_draw(part)), 16, _INK)
    page.text(report.stamp, 14, _GREY)
    page.space(14)
    page.band(report.headline, 22, _WHITE, TIER_COLOURS[report.tone], padding=14)
    for line in report.history:
        page.space(8)
        page.text(line, 16, _INK, 600)
    for eye in report.assessment.most_urgent_first:
        _eye(page, report, eye, thumbnails.get(eye.eye))
    for line in report.absent_eyes:
        page.space(14)
        page.text(line, 17, _INK, 600)
        page.rule()
    page.space(12)
    for heading, text in report.footer.items():
        page.text(report.labelled(words.headings[heading], text), 14, _GREY)
    page.space(8)
    page.text(words.say("disclaimer"), 13, _GREY)
    page.space(20)
    return page.canvas.finish()


class _Page:
    """Sizes in points of a page 900 wide."""

    def __init__(self, scale: int) -> None:
        self.scale, self.canvas = scale, Canvas(_WIDTH * scale, _WHITE)
        self.left, self.right = _MARGIN * scale, (_WIDTH - _MARGIN) * scale

    def space(self, points: int) -> None:
        self.canvas.y += points * self.scale

    def text(self, text: str, size: int, colour: Colour, weight: int = 400, inset: int = 0) -> None:
        style = Style(size * self.scale, colour, weight)
        self.canvas.write(text, style, self.left, self.right - inset * self.scale)

    def band(self, text: str, size: int, colour: Colour, ground: Colour, padding: int) -> None:
        top = self.canvas.y
        self.space(padding)
        self.text(text, size, colour, 600)
        self.space(padding)
        self.canvas.fill(Box(0, top, self.canvas.width, self.canvas.y), ground)

    def rule(self) -> None:
        self.space(14)
        self.canvas.fill(Box(self.left, self.canvas.y, self.right, self.canvas.y + 1), _RULE)


def _eye(page: _Page, report: Report, eye: EyeAssessment, thumbnail: Pixels | None) -> None:
    words, inset, foot = report.words, 0, 0
    page.space(16)
    if thumbnail is not None:
        zoom = _THUMBNAIL * page.scale / max(thumbnail.shape[:2])
        small = cv2.resize(thumbnail, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        inset, foot = _THUMBNAIL + 20, page.canvas.y + len(small)
        page.canvas.fill(Box(page.right - small.shape[1], page.canvas.y, page.right, foot), small)
    title = report.labelled(words.eyes[eye.eye], report.verdict(eye))
    page.text(title, 21, TIER_COLOURS[eye.tier], 600, inset)
    for line in report.outcome(eye):
        page.text(line, 17, _INK, 600, inset)
    page.space(4)
    for line in report.descriptions(eye):
        page.text(line, 15, _INK, inset=inset)
    page.space(6)
    advice = report.labelled(words.headings["recommendation"], " ".join(report.advice(eye)))
    page.text(advice, 15, _INK, inset=inset)
    if eye.images:
        page.space(6)
        screening = report.labelled(words.headings["screening"], report.screening(eye))
        page.text(screening, 14, _GREY, inset=inset)
        page.text(" ".join(report.basis(eye)), 14, _GREY, inset=inset)
    page.canvas.y = max(page.canvas.y, foot)
    page.rule()
