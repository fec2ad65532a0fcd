"""Real processes under random harm. `make faults` runs it long."""

import os
import random
import resource
import threading
import time
from collections import defaultdict
from contextlib import suppress

import psutil
import pytest
from pydicom import uid
from pynetdicom import AE, build_context

from tests.support.scans import DETACHMENT, evidence, exam, said

EXAMS = int(os.environ.get("SONOEYE_TEST_EXAMS", "40"))
KILLS = int(os.environ.get("SONOEYE_TEST_KILLS", "5"))
SUPERSEDED = """SELECT number FROM exams JOIN revisions ON exam_id = exams.id
    JOIN results ON revision_id = revisions.id JOIN deliveries ON result_id = results.id
    WHERE patient_id = ? AND NOT void AND deliveries.state = 'dropped'"""
CONTEXT = build_context(uid.UltrasoundImageStorage, uid.ExplicitVRLittleEndian)


def scanner(node, numbers, acknowledged, may_send):
    """Sends until it is answered "success", as a scanner does, and now and then drops the line."""
    for number in numbers:
        may_send.acquire()
        rng = random.Random(number)
        images = exam(f"P{number}", right=[DETACHMENT] * (number % 2), views=3)[: rng.randint(1, 3)]
        while images:
            association = AE().associate("127.0.0.1", node.port, [CONTEXT], "SONOEYE")
            with suppress(RuntimeError):  # the association has gone
                while images and association.send_c_store(images[0]).get("Status") == 0:
                    image = images.pop(0)
                    acknowledged[image.PatientID, image.StudyInstanceUID].add(image.SOPInstanceUID)
                    if rng.random() < 0.1:
                        association.abort()
            association.release()
            time.sleep(0.1 * bool(images))


def fill_the_disk(node, rng):
    """Every write to a file fails, the database's too."""
    process = psutil.Process(node.process.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    time.sleep(rng.uniform(0, 0.4))
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


# Stopping the scripted PACS in mid-association upsets its own threads.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_nothing_is_lost_duplicated_or_misfiled(node, pacs):
    rng, acknowledged, may_send = random.Random(7), defaultdict(set), threading.Semaphore(0)
    pacs.answer = lambda _: rng.choices([0, 0xA700, "abort", 0.2], [90, 4, 3, 3])[0]
    node.configure(pacs.settings(timeout_seconds=5)).start()
    scanners = [
        threading.Thread(
            target=scanner, args=(node, range(n, EXAMS, 3), acknowledged, may_send), daemon=True
        )
        for n in range(3)
    ]
    for thread in scanners:
        thread.start()
    for _ in range(KILLS):
        may_send.release(EXAMS // KILLS)
        if outage := rng.random() < 0.3:
            pacs.stop()
        if rng.random() < 0.4:
            fill_the_disk(node, rng)
        time.sleep(rng.uniform(0, 1.5))
        node.kill()
        if outage:
            pacs.start()
        node.start()
    may_send.release(EXAMS)
    for thread in scanners:
        thread.join(600)
    pacs.answer = lambda _: 0
    node.settle(600)

    reports, digests = defaultdict(dict), defaultdict(set)
    for result in pacs.received:
        digests[result.SeriesInstanceUID, result.InstanceNumber].add(result.digest)
        assert (result.PatientID, result.StudyInstanceUID) in acknowledged
        if result.Modality == "SR":
            reports[result.PatientID, result.StudyInstanceUID][result.InstanceNumber] = result
    assert all(len(versions) == 1 for versions in digests.values())  # a resend is the same bytes
    assert len(acknowledged) == EXAMS
    for key, images in acknowledged.items():
        cited = {n: (*evidence(r), *said(r, "Images left out")) for n, r in reports[key].items()}
        last = max(cited)
        assert set(cited[last]) == images
        superseded = {number for (number,) in node.rows(SUPERSEDED, key[0])}
        for number in set(range(1, last)) - superseded:
            assert cited[number] != cited.get(number + 1)  # it came, and the next had news
        assert said(reports[key][last], "Eye-RADS")[0] == (
            "EYERADS-3" if int(key[0][1:]) % 2 else "EYERADS-1"
        )
    assert node.rows("PRAGMA integrity_check") == [("ok",)]
    resent = len(pacs.received) - len(digests)
    print(f"{sum(map(len, acknowledged.values()))} images, {len(digests)} results, {resent} resent")
