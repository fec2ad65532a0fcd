"""When a result goes, and when one that was made must not."""

import pytest

from edge.assessment.timing import LONGEST_WAIT
from edge.assessment.worker import JobError
from edge.store.objects import Spool
from edge.store.retention import sweep
from sonoeye_runtime.errors import SonoEyeError
from tests.support.bench import Bench, scanner
from tests.support.scans import TUMOR, exam, joining, said, tier


@pytest.fixture
def quiet(tmp_path, pipeline):
    """With the default quiet time of 20 seconds."""
    return Bench(tmp_path, pipeline, quiet_seconds=20)


def tiers_in(bench, seconds):
    bench.wait(seconds)
    return bench.tiers_after()


def poison(bench):
    """From now on, the worker dies at a view whose comment says so."""

    def score(paths, real=bench.worker.score):
        if any(b"POISON" in path.read_bytes() for path in paths):
            raise JobError("the worker process died (status -11)")
        return real(paths)

    bench.worker.score = score


def test_a_pause_of_25_seconds_between_views_gives_one_report(quiet):
    quiet.receive(*(clear := exam()))
    assert tiers_in(quiet, 25) == []
    quiet.receive(*joining(exam(right=[TUMOR]), *clear))
    assert (tiers_in(quiet, 19), tiers_in(quiet, 2)) == ([], ["EYERADS-4"])


def test_tier_1_goes_after_six_quiet_times_also_across_a_restart(quiet):
    quiet.receive(*exam())
    assert tiers_in(quiet, 100) == []
    quiet.crash()
    assert (tiers_in(quiet, 19), tiers_in(quiet, 2)) == ([], ["EYERADS-1"])


def test_a_transfer_that_never_finishes_ends_in_a_report_without_a_tier(quiet):
    stored, slow = exam(views=2)
    quiet.receive(stored)
    transfer, rest = quiet.begin(slow, scanner())
    assert (tiers_in(quiet, LONGEST_WAIT - 1), tiers_in(quiet, 3)) == ([], [None])
    transfer.write(rest)
    transfer.finish()
    assert tiers_in(quiet, 121) == ["EYERADS-1"]


def test_a_memory_error_on_a_large_clip_leaves_a_gap(bench, monkeypatch):
    def sync(_):
        raise MemoryError

    stored, large = exam(views=2)
    bench.receive(stored)
    with monkeypatch.context() as patch:
        patch.setattr(Spool, "sync", sync)
        with pytest.raises(MemoryError):
            bench.receive(large)
    assert (bench.tiers_after(), bench.tiers_after(large)) == ([None], ["EYERADS-1"])


@pytest.mark.parametrize("delivered", [False, True])
def test_a_late_view_that_sets_its_exam_aside_takes_tier_1_with_it(bench, delivered):
    clear, late = exam(views=2)
    late.ImageComments = "POISON"
    poison(bench)
    bench.receive(clear)
    bench.assess()
    assert not delivered or bench.deliver()
    bench.receive(late)
    assert bench.deliver() == []
    (report,) = bench.reports_after()
    assert (tier(report), report.InstanceNumber) == (None, 1 + delivered)
    assert bench.stored().progress == "set aside"


def test_a_finding_goes_out_beside_a_view_that_kills_the_worker(bench):
    ill, other = exam(right=[TUMOR], views=2)
    other.ImageComments = "POISON"
    poison(bench)
    assert bench.tiers_after(other, ill) == ["EYERADS-4"]


@pytest.mark.parametrize("delivered", [False, True])
def test_tier_1_does_not_stand_when_the_next_report_cannot_be_made(bench, delivered):
    def conclude(stored, forms, real=bench.worker.conclude):
        if any(image.path for image in stored.images):
            raise JobError("the worker process hung for 120 seconds")
        return real(stored, forms)

    bench.receive(*(clear := exam()))
    bench.assess()
    assert not delivered or bench.deliver()
    bench.worker.conclude = conclude
    reports = bench.reports_after(*joining(exam(right=[TUMOR]), *clear))
    assert [said(report)[1][:9] for report in reports] == ["Withdrawn"] * delivered
    assert (bench.stored().progress, "hung" in bench.stored().failure) == ("set aside", True)


def test_a_queued_tier_1_waits_for_a_view_that_has_only_begun(bench):
    clear, late = exam(views=2)
    bench.receive(clear)
    bench.assess()
    transfer, _ = bench.begin(late, caller := scanner(), share=0)
    assert bench.deliver() == []
    transfer.abandon()
    bench.intake.ended(caller, clean=False)
    assert [(tier(r), r.InstanceNumber) for r in bench.reports_after()] == [(None, 1)]


