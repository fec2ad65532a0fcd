import io
import socket
import struct
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_context, evt
from pynetdicom.sop_class import StorageCommitmentPushModel, Verification

from dicom_node import limits
from dicom_node.accepted import CAPTURE_CLASSES, SYNTAXES, ULTRASOUND_CLASSES
from dicom_node.network import listener
from dicom_node.network.listener import Listener
from dicom_node.network.peers import Sender, Tls
from dicom_node.network.receiving import NotStoredError
from tests.support.scans import exam, uids
from tests.support.tools import ROOT, certificates, run, tool, until


class Shelf:
    def __init__(self):
        self.objects, self.callers, self.files, self.broken = [], [], [], []
        self.full, self.unsent, self.endings = False, [], []

    def begin(self, caller, offer):
        file = io.BytesIO()
        return SimpleNamespace(
            write=file.write,
            finish=lambda: self.store(file.getvalue(), caller),
            abandon=lambda: self.broken.append(offer.sop_uid),
        )

    def store(self, data, caller):
        if self.full:
            raise NotStoredError("the disk is nearly full")
        self.objects.append(dcmread(io.BytesIO(data)))
        self.files.append(data)
        self.callers.append(caller)

    def not_accepted(self, caller, sop_class):
        self.unsent.append(sop_class)

    def ended(self, caller, clean):
        self.endings.append(clean)


@contextmanager
def listening(**options):
    shelf = Shelf()
    shelf.listener = server = Listener(shelf, "SONOEYE", **options)
    shelf.port = server.start("127.0.0.1", 0)
    try:
        yield shelf
    finally:
        server.stop(0)


def associate(shelf, *contexts, calling="BSCAN1", called="SONOEYE", **options):
    contexts = list(contexts) or [build_context(uid.UltrasoundImageStorage, SYNTAXES[0])]
    return AE(calling).associate("127.0.0.1", shelf.port, contexts, called, **options)


def echoscu(shelf, *options):
    command = tool("echoscu"), "-to", 20, "-aec", "SONOEYE", *options, "127.0.0.1", shelf.port
    return run(*command, check=False).returncode


def test_the_conformance_statement_lists_what_is_accepted():
    text = (ROOT / "docs/conformance.md").read_text()

    def listed(heading):
        rows = text.split(f"### {heading}\n")[1].split("\n#")[0].splitlines()
        return [tuple(c.strip() for c in row.split("|")[1:3]) for row in rows if "| 1.2." in row]

    assert [number for _, number in listed("Classes that are assessed")] == [
        *ULTRASOUND_CLASSES,
        *CAPTURE_CLASSES,
    ]
    assert listed("Transfer syntaxes") == [(syntax.name, syntax) for syntax in SYNTAXES]


def test_exactly_the_syntaxes_that_are_decoded_are_accepted():
    offered = [*SYNTAXES, uid.HEVCMP51, uid.HTJ2K, uid.JPIPHTJ2KReferenced]
    with listening() as shelf:
        association = associate(shelf, *(build_context(ULTRASOUND_CLASSES[3], s) for s in offered))
        assert [c.transfer_syntax[0] for c in association.accepted_contexts] == list(SYNTAXES)
        association.release()


def test_other_objects_are_accepted_but_commitment_is_not_granted():
    classes = uid.BasicTextSRStorage, uid.EncapsulatedPDFStorage, StorageCommitmentPushModel
    with listening() as shelf:
        association = associate(shelf, *map(build_context, classes))
        assert [c.abstract_syntax for c in association.accepted_contexts] == list(classes[:2])
        association.release()


@pytest.mark.parametrize("number", ["1.2.03.4", "1.2." + "3" * 70, "../../x"])
def test_an_odd_uid_is_stored(number):
    with listening() as shelf:
        association = associate(shelf)
        assert association.send_c_store(exam(SOPInstanceUID=number)[0]).Status == 0
        association.release()
    assert uids(shelf.objects) == [number]


def test_titles_padded_with_nul_are_understood():
    with listening(senders=[Sender(ae_title="BSCAN1", host="127.0.0.1")]) as shelf:
        sent = []
        associate(
            shelf, evt_handlers=[(evt.EVT_DATA_SENT, lambda e: sent.append(e.data))]
        ).release()
        padded = sent[0][:10] + sent[0][10:42].replace(b" ", b"\0") + sent[0][42:]
        with socket.create_connection(("127.0.0.1", shelf.port)) as raw:
            raw.sendall(padded)
            assert raw.recv(1) == b"\x02"  # A-ASSOCIATE-AC


