import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from dicom_node.reading import Reader
from dicom_node.regions import region_item
from sonoeye_training.simulator.exams import set_screens
from sonoeye_training.simulator.screen import split_screen
from tests.support.scans import TUMOR, exam, save
from tests.support.screens import Visit


def test_a_clinician_plays_a_clip_sees_a_heatmap_and_measures_the_tumor(node, page):
    complaints, visit = [], Visit([TUMOR])
    page.on("pageerror", complaints.append)
    screen, scale = visit.showing(), visit.sitting.scanner.mm_per_pixel
    still, clip = visit.image(screen), visit.image(*visit.sweep(10, 3), InstanceNumber=2)
    set_screens(still, [screen], screen.regions, scale)
    node.configure().start().send([*exam(StudyDate="20240102"), still])
    node.send([clip], "-xy")
    node.settle()
    ((id,),) = node.rows("SELECT id FROM exams WHERE study_uid = ?", still.StudyInstanceUID)
    page.goto(f"{node.url}/exams/{id}")
    page.get_by_role("link", name="Image 1").click()
    expect(caption := page.locator("#caption")).to_have_text(
        "Right eye (OD) · image 1", timeout=60_000
    )
    expect(page.get_by_role("link", name="2024-01-02")).to_be_visible()

    rows, columns = np.nonzero(screen.masks[TUMOR])
    stage, crop = page.locator("canvas").bounding_box(), screen.regions[0]
    zoom = min(stage["width"] / crop.width, stage["height"] / crop.height)
    middle = np.array([stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2])
    page.keyboard.press("m")
    for row, press in ((rows.min(), page.mouse.down), (rows.max() + 1, page.mouse.up)):
        page.mouse.move(*(middle + zoom * np.subtract((columns.mean(), row), crop.centre)))
        press()
    measured = float(page.get_by_label("Length").text_content().removesuffix(" mm"))
    assert measured == pytest.approx((np.ptp(rows) + 1) * scale, abs=0.2)

    page.keyboard.press("ArrowDown")
    page.keyboard.press("h")
    expect(caption).to_contain_text("of 10 · heatmap", timeout=60_000)
    page.keyboard.press(" ")
    expect(caption).to_have_text(re.compile("of 10$"), timeout=60_000)

    page.set_viewport_size({"width": 390, "height": 800})
    for address in (f"/exams/{id}/viewer", f"/exams/{id}", "/"):
        page.goto(node.url + address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, address
    assert complaints == []


def test_a_pane_has_only_its_own_scale(tmp_path):
    visit = Visit()
    screen = split_screen([visit.clear() for _ in range(3)], 3)
    image = visit.image(replace(screen, regions=()))
    image.SequenceOfUltrasoundRegions = list(map(region_item, screen.regions, (0.1, 0.05)))
    reader = Reader(*save([image], tmp_path))
    scales = [reader.scale_of(frame.crop) for frame in reader.frames()]
    assert scales == [pytest.approx(0.1), pytest.approx(0.05), None]
