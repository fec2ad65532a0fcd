"""An image that does not arrive as it should leaves a doubt, and sending it again clears that."""

import socket
from contextlib import suppress

import pytest
from pydicom import uid

from dicom_node.network.listener import Listener
from dicom_node.network.receiving import NotStoredError
from edge.intake.pulling import is_fetched, pulling
from tests.support.bench import full_disk, scanner
from tests.support.scans import TUMOR, as_bytes, exam, joining, tier
from tests.support.tools import until
from tests.support.wire import associate, command, data, pdu, write

# One test's malformed command kills a thread of pynetdicom's.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")


@pytest.fixture
def cut_off(bench):
    """Sends whole images and then raw bytes, and drops the line."""
    listener = Listener(bench.intake, "SONOEYE")
    port = listener.start("127.0.0.1", 0)

    def send(images, raw):
        write(association := associate(port, sending=images), raw)
        with suppress(OSError, AttributeError):  # the node may have hung up first
            association.dul.socket.socket.shutdown(socket.SHUT_WR)
        until(lambda: not listener._open() and not association.is_alive())
        return bench.tiers_after()

    yield send
    listener.stop(0)


@pytest.mark.parametrize("one_pdu", [False, True])
def test_a_view_cut_inside_its_first_pdu_is_missed_in_its_exam(bench, cut_off, one_pdu):
    stored, cut = exam(views=2)
    bench.receive(stored)
    raw = pdu(command(cut), data(cut)) if one_pdu else pdu(command(cut)) + pdu(data(cut))
    assert cut_off([], raw[:-1000]) == [None]
    assert bench.tiers_after(cut) == ["EYERADS-1"]


@pytest.mark.parametrize("length", [0, 150, 300])
def test_a_view_cut_before_it_names_its_study_is_missed_in_its_association(bench, cut_off, length):
    stored, cut = exam(views=2)
    assert cut_off([stored], pdu(command(cut)) + pdu(data(cut))[:length]) == [None]
    assert bench.tiers_after(cut) == ["EYERADS-1"]


def test_a_view_whose_command_lacks_its_uid_is_assessed(cut_off):
    (clear,) = exam()
    (ill,) = joining(exam(right=[TUMOR]), clear)
    assert cut_off([clear], pdu(command(ill, "AffectedSOPInstanceUID"), data(ill))) == ["EYERADS-4"]


def test_a_malformed_command_ends_its_association_and_leaves_a_doubt(cut_off):
    stored, lost = exam(views=2)
    assert cut_off([stored], pdu(command(lost, "CommandDataSetType"))) == [None]


def test_the_nodes_own_result_leaves_no_doubt_when_it_is_cut(bench, cut_off):
    (report,) = bench.reports_after(*exam("P1"))
    assert cut_off(exam("P2"), pdu(command(report))) == ["EYERADS-1"]


def test_a_deflated_view_that_was_cut_is_mended_by_the_whole_one(bench):
    stored, cut = exam(views=2)
    cut.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert bench.tiers_after(stored, as_bytes(cut)[:-500]) == [None]
    assert bench.tiers_after(cut) == ["EYERADS-1"]


@pytest.mark.parametrize("begun_live", [False, True])
def test_a_study_that_was_pulled_in_part_is_not_called_normal(bench, begun_live):
    images, tiers = exam(views=2), []
    if begun_live:
        bench.reports_after(images[0])
    for whole in (False, True):
        study, archive = images[0].StudyInstanceUID, scanner("PACS")
        with suppress(OSError), pulling(bench.intake, archive, study, silent=False):
            for image in images[: 1 + whole]:
                bench.store(image, archive)
            if not whole:
                raise OSError
        assert is_fetched(bench.db, study, silent=False) == whole
        tiers += map(tier, bench.reports_after())
    assert tiers == [None, "EYERADS-1"]


@pytest.mark.parametrize("repeat_is_refused", [False, True])
def test_a_repeat_does_not_stand_in_for_a_refused_view_with_its_uid(bench, repeat_is_refused):
    stored, refused = exam(views=2, SOPInstanceUID="1.2")
    bench.reports_after(stored)
    for image in (refused, stored) if repeat_is_refused else (refused,):
        with full_disk(), pytest.raises(NotStoredError):
            bench.receive(image)
    bench.receive(stored)
    assert bench.tiers_after() == [None]
    assert bench.tiers_after(stored, refused) == ["EYERADS-1"]
