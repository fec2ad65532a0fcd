"""Ways to a false tier 1 that lie on the wire, through `serve` and real sockets."""

import subprocess
import time

import numpy as np
import pytest
from pydicom import uid
from pynetdicom import build_context

from tests.support.scans import TUMOR, evidence, exam, joining, said, save, tier, uids, with_pixels
from tests.support.tools import COMMAND, until
from tests.support.wire import STILLS, associate, command, data, pdu, write

QUIET = 0.1
JPEG_XL = "1.2.840.10008.1.2.4.112"


@pytest.fixture
def views():
    """A clear view and a serious one of the same eye."""
    (clear,) = exam()
    return clear, *joining(exam(right=[TUMOR]), clear)


@pytest.fixture
def served(node, pacs):
    return node.configure(pacs.settings(), listener={"quiet_seconds": QUIET}).start()


def tiers(node, pacs, patient="P1"):
    node.settle()
    return [tier(report) for report in pacs.reports() if report.PatientID == patient]


def outlast_the_wait(node, pacs):
    """A normal exam that another scanner sends now gets its tier 1."""
    node.send(exam("LATER"), "-aet", "OTHER")
    until(lambda: [r for r in pacs.reports() if r.PatientID == "LATER"])


@pytest.mark.parametrize("come", [0, 0.5])
def test_a_slow_view_in_an_association_of_its_own_holds_tier_1_back(served, pacs, views, come):
    clear, ill = views
    slow, whole = associate(served.port), pdu(data(ill))
    write(slow, pdu(command(ill)) + whole[: (half := int(come * len(whole)))])
    associate(served.port, sending=[clear]).release()
    outlast_the_wait(served, pacs)
    write(slow, whole[half:])
    assert tiers(served, pacs) == ["EYERADS-4"]
    slow.abort()


def test_a_finding_does_not_wait_for_a_slow_view(served, pacs, views):
    clear, ill = views
    slow, whole = associate(served.port, sending=[ill]), pdu(command(clear), data(clear))
    write(slow, whole[:50_000])
    (early,) = until(pacs.reports)
    write(slow, whole[50_000:])
    assert tiers(served, pacs) == ["EYERADS-4"] * 2
    assert [len(said(r, "Images left out")) for r in (early, pacs.reports()[1])] == [1, 0]
    slow.abort()


def test_kill_9_in_mid_transfer_leaves_a_gap_that_the_retry_clears(served, pacs):
    stored, cut = exam(views=2)
    association = associate(served.port)
    write(association, pdu(command(cut)) + pdu(data(cut))[:50_000])
    until(lambda: sum(f.stat().st_size for f in served.data.glob("objects/*.part")) > 49_000)
    served.send([stored])
    served.kill()
    assert tiers(served.start(), pacs) == [None]
    served.send([cut])
    assert tiers(served, pacs) == [None, "EYERADS-1"]
    assert not list(served.data.glob("objects/*.part"))


def test_an_abandoned_image_is_not_joined_to_the_next_patients(served, pacs, views):
    clear, ill = views
    kept, abandoned = exam("A", views=2, seed=2)
    association = associate(served.port, sending=[kept, clear])
    write(association, pdu(command(abandoned)) + pdu(b"\0" + data(abandoned)[1:50_001]))
    assert association.send_c_store(ill).Status == 0
    association.release()
    assert (tiers(served, pacs, "A")[-1], tiers(served, pacs)[-1]) == (None, "EYERADS-4")
    assert evidence([r for r in pacs.reports() if r.PatientID == "P1"][-1]) == uids(views)


def test_serve_and_analyze_both_keep_a_view_whose_uid_is_reused(served, pacs, views, tmp_path):
    clear, ill = views
    clear.SOPInstanceUID = ill.SOPInstanceUID
    paths = save([ill, clear], tmp_path / "exam")
    paths += save([with_pixels(clear, np.zeros_like(clear.pixel_array))], tmp_path / "exam")
    for path in paths:
        served.storescu([path])
    assert set(tiers(served, pacs)) == {"EYERADS-4"}
    assert '"eye_rads": 4' in served.command("analyze", tmp_path / "exam", "--json").stdout


@pytest.mark.parametrize("alone", [False, True])
def test_a_refused_context_is_a_gap_until_a_person_clears_it(served, pacs, alone):
    clips = build_context(uid.UltrasoundMultiFrameImageStorage, JPEG_XL)
    if alone:
        assert not associate(served.port, [clips]).is_established
    associate(served.port, [STILLS] + [clips] * (not alone), sending=exam()).release()
    assert tiers(served, pacs) == [None]
    assert "does not accept" in said(pacs.reports()[0], "Images left out")[0]
    assert "refused Ultrasound Multi-frame Image Storage" in served.log
    served.command("exams", "clear", served.exam_id("P1"))
    assert tiers(served, pacs) == [None, "EYERADS-1"]


def test_a_pull_that_is_running_or_was_killed_gives_no_tier_1(served, pacs, archive):
    archive.hold(images := exam(views=2))
    archive.stall_after = 1
    served.configure(pacs.settings(), archive.settings(), listener={"quiet_seconds": QUIET})
    asking = "pull", "--patient", "P1", "--source", "archive", "--report"
    with subprocess.Popen([COMMAND, *asking, "--config", served.config]) as pull:
        until(lambda: served.rows("SELECT 1 FROM scores"))
        outlast_the_wait(served, pacs)
        assert [report.PatientID for report in pacs.reports()] == ["LATER"]
        pull.kill()
    assert tiers(served, pacs) == [None]
    archive.stall_after = None
    served.command(*asking)
    assert tiers(served, pacs) == [None, "EYERADS-1"]
    assert evidence(pacs.reports()[-1]) == uids(images)


def test_tier_1_waits_six_quiet_times(served, pacs):
    sent_at = time.time()
    associate(served.port, sending=exam()).release()
    assert tiers(served, pacs) == ["EYERADS-1"]
    assert served.rows("SELECT min(queued_at) FROM deliveries")[0][0] >= sent_at + 6 * QUIET
