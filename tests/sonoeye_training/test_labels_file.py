import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoeye_runtime.errors import SonoEyeError
from sonoeye_training.datasets.layouts import load
from sonoeye_training.sheets.table import read_table
from tests.support.scans import exam
from tests.support.sheets import CLEAN, loaded, touch, workbook


def test_labels_are_read_and_ranked(tmp_path):
    first, second = loaded(tmp_path, CLEAN)
    assert (first.patient, first.age, first.findings) == (
        "007",
        61.5,
        ("silicone_oil", "retinal_detachment"),
    )
    assert (second.eye, second.age, second.split) == ("left", None, "val")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Labels for March, second draft\n\n" + CLEAN.replace("train\n", "train\n,,,,,\n\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r"),
        "sep=|\n" + CLEAN.replace(",", "|"),
        'File,"March\nPath\n' + CLEAN,
        *(
            CLEAN.replace("patient_id", name)
            for name in ("PatientID", "MRN", "Hospital No.", "病歷號")
        ),
        CLEAN.replace("007", '="007"').replace(",8,", ",8.0,").replace("61.5", "6.15E+01"),
        CLEAN.replace("left", "Ｌｅｆｔ.").replace(",8,", ",８\0,"),
        CLEAN.replace("train\n", "train\nPath,Patient ID,eye,age,findings,split\n"),
        CLEAN.replace(",", " , ").replace("a/", "a\\"),
        "Path;Patient ID;Eye;Age;Findings;Split;Comment\n"
        'a/1.png;007;OD;61,5;"Retinal Detachment; Silicone oil";Training;x\n'
        "a/2.png;8;L;;Normal;Validation;\n",
    ],
)
def test_a_file_as_users_save_it_gives_the_clean_files_result(tmp_path, text):
    assert loaded(tmp_path, text) == loaded(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("a/2", "a/3"), "row 3: there is no file 'a/3.png'"),
        (CLEAN.replace("silicone", "silicon"), "row 2: unknown label .* did you mean silicone_oil"),
        (CLEAN.replace("61.5", "1961"), "row 2: age '1961'"),
        (CLEAN.replace("silicone_oil", "normal"), "both normal and not"),
        (CLEAN.replace("a/2", "a/1"), "is in row 2 too"),
        (CLEAN.replace(",", ";"), "row 2: more cells than columns"),
        (CLEAN.replace("a/2.png", "./a//1.png"), "is in row 2 too"),
        (CLEAN.replace("patient_id", "patinet_id"), "if it means patient_id"),
        (CLEAN.replace("split", "Patient-ID"), "two columns named patient_id"),
        (CLEAN.replace("normal", "正常").encode("gbk"), "not UTF-8"),
        (CLEAN + "Total,2,,,,\n", "row 4: there is no file 'Total'"),
        (CLEAN + "eye,path,patient_id,age,findings,split\n", "row 4: a second header"),
        ("a/4.png,9,left,3,normal,val\n" + CLEAN, "row 1: data above the header"),
        (CLEAN.replace(",8,", ",,"), "row 3: patient_id is empty, as under a merged cell"),
        (CLEAN.replace(",8,", ",7,"), "patients '7' and '007' may be one"),
        (CLEAN.replace(",8,", ",1.23457E+11,"), "row 3: patient_id '1.23457E.11' is no whole id"),
        (CLEAN.replace(",8,", ",#N/A,"), "row 3: patient_id '#N/A' is no whole id"),
        (CLEAN.replace(",8,", ",110101199003071000,"), "lost its digits after the 15th"),
        ("path,MRN,visit\na/1.png,P,1\na/2.png,P,\n", "row 3: visit is empty"),
        ("path,Kennung\na/1.png,P\na/2.png,P\na/4.png,Q\n", "If column Kennung names the"),
        ("path,Kennung\na/1.png,P\na/2.png,\na/4.png,Q\n", "If column Kennung names the"),
        ("path,MRN,eye,eye_findings\na/1.png,P,R,normal\na/2.png,P,R,retinal_tear", "differ"),
        ('path,report\na/1.png,"PVD\na/2.png,RD\n', "line 2: a quote is not closed"),
        ('path,report\na/1.png,"PVD\na/2.png,"RD, mass"\n', "line 2: a quote is not closed"),
        ('path,report\na/1.png,"PVD\na/2.png,RD"\n', "line 2: a quote is not closed"),
        ("path,report\na/1.png,PVD\nand a tear\n", "row 3: fewer cells than columns"),
        ("path,study\na/1.png,S\na/2.png,S\n", "images of study S name no patient"),
        ("path,report\n", "no rows"),
        ("", "no column named path"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, text, message):
    with pytest.raises(SonoEyeError, match=message):
        loaded(tmp_path, text)


