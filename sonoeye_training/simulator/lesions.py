"""How each finding changes a view. Model-written from textbook appearances, at real sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.categories import FINDINGS
from sonoeye_training.simulator import anatomy
from sonoeye_training.simulator.anatomy import ANGLES, FLUID, SCLERA, Globe
from sonoeye_training.simulator.cohort import CLINIC, Plane, SimulatedEye
from sonoeye_training.simulator.tissue import SILENT_DB, Material, Tissue, curve, oval, ripple

CALCIUM = Material(20, loss=16)


@dataclass
class Lesion:
    """One finding in one view."""

    name: str
    eye: SimulatedEye
    shape: np.random.Generator
    """Gives the same numbers in every view of the eye."""
    rng: np.random.Generator
    angle: float
    """Where on the wall this view shows it."""
    section: float = 1.0
    """How much of its full size the plane cuts."""

    def size(self, least: float, most: float) -> float:
        """The lesion's own size, a little less when the plane misses its middle."""
        return max(
            least, self.shape.uniform(least, most) * self.rng.uniform(0.85, 1) * self.section
        )


@dataclass(frozen=True)
class Cut:
    """The plane of one frame."""

    plane: Plane
    sections: dict[str, float]
    """The findings that it passes through, and how much of each one's full size it cuts."""
    off_centre_mm: float = 0.0


def phantom(eye: SimulatedEye, cut: Cut, rng_of: Callable[[str], np.random.Generator]) -> Tissue:
    """`rng_of` gives each part its random numbers: along a sweep, the same in every frame."""
    lesions = {}
    for name, section in cut.sections.items():
        shape, rng = np.random.default_rng([eye.seed, FINDINGS.index(name)]), rng_of(name)
        lesions[name] = Lesion(name, eye, shape, rng, _angle(rng), section)
    tissue = Tissue()
    globe = anatomy.place_globe(eye.length_mm, cut.plane, rng_of("globe"))
    globe = globe.off_centre(cut.off_centre_mm)
    for name, reshape in _WALL_SHAPES.items():
        if name in lesions:
            globe = reshape(tissue, globe, lesions[name])
    anatomy.paint_orbit(tissue, globe, rng_of("orbit"), rng_of("nerve"))
    if cut.plane is Plane.AXIAL and "phthisis_bulbi" not in lesions:
        with_lens = "lens_dislocation" not in eye.findings
        anatomy.paint_front(tissue, globe, with_lens=with_lens, rng=rng_of("front"))
    for name, paint in _PAINTERS.items():
        if name in lesions:
            paint(tissue, globe, lesions[name])
    return tissue


def _angle(rng: np.random.Generator) -> float:
    return rng.uniform(-0.65, 0.65)


def _staphyloma(tissue: Tissue, globe: Globe, lesion: Lesion) -> Globe:
    middle, half = lesion.angle * 0.5, lesion.size(4.5, 7.5)
    across = np.clip((ANGLES - middle) * globe.radius / half, -1, 1)
    pouched = globe.bulged(lesion.size(2, 4) * np.cos(across * np.pi / 2) ** 0.8)
    tissue.mark(pouched.band(pouched.arc(middle, half), 1.5, -1), lesion.name)
    return pouched


def _choroidal_defect(tissue: Tissue, globe: Globe, lesion: Lesion) -> Globe:
    half, depth = lesion.size(1.8, 3.8), lesion.size(1.8, 4)
    across = np.clip((ANGLES - lesion.angle) * globe.radius / half, -1, 1)
    dug = globe.bulged(depth * (1 - across**6) ** 0.5)
    tissue.mark(dug.band(dug.arc(lesion.angle, half), depth, -0.5), lesion.name)
    return dug


def _crumple(tissue: Tissue, globe: Globe, lesion: Lesion) -> Globe:
    seam = np.clip((np.pi - np.abs(ANGLES)) * 2, 0, 1)
    return globe.bulged(0.7 * ripple(len(ANGLES), 5, lesion.rng) * seam)


