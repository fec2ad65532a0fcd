import csv

import cv2
import numpy as np
import pytest
from pydicom import dcmread

from dicom_node.screen_text import read_text
from edge.export import export_labels
from sonoeye_runtime.categories import Eye
from sonoeye_training.simulator.screen import split_screen
from tests.support.scans import TUMOR, exam, with_pixels
from tests.support.screens import Visit, typed, unlabelled


def exported(bench, folder, eye=Eye.RIGHT, findings=()):
    bench.actions.review(bench.exam_id(), eye, eye, list(findings), 99)
    export_labels(bench.db, folder, "test")
    rows = csv.DictReader((folder / "labels.csv").read_text().splitlines())
    return [dcmread(folder / row["path"]).pixel_array for row in rows]


@pytest.mark.parametrize(("paper", "margin"), [(255, 0), (255, 200), (70, 0)])
def test_the_name_on_a_scanners_printed_page_is_not_exported(bench, tmp_path, paper, margin):
    (page,) = exam()
    pixels = np.full((800, 900), paper, np.uint8)
    pixels[200:600, 200:700] = cv2.resize(np.atleast_3d(page.pixel_array)[..., 0], (500, 400))
    cv2.putText(pixels, "Doe Jane 1974-02-03", (40, 80), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 0, 2)
    del page.SequenceOfUltrasoundRegions
    bench.reports_after(with_pixels(page, np.pad(pixels, margin)))
    (scan,) = exported(bench, tmp_path / "export")
    assert not [line.text for line in read_text(scan) if line.is_legible and len(line.text) > 2]


def test_only_the_reviewed_eyes_pane_is_exported(bench, tmp_path):
    visit = Visit([TUMOR])
    shown = {"OD": visit.clear(), "OS": visit.showing()}
    screen = split_screen([typed(unlabelled(s), side, (10, 12)) for side, s in shown.items()], 2)
    bench.reports_after(visit.image(screen, ImageLaterality=""))
    (scan,) = exported(bench, tmp_path / "export", Eye.LEFT, [TUMOR])
    assert np.mean(scan == shown["OS"].regions[0].cut(shown["OS"].pixels)) > 0.9