def test_senders_are_checked_by_title_and_address():
    senders = [
        Sender(ae_title="BSCAN1", host="127.0.0.1", character_set="gbk"),
        Sender(ae_title="BSCAN2", host="127.0.0.2"),
    ]
    with listening(senders=senders) as shelf:
        assert associate(shelf, calling="STRANGER").is_rejected
        assert associate(shelf, calling="BSCAN2").is_rejected
        assert associate(shelf, called="OTHER").is_rejected
        assert not associate(shelf, bind_address=("127.0.0.3", 0)).is_established
        association = associate(shelf)
        association.send_c_store(exam()[0])
        association.release()
    assert shelf.callers[0].character_set == "GBK"


def test_no_room_is_answered_out_of_resources_with_its_cause():
    with listening() as shelf:
        shelf.full, association = True, associate(shelf)
        status = association.send_c_store(exam()[0])
        association.release()
    assert (status.Status, status.ErrorComment) == (0xA700, "the disk is nearly full")


def test_an_object_past_the_limit_is_broken_off_and_not_acknowledged(monkeypatch):
    monkeypatch.setattr(limits, "OBJECT_BYTES", 100_000)
    with listening() as shelf:
        assert "Status" not in associate(shelf).send_c_store(*(images := exam()))
        assert until(lambda: shelf.broken) == uids(images)
        assert (shelf.objects, echoscu(shelf)) == ([], 0)


def test_a_pdu_of_gigabytes_is_refused_from_its_length():
    with listening() as shelf, socket.create_connection(("127.0.0.1", shelf.port), 30) as raw:
        raw.sendall(struct.pack(">BBL", 1, 0, 2**32 - 1))
        assert raw.recv(1) == b""


@pytest.mark.parametrize("associated", [False, True])
def test_idle_peers_cannot_lock_a_scanner_out(monkeypatch, associated):
    monkeypatch.setattr(listener, "MAX_ASSOCIATIONS", 3)
    monkeypatch.setattr(listener, "CROWDED_IDLE_SECONDS", 0)
    with listening() as shelf, ExitStack() as idle:
        for _ in range(14):
            if associated:
                idle.callback(associate(shelf, build_context(Verification)).abort)
            else:
                idle.enter_context(socket.create_connection(("127.0.0.1", shelf.port)))
        assert until(lambda: echoscu(shelf) == 0, seconds=8)


def test_tls_needs_a_client_certificate_and_a_silent_peer_blocks_nobody(tmp_path):
    ours, scanner = certificates(tmp_path / "ours", "node", "scanner")
    (foreign,) = certificates(tmp_path / "theirs", "stranger")
    trusting = "+cf", ours["authority"]
    with listening(tls=Tls(**ours)) as shelf, socket.create_connection(("127.0.0.1", shelf.port)):
        assert echoscu(shelf, "+tls", scanner["key"], scanner["certificate"], *trusting) == 0
        assert echoscu(shelf, "+tls", foreign["key"], foreign["certificate"], *trusting) != 0
        assert echoscu(shelf, "+tla", *trusting) != 0
        assert echoscu(shelf) != 0


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_an_object_is_streamed_as_a_file_and_pynetdicom_holds_none_of_it(syntax):
    (image,), held = exam(), []
    with listening() as shelf:
        shelf.listener._server.bind(
            evt.EVT_DIMSE_RECV, lambda event: held.append(event.message.data_set.tell())
        )
        association = associate(shelf, build_context(uid.UltrasoundImageStorage, syntax))
        assert association.send_c_store(image).Status == 0
        association.release()
        assert until(lambda: shelf.endings) == [True]
    (stored,) = shelf.objects
    assert (stored.file_meta.TransferSyntaxUID, stored.PixelData) == (syntax, image.PixelData)
    assert held == [0]


@pytest.mark.parametrize(
    ("syntaxes", "unsent"),
    [
        (["1.2.840.10008.1.2.4.112"], True),
        (["1.2.840.10008.1.2.4.112", uid.JPEGBaseline8Bit], True),
        (["1.2.840.10008.1.2.4.112", uid.ImplicitVRLittleEndian], False),
    ],
)
def test_a_refused_context_is_logged_and_counts_unless_it_has_a_fallback(caplog, syntaxes, unsent):
    clips = (build_context(uid.UltrasoundMultiFrameImageStorage, s) for s in syntaxes)
    radiograph = build_context(uid.CTImageStorage, syntaxes[0])
    with listening() as shelf:
        associate(shelf, build_context(uid.UltrasoundImageStorage), *clips, radiograph).release()
    assert shelf.unsent == [uid.UltrasoundMultiFrameImageStorage] * unsent
    assert "refused Ultrasound Multi-frame Image Storage from 'BSCAN1' in" in caplog.text


def test_an_unforeseen_fault_is_logged_and_the_association_goes_on(caplog):
    with listening() as shelf:
        association = associate(shelf)
        with mock.patch.object(shelf, "store", side_effect=KeyError):
            assert association.send_c_store(*exam()).Status == 0xC211
        assert association.send_c_store(*exam()).Status == 0
        association.release()
    assert "failed to store an image from 'BSCAN1'" in caplog.text
