"""`pull`, from Orthanc and from an archive that misbehaves."""

from contextlib import suppress

import pytest
from pydicom import uid

from edge.intake.pulling import pulling
from edge.store.retention import sweep
from tests.support.bench import scanner
from tests.support.documents import as_pdf, as_sr
from tests.support.scans import TUMOR, as_bytes, evidence, exam, joining, tier, uids


def patients(node):
    return sorted(patient for (patient,) in node.rows("SELECT patient_id FROM exams"))


def pulled(bench, *images, whole=True):
    archive, study = scanner("PACS"), images[0].StudyInstanceUID
    with suppress(InterruptedError), pulling(bench.intake, archive, study, silent=True):
        for image in images:
            bench.store(image, archive)
        if not whole:
            raise InterruptedError
    return bench.tiers_after()


@pytest.mark.parametrize("method", [[], ["--move"]])
def test_studies_come_once_with_their_reports_and_in_silence(node, orthanc, method):
    ill = exam("P1", right=[TUMOR], views=2)
    captured = exam("P10", SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT")
    (printed := as_pdf(captured[0], "Right eye: normal.")).Modality = "OT"
    objects = [*ill, as_sr(ill[0], "Right eye: melanoma."), *captured, printed]
    orthanc.upload(*map(as_bytes, objects))
    orthanc.know(node)
    node.configure(orthanc.settings()).start()

    def pull(*options):
        output = node.command("pull", *options, *method).stdout
        node.settle()
        return output

    assert "found: 0" in pull("--patient", "P*")
    assert "Fetched now: 1. Reports: 1" in pull("--patient", "P1")
    resumed = pull("--since", "2026-01-01", "--until", "20261231")
    assert "found: 2. Fetched now: 1. Reports: 1" in resumed
    outcomes = node.rows("SELECT tier, urgency, silent FROM exams ORDER BY patient_id")
    assert (outcomes, len(orthanc.objects())) == ([(4, 0, 1), (1, 0, 1)], len(objects))

    pull("--patient", "P1", "--report")
    (report,) = (
        found
        for found in orthanc.objects()
        if found.get("Manufacturer") == "sonoeye-edge" and found.Modality == "SR"
    )
    assert (tier(report), set(uids(ill)) <= set(evidence(report))) == ("EYERADS-4", True)


def test_filters_and_a_dry_run_against_an_archive_that_is_no_destination(node, archive):
    for patient, description, part, station in (
        ("P1", "B-Scan OD", "EYE", "ROOM1"),
        ("P2", "Liver", "ABDOMEN", "ROOM1"),
        ("P3", "b-scan", "EYE", "ROOM2"),
    ):
        about = {"StudyDescription": description, "BodyPartExamined": part, "StationName": station}
        archive.hold(exam(patient, **about))
    node.configure(archives=[archive.settings()])
    listed = node.command("pull", "--description", "B-SCAN", "--dry-run").stdout
    assert ("P1" in listed, "P2" in listed, "To be fetched: 2" in listed) == (True, False, True)
    assert not node.data.exists()
    node.command("pull", "--body-part", "eye", "--body-part", "orbit", "--station", "room1")
    assert patients(node) == ["P1"]


def test_an_archives_limit_of_results_splits_the_range_of_dates(node, archive):
    for day in range(1, 6):
        archive.hold(exam(f"P{day}", StudyDate=f"2024010{day}"))
    archive.result_limit = 2
    node.configure(archives=[archive.settings()])
    assert "found: 5" in node.command("pull", "--since", "2024-01-01", "--dry-run").stdout
    archive.result_limit = 0
    refused = node.command("pull", "--since", "2024-01-01", "--until", "2024-01-02", check=False)
    assert (refused.returncode, "even for one day" in refused.stderr) == (1, True)


def test_a_series_that_fails_does_not_keep_the_others_away(node, archive):
    odd, *others = exam(views=3)
    odd.SOPClassUID, odd.SeriesInstanceUID = uid.EnhancedUSVolumeStorage, "1.2.3"
    archive.hold([odd, *others])
    done = node.configure(archives=[archive.settings()]).command(
        "pull", "--patient", "P1", check=False
    )
    assert (done.returncode, "run this again" in done.stderr) == (1, True)
    assert node.rows("SELECT count(content) FROM arrivals") == [(2,)]
    assert node.rows("SELECT clean FROM channels") == [(0,)]


@pytest.mark.parametrize("purged", [False, True])
def test_a_silent_pull_of_an_exam_that_was_reported_sends_nothing(bench, purged):
    sent, archived, late = exam(views=3)
    bench.reports_after(sent)
    sweep(bench.db, keep_days=0 if purged else 1)
    assert pulled(bench, sent, whole=False) == pulled(bench, sent, archived) == []
    assert bench.stored().report.assessment.images == 2
    (report,) = bench.reports_after(late)
    assert (report.InstanceNumber, evidence(report)) == (2, uids([sent, archived, late]))


def test_a_silent_pull_does_not_swallow_a_result_that_is_still_owed(bench):
    bench.receive(*(ill := exam(right=[TUMOR])))
    bench.assess()
    assert pulled(bench, *joining(exam(), *ill)) == ["EYERADS-4"]


def test_an_archives_old_copy_does_not_undo_a_refiling(bench):
    (ill,), (clear,) = exam("P1", right=[TUMOR]), exam("P2")
    bench.reports_after(misfiled := as_bytes(ill), clear)
    study = ill.StudyInstanceUID
    bench.reports_after(*joining([ill], clear))
    with pulling(bench.intake, archive := scanner("PACS"), study, silent=False):
        bench.store(misfiled, archive)
    assert bench.tiers_after() == []
    assert [bench.stored(p).report.assessment.tier for p in ("P1", "P2")] == [None, 4]
