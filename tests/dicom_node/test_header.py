import io

import pytest
from pydicom import uid
from pydicom.dataset import Dataset

from dicom_node.attributes import item
from dicom_node.header import read_header
from tests.support.scans import as_bytes, exam


def header(character_set=None, **attributes):
    (image,) = exam()
    del image.ImageLaterality
    image.update(attributes)
    return read_header(io.BytesIO(as_bytes(image)), character_set)


def anatomy(code):
    modifier = item(CodeValue=code, CodingSchemeDesignator="SCT")
    return [item(CodeValue="81745001", AnatomicRegionModifierSequence=[modifier])]


@pytest.mark.parametrize(
    ("attributes", "eye"),
    [
        ({"ImageLaterality": "R"}, "right"),
        ({"Laterality": "l"}, "left"),
        ({"AnatomicRegionSequence": anatomy("7771000")}, "left"),
        ({"SeriesDescription": "B-scan OD"}, "right"),
        ({"SeriesDescription": "O.S. transverse"}, "left"),
        ({"SeriesDescription": "bscan_os_12"}, "left"),
        ({"ImageComments": "Left eye, right gaze"}, "left"),
        ({"StudyDescription": "US RIGHT EYE"}, "right"),
        ({"SeriesDescription": "右眼B超", "SpecificCharacterSet": "ISO_IR 192"}, "right"),
        ({"ImageLaterality": "L", "StudyDescription": "B-scan OU"}, "left"),
        ({"ImageLaterality": "L", "SeriesDescription": "OD and OS"}, "left"),
        ({"ImageLaterality": "R", "Laterality": "B"}, "right"),
        ({"SeriesDescription": "Photo right"}, "right"),
        ({"StudyDescription": "B-scan OD", "ImageComments": "mass left of disc"}, "right"),
        ({"StudyDescription": "B-scan OD", "ImageComments": "thicker than OS"}, "right"),
        ({"StudyDescription": "B-scan OD", "ImageComments": "OS axial"}, "left"),
        ({"StudyDescription": "B-scan OD", "ImageComments": "OS looks better"}, "unknown"),
        ({"SeriesDescription": "OU", "ImageComments": "LE"}, "left"),
        ({"ImageComments": "os dois"}, "unknown"),
        ({}, "unknown"),
        ({"Laterality": "R", "SeriesDescription": "OD", "ImageComments": "OS"}, "unknown"),
        ({"Laterality": "R", "SeriesDescription": "OD and OS", "ImageComments": "OS"}, "unknown"),
        ({"ImageComments": "Sweep left to right, gaze: up and left"}, "unknown"),
        ({"SeriesDescription": "Doppler mode, post op, bright"}, "unknown"),
        ({"SeriesDescription": "OU", "StudyDescription": "right eye pain"}, "unknown"),
        ({"SeriesDescription": "OD OS"}, "unknown"),
        ({"ImageLaterality": "B"}, "unknown"),
        ({"ImageLaterality": "R", "Laterality": "L"}, "unknown"),
        ({"ImageLaterality": "R", "SeriesDescription": "OS"}, "unknown"),
        ({"Laterality": "L", "AnatomicRegionSequence": anatomy("24028007")}, "unknown"),
    ],
)
def test_the_eye_is_read_and_never_guessed(attributes, eye):
    assert header(**attributes).eye == eye


@pytest.mark.parametrize(
    ("born", "stated", "age"),
    [
        ("20080615", "", 18),
        ("20080616", "090Y", 17),
        ("1950-01-01", "", 76),
        ("1950.01.01", "", 76),
        ("", "045Y", 45),
        ("", "018M", 1.5),
        ("", "104W", 1.99),
        ("", "730D", 2),
        ("19000101", "", None),
        ("20300101", "", None),
        ("unknown", "000Y", None),
    ],
)
def test_age_comes_from_the_dates_and_else_from_the_stated_age(born, stated, age):
    found = header(PatientBirthDate=born, PatientAge=stated, StudyDate="20260615").age
    assert found == (age and pytest.approx(age, abs=0.01))


@pytest.mark.parametrize(
    ("born", "seen", "stated", "age"),
    [
        ("19560301", "19700101", "070Y", 70),
        ("19560301", "19700412", "", None),
        ("19950301", "20000117", "031Y", 31),
        ("19950301", "20000101", "", None),
        ("19950301", "19940301", "031Y", 31),
        ("20260615", "20260615", "070Y", 70),
        ("19950301", "20100617", "015Y", 15),
    ],
)
def test_a_wrong_clock_does_not_make_a_child(born, seen, stated, age):
    assert header(PatientBirthDate=born, PatientAge=stated, StudyDate=seen).age == age


def test_a_deflated_object_that_is_cut_short_still_gives_its_header():
    (image,) = exam()
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert read_header(io.BytesIO(as_bytes(image)[:9000])).exam.patient_id == "P1"


def test_untidy_values_are_mended_or_emptied():
    details = header(PatientSex="U", StudyTime="14:04:38", StudyDate="1994.11.05").details
    assert [details[key] for key in ("PatientSex", "StudyTime", "StudyDate")] == [
        "",
        "140438",
        "19941105",
    ]


@pytest.mark.parametrize("declared", ["", "ISO_IR 100"])
def test_a_sender_can_be_given_its_character_set(declared):
    name = "王^小东".encode("gbk")
    found = header("GBK", PatientName=name, SpecificCharacterSet=declared)
    assert found.details["PatientName"] == "王^小东"


def test_a_true_declaration_wins_over_the_senders_setting():
    found = header("GBK", PatientName="山田", SpecificCharacterSet="ISO_IR 192")
    assert found.details["PatientName"] == "山田"


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT"}, "scan"),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OP"}, "scan"),
        ({"SOPClassUID": uid.OphthalmicPhotography8BitImageStorage, "Modality": "OP"}, "scan"),
        ({"SOPClassUID": uid.EncapsulatedPDFStorage, "Modality": "DOC"}, "scan"),
        ({"SOPClassUID": uid.CTImageStorage, "Modality": "CT"}, "other"),
        ({"SOPClassUID": uid.CTImageStorage, "Modality": "US"}, "scan"),
        ({"SOPClassUID": "1.2.3.4"}, "scan"),
        ({"Manufacturer": "sonoeye-edge", "ManufacturerModelName": "SonoEye"}, "own result"),
    ],
)
def test_only_what_is_surely_something_else_is_not_a_scan(attributes, kind):
    assert header(**attributes).kind == kind


def test_a_structured_report_holds_no_scan():
    (image,) = exam(SOPClassUID=uid.BasicTextSRStorage, Modality="")
    del image[0x0028_0000:]
    assert read_header(io.BytesIO(as_bytes(image))).kind == "other"


def test_a_file_that_ends_inside_its_study_uid_names_no_exam():
    (image,) = exam()
    data = as_bytes(image)
    end = data.index(image.StudyInstanceUID.encode()) + 20
    assert read_header(io.BytesIO(data[:end])).exam is None


@pytest.mark.parametrize("issuer", ["北京\u3000医院", "Clinic\xa0A", "眼科医院".encode()])
def test_an_issuer_in_any_script_places_its_exam(issuer):
    declared = "ISO_IR 192" if isinstance(issuer, str) else "ISO_IR 100"
    assert header(IssuerOfPatientID=issuer, SpecificCharacterSet=declared).exam.patient_id == "P1"


def test_a_file_needs_no_preamble():
    (image,) = exam()
    Dataset(image).save_as(file := io.BytesIO(), implicit_vr=True)
    assert not file.getvalue().startswith(bytes(128))
    assert read_header(file).exam.patient_id == "P1"
