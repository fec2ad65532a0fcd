"""Opens DATA in whichever layout it has."""

from dataclasses import replace
from pathlib import Path

from sonoeye_runtime.categories import NORMAL
from sonoeye_training.datasets import authors, public
from sonoeye_training.datasets.labels import load_labels
from sonoeye_training.datasets.samples import DataError, DataSet, Sample, ordered
from sonoeye_training.tokenizer import standardise


def load(data: Path) -> DataSet:
    dataset = _read(data)
    if not dataset.samples:
        raise DataError(f"{data} holds no labels.csv, and no images in a known layout")
    for index, sample in enumerate(dataset.samples):
        if not sample.findings:
            dataset.samples[index] = _with_implied_findings(sample)
    return dataset


def with_image_labels(dataset: DataSet) -> DataSet:
    """Where only eyes are labelled, as in exported reviews, their images take their labels."""
    if any(sample.findings not in ((), (NORMAL,)) for sample in dataset.samples):
        return dataset
    samples = [replace(s, findings=s.findings or s.eye_findings) for s in dataset.samples]
    note = "Only eyes were labelled, so every image was taken to show its eye's findings."
    return DataSet(dataset.folder, samples, (*dataset.notes, note))


def _read(data: Path) -> DataSet:
    if data.is_file():
        return load_labels(data)
    if (data / "labels.csv").is_file():
        return load_labels(data / "labels.csv")
    if (data / "data.csv").is_file():
        return public.load_oculo(data)
    if public.is_erdes(data):
        return public.load_erdes(data)
    if any(data.glob(authors.REPORTS)):
        return authors.load_report_pairs(data)
    return authors.load_class_folders(data)


def _with_implied_findings(sample: Sample) -> Sample:
    """Every image of a normal eye is normal; any other may have a report that says."""
    if sample.eye_findings == (NORMAL,):
        return replace(sample, findings=sample.eye_findings)
    return replace(sample, findings=ordered(frozenset(standardise(sample.report).findings)))
