import re

import pytest

from edge.store.figures import agreement
from edge.store.overview import Exams
from edge.store.retention import sweep
from sonoeye_runtime.categories import Eye
from tests.support.console import console_of, signed_in
from tests.support.scans import TUMOR, exam, joining


def field(page, name):
    return re.search(rf'name="{name}" value="(.*?)"', page.text)[1]


@pytest.fixture
def normal(bench):
    """A normal exam's page before a clinician, and a view of a tumor that is yet to come."""
    bench.reports_after(*(images := exam()))
    browser = signed_in(bench, console_of(bench), "clinician")
    return browser, f"/exams/{bench.exam_id()}", joining(exam(right=[TUMOR]), images[0])


def test_a_review_covers_only_the_views_that_were_shown(bench, normal):
    browser, address, late = normal
    bench.receive(*late)  # and it is not yet assessed
    shown = field(browser.get(address), "last_image")
    browser.submit(f"{address}/review", eye="right", side="right", last_image=shown)
    bench.assess()
    page = browser.get(address).text
    assert bench.db.value("SELECT last_image FROM reviews") == 1
    assert "Later views have not been reviewed" in page
    assert "Confirmed" not in page


def test_an_unseen_revision_cannot_be_marked_as_read(bench, normal):
    browser, address, late = normal
    shown = field(browser.get(address), "shown")
    bench.reports_after(*late)
    refusal = browser.submit(f"{address}/read", shown=shown)
    assert (refusal.status_code, "now Eye-RADS 4" in refusal.text) == (409, True)
    urgency, shown = bench.stored().row.urgency, field(browser.get(address), "shown")
    answer = browser.submit(f"{address}/read", shown=shown, back="/?q=doe&page=2")
    assert (answer.headers["location"], bench.stored().row.urgency) == ("/?q=doe&page=2", 0)
    browser.submit(f"{address}/unread")
    assert bench.stored().row.urgency == urgency > 0


def test_another_side_is_a_correction_and_an_eye_without_a_tier_counts_apart(bench):
    bench.reports_after(*exam("P1"), *exam("P2", SyntheticData="NO"))
    bench.actions.review(bench.exam_id("P1"), Eye.RIGHT, Eye.LEFT, [], 9)
    bench.actions.review(bench.exam_id("P2"), Eye.RIGHT, Eye.RIGHT, [], 9)
    assert vars(agreement(bench.db)) == {"eyes": 1, "agreed": 0, "without_tier": 1}


def test_retention_leaves_an_unread_tumor_unread(bench):
    bench.reports_after(*exam(right=[TUMOR]))
    bench.wait(2 * 86400)
    sweep(bench.db, keep_days=1)
    row = bench.stored().row
    assert (row.details, row.urgency > 0) == ({}, True)


def test_search_ignores_separators_and_accents(bench, pipeline):
    typed = {"王^小明": "王小明", "Müller^Jörg": "muller", "Okafor^Grace": "Okafor, Grace"}
    for number, name in enumerate(typed):
        bench.receive(*exam(f"P-{number}", PatientName=name, SpecificCharacterSet="ISO_IR 192"))
    exams = Exams(bench.db, pipeline.words)
    found = [[e.row.patient_id for e in exams.page(q, 0, 9)] for q in [*typed.values(), "p-1", "%"]]
    assert found == [["P-0"], ["P-1"], ["P-2"], ["P-1"], []]
