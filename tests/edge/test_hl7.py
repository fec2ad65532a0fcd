"""Results for a RIS. hl7apy, which the node does not use, validates the messages."""

import pytest
from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message

from dicom_node.network.peers import Destination
from edge.store.retention import sweep
from tests.support.bench import Bench
from tests.support.scans import DETACHMENT, exam, joining
from tests.support.servers import mllp_server
from tests.support.tools import certificates, free_port


def ris(port, **more):
    return {"name": "ris", "protocol": "hl7", "host": "127.0.0.1", "port": port} | more


def bench_for(folder, pipeline, images, peer):
    (bench := Bench(folder, pipeline, destinations=[Destination(**peer)])).receive(*images)
    bench.assess()
    return bench


def validated(text):
    message = parse_message(text, validation_level=VALIDATION_LEVEL.STRICT)
    assert message.validate()
    return [segment.split("|") for segment in text.split("\r")]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("王^小明", "王^小明"),
        ("O|Neil~Jr&Co^Ann^M^Dr^III", "O\\F\\Neil\\R\\Jr\\T\\Co^Ann^M^III^Dr"),
        ("=山田^太郎", "山田^太郎"),
        ("", '""'),
    ],
)
def test_a_message_is_valid_and_coded_as_the_sr(tmp_path, pipeline, name, written):
    about = {"PatientName": name, "AccessionNumber": "A^1", "SpecificCharacterSet": "ISO_IR 192"}
    images = exam("P|1", right=[DETACHMENT], left=[], **about)
    with mllp_server() as server:
        (bench := bench_for(tmp_path, pipeline, images, ris(server.port))).run_outbox()
    header, patient, order, *observations = validated(*server.received)
    assert (header[8], header[11]) == ("ORU^R01^ORU_R01", "2.5.1")
    assert (patient[3].split("^")[0], patient[5]) == ("P\\F\\1", written)
    assert (order[3], order[18], order[25]) == ("A\\S\\1", "A\\S\\1", "P")
    coded = {(o[4].split(".")[0], o[5].split("^")[0]) for o in observations[:-1] if o[2] == "CE"}
    assert coded >= {("", "EYERADS-3"), ("right", "42059000"), ("left", "EYERADS-1")}
    assert any(o[3].startswith("121073") and "Eye-RADS 3" in o[5] for o in observations[:-1])
    sweep(bench.db, keep_days=0)
    assert b"ORU^R01" not in bench.bytes_on_disk()


def test_only_an_acknowledgement_is_a_delivery_and_a_resend_is_the_same(tmp_path, pipeline):
    failures = ["AR", "stall", "drop", "noise", "another id", "AE"]
    with mllp_server(failures) as server:
        bench = bench_for(tmp_path, pipeline, exam(), ris(server.port, timeout_seconds=1))
        for failure in failures:
            assert bench.run_outbox().trouble
            assert bench.stored().progress == ("refused" if failure == "AE" else "sending")
        bench.actions.resend(bench.exam_id(), bench.settings.destinations)
        bench.run_outbox()
    assert (bench.stored().progress, len(server.received)) == ("done", 7)
    assert len(set(server.received)) == 1


def test_a_report_that_is_withdrawn_cancels_its_result(tmp_path, pipeline):
    with mllp_server() as server:
        (bench := bench_for(tmp_path, pipeline, images := exam(), ris(server.port))).run_outbox()
        bench.reports_after(*joining(images, *exam("P2")))
        bench.run_outbox()
    sent = [(m[1][3].split("^")[0], m[2][25]) for m in map(validated, server.received)]
    assert sent == [("P1", "P"), ("P1", "X"), ("P2", "P")]


def test_the_node_sends_over_tls_and_doctor_tries_the_connection(node, tmp_path):
    (tls,) = certificates(tmp_path / "tls", "ris")
    with mllp_server(tls=tls) as server:
        peer = ris(server.port, tls={"authority": tls["authority"]})
        node.configure(peer).start().send(exam())
        node.settle()
        node.configure(peer, ris(free_port(), name="down"), ris(server.port, name="wary", tls={}))
        checked = node.command("doctor", check=False).stdout
    assert len(server.received) == 1
    for line in ("ok    destination ris", "FAULT destination down", "FAULT destination wary"):
        assert line in checked
