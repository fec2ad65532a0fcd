"""A clinic's own reports, filed in a study as an SR or a PDF."""

import io

from pydicom import uid
from pydicom.dataset import FileMetaDataset
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.platypus import Paragraph, SimpleDocTemplate

from dicom_node.attributes import item

_STUDY = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyDate", "AccessionNumber"),
)


def content(kind, name, *children, relationship="CONTAINS", **value):
    return item(
        RelationshipType=relationship,
        ValueType=kind,
        ConceptNameCodeSequence=code(name),
        ContentSequence=list(children),
        **value,
    )


def code(meaning):
    return [item(CodeValue="1", CodingSchemeDesignator="99TEST", CodeMeaning=meaning)]


def as_sr(image, *children):
    """`children` are content items, or the report's text."""
    children = [
        content("TEXT", "Report", TextValue=c) if isinstance(c, str) else c for c in children
    ]
    report = _filed_with(image, uid.BasicTextSRStorage, "SR")
    report.update(content("CONTAINER", "Diagnostic Imaging Report", *children))
    del report.RelationshipType
    return report


def as_pdf(image, text):
    registerFont(UnicodeCIDFont("STSong-Light"))
    style = (
        ParagraphStyle("")
        if text.isascii()
        else ParagraphStyle("", fontName="STSong-Light", wordWrap="CJK")
    )
    SimpleDocTemplate(pdf := io.BytesIO()).build(
        [Paragraph(line, style) for line in text.split("\n")]
    )
    report = _filed_with(image, uid.EncapsulatedPDFStorage, "DOC")
    report.MIMETypeOfEncapsulatedDocument = "application/pdf"
    report.EncapsulatedDocument = pdf.getvalue()
    return report


def _filed_with(image, sop_class, modality):
    report = item(SpecificCharacterSet="ISO_IR 192", SOPClassUID=sop_class, Modality=modality)
    report.update({key: image.get(key) for key in _STUDY if key in image})
    report.SOPInstanceUID, report.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    report.file_meta = FileMetaDataset()
    report.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return report
