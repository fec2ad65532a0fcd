"""The Structured Report: TID 1500, in the shape that viewers show in full."""

from collections.abc import Iterable, Iterator

from highdicom import sr
from pydicom import uid
from pydicom.dataset import Dataset

from dicom_node.attributes import item
from dicom_node.header import MANUFACTURER, MODEL_NAME
from dicom_node.results import codes
from dicom_node.results.codes import dcm, private, sct
from dicom_node.results.envelope import Filing, derived_uid, device_uid, envelope
from dicom_node.results.forms import Form
from sonoeye_runtime.assessment import Assessment, EyeAssessment
from sonoeye_runtime.report import Report, percent

_CONTAINS, _MODIFIES, _CONTEXT = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT"
_LANGUAGES = {"en": "English", "zh": "Chinese"}


def structured_report(form: Form, report: Report, filing: Filing) -> Dataset:
    ihe = form is Form.IHE_SR
    sop_class = uid.Comprehensive3DSRStorage if ihe else uid.ComprehensiveSRStorage
    document = envelope(form, sop_class, report, filing)
    title = dcm("126000", "Imaging Measurement Report") if ihe else codes.ULTRASOUND_REPORT
    root = sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500")
    document.update(root)
    document.ContentSequence = [*_context(report), *_body(report, filing)]
    document.CompletionFlag, document.VerificationFlag = "COMPLETE", "UNVERIFIED"
    document.PreliminaryFlag = "PRELIMINARY"
    document.PerformedProcedureCodeSequence = []
    document.ReferencedPerformedProcedureStepSequence = []
    document.CodingSchemeIdentificationSequence = [
        item(
            CodingSchemeDesignator=codes.PRIVATE_SCHEME,
            CodingSchemeName="sonoeye-edge findings and Eye-RADS",
            CodingSchemeResponsibleOrganization=MANUFACTURER,
        )
    ]
    if evidence := filing.evidence:
        document.CurrentRequestedProcedureEvidenceSequence = [filing.in_study(evidence)]
    if predecessor := filing.predecessors.get(form):
        document.PredecessorDocumentsSequence = [filing.in_study([predecessor])]
    if filing.details.get("AccessionNumber") or filing.details.get("RequestedProcedureID"):
        document.ReferencedRequestSequence = [_request(filing)]
    return document


def _context(report: Report) -> Iterator[sr.ContentItem]:
    language = sr.CodedConcept(report.words.language, "RFC5646", _LANGUAGES[report.words.language])
    yield _code(dcm("121049", "Language of Content Item and Descendants"), language, _MODIFIES)
    yield _code(dcm("121005", "Observer Type"), dcm("121007", "Device"), _CONTEXT)
    yield sr.UIDRefContentItem(dcm("121012", "Device Observer UID"), device_uid(report), _CONTEXT)
    yield _text(dcm("121013", "Device Observer Name"), MODEL_NAME, _CONTEXT)
    procedure = sct("363679005", "Imaging procedure")
    yield _code(dcm("121058", "Procedure reported"), procedure, _MODIFIES)


def _body(report: Report, filing: Filing) -> Iterator[sr.ContentItem]:
    words, manifest = report.words, report.manifest
    impression = [
        *([words.say("simulated")] if manifest.simulated else []),
        *report.impression,
        words.say("unverified"),
    ]
    evaluations = [
        *(_text(dcm("121073", "Impression"), line) for line in impression),
        *(_text(dcm("121075", "Recommendation"), line) for line in report.recommendation),
        *_verdict(report.assessment),
        _text(private("REVISION", "Revision"), report.stamp),
        *(_text(_FOOTER[heading], text) for heading, text in report.footer.items()),
        _text(dcm("121106", "Comment"), words.say("disclaimer")),
    ]
    yield _container(sr.CodedConcept("C0034375", "UMLS", "Qualitative Evaluations"), evaluations)
    if report.assessment.eyes:
        measurements = [
            _text(dcm("111001", "Algorithm Name"), f"{MODEL_NAME} {manifest.name}", _MODIFIES),
            _text(dcm("111003", "Algorithm Version"), manifest.version, _MODIFIES),
            *(_group(report, eye, filing) for eye in report.assessment.most_urgent_first),
        ]
        yield _container(dcm("126010", "Imaging Measurements"), measurements)


