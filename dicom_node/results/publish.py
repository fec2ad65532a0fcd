"""One report, in every form that is wanted."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache

from dicom_node.reading import Reader
from dicom_node.results.captures import encapsulated_pdf, heatmap_capture, summary_capture
from dicom_node.results.envelope import Filing, sealed
from dicom_node.results.forms import Form, Result
from dicom_node.results.structured_report import structured_report
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.pictures.heatmaps import choose_heatmaps, labelled, overlay
from sonoeye_runtime.pictures.summary import summary_page
from sonoeye_runtime.report import Report
from sonoeye_runtime.scores import View


def publish(
    report: Report,
    filing: Filing,
    images: Sequence[View],
    reader: Callable[[str], Reader],
    forms: Collection[Form],
) -> Iterator[Result]:
    """In the order in which they should arrive. `reader` opens a source again."""
    screen = lru_cache(maxsize=4)(lambda source, number: reader(source).screen(number))
    heatmaps, thumbnails = [], dict[Eye, Pixels]()
    for heatmap in choose_heatmaps(report.assessment, images):
        pixels = screen(heatmap.source, heatmap.frame.number)
        overlaid = overlay(pixels, heatmap.frame, heatmap.finding.id)
        thumbnails.setdefault(heatmap.eye, heatmap.frame.crop.cut(overlaid))
        heatmaps.append((labelled(overlaid, heatmap, report), heatmap))

    patient = _patient(filing)
    if Form.SUMMARY in forms:
        page = summary_page(report, patient, thumbnails)
        yield sealed(Form.SUMMARY, summary_capture(page.pixels, report, filing))
    for form in (Form.SR, Form.IHE_SR):
        if form in forms:
            yield sealed(form, structured_report(form, report, filing))
    if Form.HEATMAPS in forms:
        for number, (picture, heatmap) in enumerate(heatmaps, 2):
            capture = heatmap_capture(picture.pixels, heatmap, number, report, filing)
            yield sealed(Form.HEATMAPS, capture)
    if Form.PDF in forms:
        from sonoeye_runtime.pictures.pdf import as_pdf  # few sites want it, and it loads slowly

        page = summary_page(report, patient, thumbnails, scale=2)
        pdf = as_pdf(report.words.say("title"), page, [picture for picture, *_ in heatmaps])
        yield sealed(Form.PDF, encapsulated_pdf(pdf, report, filing))


def _patient(filing: Filing) -> list[str]:
    names = filing.details.get("PatientName", "").replace("^", " ").split("=")
    day = filing.details.get("StudyDate", "")
    seen = day and f"{day[:4]}-{day[4:6]}-{day[6:]}"
    return [*(" ".join(name.split()) for name in names), filing.exam.patient_id, seen]
