import numpy as np
import pytest

from dicom_node.attributes import item
from dicom_node.report_text import report_text
from sonoeye_runtime.clinic_reports.reading import read_report
from sonoeye_training.simulator.exams import patient_of
from sonoeye_training.simulator.reports import write_report
from tests.support.documents import as_pdf, as_sr, code, content

STUDY = item(PatientID="P", StudyInstanceUID="1.2.3")


def text_of(tmp_path, report):
    report.save_as(tmp_path / "report.dcm", enforce_file_format=True)
    return report_text(tmp_path / "report.dcm")


def modifier(name, meaning):
    return content("CODE", name, relationship="HAS CONCEPT MOD", ConceptCodeSequence=code(meaning))


@pytest.mark.parametrize("filed", [as_sr, as_pdf])
@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_filed_report_gives_the_labels_of_its_text(tmp_path, filed, language):
    for number in range(40):
        eyes = {eye.side: eye.findings for eye in patient_of(2, number).eyes}
        report = filed(STUDY, write_report(eyes, language, np.random.default_rng(number)))
        labels = read_report(text_of(tmp_path, report)).labels
        assert labels == {eye: findings or ("normal",) for eye, findings in eyes.items()}


def test_an_srs_sections_sides_and_codes_keep_their_meaning(tmp_path):
    def coded(finding, *modifiers):
        return content("CODE", "Finding", *modifiers, ConceptCodeSequence=code(finding))

    right, left = modifier("Laterality", "Right"), modifier("Laterality", "Left")
    report = as_sr(
        STUDY,
        modifier("Language of Content Item and Descendants", "English"),
        content("TEXT", "Observer", relationship="HAS OBS CONTEXT", TextValue="Melanoma unit"),
        content("CONTAINER", "History", *[content("TEXT", "Finding", TextValue="IOFB")] * 2),
        content("CONTAINER", "Findings", right, content("TEXT", "Finding", TextValue="PVD")),
        content(
            "CONTAINER",
            "Findings",
            coded("Retinal tear", left),
            coded("Retinal detachment", left, modifier("Presence", "Absent")),
        ),
    )
    assert read_report(text_of(tmp_path, report)).labels == {
        "right": ("posterior_vitreous_detachment",),
        "left": ("retinal_tear",),
    }


def test_measurements_alone_and_a_damaged_pdf_have_no_text(tmp_path):
    length = content("NUM", "Axial length", MeasuredValueSequence=[item(NumericValue="23.1")])
    assert text_of(tmp_path, as_sr(STUDY, length)) == ""
    assert text_of(tmp_path, as_sr(STUDY, length, "PVD")) == "Axial length: 23.1\nReport: PVD"
    damaged = as_pdf(STUDY, "PVD")
    damaged.EncapsulatedDocument = damaged.EncapsulatedDocument[:100]
    assert text_of(tmp_path, damaged) == ""


@pytest.mark.parametrize(
    "sentence", ["IOFB is not seen.", "No retinal tear is present.", "A mass is absent."]
)
def test_a_line_may_break_between_any_two_words(sentence):
    words = f"FINDINGS: The left eye has a posterior vitreous detachment. {sentence}".split()
    for end in range(9, len(words)):
        broken = f"{' '.join(words[:end])}\n{' '.join(words[end:])}"
        assert read_report(broken).labels.get("left") in (("posterior_vitreous_detachment",), None)
