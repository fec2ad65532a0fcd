"""What the outbox sends first, what it counts as delivered, and what it gives up on."""

import json
import ssl

import pytest

from dicom_node.network.commitment import Commitment
from dicom_node.network.peers import Destination, Tls
from edge.store.deliveries import COMMITMENT_SECONDS, Deliveries
from edge.store.figures import count, undelivered
from edge.store.groups import Group, Kind
from tests.support.bench import Bench
from tests.support.histories import Event, FakePipeline, delivered, play_alone
from tests.support.scans import TUMOR, exam
from tests.support.servers import web_server
from tests.support.tools import certificates


@pytest.fixture
def sending(tmp_path, pipeline):
    """Gives a bench that has the results of these images queued for one destination."""

    def make(*images, **destination):
        peers = [Destination(**{"name": "pacs"} | destination)]
        (bench := Bench(tmp_path / "data", pipeline, destinations=peers)).receive(*images)
        bench.assess()
        return bench

    return make


def states(bench):
    return set(bench.db.column("SELECT state FROM deliveries"))


def test_a_tumor_goes_before_2000_normal_exams(tmp_path):
    bench = Bench(tmp_path, FakePipeline())
    bench.db.rows("PRAGMA synchronous=OFF")
    play_alone(bench, Event("clear", "1.1"))
    bench.assess()
    for copy in (
        "exams (id, issuer, patient_id, study_uid, state, received_at, outcome)"
        " SELECT n, '', n, n, state, 0, outcome FROM exams, copies",
        "revisions (id, exam_id, number, bundle, outcome, urgency)"
        " SELECT n, n, 1, bundle, outcome, urgency FROM revisions, copies",
        "results SELECT n, n, 'sr', '', '', n, n, NULL FROM copies",
        "deliveries (result_id, destination, queued_at) SELECT n, 'pacs', 0 FROM copies",
    ):
        copies = "RECURSIVE copies(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM copies LIMIT 1999)"
        bench.db.rows(f"WITH {copies} INSERT INTO {copy}")
    play_alone(bench, Event("serious", "1.2", "P9999"))
    bench.assess()
    assert undelivered(bench.db)["pacs"].waiting == 2001
    assert json.loads(next(bench.delivered_files())[1])[:3] == ["P9999", 1, 4]


def test_an_emptied_result_file_stops_no_other(sending, pacs):
    bench = sending(*exam("P1"), *exam("P2", right=[TUMOR]), **pacs.settings())
    first = Deliveries(bench.db, "pacs").due(1)[0]
    bench.db.objects.path(first.content).write_bytes(b"")
    bench.run_outbox()
    assert [report.PatientID for report in pacs.reports()] == ["P2", "P1"]
    assert (bench.stored("P2").progress, bench.stored("P1").progress) == ("refused", "done")


@pytest.mark.parametrize(
    ("reason", "state"),
    [
        (45071, "waiting"),
        (0, "waiting"),
        (0xA900, "parked"),
        (45070, "delivered"),
        (273, "delivered"),
    ],
)
def test_of_stow_rs_failures_only_already_stored_is_a_delivery(sending, reason, state):
    failed = {"00081198": {"Value": [{"00081197": {"Value": [reason]}}]}}
    with web_server(lambda _: (409, json.dumps(failed))) as server:
        (bench := sending(*exam(), url=f"http://127.0.0.1:{server.port}")).run_outbox()
    assert states(bench) == {state}


@pytest.mark.parametrize("trust", ["named", "system"])
def test_a_renewed_token_is_read_and_a_hospitals_authority_trusted(
    sending, tmp_path, monkeypatch, trust
):
    (tls,) = certificates(tmp_path / "tls", "pacs")
    (token := tmp_path / "token").write_text("expired\n")
    monkeypatch.setenv("SSL_CERT_FILE", tls["authority"] if trust == "system" else "/dev/null")
    own = {"tls": {"authority": tls["authority"]}} if trust == "named" else {}

    def answer(headers):
        return 200 if headers["Authorization"] == "Bearer fresh" else 401, "{}"

    with web_server(answer, tls) as server:
        bench = sending(*exam(), url=f"https://127.0.0.1:{server.port}", token_file=token, **own)
        assert bench.run_outbox().trouble == "HTTP 401"
        token.write_text("fresh\n")
        assert (bench.run_outbox().trouble, states(bench)) == ("", {"delivered"})


def test_tls_is_no_stricter_where_python_is(monkeypatch):
    def as_from_python_3_13(*arguments, real=ssl.create_default_context, **options):
        (context := real(*arguments, **options)).verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    flags = Tls().context(server=False).verify_flags
    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    assert Tls().context(server=False).verify_flags == flags


def test_a_commitment_that_comes_after_a_resend_still_settles_it(bench):
    bench.receive(*exam())
    bench.assess()
    outbox = Deliveries(bench.db, "pacs")
    for transaction in ("1.11", "1.12"):
        for result in (results := outbox.due(9)):
            outbox.uncommitted(result, transaction)
        bench.wait(COMMITMENT_SECONDS + 1)
    sent = tuple(result.sop_uid for result in results)
    outbox.committed(Commitment("1.1", sent, ()))
    outbox.committed(Commitment("1.11", (), sent))
    assert states(bench) == {"uncommitted"}
    outbox.committed(Commitment("1.11", sent, ()))
    assert states(bench) == {"delivered"}


def test_a_refused_form_is_dropped_with_its_setting_or_by_an_operator(sending, pacs):
    pacs.answer = lambda _: 0xA900
    (bench := sending(*exam(), **pacs.settings())).run_outbox()
    bench.settings.destinations[0] = Destination(**pacs.settings(forms=["sr"]))
    bench.run_outbox()
    assert (states(bench), bench.stored().progress) == ({"parked", "dropped"}, "refused")
    assert bench.actions.discard(bench.exam_id()) == 1
    assert (states(bench), bench.stored().progress) == ({"dropped"}, "not sent")


def test_resend_after_reassess_sends_only_the_new_revision_and_keeps_its_age(sending, pacs):
    pacs.answer = lambda _: 0xA900
    (bench := sending(*exam(), **pacs.settings())).run_outbox()
    bench.actions.reassess(bench.exam_id())
    bench.assess()
    bench.wait(1000)
    bench.actions.resend(bench.exam_id(), bench.settings.destinations)
    assert undelivered(bench.db)["pacs"].oldest_seconds == 1000
    pacs.answer = lambda _: 0
    bench.run_outbox()
    assert [report.InstanceNumber for report in pacs.reports()] == [2]


def test_a_destination_that_is_added_later_has_exams_that_were_not_sent(bench):
    bench.reports_after(*exam())
    bench.settings.destinations.append(Destination(name="new", host="127.0.0.1"))
    assert (bench.stored().progress, bench.stored().not_sent_to) == ("not sent", ["new"])
    bench.actions.resend(bench.exam_id(), bench.settings.destinations, "new")
    assert [count(bench.db, Group(k, "new")) for k in (Kind.NOT_SENT, Kind.WAITING)] == [0, 1]


def test_a_hold_names_the_other_patient_and_is_no_slow_pacs(bench):
    (one,) = exam("P1")
    bench.reports_after(one, *exam("P2", StudyInstanceUID=one.StudyInstanceUID))
    assert f"(P2; study {one.StudyInstanceUID})" in bench.stored().hold
    assert (undelivered(bench.db), delivered(bench)) == ({}, [])
