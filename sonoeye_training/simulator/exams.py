"""Simulated exams as a scanner would send them: DICOM images, marked as synthetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import NAMESPACE_OID, uuid5

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, UltrasoundImageStorage

from dicom_node.regions import region_item
from sonoeye_runtime.arrays import Flags
from sonoeye_runtime.categories import Eye
from sonoeye_training.simulator.acoustics import insonate
from sonoeye_training.simulator.cohort import Patient, SimulatedEye, View, draw_patient
from sonoeye_training.simulator.lesions import phantom
from sonoeye_training.simulator.screen import display, draw_scanner

_FIRST_VISIT = datetime(2026, 1, 5, 8)


@dataclass(frozen=True)
class Scan:
    eye: SimulatedEye
    view: View
    dataset: Dataset
    masks: dict[str, Flags]


def patient_of(seed: int, number: int) -> Patient:
    return draw_patient(f"SIM{seed}-{number:05d}", np.random.default_rng([seed, number]))


def examine(patient: Patient) -> Iterator[Scan]:
    """The same patient always gives the same files."""
    rng = np.random.default_rng([eye.seed for eye in patient.eyes])
    visit = _FIRST_VISIT + timedelta(days=int(rng.integers(300)), minutes=int(rng.integers(540)))
    days_old = (patient.age + rng.uniform(0.02, 0.98)) * 365.25
    series_per_eye, states_region = rng.random() < 0.5, rng.random() < 0.85
    number = 0
    for index, eye in enumerate(patient.eyes):
        # Oil makes the globe look so long that the sonographer has to turn the depth up.
        scanner = draw_scanner(rng, least_depth_mm=45 if "silicone_oil" in eye.findings else 0)
        side = "OD" if eye.side is Eye.RIGHT else "OS"
        for view in eye.views:
            number += 1
            banner = (
                f"SIMULATED   {patient.id}   {visit:%Y-%m-%d %H:%M}",
                f"{side} {view.plane.name}   10 MHz   {scanner.probe.depth_mm:.0f} mm",
            )
            sweep = insonate(phantom(eye, view, rng), scanner.probe, rng)
            screen = display(sweep, scanner, banner)

            dataset = _study(patient, visit, visit - timedelta(days=days_old))
            _place_in_series(dataset, eye.side, index + 1 if series_per_eye else None, number)
            if states_region:
                dataset.SequenceOfUltrasoundRegions = [
                    region_item(scanner.region, scanner.mm_per_pixel)
                ]
            colour = "RGB" if scanner.shows_trace else "MONOCHROME2"
            dataset.set_pixel_data(screen.pixels, colour, 8, generate_instance_uid=False)
            yield Scan(eye, view, dataset, screen.masks)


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
