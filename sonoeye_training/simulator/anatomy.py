"""The healthy eye in its orbit. Angles are radians from the far pole, seen from the centre."""

from dataclasses import dataclass, replace

import numpy as np

from sonoeye_runtime.arrays import Floats
from sonoeye_training.simulator.cohort import Plane
from sonoeye_training.simulator.tissue import (
    GRID_MM,
    SILENT_DB,
    Material,
    Tissue,
    curve,
    oval,
    placed,
)

ANGLES = np.linspace(-np.pi, np.pi, 361)
FLUID = Material(SILENT_DB)
SCLERA = Material(6, loss=1.5)
NERVE = Material(-19, loss=2.6)


@dataclass(frozen=True)
class Globe:
    centre: Floats
    radii: Floats
    """From the centre to the inner wall, at each of ANGLES."""
    disc: float | None
    """The angle of the optic disc, when the plane passes through it."""

    @property
    def radius(self) -> float:
        return float(np.median(self.radii))

    def wall(self, angles: Floats | float, inset: Floats | float = 0.0) -> Floats:
        """Points on the inner wall, or `inset` millimetres towards the centre from it."""
        radii = np.interp(angles, ANGLES, self.radii) - inset
        return np.asarray(
            self.centre + np.stack([radii * np.cos(angles), radii * np.sin(angles)], -1)
        )

    def arc(self, middle: float, half_mm: float, count: int = 41) -> Floats:
        return np.asarray(middle + np.linspace(-1, 1, count) * half_mm / self.radius)

    def band(self, angles: Floats, inner: Floats | float, outer: Floats | float) -> Floats:
        """The outline of what lies between two insets."""
        return np.vstack([self.wall(angles, inner), self.wall(angles, outer)[::-1]])

    def bulged(self, outward: Floats) -> "Globe":
        return replace(self, radii=self.radii + outward)

    def off_centre(self, mm: float) -> "Globe":
        """The smaller section that a plane cuts this far from the middle, still at the lid."""
        if not mm:
            return self
        scale = np.sqrt(1 - (mm / self.radius) ** 2)
        nearer = np.array([(1 - scale) * self.radii[0], 0])
        return replace(self, centre=self.centre - nearer, radii=self.radii * scale)


def place_globe(length_mm: float, plane: Plane, rng: np.random.Generator) -> Globe:
    along = length_mm / 2 - 0.3
    across = min(along, 12.2) * rng.uniform(0.97, 1.03)
    radii = along * across / np.hypot(across * np.cos(ANGLES), along * np.sin(ANGLES))
    centre = np.array([rng.uniform(3, 5) + along, rng.uniform(-1.5, 1.5)])
    disc = {
        Plane.AXIAL: rng.uniform(-0.25, 0.25),
        Plane.LONGITUDINAL: rng.choice([-1, 1]) * rng.uniform(0.3, 0.6),
        Plane.TRANSVERSE: None,
    }[plane]
    return Globe(centre, radii, disc)


def paint_orbit(
    tissue: Tissue, globe: Globe, rng: np.random.Generator, nerve_rng: np.random.Generator
) -> None:
    """Lid, the cone of fat, muscles, nerve and wall, around an empty vitreous."""
    x, y = GRID_MM[0] - np.float32(globe.centre[0]), GRID_MM[1] - np.float32(globe.centre[1])
    apex = globe.centre + np.array([rng.uniform(34, 50), rng.uniform(-5, 5)])
    # Lid shades into fat at the equator, and fat into silence towards the orbit's bony cone.
    cone = np.float32(rng.uniform(17, 22)) * (1 - np.clip(x / np.float32(apex[0]), 0, 1) ** 1.5)
    behind = np.clip((x + 2) / 8, 0, 1)
    tissue.echo[:] = rng.uniform(-12, -6) * (1 - behind) - 4 * np.clip(np.abs(y) - cone + 3, 0, 12)
    tissue.loss[:] = 0.7 + behind * rng.uniform(0.6, 1.4)
    for side in (-1, 1):
        if rng.random() < 0.5:
            _paint_muscle(tissue, globe, side, apex, rng)
    thickness = rng.uniform(1.1, 1.5)
    for angles in np.array_split(ANGLES, 36):
        # The wall answers best head-on. At a grazing angle it bends the beam away, and shadows.
        grazing = abs(np.sin(angles.mean())) ** 4
        echo = SCLERA.echo - 16 * grazing - (8 if abs(angles.mean()) > np.pi / 2 else 0)
        piece = np.linspace(angles[0], angles[-1] + 0.03, 6)
        tissue.fill(globe.band(piece, 0, -thickness), Material(echo, SCLERA.loss + grazing))
    if globe.disc is not None:
        _paint_nerve(tissue, globe, globe.disc, nerve_rng)
    tissue.fill(globe.wall(ANGLES), FLUID)
    tissue.surface(globe.wall(ANGLES[70:-70:4], -0.1), 3, fade=30)
    for depth in rng.uniform(0.8, 3, 3):  # skin, orbicularis and tarsus
        layer = curve(*np.array([[depth + 4, -16], [depth - 4, 0], [depth + 4, 16]]))
        tissue.surface(layer, rng.uniform(-12, -2), thickness=0.25, fade=40)


def paint_front(tissue: Tissue, globe: Globe, *, with_lens: bool, rng: np.random.Generator) -> None:
    """The iris, and the back of the lens."""
    pupil = globe.wall(np.pi, 2.6)
    for side in (-1, 1):
        root = pupil + np.array([0.4, side * globe.radius * 0.55])
        iris = np.linspace(pupil + np.array([0, side * 1.6]), root, 6)
        tissue.surface(iris, rng.uniform(-20, -9), thickness=0.3)
    if with_lens:
        lens = lens_outline(pupil + np.array([2.2, 0]), 0)
        tissue.fill(lens, Material(rng.uniform(-55, -28), loss=0.5))
        tissue.surface(lens[10:22], rng.uniform(-16, -5), thickness=0.25, fade=60)


def lens_outline(centre: Floats, turn: float) -> Floats:
    """Biconvex, 9 by 4 mm; the far face comes first."""
    across = np.linspace(-4.5, 4.5, 32)
    face = np.c_[2 * (1 - (across / 4.5) ** 2) ** 0.75, across]
    return placed(np.vstack([face, -face]), centre, turn)


def _paint_nerve(tissue: Tissue, globe: Globe, disc: float, rng: np.random.Generator) -> None:
    behind = np.array([0, 1.5, 4, 12, 30])
    half_width = np.array([0.8, 1.5, 2.0, 2.7, 4.0]) * rng.uniform(0.85, 1.2)
    outline = np.vstack([np.c_[behind, half_width], np.c_[behind, -half_width][::-1]])
    tissue.fill(placed(outline, globe.wall(disc, -0.9), disc * 0.45), NERVE)


def _paint_muscle(
    tissue: Tissue, globe: Globe, side: int, apex: Floats, rng: np.random.Generator
) -> None:
    insertion = globe.wall(side * 1.45, -2.2)
    run = apex - insertion
    belly = oval(insertion + run * 0.45, np.hypot(*run) * 0.45, 1.3, np.arctan2(run[1], run[0]))
    tissue.fill(belly + np.array([0, side * 2.5]), Material(rng.uniform(-14, -7), loss=1.8))
