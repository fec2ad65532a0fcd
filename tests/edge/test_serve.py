"""The way of an exam, through `sonoeye-edge serve` and real peers."""

import json
import os
import re
import shutil
import signal
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_context, evt

from dicom_node.network.receiving import Caller
from edge.service.node import Node
from edge.settings import Listening, Settings, Storage
from sonoeye_runtime.bundle import DEMONSTRATION
from tests.support.scans import (
    DETACHMENT,
    OIL,
    TUMOR,
    as_bytes,
    evidence,
    exam,
    said,
    save,
    tier,
    uids,
    with_pixels,
)
from tests.support.tools import free_port, run, tool, until


def test_interleaved_exams_end_up_in_their_own_studies(node, orthanc):
    exams = {
        "EYERADS-3": exam("P1", right=[OIL, DETACHMENT], left=[], views=3),
        "EYERADS-4": exam("P2", right=[], left=[TUMOR], views=3),
        "EYERADS-1": exam("P3", right=[], left=[], views=3),
    }
    node.configure(orthanc.settings()).start()
    run(tool("echoscu"), "-aec", "SONOEYE", "127.0.0.1", node.port)
    node.send([image for turn in zip(*exams.values(), strict=True) for image in turn])
    node.settle()
    stored = orthanc.objects()
    assert len(orthanc.http.get("/studies").json()) == 3
    for expected, images in exams.items():
        own = [result for result in stored if result.StudyInstanceUID == images[0].StudyInstanceUID]
        (report,) = (result for result in own if result.Modality == "SR")
        sources = [r.SourceImageSequence[0] for r in own if "SourceImageSequence" in r]
        assert {result.PatientID for result in own} == {images[0].PatientID}
        assert (said(report, "Eye-RADS")[0], evidence(report)) == (expected, uids(images))
        assert {source.ReferencedSOPInstanceUID for source in sources} <= set(uids(images))
        assert (len(own) - len(sources), bool(sources)) == (2, expected != "EYERADS-1")

    # A PACS that forwards everything sends the node its own results.
    node.send(stored)
    assert node.rows("SELECT count(content) FROM arrivals") == [(18,)]
    assert node.stop() == 0
    assert stat.S_IMODE(node.data.stat().st_mode) == 0o700
    assert all(json.loads(line)["message"] for line in node.log.splitlines())
    assert not re.search(rf"Doe|P1|{exams['EYERADS-1'][0].PatientBirthDate}", node.log)


def test_every_real_ultrasound_file_is_accepted_and_none_is_assessed(node, pacs, public_data):
    node.configure(pacs.settings()).start()
    paths = [p for p in public_data.glob("scanners/*.dcm") if not p.name.startswith("nonus")]
    for path in paths:
        image = dcmread(path)
        context = build_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
        association = AE().associate("127.0.0.1", node.port, [context], "SONOEYE")
        assert association.send_c_store(path).Status == 0
        association.release()
    node.settle()
    assert node.rows("SELECT DISTINCT state FROM exams") == [("nothing to report",)]
    assert pacs.received == []
    assert "Not assessed" in node.command("exams", "list").stdout


def test_an_exam_is_reported_while_its_association_idles(node, pacs):
    node.configure(pacs.settings(), listener={"quiet_seconds": 0.2}).start()
    context = build_context(uid.UltrasoundImageStorage, uid.ExplicitVRLittleEndian)
    association = AE().associate("127.0.0.1", node.port, [context], "SONOEYE")
    first, late = exam(views=2)
    for count, image in enumerate((first, late), 1):
        assert association.send_c_store(image).Status == 0
        until(lambda count=count: len(pacs.reports()) == count)
    association.release()
    assert evidence(pacs.reports()[1]) == uids([first, late])