_FOOTER = {
    "age_group": private("AGEGROUP", "Age group"),
    "left_out": private("LEFTOUT", "Images left out"),
    "not_looked_for": private("NOTLOOKEDFOR", "Not looked for, or not ruled out"),
    "model": private("MODEL", "Model"),
}


def _group(report: Report, eye: EyeAssessment, filing: Filing) -> sr.ContentItem:
    site = _code(sct("363698007", "Finding Site"), codes.EYE, _MODIFIES)
    if side := codes.LATERALITY.get(eye.eye):
        laterality = _code(sct("272741003", "Laterality"), side, _MODIFIES)
        site.ContentSequence = sr.ContentSequence([laterality])
    tracking = derived_uid(filing.exam, eye.eye.value)
    content = [
        _text(dcm("112039", "Tracking Identifier"), report.words.eyes[eye.eye], _CONTEXT),
        sr.UIDRefContentItem(dcm("112040", "Tracking Unique Identifier"), tracking, _CONTEXT),
        site,
        *_verdict(eye),
        *(_code(private("FINDING", "Finding"), codes.finding(f.id)) for f in eye.findings),
    ]
    if eye.subtype:
        subtype = private("SUBTYPE", "Suggested tumor subtype")
        content.append(_code(subtype, codes.finding(eye.subtype.id)))
    # Flat: under a finding, viewers hide the number, and a possibility reads as a diagnosis.
    unit = sr.CodedConcept("%", "UCUM", "percent")
    content += [
        sr.NumContentItem(codes.probability_of(f.id), percent(f), unit, relationship_type=_CONTAINS)
        for f in eye.findings + eye.possible
    ]
    if reason := report.reason(eye):
        content.append(_text(private("REASON", "Reason for no tier"), reason))
    if eye.images:
        content.append(_text(private("SCREENING", "Screening"), report.screening(eye)))
    description = private("DESCRIPTION", "Description")
    content += [_text(description, line) for line in report.descriptions(eye)]
    content += [_text(private("BASIS", "Basis"), line) for line in report.basis(eye)]
    content += _cited_images(eye, filing)
    return _container(dcm("125007", "Measurement Group"), content)


def _cited_images(eye: EyeAssessment, filing: Filing) -> Iterator[sr.ContentItem]:
    """Each finding's frame as a reference that a viewer can follow (TID 1501 row 10b)."""
    for source, frame in dict.fromkeys((cited.source, cited.frame) for cited in eye.citations):
        image, frames = filing.reference(source), filing.sources[source].is_clip
        if image.sop_uid and "Image Storage" in uid.UID(image.sop_class).name:
            yield sr.ImageContentItem(
                sct("260753009", "Source"),
                image.sop_class,
                image.sop_uid,
                referenced_frame_numbers=frame if frames else None,
                relationship_type=_CONTAINS,
            )


def _verdict(result: Assessment | EyeAssessment) -> Iterator[sr.ContentItem]:
    status = private(result.status.upper(), result.status.replace("_", " ").capitalize())
    yield _code(private("STATUS", "Assessment status"), status)
    if result.tier:
        yield _code(private("EYERADS", "Eye-RADS"), codes.tier(result.tier))


def _container(name: sr.CodedConcept, content: Iterable[sr.ContentItem]) -> sr.ContentItem:
    # With highdicom's default, CONTINUOUS, viewers drop the labels.
    container = sr.ContainerContentItem(name, False, relationship_type=_CONTAINS)
    container.ContentSequence = sr.ContentSequence(list(content))
    return container


def _text(name: sr.CodedConcept, text: str, relationship: str = _CONTAINS) -> sr.ContentItem:
    return sr.TextContentItem(name, text, relationship)


def _code(
    name: sr.CodedConcept, code: sr.CodedConcept, relationship: str = _CONTAINS
) -> sr.ContentItem:
    return sr.CodeContentItem(name, code, relationship)


def _request(filing: Filing) -> Dataset:
    keywords = "AccessionNumber", "RequestedProcedureID", "RequestedProcedureDescription"
    return item(
        StudyInstanceUID=filing.exam.study_uid,
        ReferencedStudySequence=[],
        PlacerOrderNumberImagingServiceRequest="",
        FillerOrderNumberImagingServiceRequest="",
        RequestedProcedureCodeSequence=[],
        **{keyword: filing.details.get(keyword, "") for keyword in keywords},
    )
