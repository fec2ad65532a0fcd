import copy
import io
import uuid
from dataclasses import replace
from functools import cache

import numpy as np
from pydicom.uid import generate_uid

from edge.intake import files
from sonoeye_runtime.categories import Eye, by_rank
from sonoeye_training.simulator.cohort import Patient, Plane, View, draw_eye
from sonoeye_training.simulator.exams import examine

DETACHMENT, TUMOR, OIL = "retinal_detachment", "intraocular_tumor", "silicone_oil"


@cache
def _simulated(right, left, views, seed):
    rng, eyes = np.random.default_rng(seed), []
    for side, findings in ((Eye.RIGHT, right), (Eye.LEFT, left)):
        if findings is not None:
            ranked = tuple(by_rank(findings))
            eye = draw_eye(side, ranked, 2, rng)
            eyes.append(replace(eye, views=(View(Plane.AXIAL, ranked),) * views))
    return [scan.dataset for scan in examine(Patient("SIM", 52, "F", tuple(eyes)))]


def exam(patient="P1", right=(), left=None, views=1, seed=1, **attributes):
    """Images of a new study. An eye is its findings, or None when it is not scanned."""
    images = copy.deepcopy(
        _simulated(tuple(right), left if left is None else tuple(left), views, seed)
    )
    study = {"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()}
    for image in images:
        image.ImageLaterality = image.get("ImageLaterality") or image.pop("Laterality").value
        image.SOPInstanceUID = generate_uid()
        image.update({"PatientID": patient, "PatientName": "Doe^Jane", **study, **attributes})
    return images


def joining(images, other):
    """The same images, as part of the other image's exam."""
    for image in images:
        image.PatientID, image.StudyInstanceUID = other.PatientID, other.StudyInstanceUID
        image.SeriesInstanceUID = other.SeriesInstanceUID
    return images


def with_pixels(image, pixels):
    kind = "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2"
    image.set_pixel_data(np.ascontiguousarray(pixels), kind, 8, generate_instance_uid=False)
    return image


def as_bytes(image):
    image.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def save(images, folder):
    folder.mkdir(parents=True, exist_ok=True)
    prefix, paths = uuid.uuid4().hex[:6], []
    for number, image in enumerate(images):
        paths.append(folder / f"{prefix}-{number:03d}.dcm")
        paths[-1].write_bytes(image if isinstance(image, bytes) else as_bytes(image))
    return paths


def scored_exams(pipeline, *paths):
    return list(files.scored_exams(pipeline, paths))


def assessments(pipeline, *paths):
    return [pipeline.report(scored).assessment for scored in scored_exams(pipeline, *paths)]


def tiers(pipeline, *paths):
    (assessment,) = assessments(pipeline, *paths)
    return {eye.eye.value: eye.tier for eye in assessment.eyes}


def _items(item):
    for child in item.get("ContentSequence", ()):
        yield child
        yield from _items(child)


def said(report, concept="Impression"):
    """The values of an SR's items of that name."""
    return [
        item.get("TextValue") or item.ConceptCodeSequence[0].CodeValue
        for item in _items(report)
        if item.ConceptNameCodeSequence[0].CodeMeaning == concept
    ]


def evidence(report):
    return sorted(
        instance.ReferencedSOPInstanceUID
        for study in report.get("CurrentRequestedProcedureEvidenceSequence", ())
        for series in study.ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    )


def uids(images):
    return sorted(image.SOPInstanceUID for image in images)


def tier(report):
    assessed = said(report, "Assessment status")[0] == "ASSESSED"
    return said(report, "Eye-RADS")[0] if assessed else None


def without_side(images):
    """The same images, with no eye in their header or on their screen."""
    for image in images:
        pixels = image.pixel_array.copy()
        pixels[:40] = 0
        with_pixels(image, pixels).pop("ImageLaterality", None)
    return images
