"""Opens DATA in whichever layout it has."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from dicom_node.exported import is_export
from dicom_node.header import Header, read_header
from sonoeye_runtime.categories import NORMAL, Eye
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_training.datasets import authors, public
from sonoeye_training.datasets.labels import load_labels
from sonoeye_training.datasets.reported import with_reports_read
from sonoeye_training.datasets.samples import DataError, DataSet, Sample
from sonoeye_training.parallel import in_parallel
from sonoeye_training.progress import say, track

_LABELS_FILES = ("labels.csv", "labels.xlsx")


def load(data: Path) -> DataSet:
    dataset = _read(data)
    if not dataset.samples:
        raise DataError(f"{data} holds no labels.csv, and no images in a known layout")
    _fill_in_from_headers(dataset.folder, dataset.samples)
    dataset = _with_every_patient_named(dataset)
    _check_eyes_agree(dataset)
    return _with_normal_images(with_reports_read(dataset))


def _read(data: Path) -> DataSet:
    if data.is_file():
        return load_labels(data)
    sheets = sorted(path for path in data.iterdir() if path.name.lower() in _LABELS_FILES)
    if len(sheets) > 1:
        raise DataError(f"{data} holds {sheets[0].name} and {sheets[1].name}: name the one to read")
    if sheets:
        return load_labels(sheets[0])
    if (data / "data.csv").is_file():
        return public.load_oculo(data)
    if public.is_erdes(data):
        return public.load_erdes(data)
    if any(data.glob(authors.REPORTS)):
        return authors.load_report_pairs(data)
    return authors.load_class_folders(data)


def _with_normal_images(dataset: DataSet) -> DataSet:
    """Every image of a normal eye is normal."""
    samples = [
        replace(s, findings=s.eye_findings) if s.eye_findings == (NORMAL,) else s
        for s in dataset.samples
    ]
    return replace(dataset, samples=samples)


def _fill_in_from_headers(folder: Path, samples: list[Sample]) -> None:
    """Takes the patient, the eye and the age from DICOM, where the labels leave them open."""
    indices = [
        index
        for index, sample in enumerate(samples)
        if (not sample.patient or sample.eye is Eye.UNKNOWN or sample.age is None)
        and not is_export(Path(sample.file))
    ]
    if not indices:
        return
    files = [samples[index].file for index in indices]
    headers = in_parallel(partial(header_of, folder), files, at_least=5000)
    for index, header in zip(track(indices, "Reading headers"), headers, strict=True):
        sample = samples[index]
        if not sample.patient and header.exam and header.exam.patient_id:
            study = sample.study or header.exam.study_uid
            sample = replace(sample, patient=header.exam.patient_id, study=study)
        samples[index] = replace(
            sample,
            eye=header.eye if sample.eye is Eye.UNKNOWN else sample.eye,
            age=header.age if sample.age is None else sample.age,
        )


def header_of(folder: Path, file: str) -> Header:
    try:
        with (folder / file).open("rb") as opened:
            return read_header(opened)
    except (LeftOutError, OSError):  # decoding will name the file and its fault
        return Header()


def _with_every_patient_named(dataset: DataSet) -> DataSet:
    """Takes an image that names no patient for a patient of its own."""
    unnamed = [sample for sample in dataset.samples if not sample.patient]
    if not unnamed:
        return dataset
    for study, images in Counter(sample.study for sample in unnamed).items():
        if study and images > 1:
            raise DataError(
                f"the {images} images of study {study} name no patient: fill in patient_id, "
                "with a copy of study if each study is another patient's"
            )
    samples = [replace(s, patient=s.patient or s.file) for s in dataset.samples]
    note = f"Images that name no patient: {len(unnamed)}. One patient may be in several splits."
    say(note)
    return DataSet(dataset.folder, samples, (*dataset.notes, note))


def _check_eyes_agree(dataset: DataSet) -> None:
    faults = []
    for eye in dataset.eyes():
        samples = (dataset.samples[index] for index in eye)
        stated = {s.eye_findings: s for s in samples if s.eye_findings and s.eye is not Eye.UNKNOWN}
        if len(stated) > 1:
            one, other, *_ = stated.values()
            faults.append(
                f"{one.file} and {other.file} show one eye, but their eye_findings differ: "
                "make them agree, or give each visit its own study"
            )
    DataError.check(faults)