def test_an_acknowledged_exam_survives_kill_9_and_a_second_node_is_refused(node, pacs):
    node.configure(pacs.settings(), listener={"quiet_seconds": 3600}).start()
    second = node.command("serve", check=False)
    assert (second.returncode, "another node is running" in second.stderr) == (1, True)
    node.send(images := exam(views=3))
    worker = node.worker()
    node.process.kill()
    until(lambda: not worker.is_running() or worker.status() == "zombie")
    node.configure(pacs.settings()).start().settle()
    assert [evidence(report) for report in pacs.reports()] == [uids(images)]


def test_25_scanners_at_once_are_all_stored_and_reported(node, pacs):
    exams = [exam(f"P{number}", views=3) for number in range(25)]
    batches = [save(images, node.folder / "sent") for images in exams]
    node.configure(pacs.settings()).start()
    with ThreadPoolExecutor(25) as pool:
        list(pool.map(node.storescu, batches))
    node.settle()
    assert sorted(map(evidence, pacs.reports())) == sorted(map(uids, exams))


def test_sigterm_finishes_what_is_due(node, pacs):
    node.configure(pacs.settings()).start()
    node.send([image for n in range(6) for image in exam(f"P{n}")])
    assert (node.stop(), len(pacs.reports())) == (0, 6)


def test_a_worker_that_hangs_or_dies_is_replaced(node, pacs):
    node.configure(pacs.settings(), model={"timeout_seconds": 4}).start()
    for count, harm in enumerate((signal.SIGSTOP, signal.SIGKILL), 1):
        node.worker().send_signal(harm)
        node.send(exam(f"P{count}"))
        until(lambda count=count: len(pacs.reports()) == count)
    assert "hung for 4 seconds" in node.log
    assert "sonoeye_worker_restarts_total 2.0" in node.http.get("/metrics").text


def test_a_new_bundle_takes_over_and_a_bad_one_does_not(node, pacs, tmp_path):
    manifest = shutil.copytree(DEMONSTRATION, tmp_path / "next") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"name": "next"}))
    node.configure(pacs.settings()).start()
    context = build_context(uid.UltrasoundImageStorage, uid.ExplicitVRLittleEndian)
    association = AE().associate("127.0.0.1", node.port, [context], "SONOEYE")
    before, after = exam(views=2)
    association.send_c_store(before)
    until(lambda: node.rows("SELECT 1 FROM scores"))
    for folder, logged in ((tmp_path, "old bundle goes on"), (manifest.parent, "serving next")):
        node.configure(pacs.settings(), model={"path": str(folder)})
        node.process.send_signal(signal.SIGHUP)
        until(lambda logged=logged: logged in node.log)
        assert node.http.get("/healthz").status_code == 200
    assert association.send_c_store(after).Status == 0
    association.release()
    node.settle()
    assert said(pacs.reports()[0], "Model")[0].startswith("next")
    by_both = "SELECT count(*) FROM scores GROUP BY content ORDER BY 1"
    assert node.rows(by_both) == [(1,), (2,)]


def test_below_the_disk_floor_images_are_refused_and_delivery_goes_on(node, pacs):
    pacs.stop()
    node.configure(pacs.settings()).start().send(exam())
    until(lambda: node.rows("SELECT 1 FROM deliveries"))
    node.stop()
    pacs.start()
    node.configure(pacs.settings(), storage={"least_free_mb": 10**9}).start().settle()
    refusal = node.send(exam("P2"), "-v", check=False)
    assert "OutOfResources" in refusal.stderr + refusal.stdout
    assert [report.PatientID for report in pacs.reports()] == ["P1"]
    health = node.http.get("/healthz")
    assert (health.status_code, health.json()["disk"]["ok"]) == (503, False)


