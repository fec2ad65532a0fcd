"""How many serious eyes get a lower tier when the same scans are saved another way."""

import csv
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pydicom

from edge.commands.options import open_pipeline
from edge.intake.files import labelled_exam
from sonoeye_runtime.categories import Eye, highest_tier

EYES = 100


def levels(gain=1.0, gamma=1.0):
    return lambda pixels, _: (255 * gain * (pixels / 255) ** gamma).clip(0, 255).round()


def mirrored(pixels, dataset):
    for region in dataset.get("SequenceOfUltrasoundRegions", []):
        edges = region.RegionLocationMaxX1, region.RegionLocationMinX0
        region.RegionLocationMinX0, region.RegionLocationMaxX1 = (
            dataset.Columns - 1 - edge for edge in edges
        )
    return pixels[:, ::-1]


def callipers(pixels, _):
    marked, (rows, columns) = pixels.copy(), pixels.shape[:2]
    ends = np.random.default_rng(int(pixels.sum())).uniform(0.3, 0.7, (2, 2)) * (columns, rows)
    for x, y in ends.astype(int).tolist():
        cv2.drawMarker(marked, (x, y), (255, 255, 255), cv2.MARKER_CROSS, 15, 2)
    for x, y in np.linspace(*ends, 14).astype(int).tolist():
        cv2.circle(marked, (x, y), 1, (255, 255, 255), -1)
    return marked


def jpeg_50(pixels, _):
    encoded = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, 50))[1]
    return cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)


CHANGES = {
    "none": levels(),
    "gain 0.35": levels(gain=0.35),
    "gain 2": levels(gain=2),
    "gamma 0.6": levels(gamma=0.6),
    "gamma 1.6": levels(gamma=1.6),
    "mirrored": mirrored,
    "callipers": callipers,
    "JPEG 50": jpeg_50,
}


def tier_of(pipeline, folder, rows, change):
    with tempfile.TemporaryDirectory() as temporary:
        files = []
        for number, row in enumerate(rows):
            dataset = pydicom.dcmread(folder / row["path"])
            pixels = np.ascontiguousarray(change(dataset.pixel_array, dataset), np.uint8)
            dataset.set_pixel_data(pixels, dataset.PhotometricInterpretation, 8)
            dataset.save_as(path := Path(temporary) / f"{number}.dcm")
            files.append((path, Eye(row["eye"])))
        exam = labelled_exam(pipeline, files, float(rows[0]["age"]))
        (eye,) = pipeline.report(exam).assessment.eyes
    return 1 if eye.status == "limited" else eye.tier


def report_robustness(labels, bundle):
    eyes, pipeline = defaultdict(list), open_pipeline(None, bundle)
    for row in csv.DictReader(labels.open(encoding="utf-8", newline="")):
        if row["eye_findings"] != "normal" and highest_tier(row["eye_findings"].split(";")) >= 3:
            eyes[row["patient_id"], row["eye"]].append(row)
    serious = list(eyes.values())[:EYES]
    truths = [highest_tier(rows[0]["eye_findings"].split(";")) for rows in serious]
    print(f"Of {len(serious)} serious eyes: below their true tier, called clear, with no tier")
    for name, change in CHANGES.items():
        tiers = [tier_of(pipeline, labels.parent, rows, change) for rows in serious]
        lower = sum(bool(tier) and tier < true for tier, true in zip(tiers, truths, strict=True))
        print(f"{name:12} {lower:3} {tiers.count(1):3} {tiers.count(None):3}", flush=True)


if __name__ == "__main__":
    report_robustness(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None)
