import csv
import re

from playwright.sync_api import expect

from tests.support.scans import TUMOR, exam
from tests.support.tools import until

MARKUP = "<img src=x onerror=alert(1)>^\"'&amp;{{7*7}}"

expect.set_options(timeout=60_000)


def test_a_clinician_finds_reads_corrects_and_resends_an_exam(node, pacs, page, tmp_path):
    complaints = []
    page.on("dialog", lambda d: d.accept() if d.type == "confirm" else complaints.append(d))
    page.on("pageerror", complaints.append)
    page.on("request", lambda r: r.url.startswith(node.url) or complaints.append(r.url))
    node.configure(pacs.settings()).start()
    page.goto(node.url)
    expect(page.get_by_text("No exams yet")).to_be_visible()

    node.send([*exam("P2", right=[TUMOR], left=[], PatientName=MARKUP), *exam("P1")])
    expect(page.locator("tbody .badge")).to_have_text(["Eye-RADS 4", "Eye-RADS 1"])  # by itself
    page.get_by_label("Search").fill("<IMG src")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name=MARKUP.replace("^", " ")).click()

    expect(page.locator(".headline")).to_contain_text("Eye-RADS 4")
    expect(heat := page.get_by_alt_text("Heatmap")).not_to_have_js_property("naturalWidth", 0)
    page.get_by_label("Heatmaps").uncheck()
    expect(heat).to_be_hidden()
    page.locator("#left summary").click()
    page.locator("#left").get_by_label("Retinal tear").check()  # it outlasts saving the other eye
    page.locator("#right summary").click()
    for eye, extra in (("#right", False), ("#left", True)):
        page.locator(eye).get_by_role("button", name="Save review").click()
        expect(page.locator(f"{eye} summary")).to_contain_text(
            "Corrected" if extra else "Confirmed"
        )

    node.settle()
    page.get_by_role("button", name="Resend").click()
    until(lambda: len(pacs.reports()) == 3)
    page.get_by_role("button", name="Reassess").click()
    expect(page.get_by_role("cell", name="Revision 2,")).to_be_visible()
    node.settle()
    page.reload()
    page.get_by_role("button", name="Mark as read").click()
    expect(page.get_by_label("Search")).to_have_value("<IMG src")
    page.get_by_role("link", name="Exams").click()
    expect(page.locator("tbody .badge")).to_have_text(["Eye-RADS 1", "Eye-RADS 4"])
    page.get_by_role("link", name="Status").click()
    expect(page.get_by_text("confirmed 1 of 2")).to_be_visible()
    assert complaints == []

    node.command("exams", "export", tmp_path / "export")
    rows = list(csv.DictReader((tmp_path / "export/labels.csv").read_text().splitlines()))
    labels = sorted((row["eye"], row["eye_findings"], row["synthetic"]) for row in rows)
    assert labels == [("left", "retinal_tear", "yes"), ("right", TUMOR, "yes")]
    assert not any(b"onerror" in file.read_bytes() for file in (tmp_path / "export").iterdir())


def test_forged_requests_and_foreign_hosts_are_refused(node, pacs):
    node.configure(pacs.settings()).start().send([i for n in range(51) for i in exam(f"P{n}")])
    node.settle()
    http, address = node.http, f"/exams/{node.exam_id('P1')}"
    form = {"token": re.search(r'name="token" value="(.*?)"', http.get(address).text)[1]}
    assert http.get("/", headers={"Host": "rebound.example"}).status_code == 400
    assert http.post(f"{address}/read").status_code == 403
    assert (
        http.post(f"{address}/read", data=form, headers={"Origin": "http://a.example"}).status_code
        == 403
    )
    assert http.post(f"{address}/read", data=form | {"pad": "x" * 70_000}).status_code == 413
    assert http.post(f"{address}/unread", data=form).status_code == 303
    assert http.get("/exams/nothing").status_code == 404
    assert [http.get("/", params={"page": n}).text.count("badge") for n in (1, 2)] == [50, 1]
    assert "No exam matches" in http.get("/", params={"q": "%' OR 1=1 --"}).text