def test_rows_whose_patient_is_unknown_are_not_one_patient(tmp_path):
    samples = loaded(tmp_path, "path,MRN\na/1.png,N/A\na/2.png,N/A\na/4.png,P\n")
    assert len({sample.patient for sample in samples}) == 3


def test_without_ids_dicom_files_name_their_own_patient_and_the_rest_are_noted(tmp_path):
    for number, image in enumerate(exam(left=[], PatientID="P9")):
        image.save_as(tmp_path / f"{number}.dcm", enforce_file_format=True)
    samples = loaded(tmp_path, "path\n0.dcm\n1.dcm\na/1.png\n")
    assert [sample.patient for sample in samples] == ["P9", "P9", "a/1.png"]
    assert "Images that name no patient: 1." in load(tmp_path).notes[0]


def test_a_workbook_gives_what_it_shows(tmp_path):
    book = workbook(
        [
            ["March"],
            ["Path", "MRN", "Eye", "Age", "Eye findings", "Synthetic"],
            ["a/1.png", 7, "OD", 61.5, "retinal_tear", True],
            ["a/2.png", None, None, 61.5, None, True],
            [],
            ["a/4.png", 123456789012.0, "OS", 4, "normal", False],
        ]
    )
    for cells in ("A1:F1", "B3:B4", "C3:C4", "E3:E4"):
        book.active.merge_cells(cells)
    book.active["B3"].number_format = "000"
    book.create_sheet("Notes").append(["Exported in March"])
    expected = loaded(
        tmp_path,
        "path,patient_id,eye,age,eye_findings,synthetic\n"
        "a/1.png,007,right,61.5,retinal_tear,yes\na/2.png,007,right,61.5,retinal_tear,yes\n"
        "a/4.png,123456789012,left,4,normal,no\n",
    )
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(SonoEyeError, match=r"labels\.csv and labels\.xlsx: name the one"):
        load(tmp_path)
    (tmp_path / "labels.csv").unlink()
    assert load(tmp_path).samples == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda book: book.active.cell(2, 2, 110101199003071234), "row 2: MRN .* is no whole id"),
        (lambda book: book.copy_worksheet(book.active), "has tables in Sheet and Sheet Copy"),
        (lambda book: book.active.cell(1_000_000, 16_000, "x"), "delete the unused rows"),
    ],
)
def test_a_workbook_that_could_be_misread_is_refused(tmp_path, change, message):
    touch(tmp_path, "1.png")
    book = workbook([["path", "MRN"], ["1.png", 7]])
    change(book)
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(SonoEyeError, match=message):
        load(tmp_path)


@pytest.mark.parametrize(("name", "message"), [("a.xls", "save it as"), ("a.xlsx", "damaged")])
def test_a_file_that_is_no_workbook_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(SonoEyeError, match=message):
        load(tmp_path / name)


@given(
    st.lists(st.text('ab 网,;"\t\n').map(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_text_that_a_spreadsheet_quotes_comes_back(tmp_path_factory, reports, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "report"), *enumerate(reports)])
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    path.write_bytes(text.getvalue().encode())
    table = read_table(path, ["report"], needs_one_of=["report"])
    assert [row.cells["report"] for row in table.rows] == reports
