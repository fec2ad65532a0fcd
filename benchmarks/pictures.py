"""Is every picture read, for the right eye? All of it on simulated eyes, but for the public files.

    python -m benchmarks.pictures [PART...] [--eyes 100] [--model DIR]

The parts are rows, clips, sweeps, sides, export and memory. Only the first three depend on the
bundle. SONOEYE_TEST_DATA names the public files.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from pydicom import uid

from dicom_node.anonymous import anonymous_views, text_mask
from dicom_node.header import Header
from dicom_node.reading import Reader
from edge.assessment.pipeline import Pipeline
from edge.intake.files import scored_file
from engines.selection import open_engine
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.categories import CATEGORIES, Eye
from sonoeye_runtime.colour_overlays import filled
from sonoeye_runtime.wording import load_wording
from sonoeye_training.simulator.cohort import IN_EVERY_VIEW
from sonoeye_training.simulator.overlays import with_arrow, with_flow
from sonoeye_training.simulator.screen import split_screen
from tests.support.scans import save, tiers
from tests.support.screens import Visit, as_jpeg, fonts, labelled_at_random, pdf_of, typed
from tests.support.tools import peak_megabytes

SERIOUS = [name for name, c in CATEGORIES.items() if c.tier >= 3 and name not in IN_EVERY_VIEW]


def split(visit, stated):
    panes = [visit.clear(), visit.showing()][:: visit.rng.choice([-1, 1])]
    screen = split_screen(panes, 2)
    regions = [box for box, pane in zip(screen.regions, panes, strict=True) if stated(pane)]
    return [visit.image(screen, regions=regions)]


def beside_a_clear_view(make):
    return lambda visit: [visit.image(visit.clear()), make(visit, visit.showing())]


def filed_as(sop_class, modality):
    return beside_a_clear_view(
        lambda v, screen: v.image(screen, regions=(), SOPClassUID=sop_class, Modality=modality)
    )


ROWS = {
    "split screen, a region for each pane": lambda v: split(v, lambda pane: True),
    "split screen, a region for the clear pane": lambda v: split(v, lambda pane: not pane.masks),
    "split screen, no region": lambda v: split(v, lambda pane: False),
    "colour Doppler": beside_a_clear_view(lambda v, s: v.image(with_flow(s, v.rng))),
    "arrow, as JPEG": beside_a_clear_view(lambda v, s: v.image(as_jpeg(with_arrow(s, v.rng), 75))),
    "capture of modality OPT": filed_as(uid.SecondaryCaptureImageStorage, "OPT"),
    "ophthalmic photograph": filed_as(uid.OphthalmicPhotography8BitImageStorage, "OP"),
    "picture in a PDF": beside_a_clear_view(lambda v, s: v.document(pdf_of(s))),
}


def graded(pipeline, title, make, eyes, *, serious):
    """Prints how many eyes got their tier, were called normal, and got no tier."""
    counts = Counter()
    for number in range(eyes):
        findings = [SERIOUS[number % len(SERIOUS)]] * serious
        with tempfile.TemporaryDirectory() as folder:
            paths = save(make(Visit(findings, seed=[15, number])), Path(folder))
            tier = tiers(pipeline, *paths).get("right")
        right = CATEGORIES[findings[0]].tier if serious else 1
        counts["right tier" if tier == right else f"tier {tier}" if tier else "no tier"] += 1
    print(f"{title}, {eyes} {'serious' if serious else 'normal'} eyes: {dict(counts)}", flush=True)


def rows(pipeline, eyes):
    for title, make in ROWS.items():
        graded(pipeline, title, make, eyes, serious=True)
        graded(pipeline, title, make, eyes // 4, serious=False)


def clips(pipeline, eyes):
    graded(pipeline, "3 of 120 frames", lambda v: [v.image(*v.sweep(120, 3))], eyes, serious=True)


def sweeps(pipeline, eyes):
    graded(pipeline, "300 frames", lambda v: [v.image(*v.sweep(300))], eyes, serious=False)


def sides(pipeline, eyes):
    counts = Counter()
    for number in range(3 * eyes):
        visit = Visit(seed=[16, number], side=(Eye.RIGHT, Eye.LEFT)[number % 2])
        screen = labelled_at_random(visit.clear(), visit.side, visit.rng)
        image = visit.image(as_jpeg(screen, 75) if number % 3 else screen, ImageLaterality="")
        with tempfile.TemporaryDirectory() as folder:
            (view,) = scored_file(pipeline, *save([image], Path(folder))).views
        counts[{visit.side: "right", Eye.UNKNOWN: "unknown"}.get(view.eye, "WRONG")] += 1
    print(f"side of {3 * eyes} screens: {dict(counts)}")
    files = sorted(public("scanners").glob("*.dcm"))
    named = {
        path.name: f"{view.eye} ({'screen' if view.from_screen else 'header'})"
        for path in files
        for view in scored_file(pipeline, path).views
        if view.eye is not Eye.UNKNOWN
    }
    print(f"of {len(files)} public scanner files, these get an eye: {named}", flush=True)


def without_text(frame):
    return filled(frame.scan, frame.crop.cut(text_mask(frame)))


def export(_, eyes):
    """A name has leaked if the export still differs from the nameless scan where its ink was."""
    leaked, lost = 0, []
    for number in range(eyes):
        visit = Visit([SERIOUS[number % len(SERIOUS)]], seed=[17, number])
        screen, rng = visit.showing(), visit.rng
        place = rng.integers(0, np.subtract(screen.pixels.shape[1::-1], (60, 20))).tolist()
        style = int(rng.integers(11, 30)), fonts()[rng.integers(len(fonts()))]
        ink = ((255, 255, 255), (255, 255, 0), (200, 200, 200))[number % 3]
        name = rng.choice(["Jane Doe", "MUSTERMANN, ERIKA", "王小东", "ID 4711-0815"])
        with tempfile.TemporaryDirectory() as folder:
            images = [visit.image(screen), visit.image(typed(screen, name, place, *style, ink))]
            plain, named = (next(Reader(path).frames()) for path in save(images, Path(folder)))
        blanked = without_text(named)
        inked = cv2.absdiff(named.scan, plain.scan) > 40
        leaked += bool((blanked == named.scan)[inked].sum() > 0.1 * inked.sum() > 2)
        lost.append(np.mean(without_text(plain) != plain.scan) if number % 4 == 0 else np.nan)
    print(f"names left in {eyes} exports: {leaked}")
    print(
        f"of a scan without a name, blanked: {np.nanmean(lost):.1%}, at most {np.nanmax(lost):.1%}"
    )
    paths = sorted(public("ocular/oculo-examples").iterdir())
    views = sum(len(list(anonymous_views(path, Header(), Eye.UNKNOWN))) for path in paths)
    print(f"{len(paths)} real Oculo scans export as {views}", flush=True)


def memory(pipeline, _):
    """Of `analyze`, which runs the worker's pipeline. It reads the side from the screen."""
    visit = Visit()
    screens = visit.sweep(100)
    for laps in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            (path,) = save([visit.image(*screens * laps, ImageLaterality="")], Path(folder))
            command = "analyze", path, "--model", pipeline.engine.bundle.folder
            print(f"{100 * laps} frames: {peak_megabytes(*command)} MB at the peak", flush=True)


def public(name):
    return Path(os.environ["SONOEYE_TEST_DATA"]) / name


PARTS = {part.__name__: part for part in (rows, clips, sweeps, sides, export, memory)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--eyes", type=int, default=100)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        sys.exit(f"there is no part {unknown.pop()}")
    for name in options.parts:
        PARTS[name](
            Pipeline(open_engine(open_bundle(options.model), "cpu"), load_wording()), options.eyes
        )
