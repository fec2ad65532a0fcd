from dataclasses import replace

import cv2
import numpy as np
import pytest

from dicom_node.reading import Reader
from sonoeye_runtime.box import Box
from sonoeye_runtime.colour_overlays import paint_out
from sonoeye_runtime.panes import find_panes
from sonoeye_runtime.preprocessing import grey
from sonoeye_runtime.quality import fault_of, has_speckle
from sonoeye_training.simulator.overlays import with_arrow, with_callipers, with_flow
from sonoeye_training.simulator.screen import Screen, split_screen
from tests.support.scans import TUMOR
from tests.support.screens import Visit, a_scan, as_jpeg

SEEDS = range(8)


def toned(screen, gain=1.0, gamma=1.0):
    table = (255 * gain * np.linspace(0, 1, 256) ** gamma).clip(0, 255).round().astype(np.uint8)
    return replace(screen, pixels=table[screen.pixels])


CHANGES = {
    "none": lambda screen: screen,
    "dim": lambda screen: toned(screen, gain=0.35),
    "bright": lambda screen: toned(screen, gain=2),
    "gamma 0.6": lambda screen: toned(screen, gamma=0.6),
    "gamma 1.6": lambda screen: toned(screen, gamma=1.6),
    "callipers": lambda screen: with_callipers(screen, np.random.default_rng(0)),
    "JPEG 50": lambda screen: as_jpeg(screen, 50),
}


def only_tissue(screen):
    pixels = screen.regions[0].cut(screen.pixels)
    return Screen(pixels, {}, (Box.of(pixels),))


def agree(found, regions):
    return len(found) == len(regions) and all(
        box.overlap(region) > 0.9 and box.area > 0.5 * region.area
        for box, region in zip(found, regions, strict=True)
    )


@pytest.mark.parametrize("change", CHANGES)
def test_one_scan_is_one_pane_below_the_banner_however_it_is_shown(change):
    for seed in SEEDS:
        screen = CHANGES[change](Visit([TUMOR], seed).showing())
        (pane,) = find_panes(screen.pixels)
        assert agree([pane], screen.regions)
        assert pane.top > 34
        assert fault_of(paint_out(pane.cut(screen.pixels))[0]) is None


@pytest.mark.parametrize("change", CHANGES)
def test_no_real_scan_is_passed_over_or_cut_in_two(public_data, change):
    paths = [*sorted(public_data.glob("lesions/*.jpg"))[::3], *public_data.glob("ocular/*/*.png")]
    for path in paths:
        pixels = Reader(path).screen(1)
        pixels = CHANGES[change](Screen(pixels, {}, (Box.of(pixels),))).pixels
        (pane,) = find_panes(pixels)
        assert fault_of(paint_out(pane.cut(pixels))[0]) is None, path.name


@pytest.mark.parametrize("touching", [False, True])
@pytest.mark.parametrize(("count", "columns"), [(2, 2), (2, 1), (4, 2)])
def test_each_pane_is_found_whichever_regions_are_stated(count, columns, touching):
    for seed in SEEDS:
        visit = Visit([TUMOR], seed)
        panes = [visit.clear(), visit.showing()] * (count // 2)
        screen = split_screen([only_tissue(pane) if touching else pane for pane in panes], columns)
        regions = screen.regions
        for stated in ((), regions[:1], regions, [Box.around(regions)]):
            if count == 2 or not touching or stated == regions:
                assert agree(find_panes(screen.pixels, stated), regions), (seed, stated)


def test_a_black_fan_keeps_its_lid_and_vitreous():
    for seed in SEEDS:
        visit = Visit(seed=seed)
        screen = visit.clear()
        black = cv2.subtract(grey(screen.pixels), visit.sitting.scanner.fan_grey + 2)
        (pane,) = find_panes(black)
        assert pane.left < screen.regions[0].left + 25


def test_a_region_that_cuts_through_its_scan_gives_way_to_the_pixels():
    screen = Visit([TUMOR]).showing()
    region = screen.regions[0]
    stale = replace(region, right=region.left + 3 * region.width // 4)
    assert agree(find_panes(screen.pixels, [stale]), [region])


@pytest.mark.parametrize(
    ("name", "panes"), [("ocular/erdes-example.mp4", 3), ("scanners/rgb_ge_logiq700.dcm", 2)]
)
def test_real_split_screens(public_data, name, panes):
    assert len(find_panes(Reader(public_data / name).screen(1))) == panes


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        *((name, "probe_in_air") for name in ("palette8_philips_cx50", "mono2_philips_epiq5g")),
        ("palette8_rle_philips_cx50", "blank"),
        *((name, None) for name in ("ybr422_jpeg_cine_sonosite", "rgb_ge_logiq700")),
    ],
)
def test_real_air_and_blank_frames_are_told_from_scans(public_data, name, fault):
    assert {f.fault for f in Reader(public_data / f"scanners/{name}.dcm").frames()} == {fault}


@pytest.mark.parametrize("draw", [with_flow, with_arrow])
def test_colour_is_painted_out_and_other_grey_stays(draw):
    for seed in SEEDS:
        visit = Visit(seed=seed)
        screen = visit.clear()
        plain, marked = (s.regions[0].cut(s.pixels) for s in (screen, draw(screen, visit.rng)))
        scan, hidden = paint_out(marked)
        assert 0 < hidden < 0.15
        assert np.mean(scan == grey(marked)) > 0.8
        assert cv2.absdiff(scan, grey(plain)).mean() < 2.5


def test_a_tint_and_an_a_scan_trace_are_left_as_they_are():
    screens = [Visit(seed=seed).clear() for seed in range(30)]
    traced = [only_tissue(screen).pixels for screen in screens if screen.pixels.ndim == 3]
    sepia = (grey(only_tissue(screens[0]).pixels)[..., None] * [1, 0.7, 0.35]).astype(np.uint8)
    assert traced
    assert all((paint_out(scan)[0] == grey(scan)).all() for scan in [*traced, sepia])


def test_a_drawing_has_no_speckle_and_a_dim_scan_has():
    screen = Visit().clear()
    assert not has_speckle(as_jpeg(a_scan(screen), 75).pixels)
    assert has_speckle(grey(toned(screen, gain=0.35).pixels))
