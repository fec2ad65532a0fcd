import json

import pytest

from edge.store.clinic_reports import clinic_reports, store_archive_reports
from sonoeye_runtime.clinic_reports.reading import read_report
from tests.support.bench import Bench
from tests.support.documents import as_pdf, as_sr
from tests.support.scans import exam
from tests.support.sheets import workbook
from tests.support.tools import sonoeye


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_read_prints_a_line_a_row_and_the_phrases_that_cost_labels(tmp_path):
    sheet = tmp_path / "reports.csv"
    sheet.write_text(
        'id,Report\n1,"OD: retinal tear.\nOS: normal."\n2,PVD\n3,\n'
        "4,PVD. Dense Blutung.\n5,Blutung\n6,Amotio\n"
    )
    done = sonoeye("reports", "read", sheet, "--json")
    assert lines(done) == [
        {"eyes": {"right": ["retinal_tear"], "left": ["normal"]}},
        {"eyes": {"unknown": ["posterior_vitreous_detachment"]}},
        *[{"eyes": {}}] * 4,
    ]
    assert done.stderr.split()[-4:] == ["2", "blutung", "1", "amotio"]

    phrases = 'Blutung = "vitreous hemorrhage"\namotio = "retinal_detachment"'
    (tmp_path / "phrases.toml").write_text(phrases)
    assert sonoeye("reports", "read", sheet).stdout.splitlines()[-2:] == [
        "row 6  unknown: marked_vitreous_opacity",
        "row 7  unknown: retinal_detachment",
    ]
    (tmp_path / "phrases.toml").write_text('amotio = "ablatio"')
    refused = sonoeye("reports", "read", sheet, check=False)
    assert refused.returncode == 2
    assert "do not know 'ablatio'" in refused.stderr


def test_read_puts_a_workbooks_sections_together(tmp_path):
    rows = [
        ["三月"],
        ["檢查號", "超声所见", "超声提示"],
        [7, "玻璃体内见大量点状回声", "左眼玻璃体混浊"],
    ]
    workbook(rows).save(tmp_path / "ris.xlsx")
    done = sonoeye("reports", "read", tmp_path / "ris.xlsx", "--json")
    assert lines(done) == [{"eyes": {"left": ["marked_vitreous_opacity"]}}]


@pytest.fixture
def bench(tmp_path, pipeline):
    bench = Bench(tmp_path / "data", pipeline)
    orders = {"P1": "000123", "P2": "A7", "P3": "A8", "P4": "A8", "P5": "A9"}
    for patient, accession in orders.items():
        bench.receive(*exam(PatientID=patient, AccessionNumber=accession))
    return bench


def imported(bench, sheet, *options, **more):
    environment = {"SONOEYE_DATA_DIR": str(bench.db.folder)}
    return sonoeye("reports", "import", sheet, *options, env=environment, **more)


def labels_by_patient(bench):
    patients = dict(map(tuple, bench.db.rows("SELECT id, patient_id FROM exams")))
    return {
        patients[exam]: [read_report(text).labels for text in texts]
        for exam, texts in clinic_reports(bench.db).items()
    }


def test_import_attaches_each_row_to_its_own_exam_and_names_the_rest(tmp_path, bench):
    rows = [
        ["Accession No.", "MRN", "Side", "Findings", "Conclusion"],
        [123, "P1", "R", "Thick membrane", "RD"],
        [123, "P1", "L", None, "Normal study"],
        ["a7", "P9", None, None, "Retinal tear"],
        ["A8", None, None, None, "Retinal tear"],
        ["A8", "P4", None, None, "Retinal tear"],
        ["B1", "P1", None, None, "PVD"],
        ["A9", "P5"],
    ]
    workbook(rows).save(tmp_path / "ris.xlsx")
    assert imported(bench, tmp_path / "ris.xlsx").stdout.splitlines() == [
        "row 4 matched nothing: accession number a7 is another patient's",
        "row 5 matched nothing: accession number A8 fits several patients or visits",
        "row 7 matched nothing: no exam has accession number B1",
        "row 8 matched nothing: it has no report",
        "Rows: 7. Matched nothing: 4. Exams with a report from it: 2.",
    ]
    first = {
        "P1": [{"right": ("retinal_detachment",)}, {"left": ("normal",)}],
        "P4": [{"unknown": ("retinal_tear",)}],
    }
    assert labels_by_patient(bench) == first

    (sheet := tmp_path / "again.csv").write_text("Auftrag;Befund\n000123;OD: retinal tear\n")
    refused = imported(bench, sheet, "--report-column", "Befund", check=False)
    assert "give --accession-column" in refused.stderr
    imported(bench, sheet, "--report-column", "Befund", "--accession-column", "Auftrag")
    assert labels_by_patient(bench) == first | {"P1": [{"right": ("retinal_tear",)}]}

    bench.actions.forget("P1", None)
    assert b"OD: retinal tear" not in bench.bytes_on_disk()


def test_a_studys_sr_and_pdf_reports_are_kept_once(bench):
    (image,) = exam(PatientID="P6")
    bench.receive(image, as_sr(image, "右眼视网膜裂孔"), as_pdf(image, "Left eye: normal"))
    assert [store_archive_reports(bench.db, image.StudyInstanceUID) for _ in range(2)] == [2, 2]
    assert labels_by_patient(bench) == {"P6": [{"right": ("retinal_tear",)}, {"left": ("normal",)}]}