def _phthisis(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    tissue.fill(globe.wall(ANGLES), Material(lesion.shape.uniform(-40, -18), 0.3), lesion.name)
    tissue.fill(globe.band(ANGLES[80:-80], lesion.size(0.8, 2), -0.5), Material(-3, 1))
    for middle in lesion.rng.uniform(-0.9, 0.9, 2):
        tissue.fill(globe.band(globe.arc(middle, lesion.size(2, 5)), 1.2, 0), CALCIUM)


def _silicone_oil(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    # Sound crosses oil at 980 m/s, not 1,530: the scanner draws the back wall too far away.
    oil = Material(SILENT_DB, loss=lesion.shape.uniform(0.6, 0.95), slowness=1.55)
    tissue.fill(globe.wall(ANGLES, 0.4), oil, lesion.name)
    tissue.surface(globe.wall(np.linspace(2.5, 3.8, 20), 3), -12)  # the bubble's front


def _wall_abnormality(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    kind = lesion.shape.choice(["thickened", "buckled", "broken"])
    arc = globe.arc(lesion.angle, lesion.size(3, 4.5) if kind == "buckled" else lesion.size(5, 8))
    taper = np.cos(np.linspace(-np.pi / 2, np.pi / 2, len(arc))).clip(0)
    if kind == "thickened":  # with fluid behind it, under Tenon's capsule
        height = lesion.size(0.9, 1.6) * taper**0.5
        tissue.fill(globe.band(arc, height, 0), Material(-4, 0.8), lesion.name)
        fluid = globe.band(arc, -1.5, -1.5 - lesion.size(0.9, 1.6) * taper**0.5)
        tissue.fill(fluid, Material(-35), lesion.name)
    elif kind == "buckled":  # pushed in by a band, which is echo-free and casts a shadow
        height = lesion.size(1.8, 3) * taper**2
        tissue.fill(globe.band(arc, height, -0.2), SCLERA, lesion.name)
        tissue.fill(oval(globe.wall(lesion.angle, -0.7), 1.2, 2, lesion.angle), Material(-40, 5))
    else:
        height = (1 + 0.9 * ripple(len(arc), 3, lesion.rng)).clip(0.2) * taper**0.5
        tissue.fill(globe.band(arc, height, -0.2), Material(-2, 1), lesion.name)
        gap = globe.band(globe.arc(lesion.angle, lesion.size(0.8, 1.5)), 2, -3.5)
        tissue.fill(gap, Material(-30, 0.3), lesion.name)


def _tumor(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    subtype = lesion.eye.tumor_subtype
    kind = CLINIC["tumors"][subtype]
    height, half = lesion.size(*kind["height"]), lesion.size(*kind["half_base"])
    arc = globe.arc(lesion.angle * 0.8, half)
    inward = -np.array([np.cos(arc.mean()), np.sin(arc.mean())])
    profile = (1 - np.linspace(-1, 1, len(arc)) ** 2) ** 0.65
    if subtype in ("metastasis", "retinoblastoma"):
        profile *= 1 + 0.18 * ripple(len(arc), 2.5, lesion.rng)
    material = Material(kind["echo"] + lesion.shape.uniform(-2, 2), loss=0.6)
    mushroom = subtype == "choroidal_melanoma" and height > 7
    top = globe.wall(arc) + inward * (profile * height * (0.55 if mushroom else 1))[:, None]
    tissue.fill(np.vstack([top, globe.wall(arc)[::-1]]), material, lesion.name)
    tissue.surface(top, -3, thickness=0.2, fade=20)
    heart = globe.wall(arc.mean()) + inward * height * (0.7 if mushroom else 0.5)
    if mushroom:
        head = oval(heart, height * 0.3, half * 0.62, arc.mean())
        tissue.fill(head, Material(material.echo + 9, 0.7), lesion.name)
    if subtype == "retinoblastoma":
        for offset in lesion.rng.uniform(-1, 1, (6, 2)) * [height / 4, half / 2]:
            tissue.fill(oval(heart + offset, 0.3, 0.45), CALCIUM)


def _choroidal_domes(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    bloody = lesion.name == "suprachoroidal_hemorrhage"
    inside = Material(lesion.shape.uniform(-24, -14), 0.25) if bloody else FLUID
    sides = (-1, 1) if lesion.shape.random() < 0.75 else (np.sign(lesion.angle),)
    for side in sides:
        # The vortex veins pin the choroid short of the disc.
        arc = side * np.linspace(lesion.rng.uniform(0.25, 0.5), lesion.rng.uniform(1.8, 2.1), 40)
        start, end = globe.wall(arc[0]), globe.wall(arc[-1])
        pull = 2 * globe.wall(arc.mean(), lesion.size(5.5, 9)) - (start + end) / 2
        dome = curve(start, pull, end)
        tissue.fill(np.vstack([dome, globe.wall(arc)[::-1]]), inside, lesion.name)
        tissue.surface(dome, -3, thickness=lesion.size(0.55, 0.8), fade=8)


def _retinal_detachment(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    funnel = globe.disc is not None and lesion.shape.random() < 0.7
    echo, thickness = lesion.shape.uniform(-3, 3), lesion.shape.uniform(0.25, 0.45)
    for side in (-1, 1) if funnel else (np.sign(lesion.angle),):
        # The retina never lets go of the disc.
        anchor = -side * lesion.rng.uniform(0.2, 0.8) if globe.disc is None else globe.disc
        tip = side * lesion.rng.uniform(1.3, 1.9)
        start, end = globe.wall(anchor), globe.wall(tip)
        pull = 2 * globe.wall((anchor + tip) / 2, lesion.size(3, 7.5)) - (start + end) / 2
        leaf = _folded(curve(start, pull, end), 0.45, lesion.rng)
        tissue.surface(leaf, echo, thickness=thickness, fade=9, finding=lesion.name)


def _vitreous_detachment(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    arc = np.linspace(-1.2, 1.2, 50) + lesion.angle * 0.4
    gap = lesion.size(2.5, 7) * np.cos(np.linspace(-1.1, 1.1, len(arc)))
    line = _folded(globe.wall(arc, gap), 0.6, lesion.rng)
    tissue.surface(line, lesion.shape.uniform(-19, -12), fade=10, finding=lesion.name)


def _retinal_tear(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    length, side = lesion.size(2.2, 4), lesion.rng.choice([-1, 1])
    tip_angle = lesion.angle + side * 0.75 * length / globe.radius
    tip = globe.wall(tip_angle, 0.75 * length)
    flap = curve(globe.wall(lesion.angle), globe.wall(lesion.angle, 0.5 * length), tip, 12)
    strand = curve(tip, globe.wall(tip_angle + side * 0.3, length + 1), globe.wall(side * 1.4, 4))
    tissue.surface(_folded(strand, 0.3, lesion.rng)[:18], -24)
    tissue.surface(flap, lesion.shape.uniform(-2, 4), thickness=0.45, fade=5, finding=lesion.name)


def _foreign_body(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    centre = globe.wall(lesion.angle, lesion.size(1.5, 9))
    half = lesion.size(0.6, 1.5)
    if lesion.shape.random() < 0.5:  # it rings: each round trip inside draws a fainter copy
        for trip in range(1, 14):
            copy = centre + np.array([[0.55 * trip, -half * 0.7], [0.55 * trip, half * 0.7]])
            tissue.surface(copy, 14 - 1.8 * trip, thickness=0.25)
    tissue.fill(oval(centre, 0.55, half, lesion.rng.uniform(-0.5, 0.5)), Material(26, 20))
    tissue.mark(oval(centre, 0.9, half + 0.3), lesion.name)


def _dislocated_lens(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    centre = globe.wall(lesion.angle * 0.8, lesion.size(3.4, 7))
    lens = anatomy.lens_outline(centre, lesion.angle * 0.8 + lesion.rng.uniform(-0.4, 0.4))
    tissue.fill(lens, Material(lesion.shape.uniform(-40, -14), loss=1.8), lesion.name)
    tissue.surface(lens, lesion.shape.uniform(-6, 1), thickness=0.3, fade=14)


def _disc_edema(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    arc = globe.arc(globe.disc or 0, lesion.size(1.6, 2.3))
    height = lesion.size(0.9, 1.5) * np.cos(np.linspace(-1, 1, len(arc)) * np.pi / 2).clip(0)
    tissue.fill(globe.band(arc, height, -0.3), Material(-7, 0.5), lesion.name)
    tissue.surface(globe.wall(arc[::2], height[::2]), -3, thickness=0.2)


def _disc_calcification(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    disc = globe.disc or 0
    tissue.fill(globe.band(globe.arc(disc, 1.7), 0, -1.6), Material(-16, 1))
    body = oval(globe.wall(disc, 0.05), lesion.size(0.55, 0.8), lesion.size(0.7, 1.2), disc)
    tissue.fill(body, Material(24, 14), lesion.name)


def _marked_opacity(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    rng, echo = lesion.rng, lesion.shape.uniform(-29, -19)
    for centre in _scattered(globe, 16, 4, rng):
        along, across, turn = rng.uniform(1, 3), rng.uniform(2, 4), rng.uniform(-0.7, 0.7)
        for scale, fainter in ((1, 9), (0.75, 4), (0.45, 0)):
            clot = oval(centre, along * scale, across * scale, turn)
            tissue.fill(clot, Material(echo + 3 - fainter, 0.1), lesion.name)
    for _ in range(rng.integers(1, 4)):
        tissue.surface(_folded(curve(*_scattered(globe, 3, 2.5, rng)), 0.5, rng), echo + 6)
    tissue.specks(_scattered(globe, 90, 1, rng), rng.normal(echo + 1, 3, 90))


def _mild_opacity(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    count, rng = int(lesion.size(9, 28)), lesion.rng
    cluster = globe.wall(lesion.angle, rng.uniform(6.5, 10))
    dots = cluster + rng.normal(0, 2.2, (count, 2)).clip(-4, 4)
    tissue.specks(dots, rng.normal(lesion.shape.uniform(-21, -16), 2, count), lesion.name)


def _asteroids(tissue: Tissue, globe: Globe, lesion: Lesion) -> None:
    count = int(lesion.size(120, 380))
    points = _scattered(globe, count, lesion.size(2.5, 4), lesion.rng)
    tissue.specks(points, lesion.rng.normal(-7, 3.5, count), lesion.name)


def _scattered(globe: Globe, count: int, margin: float, rng: np.random.Generator) -> Floats:
    """Points spread evenly over the vitreous, none nearer the wall than `margin`."""
    inset = margin + (globe.radius - margin) * (1 - np.sqrt(rng.random(count)))
    return globe.wall(rng.uniform(-np.pi, np.pi, count), inset)


def _folded(path: Floats, height: float, rng: np.random.Generator) -> Floats:
    free = np.sin(np.linspace(0, np.pi, len(path)))[:, None]
    folds = np.c_[ripple(len(path), 2.5, rng), ripple(len(path), 2.5, rng)]
    return np.asarray(path + height * free * folds)


_WALL_SHAPES: dict[str, Callable[[Tissue, Globe, Lesion], Globe]] = {
    "phthisis_bulbi": _crumple,
    "posterior_staphyloma": _staphyloma,
    "choroidal_defect": _choroidal_defect,
}

# In painting order: what fills the vitreous, then solids, then membranes.
_PAINTERS: dict[str, Callable[[Tissue, Globe, Lesion], None]] = {
    "phthisis_bulbi": _phthisis,
    "silicone_oil": _silicone_oil,
    "marked_vitreous_opacity": _marked_opacity,
    "mild_vitreous_opacity": _mild_opacity,
    "asteroid_hyalosis": _asteroids,
    "globe_wall_abnormality": _wall_abnormality,
    "choroidal_detachment": _choroidal_domes,
    "suprachoroidal_hemorrhage": _choroidal_domes,
    "intraocular_tumor": _tumor,
    "lens_dislocation": _dislocated_lens,
    "intraocular_foreign_body": _foreign_body,
    "optic_disc_edema": _disc_edema,
    "optic_disc_calcification": _disc_calcification,
    "posterior_vitreous_detachment": _vitreous_detachment,
    "retinal_detachment": _retinal_detachment,
    "retinal_tear": _retinal_tear,
}
