"""Pictures as secondary captures, and the PDF as an encapsulated document."""

from pydicom import uid
from pydicom.dataset import Dataset

from dicom_node.results import codes
from dicom_node.results.envelope import Filing, by_series, cited, envelope
from dicom_node.results.forms import Form
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.pictures.heatmaps import Heatmap
from sonoeye_runtime.report import Report

_SIDES = {Eye.RIGHT: "R", Eye.LEFT: "L", Eye.UNKNOWN: ""}


def summary_capture(pixels: Pixels, report: Report, filing: Filing) -> Dataset:
    capture = _capture(Form.SUMMARY, pixels, report, filing)
    sides = {_SIDES[eye.eye] for eye in report.assessment.eyes}
    capture.ImageLaterality = "B" if sides >= {"R", "L"} else "" if "" in sides else "".join(sides)
    capture.ImageComments = " ".join(report.impression)
    return capture


def heatmap_capture(
    pixels: Pixels, heatmap: Heatmap, number: int, report: Report, filing: Filing
) -> Dataset:
    capture = _capture(Form.HEATMAPS, pixels, report, filing)
    capture.InstanceNumber = number
    capture.ImageLaterality = _SIDES[heatmap.eye]
    capture.ImageComments = report.caption(heatmap.eye, heatmap.finding, possible=heatmap.possible)
    source = filing.reference(heatmap.source)
    if source.sop_uid:
        purpose = codes.dcm("121322", "Source image for image processing operation")
        is_clip = filing.sources[heatmap.source].is_clip
        frame = {"ReferencedFrameNumber": heatmap.frame.number} if is_clip else {}
        capture.SourceImageSequence = [
            cited(source, PurposeOfReferenceCodeSequence=[purpose], **frame)
        ]
        capture.ReferencedSeriesSequence = by_series([source], "ReferencedInstanceSequence")
    return capture


def _capture(form: Form, pixels: Pixels, report: Report, filing: Filing) -> Dataset:
    capture = envelope(form, uid.SecondaryCaptureImageStorage, report, filing)
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.ConversionType, capture.BurnedInAnnotation = "WSD", "YES"
    capture.BodyPartExamined, capture.PatientOrientation = "EYE", ""
    capture.Rows, capture.Columns, capture.SamplesPerPixel = pixels.shape
    capture.PhotometricInterpretation, capture.PlanarConfiguration = "RGB", 0
    capture.BitsAllocated = capture.BitsStored = 8
    capture.HighBit, capture.PixelRepresentation = 7, 0
    capture.add_new("PixelData", "OB", pixels.tobytes())
    return capture


def encapsulated_pdf(pdf: bytes, report: Report, filing: Filing) -> Dataset:
    document = envelope(Form.PDF, uid.EncapsulatedPDFStorage, report, filing)
    document.ConversionType, document.BurnedInAnnotation = "WSD", "YES"
    document.AcquisitionDateTime = ""
    document.DocumentTitle = report.words.say("title")
    document.ConceptNameCodeSequence = [codes.ULTRASOUND_REPORT]
    document.VerificationFlag = "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument, document.EncapsulatedDocumentLength = pdf, len(pdf)
    if sources := filing.evidence:
        document.SourceInstanceSequence = [cited(source) for source in sources]
    if predecessor := filing.predecessors.get(Form.PDF):
        document.PredecessorDocumentsSequence = [filing.in_study([predecessor])]
    return document
