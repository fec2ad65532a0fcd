"""Simulated eyes as scanners really send them: in clips, panes, colour, documents, with labels."""

import copy
import io
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import uid
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from sonoeye_runtime.categories import Eye
from sonoeye_runtime.pictures.fonts import cjk_font, needs_cjk
from sonoeye_training.simulator.captures import Sitting
from sonoeye_training.simulator.cohort import Plane, View, draw_eye
from sonoeye_training.simulator.exams import set_screens
from tests.support.scans import exam

SPELLINGS = {
    Eye.RIGHT: (
        *("OD", "O.D.", "RE", "RT EYE", "R eye", "Right eye", "RIGHT", "Eye: OD", "OD AXIAL"),
        *("OD T12", "B-scan OD", "OJO DERECHO", "Oeil droit", "Rechtes Auge", "右眼"),
    ),
    Eye.LEFT: (
        *("OS", "O.S.", "LE", "LT EYE", "L eye", "Left eye", "LEFT", "Eye: OS", "OS AXIAL"),
        *("OS L9", "B-scan OS", "OG", "OI", "OE", "左眼"),
    ),
}
_BANNER = 40


class Visit:
    """One eye of a new patient, at one scanner."""

    def __init__(self, findings=(), seed=1, side=Eye.RIGHT, patient="P1"):
        self.rng = np.random.default_rng(seed)
        self.findings, self.side = tuple(findings), side
        self.sitting = Sitting.of(draw_eye(side, self.findings, 2, self.rng), "SIMULATED", self.rng)
        (self._template,) = exam(patient, ImageLaterality=side[0].upper())

    def clear(self):
        """A screen whose plane misses the lesion."""
        return self.sitting.still(View(Plane.TRANSVERSE, ()))

    def showing(self):
        return self.sitting.still(View(Plane.AXIAL, self.findings))

    def sweep(self, frames, lesion_frames=None):
        view = View(Plane.AXIAL, self.findings)
        return self.sitting.sweep(view, frames, lesion_frames=lesion_frames)

    def image(self, *screens, regions=None, **attributes):
        image = copy.deepcopy(self._template)
        set_screens(image, screens, screens[0].regions if regions is None else regions, 0.1)
        image.update({"SOPInstanceUID": uid.generate_uid(), **attributes})
        return image

    def document(self, pdf):
        image = copy.deepcopy(self._template)
        del image[0x0028_0000:], image[0x0018_0000:0x0019_0000]
        image.SOPClassUID, image.SOPInstanceUID = uid.EncapsulatedPDFStorage, uid.generate_uid()
        image.Modality, image.EncapsulatedDocument = "DOC", pdf + bytes(len(pdf) % 2)
        return image


def pdf_of(*screens, captions=()):
    """A report with a logo, a table and these pictures, two to a page."""
    page = Canvas(file := io.BytesIO(), (595, 842), invariant=True)
    for start in range(0, max(1, len(screens)), 2):
        page.setFillColorRGB(0.1, 0.3, 0.6)
        page.circle(70, 780, 30, fill=True)
        page.setFillGray(0.9)
        page.rect(40, 660, 515, 40, fill=True)
        page.setFillGray(0)
        for row in range(5):
            page.drawString(120, 780 - 25 * row, "Ultrasound report of the eye clinic, page one")
        for place, screen in enumerate(screens[start : start + 2]):
            picture, left = ImageReader(Image.fromarray(screen.pixels)), 40 + 265 * place
            page.drawImage(picture, left, 360, 250, 250, preserveAspectRatio=True, anchor="n")
            page.drawString(left + 100, 618, "".join(captions[start + place :][:1]))
        page.showPage()
    page.save()
    return file.getvalue()


def fonts():
    return sorted(
        path for path in Path("/usr/share/fonts").rglob("DejaVuS*.ttf") if "Light" not in path.name
    )


def typed(screen, text, place, size=14, font=None, ink=(230, 230, 230)):
    """The screen with this text burned in, from its top left corner."""
    picture = Image.fromarray(screen.pixels).convert("RGB")
    face = ImageFont.truetype(cjk_font() if needs_cjk(text) else font or fonts()[0], size)
    ImageDraw.Draw(picture).text(place, text, ink, face)
    return replace(screen, pixels=np.array(picture))


def unlabelled(screen):
    """The screen without the simulator's banner, which names the eye."""
    pixels = screen.pixels.copy()
    pixels[:_BANNER] = 0
    return replace(screen, pixels=pixels)


def labelled_at_random(screen, side, rng):
    """The screen with a name, some settings and the side, in any font, size, place and spelling."""
    rows, columns = screen.pixels.shape[:2]
    font, size = fonts()[rng.integers(len(fonts()))], int(rng.integers(11, 27))
    ink = ((230, 230, 230), (255, 255, 0), (0, 255, 120), (170, 170, 170))[rng.integers(4)]
    name = rng.choice(["LE VAN MINH", "Odile Roos", "RIGHTER, OSCAR", "Dos Santos", "Dr. Ren Le"])
    screen = typed(unlabelled(screen), f"{name}   10 MHz  Gain 80 dB", (8, 0), 12, font)
    text = rng.choice(SPELLINGS[side])
    free = columns - 30 - int(0.75 * size * len(text.encode()))
    places = [(8, 20), (free + 20, 20), (free // 2, 16), (34, 60), (8, rows - 70), (34, rows // 5)]
    return typed(screen, text, places[rng.integers(len(places))], size, font, ink)


def as_jpeg(screen, quality):
    data = cv2.imencode(".jpg", screen.pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return replace(screen, pixels=cv2.imdecode(data, cv2.IMREAD_UNCHANGED))


def a_scan(screen):
    """A filled trace of spikes on a grid, in place of the echoes."""
    pixels, (rows, columns) = np.zeros(screen.pixels.shape[:2], np.uint8), screen.pixels.shape[:2]
    pixels[50::50, 30:-30] = pixels[50:-30, 30::50] = 70
    x = np.arange(30, columns - 30)
    spikes = sum(np.exp(-(((x - at * columns) / 14) ** 2)) for at in (0.1, 0.25, 0.7, 0.76, 0.8))
    trace = np.c_[x, rows - 60 - 0.6 * rows * spikes.clip(0, 1)]
    outline = np.vstack([trace, [[columns - 30, rows - 40], [30, rows - 40]]]).astype(np.int32)
    return replace(screen, pixels=cv2.fillPoly(pixels, [outline], 200))
