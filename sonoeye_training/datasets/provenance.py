"""Records which exams a bundle learnt from, so that a node can leave them out of its validation."""

from collections.abc import Iterable
from pathlib import Path

from dicom_node.exported import is_export
from sonoeye_runtime.trained_on import digests, is_pseudonym
from sonoeye_training.datasets.layouts import header_of
from sonoeye_training.datasets.samples import Sample


def exam_digests(folder: Path, samples: Iterable[Sample]) -> str:
    """One exam is enough to tell its patient. Exported pictures name none."""
    pseudonyms, files = set(), {}
    for sample in samples:
        if is_pseudonym(sample.study):
            pseudonyms.add(sample.study)
        elif not is_export(Path(sample.file)):
            files[sample.patient, sample.study] = sample.file
    exams = (header_of(folder, file).exam for file in files.values())
    return digests([*pseudonyms, *(exam.study_uid for exam in exams if exam)])
