"""Simulated exams as a scanner would send them: DICOM images, marked as synthetic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import NAMESPACE_OID, uuid5

import numpy as np
from imagecodecs import jpeg8_encode
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.tag import Tag
from pydicom.uid import (
    UID,
    ExplicitVRLittleEndian,
    JPEGBaseline8Bit,
    UltrasoundImageStorage,
    UltrasoundMultiFrameImageStorage,
)

from dicom_node.regions import region_item
from sonoeye_runtime.arrays import Flags
from sonoeye_runtime.box import Box
from sonoeye_runtime.categories import Eye
from sonoeye_training.simulator.captures import Sitting, stills, varied_captures
from sonoeye_training.simulator.cohort import Patient, SimulatedEye, View, draw_patient
from sonoeye_training.simulator.screen import Screen

_FIRST_VISIT = datetime(2026, 1, 5, 8)
_CLIP_QUALITY = 85


@dataclass(frozen=True)
class Scan:
    eye: SimulatedEye
    view: View
    dataset: Dataset
    masks: dict[str, Flags]
    """Rows x columns; for a clip, frames x rows x columns."""


def patient_of(seed: int, number: int) -> Patient:
    return draw_patient(f"SIM{seed}-{number:05d}", np.random.default_rng([seed, number]))


def examine(patient: Patient, *, varied: bool = False) -> Iterator[Scan]:
    """The patient's images, always the same: plain stills, unless they are to be `varied`."""
    seeds = [eye.seed for eye in patient.eyes]
    rng, habits = np.random.default_rng(seeds), np.random.default_rng([*seeds, 1])
    visit = _FIRST_VISIT + timedelta(days=int(rng.integers(300)), minutes=int(rng.integers(540)))
    days_old = (patient.age + rng.uniform(0.02, 0.98)) * 365.25
    series_per_eye, states_region = rng.random() < 0.5, rng.random() < 0.85
    title, number = f"SIMULATED   {patient.id}   {visit:%Y-%m-%d %H:%M}", 0
    for index, eye in enumerate(patient.eyes):
        sitting = Sitting.of(eye, title, rng)
        for capture in varied_captures(sitting, habits) if varied else stills(sitting):
            number += 1
            dataset = _study(patient, visit, visit - timedelta(days=days_old))
            _place_in_series(dataset, eye.side, index + 1 if series_per_eye else None, number)
            regions = capture.screens[0].regions if states_region else ()
            set_screens(dataset, capture.screens, regions, sitting.scanner.mm_per_pixel)
            yield Scan(eye, capture.view, dataset, capture.masks)


def set_screens(
    dataset: Dataset, screens: Sequence[Screen], regions: Sequence[Box], mm_per_pixel: float
) -> None:
    """Makes the data set a still of one screen, or a JPEG clip of several."""
    dataset.pop("SequenceOfUltrasoundRegions", None)
    if regions:
        dataset.SequenceOfUltrasoundRegions = [region_item(box, mm_per_pixel) for box in regions]
    first = screens[0].pixels
    colour = "RGB" if first.ndim == 3 else "MONOCHROME2"
    dataset.set_pixel_data(first, colour, 8, generate_instance_uid=False)
    if len(screens) == 1:
        return
    dataset.SOPClassUID = UltrasoundMultiFrameImageStorage
    dataset.file_meta.TransferSyntaxUID = JPEGBaseline8Bit
    dataset.PhotometricInterpretation = "YBR_FULL_422" if first.ndim == 3 else colour
    dataset.LossyImageCompression = "01"
    dataset.NumberOfFrames = len(screens)
    dataset.FrameTime, dataset.FrameIncrementPointer = 40, Tag("FrameTime")
    frames = [jpeg8_encode(screen.pixels, _CLIP_QUALITY, subsampling="422") for screen in screens]
    dataset.PixelData = encapsulate([bytes(frame) for frame in frames])
    dataset["PixelData"].is_undefined_length = True


def _uid(*parts: object) -> UID:
    return UID(f"2.25.{uuid5(NAMESPACE_OID, repr(('sonoeye-edge simulator', *parts))).int}")


def _study(patient: Patient, visit: datetime, birth: datetime) -> Dataset:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID = UltrasoundImageStorage
    dataset.SyntheticData = "YES"
    dataset.PatientName = f"SIMULATED^{patient.id}"
    dataset.PatientID = patient.id
    dataset.IssuerOfPatientID = "SONOEYE-SIM"
    dataset.PatientBirthDate = f"{birth:%Y%m%d}"
    dataset.PatientSex = patient.sex
    dataset.StudyInstanceUID = _uid(patient.id)
    dataset.StudyDate = dataset.ContentDate = f"{visit:%Y%m%d}"
    dataset.StudyTime = dataset.ContentTime = f"{visit:%H%M%S}"
    dataset.StudyID = "1"
    dataset.StudyDescription = "Ocular B-scan (simulated)"
    dataset.AccessionNumber = patient.id[-16:]
    dataset.ReferringPhysicianName = ""
    dataset.Modality = "US"
    dataset.Manufacturer = "sonoeye-edge"
    dataset.ManufacturerModelName = "Simulator"
    dataset.BodyPartExamined = "EYE"
    dataset.ImageType = ["ORIGINAL", "PRIMARY", "OPHTHALMIC", "0001"]
    dataset.PatientOrientation = ""
    dataset.BurnedInAnnotation = "YES"
    return dataset


def _place_in_series(dataset: Dataset, side: Eye, own_series: int | None, number: int) -> None:
    """Some scanners open a series for each eye; others put both eyes in one."""
    dataset.SeriesNumber = own_series or 1
    dataset.SeriesInstanceUID = _uid(dataset.PatientID, dataset.SeriesNumber)
    dataset.InstanceNumber = number
    dataset.SOPInstanceUID = _uid(dataset.PatientID, dataset.SeriesNumber, number)
    setattr(dataset, "Laterality" if own_series else "ImageLaterality", side[0].upper())
