"""The same eye as another scanner, or another sonographer, might have saved it."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sonoeye_runtime.arrays import Floats, Pixels


def augmented(records: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
    """Changes each of a frame store's records at random. A mask moves with its frame."""
    changed = np.empty_like(records)
    for row, (frame, mask) in enumerate(zip(records["frame"], records["mask"], strict=True)):
        motion = _motion(frame, rng)
        pixels = _regained(_moved(frame, motion, cv2.INTER_LINEAR), rng)
        if rng.random() < 0.2:
            _draw_callipers(pixels, rng)
        if rng.random() < 0.2:
            quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 95))
            pixels[:] = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_GRAYSCALE)
        changed["frame"][row] = pixels
        if mask.size:
            changed["mask"][row] = _moved(mask.astype(np.float32), motion, cv2.INTER_NEAREST)
    return changed


def _motion(frame: Pixels, rng: np.random.Generator) -> Floats:
    """Draws an affine map about the centre, whose shift is in frame widths."""
    linear, down = np.eye(2), _beam_runs_down(frame)
    if rng.random() < 0.5:
        linear = np.diag([-1, 1] if down else [1, -1]) @ linear
    if rng.random() < 0.35:  # probes are drawn at the left or at the top
        linear = linear[::-1]
    if rng.random() < 0.2:  # or, mirrored, at the right
        linear = np.diag([-1, 1]) @ linear
    # Resampling blurs the faintest dots, so some frames keep their own pixels.
    if rng.random() < 0.35:
        return np.column_stack([linear, [0, 0]])
    zoom, turn = np.exp(rng.uniform(-0.27, 0.23)), rng.uniform(-0.12, 0.12)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    return np.column_stack([zoom * rotation @ linear, rng.uniform(-0.04, 0.04, 2)])


def _beam_runs_down(frame: Pixels) -> bool:
    """Finds the beam's axis, about which a B-scan is roughly symmetric."""
    coarse = cv2.resize(frame, (16, 16), interpolation=cv2.INTER_AREA).astype(int)
    return bool(np.abs(coarse - coarse[:, ::-1]).sum() < np.abs(coarse - coarse[::-1]).sum())


def _moved(square: NDArray[Any], motion: Floats, interpolation: int) -> NDArray[Any]:
    centre = np.full(2, (len(square) - 1) / 2)
    shift = centre - motion[:, :2] @ centre + motion[:, 2] * len(square)
    return cv2.warpAffine(square, np.c_[motion[:, :2], shift], square.shape, flags=interpolation)


def _regained(frame: Pixels, rng: np.random.Generator) -> Pixels:
    """Changes the gain and the gamma: a little, or now and then until echoes clip or fade."""
    reach = 1 if rng.random() < 0.4 else 0.3
    gain, gamma = np.exp(reach * rng.uniform([-0.7, -0.55], [0.85, 0.55]))
    levels = 255 * gain * np.linspace(0, 1, 256) ** gamma
    return cv2.LUT(frame, levels.clip(max=255).round().astype(np.uint8))


def _draw_callipers(frame: Pixels, rng: np.random.Generator) -> None:
    """Marks normal and abnormal frames alike, so that a mark is no sign of a lesion."""
    size = len(frame)
    for _ in range(rng.integers(1, 3)):
        start, level = rng.uniform(0.2, 0.8, 2) * size, int(rng.integers(130, 256))
        end = start + rng.uniform(-0.25, 0.25, 2) * size
        shape, width = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS])), size // 24
        for x, y in (start, end):
            cv2.drawMarker(frame, (int(x), int(y)), [level], shape, int(rng.integers(width) + 3))
        dots = np.linspace(start, end, rng.choice([0, 12, size])).astype(int).clip(0, size - 1)
        frame[dots[:, 1], dots[:, 0]] = level