def test_a_gap_that_closes_before_anyone_is_told_makes_no_revision(bench):
    bench.reports_after(*(images := exam()))
    bench.begin(*images, scanner(), share=0)
    bench.crash()
    bench.assess()
    assert bench.stored().report.assessment.tier is None
    assert bench.reports_after(*images) == []
    assert (bench.stored().report.revision.number, bench.stored().progress) == (1, "done")


def test_a_broken_off_view_that_names_no_exam_doubts_only_its_senders_recent_ones(bench):
    bench.reports_after(*exam("EARLIER"))
    bench.wait(200)
    bench.reports_after(*exam("RECENT"))
    bench.store(*exam("ELSEWHERE"), other := scanner("BSCAN2"))
    bench.intake.ended(other, clean=True)
    bench.begin(*exam("LOST"), scanner(), share=0)
    bench.crash()
    sent = {report.PatientID: tier(report) for report in bench.reports_after()}
    assert sent == {"RECENT": None, "ELSEWHERE": "EYERADS-1"}


def test_only_a_settled_gap_can_be_cleared_and_a_later_one_counts_again(bench):
    stored, first, second = exam(views=3)
    bench.reports_after(stored)
    with pytest.raises(SonoEyeError, match="no gap"):
        bench.actions.clear(bench.exam_id())
    for lost in (first, second):
        bench.begin(lost, scanner())
        bench.crash()
        with pytest.raises(SonoEyeError, match="look at it again"):
            bench.actions.clear(bench.exam_id())
        assert bench.tiers_after() == [None]
        assert (bench.actions.clear(bench.exam_id()), bench.tiers_after()) == (1, ["EYERADS-1"])


@pytest.mark.parametrize("patient_id", ["", "UNKNOWN", "P1"])
@pytest.mark.parametrize("purged", [False, True])
def test_one_key_that_brings_two_people_is_held(bench, patient_id, purged):
    (alice,) = exam(patient_id, right=[TUMOR], PatientName="Abara^Alice")
    (bob,) = joining(exam(PatientName="Berg^Bob"), alice)
    if purged:
        bench.reports_after(alice)
        sweep(bench.db, keep_days=0)
    assert bench.reports_after(*[alice] * (not purged), bob) == []
    assert bench.stored(patient_id).progress == "held"
    bob.PatientID, bob.StudyInstanceUID = "P2", "1.2.3"
    sent = {report.PatientID: tier(report) for report in bench.reports_after(bob)}
    # Where Alice's report had gone before Bob came, it stands again and is not sent twice.
    assert sent == {"P2": "EYERADS-1"} | ({} if purged else {patient_id: "EYERADS-4"})
    assert bench.stored(patient_id).progress != "held"


@pytest.mark.parametrize(
    ("patient_id", "other", "held"),
    [
        ("P1", {"PatientName": "JANE^DOÉ^^"}, False),
        ("P1", {"PatientName": "Doe^Jane^Mary"}, False),
        ("P1", {"PatientName": ""}, False),
        ("P1", {"PatientBirthDate": "19300101"}, False),
        ("P1", {"PatientName": "Doe^John"}, True),
        ("P1", {"PatientName": "", "PatientSex": "M"}, True),
        ("0000", {"PatientBirthDate": "19300101"}, True),
    ],
)
def test_another_spelling_is_the_same_person(bench, patient_id, other, held):
    first, second = exam(patient_id, views=2, SpecificCharacterSet="ISO_IR 192")
    second.update(other)
    assert bench.tiers_after(first, second) == ["EYERADS-1"] * (not held)


def test_a_release_does_not_cover_a_person_who_comes_later(bench):
    images = exam("", views=3)
    for image, name in zip(images, ("A^B", "C^D", "E^F"), strict=True):
        image.PatientName = name
    bench.reports_after(*images[:2])
    bench.actions.release(bench.exam_id(""))
    assert (bench.tiers_after(), bench.tiers_after(images[2])) == (["EYERADS-1"], [])


def test_a_shared_study_is_let_go_when_the_other_patient_is_refiled(bench):
    (one,) = exam("P1")
    (other,) = exam("P2", right=[TUMOR], StudyInstanceUID=one.StudyInstanceUID)
    assert bench.reports_after(one, other) == []
    other.StudyInstanceUID = "1.2.3"
    sent = [(r.StudyInstanceUID, tier(r), r.InstanceNumber) for r in bench.reports_after(other)]
    assert sorted(sent) == [("1.2.3", "EYERADS-4", 1), (one.StudyInstanceUID, "EYERADS-1", 1)]
