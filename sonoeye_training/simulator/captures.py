"""What the sonographer saves of an eye: stills, sweeps, split screens and marked pictures."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sonoeye_runtime.arrays import Flags
from sonoeye_runtime.categories import Eye, by_rank
from sonoeye_training.simulator.acoustics import insonate
from sonoeye_training.simulator.cohort import CLINIC, SimulatedEye, View
from sonoeye_training.simulator.lesions import Cut, phantom
from sonoeye_training.simulator.overlays import with_arrow, with_callipers, with_flow
from sonoeye_training.simulator.screen import Scanner, Screen, display, draw_scanner, split_screen
from sonoeye_training.simulator.sweeps import plan_sweep

_OVERLAYS = {"doppler": with_flow, "arrow": with_arrow, "callipers": with_callipers}
_SWEEP_FRAMES = (8, 21)
_LOOSE = ("asteroid_hyalosis", "marked_vitreous_opacity")
"""Each plane cuts other particles of these."""


@dataclass(frozen=True)
class Capture:
    """One saved image: a screen for each frame, and all that they show."""

    view: View
    screens: tuple[Screen, ...]

    @property
    def masks(self) -> dict[str, Flags]:
        if len(self.screens) == 1:
            return self.screens[0].masks
        nothing = np.zeros(self.screens[0].pixels.shape[:2], bool)
        return {
            name: np.stack([screen.masks.get(name, nothing) for screen in self.screens])
            for name in self.view.findings
        }


@dataclass(frozen=True)
class Sitting:
    """One eye at one scanner."""

    eye: SimulatedEye
    scanner: Scanner
    title: str
    rng: np.random.Generator

    @classmethod
    def of(cls, eye: SimulatedEye, title: str, rng: np.random.Generator) -> "Sitting":
        # Oil makes the globe look so long that the sonographer has to turn the depth up.
        least_depth_mm = 45 if "silicone_oil" in eye.findings else 0
        return cls(eye, draw_scanner(rng, least_depth_mm=least_depth_mm), title, rng)

    def still(self, view: View) -> Screen:
        cut = Cut(view.plane, dict.fromkeys(view.findings, 1.0))
        return self._screen(cut, view.plane.name, lambda _: self.rng)

    def sweep(self, view: View, frames: int, *, lesion_frames: int | None = None) -> list[Screen]:
        """The anatomy and the knobs stay as they are; the plane moves, and the speckle is new."""
        seed = int(self.rng.integers(2**62))

        def rng_of(part: str) -> np.random.Generator:
            steady = np.random.default_rng([seed, zlib.crc32(part.encode())])
            return self.rng if part in _LOOSE else steady

        cuts = plan_sweep(self.eye, view, frames, self.rng, lesion_frames=lesion_frames)
        return [self._screen(cut, "SWEEP", rng_of) for cut in cuts]

    def _screen(self, cut: Cut, label: str, rng_of: Callable[[str], np.random.Generator]) -> Screen:
        probe, side = self.scanner.probe, "OD" if self.eye.side is Eye.RIGHT else "OS"
        echoes = insonate(phantom(self.eye, cut, rng_of), probe, rng_of("knobs"), self.rng)
        settings = f"{side} {label}   10 MHz   {probe.depth_mm:.0f} mm"
        return display(echoes, self.scanner, (self.title, settings))


def stills(sitting: Sitting) -> Iterator[Capture]:
    return (Capture(view, (sitting.still(view),)) for view in sitting.eye.views)


def varied_captures(sitting: Sitting, habits: np.random.Generator) -> Iterator[Capture]:
    """Every view of the eye once, each saved in a way that `habits` picks."""
    views, shares = list(sitting.eye.views), CLINIC["captures"]
    while views:
        kind = habits.choice(list(shares), p=list(shares.values()))
        if kind == "split_screen" and len(views) >= 2:
            count = 4 if len(views) >= 4 and habits.random() < 0.3 else 2
            yield _split(sitting, [views.pop(0) for _ in range(count)], habits)
        elif kind == "sweep":
            view = views.pop(0)
            yield Capture(view, tuple(sitting.sweep(view, int(habits.integers(*_SWEEP_FRAMES)))))
        else:
            screen = sitting.still(view := views.pop(0))
            yield Capture(view, (_OVERLAYS[kind](screen, habits) if kind in _OVERLAYS else screen,))


def _split(sitting: Sitting, views: list[View], habits: np.random.Generator) -> Capture:
    columns = 2 if len(views) == 4 or habits.random() < 0.75 else 1
    screen = split_screen([sitting.still(view) for view in views], columns)
    if habits.random() < 0.3:  # some scanners describe only the pane that is live
        screen = replace(screen, regions=(screen.regions[habits.integers(len(views))],))
    findings = tuple(by_rank({name for view in views for name in view.findings}))
    return Capture(View(views[0].plane, findings), (screen,))