def test_health_and_metrics_tell_the_truth_and_name_no_patient(node, pacs):
    node.configure(pacs.settings(), model={"engine": "auto"}).start()
    good, blank = exam("P77", right=[DETACHMENT], views=2)
    node.send([good, with_pixels(blank, np.zeros((480, 640), np.uint8))], "-aet", "BSCAN1")
    node.settle()
    metrics, engine = node.http.get("/metrics").text, node.http.get("/healthz").json()["engine"]
    assert 'sonoeye_sender_rejected{sender="BSCAN1"} 0.5' in metrics
    assert 'sonoeye_reported_exams{tier="3"} 1.0' in metrics
    assert 'sonoeye_stage_seconds_count{stage="store"} 2.0' in metrics
    assert "P77" not in metrics
    on_cpu = engine["detail"].startswith("cpu: ")
    assert on_cpu == ('fallback{engine="cpu"} 1.0' in metrics) == ("running on the CPU" in node.log)


def test_the_node_connects_to_its_peers_and_nothing_else(node, pacs, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    calls = "trace=connect,sendto,sendmsg,sendmmsg,bind"
    tracer = tool("strace"), "-f", "--seccomp-bpf", "-e", calls, "-o", tmp_path / "trace"
    node.configure(pacs.settings(forms=["sr", "summary", "heatmaps", "pdf"])).start(*tracer)
    node.send(exam(right=[DETACHMENT]))
    node.settle()
    assert node.http.get(f"/exams/{node.exam_id('P1')}").status_code == 200
    node.family()[1].terminate()
    node.process.wait(60)
    lines = [line for line in (tmp_path / "trace").read_text().splitlines() if "AF_INET" in line]
    reached = {
        re.search(r"htons\((\d+)\).*?\"(.*?)\"", line).groups()
        for line in lines
        if "bind(" not in line
    }
    assert reached == {(str(pacs.port), "127.0.0.1")}
    assert all(
        '"127.0.0.1"' in line for line in lines if "bind(" in line and "htons(0)" not in line
    )


def test_systemd_is_told_when_the_node_is_ready_and_alive(node, tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0sonoeye-{node.port}")
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@sonoeye-{node.port}")
        node.configure().start()
        assert [systemd.recv(64), systemd.recv(64)] == [b"READY=1", b"WATCHDOG=1"]


@pytest.mark.parametrize("pieces", [1, 2])
def test_a_broken_off_view_withholds_tier_1_until_it_comes(node, pacs, monkeypatch, pieces):
    """After its command, or after its first data."""
    node.configure(pacs.settings()).start()
    stored, broken = exam(views=2)
    context = build_context(uid.UltrasoundImageStorage, uid.ExplicitVRLittleEndian)
    association = AE().associate("127.0.0.1", node.port, [context], "SONOEYE")
    association.send_c_store(stored)
    monkeypatch.setattr(type(association.dimse), "maximum_pdu_size", 16_384)
    sent, line = iter(range(1, 1000)), association.dul.socket.socket
    association.bind(evt.EVT_PDU_SENT, lambda _: next(sent) == pieces and line.shutdown(2))
    assert "Status" not in association.send_c_store(broken)
    node.settle()
    node.send([broken])
    node.settle()
    reports = [result for result in pacs.received if result.Modality == "SR"]
    assert [tier(report) for report in reports] == [None, "EYERADS-1"]


def test_no_exam_waits_for_a_clock_that_was_set_back(tmp_path):
    listening = Listening(port=free_port(), quiet_seconds=0.5)
    settings = Settings(data_dir=tmp_path, listener=listening, storage=Storage(least_free_mb=0))
    ahead = [3600]
    node = Node(settings, lambda: time.time() + ahead[0])
    try:
        node.listen()
        node.intake.store(as_bytes(*exam()), Caller("BSCAN1", "127.0.0.1"))
        node.work()
        until(lambda: node.db.value("SELECT 1 FROM scores"))
        ahead[0] = 0
        assert until(lambda: node.db.value("SELECT tier FROM exams"), 30) == 1
    finally:
        node.stop()


def test_the_worker_yields_to_the_listener(node):
    threads = node.configure().start().worker().threads()
    busiest = max(threads, key=lambda thread: thread.user_time).id
    assert os.getpriority(os.PRIO_PROCESS, busiest) == min(19, os.nice(0) + 10)
