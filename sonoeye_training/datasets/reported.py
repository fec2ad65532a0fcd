"""Labels from a data set's reports, for the eyes that it leaves unlabelled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sonoeye_runtime.categories import Eye
from sonoeye_runtime.clinic_reports.reading import EyeReport, read_report
from sonoeye_runtime.clinic_reports.site_phrases import SitePhrases
from sonoeye_training.datasets.samples import DataSet, Sample, ordered
from sonoeye_training.progress import say


def with_reports_read(dataset: DataSet) -> DataSet:
    """Gives each image what a report says of its own eye. Stated labels come first."""
    if not any(sample.report for sample in dataset.samples):
        return dataset
    samples, site_phrases = list(dataset.samples), SitePhrases.beside(dataset.folder)
    for exam in dataset.exams():
        scanned = defaultdict(set)
        for index in exam:
            if samples[index].report:
                scanned[samples[index].report].add(samples[index].eye)
        for index in exam:
            said = _said_of(samples[index], scanned, site_phrases)
            samples[index] = replace(samples[index], standard_report=said)
    unclear = []
    for eye in dataset.eyes():
        labelled = _labelled([samples[index] for index in eye])
        for index, sample in zip(eye, labelled, strict=True):
            samples[index] = sample
        unclear += [s for s in labelled if s.report and not (s.findings or s.eye_findings)][:1]
    if unclear:
        say(
            f"Eyes whose report gives no label: {len(unclear)}. The first is that of "
            f"{unclear[0].file}: {unclear[0].standard_report.unclear}."
        )
    return replace(dataset, samples=samples)


def _said_of(sample: Sample, scanned: dict[str, set[Eye]], site_phrases: SitePhrases) -> EyeReport:
    """An exam's only report may be written once, on any of its rows."""
    if not sample.report and len(scanned) != 1:
        return EyeReport()
    text = sample.report or next(iter(scanned))
    reading = read_report(text, site_phrases)
    if sample.eye in scanned[text] or (
        sample.eye in reading.eyes and sample.eye is not Eye.UNKNOWN
    ):
        return reading.of(sample.eye, scanned[text])
    return EyeReport()


def _labelled(eye: Sequence[Sample]) -> Sequence[Sample]:
    """One report is about the eye. Where its images have different ones, each is about its own."""
    if any(sample.eye_findings for sample in eye) or all(sample.findings for sample in eye):
        return eye
    if len(eye) == 1 or len({sample.report for sample in eye} - {""}) > 1:
        return [replace(s, findings=s.findings or s.standard_report.findings) for s in eye]
    reported = {name for sample in eye for name in sample.standard_report.findings}
    if not reported:
        return eye
    labels = ordered(frozenset(reported.union(*(sample.findings for sample in eye))))
    return [replace(sample, eye_findings=labels) for sample in eye]
