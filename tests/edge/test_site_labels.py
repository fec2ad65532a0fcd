"""A site's labels: where they come from, their export, and the pages for them."""

import csv
import json
import shutil

from playwright.sync_api import expect

from edge.export import export_labels
from edge.settings import Model
from edge.store.clinic_reports import orders, store_sheet_reports
from edge.store.exports import export_warning
from edge.validation import validation
from sonoeye_runtime.bundle import DEMONSTRATION
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.trained_on import digests
from tests.support.browser import local_page
from tests.support.scans import TUMOR, exam, joining

DAY = 86400


def reported(bench, patient, *texts, **more):
    images = exam(patient, right=[TUMOR], left=[], AccessionNumber=patient, **more)
    bench.reports_after(*images)
    order = next(order for order in orders(bench.db) if order.patient_id == patient)
    store_sheet_reports(bench.db, {order: texts}, "test")
    return images


def exported(bench, folder):
    export_labels(bench.db, folder, "test")
    rows = csv.DictReader((folder / "labels.csv").read_text().splitlines())
    patients = {f"s-{bench.exam_id(p)}": p for p in bench.db.column("SELECT patient_id FROM exams")}
    return {(patients[r["study"]], r["eye"]): (r["eye_findings"], r["label_source"]) for r in rows}


def test_an_export_takes_a_clinicians_label_or_else_the_reports(bench, tmp_path):
    reported(bench, "P1", "Jane Doe.\nFindings: OD melanoma. OS normal.", "Gain 90 dB")
    reported(bench, "P2", "OD: melanoma. OS: PVD.", "OD: melanoma. OS: normal.")
    reported(bench, "P3", "Melanoma")
    bench.actions.review(bench.exam_id("P1"), Eye.LEFT, Eye.LEFT, ["retinal_tear"], 99)
    assert exported(bench, tmp_path / "out") == {
        ("P1", "right"): (TUMOR, "report"),
        ("P1", "left"): ("retinal_tear", "clinician"),
        ("P2", "right"): (TUMOR, "report"),
    }
    assert not any(b"Doe" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_a_clinics_first_labels_need_no_model_that_can_judge_its_scans(bench, tmp_path):
    reported(bench, "P1", "OD: melanoma. OS: normal.", SyntheticData="NO")
    assert bench.stored("P1").row.latest.assessment.status == "not_assessed"
    assert exported(bench, tmp_path / "out") == {
        ("P1", "right"): (TUMOR, "report"),
        ("P1", "left"): ("normal", "report"),
    }
    figures = validation(bench.db, bench.settings)["models"]["serving"]["per_eye"]
    assert (figures["without_a_tier"]["value"], figures["kappa"]["n"]) == (1, 0)


def test_a_report_labels_nothing_once_a_clinician_finds_the_sides_wrong(bench, tmp_path):
    reported(bench, "P1", "OD: normal. OS: melanoma.")
    bench.actions.review(bench.exam_id("P1"), Eye.RIGHT, Eye.LEFT, [TUMOR], 99)
    assert exported(bench, tmp_path / "out") == {("P1", "left"): (TUMOR, "clinician")}


def test_a_review_is_not_stretched_to_later_images(bench):
    bench.reports_after(*(images := exam()))
    last = bench.db.value("SELECT max(id) FROM arrivals")
    bench.actions.review(bench.exam_id(), Eye.RIGHT, Eye.RIGHT, [], last)
    bench.reports_after(*images)
    assert validation(bench.db, bench.settings)["eyes"] == 1
    bench.reports_after(*joining(exam(right=[TUMOR]), images[0]))
    assert validation(bench.db, bench.settings)["eyes_left_out"]["newer_images"] == 1


def test_a_label_that_was_never_exported_is_announced_before_it_is_deleted(bench, tmp_path):
    reported(bench, "P1", "OD: melanoma")
    bench.reports_after(*exam("UNLABELLED"))
    assert export_warning(bench.db, keep_days=30) == ""
    bench.wait(24 * DAY)
    assert "within 7 days: 1." in export_warning(bench.db, keep_days=30)
    exported(bench, tmp_path / "out")
    assert export_warning(bench.db, keep_days=30) == ""
    bench.actions.review(bench.exam_id("P1"), Eye.LEFT, Eye.LEFT, [], 99)
    assert "within 7 days: 1." in export_warning(bench.db, keep_days=30)


def test_validation_leaves_out_every_exam_of_a_patient_who_was_trained_on(bench, tmp_path):
    reported(bench, "SEEN", "OD: melanoma. OS: normal.")
    bench.reports_after(*(earlier := exam("SEEN")))
    reported(bench, "NEW", "OD: normal. OS: ?tear", StationName="B1", StudyDate="20260304")
    figures = validation(bench.db, bench.settings)
    serving = figures["models"]["serving"]
    assert (figures["eyes"], figures["eyes_left_out"]["unclear_report"]) == (3, 1)
    assert serving["by_month"]["2026-03"]["without_a_tier"]["n"] == 1
    assert serving["by_scanner"]["sonoeye-edge Simulator B1"]["specificity"]["value"] == 0
    assert [case["exam"] for case in figures["discordant"]] == [bench.exam_id("NEW")]

    file = shutil.copytree(DEMONSTRATION, tmp_path / "next") / "manifest.json"
    manifest = json.loads(file.read_bytes())
    manifest["training"]["exams"] = digests([earlier[0].StudyInstanceUID])
    file.write_text(json.dumps(manifest))
    settings = bench.settings.model_copy(update={"model": Model(candidate=file.parent)})
    left_out = validation(bench.db, settings)["eyes_left_out"]
    assert left_out == {
        "trained_on": 2,
        "not_yet_assessed": 1,
        "unclear_report": 1,
        "newer_images": 0,
    }


def test_a_clinician_settles_unclear_reports_rarest_first(node, tmp_path):
    reports = {"P1": "Melanoma", "P2": "Possible melanoma", "P3": "?IOFB <img src=x onerror=f()>"}
    node.configure().start().send([i for p in reports for i in exam(p, [TUMOR], AccessionNumber=p)])
    node.settle()
    rows = "".join(f"{patient},{text}\n" for patient, text in reports.items())
    (tmp_path / "ris.csv").write_text(f"accession,report\n{rows}")
    node.command("reports", "import", tmp_path / "ris.csv")
    with local_page() as page:
        page.goto(f"{node.url}/labels")
        expect(page.locator("#queue a")).to_have_text(["P3", "P2"])
        page.get_by_role("link", name="P3").click()
        expect(page.locator(".report")).to_have_text(reports["P3"])
        expect(page.get_by_alt_text("B-scan")).to_have_js_property("complete", True)
        for finding in ("No abnormality seen", "Intraocular tumor"):
            page.get_by_label(finding, exact=True).check()
            page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("No report waits")).to_be_visible()
        expect(page.locator("#counts tbody td").nth(1)).to_have_text("2")
        page.get_by_role("link", name="Validation").click()
        expect(page.get_by_text("2 by a clinician and 1 from reports")).to_be_visible()
        expect(page.locator("#discordant a")).to_have_text([node.exam_id("P3")])
