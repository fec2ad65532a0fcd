"""Urgent findings reach a person, and the status page tells the operator the truth."""

import signal
import stat

import numpy as np
import pytest
from pydicom import uid

from edge.delivery.alerter import Alerter, check_addresses
from edge.settings import Alerts
from sonoeye_runtime.errors import WrongCallError
from tests.support.bench import Bench
from tests.support.peers import ScriptedPacs
from tests.support.scans import DETACHMENT, OIL, TUMOR, exam, joining, with_pixels
from tests.support.servers import mail_server, web_server
from tests.support.tools import free_port, sonoeye, until

CONSOLE = "https://sonoeye.example:8080"


def hook(port):
    return f"json://127.0.0.1:{port}/hook"


def alerting(folder, pipeline, **addresses):
    settings = Alerts(console_url=CONSOLE, **addresses)
    bench = Bench(folder, pipeline, alerts=settings)

    def after(minutes):
        bench.wait(60 * minutes)
        alerter = Alerter(bench.db, settings)
        while alerter.step() == 0:
            pass

    return bench, after


def test_an_alert_repeats_and_escalates_until_the_exam_is_opened(tmp_path, pipeline):
    with mail_server() as inbox, web_server(lambda _: (200, "")) as pager:
        mail = f"mailto://127.0.0.1:{inbox.port}?from=node@example.org&to=retina@example.org"
        bench, after = alerting(tmp_path, pipeline, to=[mail], escalate_to=[hook(pager.port)])
        ill = exam("P77", right=[DETACHMENT])
        bench.reports_after(*exam("P1"), *exam("P2", right=[OIL]), *ill)
        counts = []
        for minutes in (0, 14, 1, 15):
            after(minutes)
            counts.append((len(inbox), len(pager.received)))
        assert counts == [(1, 0), (1, 0), (2, 0), (3, 1)]
        bench.actions.note_opened(bench.exam_id("P77"))
        bench.reports_after(*joining(exam(right=[DETACHMENT], seed=2), *ill))
        after(60)
        assert len(inbox) == 3
        bench.reports_after(*joining(exam(right=[TUMOR]), *ill))
        after(0)
        assert (len(inbox), len(pager.received)) == (4, 1)
    for text in (inbox[0].get_body(["plain"]).get_content(), pager.received[0].decode()):
        assert f"{CONSOLE}/exams/{bench.exam_id('P77')}" in text
        assert not any(detail in text for detail in ("P77", "Doe", "etachment"))


def test_an_alert_that_reaches_nobody_escalates_at_once_and_ends_with_its_finding(
    tmp_path, pipeline
):
    with web_server(lambda _: (200, "")) as pager:
        addresses = {"to": [hook(free_port())], "escalate_to": [hook(pager.port)]}
        bench, after = alerting(tmp_path, pipeline, **addresses)
        bench.reports_after(*(ill := exam(right=[TUMOR])))
        after(0)
        bench.reports_after(*joining(ill, *exam("P2")))
        after(60)
    links = [bench.exam_id(patient).encode() for patient in ("P1", "P2")]
    assert [link in body for link, body in zip(links, pager.received, strict=True)] == [True] * 2


def test_a_wrong_address_is_named_without_its_password():
    with pytest.raises(
        WrongCallError, match=r"^alerts.to: address 2 is not one that Apprise knows$"
    ):
        check_addresses(Alerts(to=[hook(1), "nonsense://me:secret@host"], console_url=CONSOLE))


def test_opening_the_page_ends_an_alert_but_its_refreshing_does_not(node):
    with web_server(lambda _: (200, "")) as chat:
        node.configure(alerts={"to": [hook(chat.port)], "console_url": node.url}).start()
        node.send(exam(right=[TUMOR]))
        until(lambda: chat.received)
    for headers, waiting in (({"X-Refresh": "1"}, "1 exam<"), ({}, "0 exams<")):
        node.http.get(f"/exams/{node.exam_id('P1')}", headers=headers)
        assert f">{waiting}/a> not yet opened" in node.http.get("/status").text


def test_the_status_page_shows_present_trouble_and_links_its_counts(node, pacs, page, tmp_path):
    pacs.answer = lambda _: 0xA900
    node.configure(pacs.settings()).start().send(exam("REFUSED"))
    node.settle()
    pacs.stop()
    node.send(exam("WAITING"))
    node.send([with_pixels(exam("P3")[0], np.zeros((480, 640), np.uint8))], "-aet", "BROKEN")
    node.send(exam(), called="ELSEWHERE", check=False)
    node.configure(pacs.settings(), model={"path": str(tmp_path)})
    node.process.send_signal(signal.SIGHUP)
    until(lambda: all(line in node.log for line in ("cannot be reached", "old bundle goes on")))
    until(lambda: "blank frame" in node.http.get("/status").text)
    page.goto(f"{node.url}/status")
    alerts = " ".join(page.locator(".alert").all_inner_texts())
    for text in (
        "no DICOM answer",
        "1 exam refused",
        "blank frame",
        "Turned away",
        "failed to load",
    ):
        assert text in alerts
    page.locator("div", has_text="refused").last.get_by_role("link").click()
    assert page.locator("tbody small").all_inner_texts() == ["REFUSED"]
    pacs.answer = lambda _: 0
    pacs.start()
    page.goto(f"{node.url}/status")
    page.get_by_role("button", name="Retry now").click()
    until(lambda: "Everything is delivered" in node.http.get("/status").text)
    assert len(pacs.reports()) == 2


def test_doctor_tries_the_classes_and_the_commitment_that_the_settings_need(node, tmp_path):
    with ScriptedPacs(refuses=[uid.ComprehensiveSRStorage]) as old:
        content = old.settings(name="content", forms=["summary", "pdf"])
        node.configure(old.settings(commitment=True), content)
        checked = node.command("doctor", check=False).stdout
    assert "it refuses Comprehensive SR Storage, Storage Commitment Push Model" in checked
    assert "ok    destination content" in checked
    sonoeye("init", tmp_path / "new.toml")
    assert stat.S_IMODE((tmp_path / "new.toml").stat().st_mode) == 0o600
