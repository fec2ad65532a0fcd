"""Text that is burned into a screen, found and read by RapidOCR. It is never stored or logged."""

import os
import re
from dataclasses import astuple, dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import cv2
import numpy as np

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.preprocessing import grey

_MODELS = {"Det": "PP-OCRv6_det_small.onnx", "Rec": "PP-OCRv6_rec_small.onnx"}
_LEAST_SIDE, MAX_SIDE = 800, 1280
"""Text is looked for in a copy whose long side nears the first. The second bounds the memory."""
_MARGIN = 16
_TALLEST = 0.15
_SURE, _SURE_IF_BARE = 0.8, 0.4
_FLAT = 8
_MAX_LINES = 120
_MAX_LINE_SHAPE = 40


@dataclass(frozen=True)
class Line:
    box: Box
    text: str
    is_legible: bool


def find_text(pixels: Pixels, *, side: int | None = None, least_score: float = 0.5) -> list[Box]:
    """Returns a box around each line of text, in any script. `side` is the size to search at."""
    longest = max(pixels.shape)
    scale = (side or min(1.5 * longest, max(longest, _LEAST_SIDE), MAX_SIDE)) / longest
    size = [max(1, round(scale * length)) for length in pixels.shape[1::-1]]
    copy = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    # The detector takes multiples of 32, and misses text that touches the edge.
    rows, columns = (-length % 32 + _MARGIN for length in copy.shape[:2])
    copy = cv2.copyMakeBorder(copy, _MARGIN, rows, _MARGIN, columns, cv2.BORDER_CONSTANT)
    tallest = _TALLEST * max(size)
    found = _detect(copy, least_score)
    # To the detector, a globe can look like one large letter, which swallows the text near it.
    if any(min(box.width, box.height) > tallest for box in found):
        found = [box for box in found if min(box.width, box.height) <= tallest]
        beside = _detect(_without_patches(copy), least_score)
        found += [box for box in beside if all(box.overlap(other) < 0.5 for other in found)]
    boxes = (
        _scaled(box.moved(-_MARGIN, -_MARGIN), 1 / scale).within(Box.of(pixels)) for box in found
    )
    return [box for box in boxes if 0 < min(box.width, box.height) <= tallest / scale]


def read_text(pixels: Pixels) -> list[Line] | None:
    """Reads every line, or returns None if there are more than any scanner's screen has."""
    boxes = find_text(pixels)
    return [read_line(pixels, box) for box in boxes] if len(boxes) <= _MAX_LINES else None


def read_line(pixels: Pixels, box: Box) -> Line:
    line = _bgr(box.cut(pixels))[:, : _MAX_LINE_SHAPE * box.height]
    read = _ocr()(line, use_det=False, use_rec=True)
    if not read.txts:
        return Line(box, "", is_legible=False)
    # "OS" and "OI" are never sure, since small letters and digits look the same. But on bare
    # screen or paper, at least they are not speckle.
    levels = line[..., 1]
    bare = np.mean(np.abs(levels - np.median(levels)) <= _FLAT) > 0.45
    text = "OI" if _is_oi(read.txts[0].strip(), levels) else read.txts[0]
    return Line(box, text, read.scores[0] >= (_SURE_IF_BARE if bare else _SURE))


def _is_oi(text: str, levels: Pixels) -> bool:
    """Whether a line is "OI", which reads as "01" in most fonts: an O is rounder than a zero."""
    if not re.fullmatch(r"[Oo0][Iil|10]?", text):
        return False
    if re.fullmatch(r"O[I1l|]|[o0]I", text):
        return True
    contrast = cv2.absdiff(levels, np.full_like(levels, np.median(levels)))
    large = cv2.resize(contrast, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    parts = cv2.connectedComponentsWithStats((large > large.max() / 2).astype(np.uint8))[2][1:]
    shapes = [width / height for _, _, width, height, _ in sorted(parts.tolist())]
    return len(shapes) == 2 and 0.82 < shapes[0] < 1.2 and shapes[1] < 0.36


@cache
def _ocr() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime uploads some, once it has loaded
    from rapidocr import RapidOCR  # slow to load, and many sites never need it

    # With a model's path given, RapidOCR never tries to download it.
    models = files("rapidocr") / "models"
    return RapidOCR(
        params={
            **{f"{task}.model_path": str(models / name) for task, name in _MODELS.items()},
            "Global.use_cls": False,
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Global.log_level": "critical",
            "Det.limit_side_len": 32,
            "Rec.rec_img_shape": [3, 48, 96],
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        }
    )


def _bgr(pixels: Pixels) -> Pixels:
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if pixels.ndim == 2 else cv2.COLOR_RGB2BGR)


def _detect(pixels: Pixels, least_score: float) -> list[Box]:
    corners = _ocr()(_bgr(pixels), use_det=True, use_rec=False, box_thresh=least_score).boxes
    rectangles = () if corners is None else (cv2.boundingRect(points) for points in corners)
    return [Box(left, top, left + width, top + height) for left, top, width, height in rectangles]


def _without_patches(pixels: Pixels) -> Pixels:
    """Blacks out whatever is lit over an area wider than any letter's stroke."""
    lit = (grey(pixels) > _FLAT).astype(np.uint8)
    patches = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((31, 31), np.uint8))
    return np.where(cv2.dilate(patches, np.ones((9, 9), np.uint8)), 0, grey(pixels)).astype(
        np.uint8
    )


def _scaled(box: Box, scale: float) -> Box:
    return Box(*(round(scale * edge) for edge in astuple(box)))
