"""A data folder that has lost something, and `backup` and `restore`."""

import shutil
import sqlite3
import time
import tracemalloc
import zlib

import pytest
from pydicom import uid

from edge.store.backup import back_up, restore
from edge.store.database import Store, StoreError
from sonoeye_runtime.errors import WrongCallError
from tests.support.bench import Bench, scanner
from tests.support.scans import TUMOR, as_bytes, evidence, exam, joining, tier, uids
from tests.support.tools import until
from tests.support.wire import associate


def lose_the_database(folder):
    for path in folder.glob("sonoeye.db*"):
        path.unlink()


def restored(backup, folder, pipeline):
    restore(backup, folder, time.time, print)
    (bench := Bench(folder, pipeline)).wait(1)
    return bench


@pytest.mark.parametrize("left", ["nothing", "no bytes", "no tables", "no rows", "noise"])
def test_without_its_database_a_folder_is_refused_and_nothing_is_deleted(bench, tmp_path, left):
    bench.receive(*exam())
    bench.assess()
    bench.db.close()
    files, database = sorted(bench.db.objects.folder.iterdir()), bench.db.folder / "sonoeye.db"
    lose_the_database(bench.db.folder)
    if left in ("no bytes", "noise"):
        database.write_bytes(b"noise" * 1000 * (left == "noise"))
    if left == "no tables":
        sqlite3.connect(database).execute("VACUUM").connection.close()
    if left == "no rows":
        Store(tmp_path / "new").copy_to(database)
    with pytest.raises(StoreError, match=r"Nothing has been deleted.*sonoeye-edge restore"):
        Store(bench.db.folder)
    assert sorted(bench.db.objects.folder.iterdir()) == files


@pytest.mark.parametrize("harm", ["database", "objects", "corruption"])
def test_a_node_whose_store_is_harmed_stops_acknowledging_and_says_so(node, pacs, harm):
    node.configure(pacs.settings()).start().send(exam())
    node.settle()
    if harm == "database":
        lose_the_database(node.data)
    elif harm == "objects":
        shutil.rmtree(node.data / "objects")
    else:
        until(lambda: not node.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])
        ((page,),) = node.rows("SELECT rootpage FROM sqlite_schema WHERE name = 'results'")
        with (node.data / "sonoeye.db").open("r+b") as file:
            file.seek(4096 * (page - 1))
            file.write(b"\xff" * 4096)
    until(lambda: not node.http.get("/healthz").json()["store"]["ok"])
    association = associate(node.port)
    assert association.send_c_store(*exam("P2")).Status == 0xA700
    association.release()
    assert node.http.get("/healthz").status_code == 503
    assert "FAULT data folder" in node.command("doctor", check=False).stdout
    node.kill()
    if harm != "corruption":
        assert node.command("serve", check=False).returncode == 1


def test_a_resent_image_whose_file_has_gone_is_stored_again(bench):
    lost, late = exam(views=2)
    bench.reports_after(lost)
    (path,) = map(bench.db.objects.path, bench.db.column("SELECT content FROM arrivals"))
    path.unlink()
    assert (bench.tiers_after(late), bench.tiers_after(lost)) == ([None], ["EYERADS-1"])
    assert path.read_bytes() == as_bytes(lost)


def test_a_deflated_object_is_taken_in_without_being_inflated_in_memory(bench):
    (image,) = exam()
    del image.PixelData
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    start = 144 + int.from_bytes((data := as_bytes(image))[140:144], "little")
    deflater, size = zlib.compressobj(1, wbits=-15), 100 * 2**20
    pixels = b"\xe0\x7f\x10\0OB\0\0" + size.to_bytes(4, "little") + bytes(size)
    body = deflater.compress(zlib.decompress(data[start:], -15) + pixels) + deflater.flush()
    tracemalloc.start()
    bench.store(data[:start] + body, scanner())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (bool(bench.exam_id()), peak < size / 3) == (True, True)


def test_a_backup_of_a_running_node_comes_back_with_no_second_revision_1(node, pacs, tmp_path):
    (first,), (unsent,) = exam(), exam("P2", right=[TUMOR])
    node.configure(pacs.settings()).start().send([first])
    node.settle()
    pacs.answer = lambda _: 0xA700
    node.send([unsent])
    until(lambda: node.rows("SELECT 1 FROM deliveries WHERE reason != ''"))
    node.command("backup", tmp_path / "backup")
    assert "stop it first" in node.command("restore", tmp_path / "backup", check=False).stderr
    node.kill()
    assert "move the folder" in node.command("restore", tmp_path / "backup", check=False).stderr
    shutil.rmtree(node.data)
    pacs.answer = lambda _: 0
    node.command("restore", tmp_path / "backup")
    node.start().send([first, *(late := joining(exam(right=[TUMOR]), first))])
    node.settle()
    sent = sorted((r.PatientID, r.InstanceNumber, tier(r)) for r in pacs.reports())
    assert sent == [("P1", 1, "EYERADS-1"), ("P1", 2, "EYERADS-4"), ("P2", 1, "EYERADS-4")]
    assert uids([first, *late]) in map(evidence, pacs.reports())


def test_an_exam_that_was_open_in_the_backup_may_have_had_more_since(bench, tmp_path, pipeline):
    bench.receive(*(images := exam()))
    back_up(bench.db, tmp_path / "backup")
    again = restored(tmp_path / "backup", tmp_path / "elsewhere", pipeline)
    assert [(r.InstanceNumber, tier(r)) for r in again.reports_after()] == [(2, None)]
    assert again.tiers_after(*images) == ["EYERADS-1"]


def test_what_came_after_the_backup_and_is_still_there_is_kept(bench, tmp_path, pipeline):
    bench.reports_after(*(images := exam()))
    back_up(bench.db, tmp_path / "backup")
    bench.reports_after(*joining(exam(right=[TUMOR]), *images), *exam("P2"))
    bench.db.close()
    lose_the_database(bench.db.folder)
    reports = restored(tmp_path / "backup", bench.db.folder, pipeline).reports_after()
    sent = sorted((r.PatientID, r.InstanceNumber, tier(r)) for r in reports)
    assert sent == [("P1", 3, "EYERADS-4"), ("P2", 2, "EYERADS-1")]


def test_half_a_backup_is_not_restored_and_none_is_overwritten(bench, tmp_path):
    bench.receive(*exam())
    back_up(bench.db, backup := tmp_path / "backup")
    with pytest.raises(WrongCallError, match="not empty"):
        back_up(bench.db, backup)
    (backup / "sonoeye.db").write_bytes((backup / "sonoeye.db").read_bytes()[:50_000])
    with pytest.raises(WrongCallError, match="no whole backup"):
        restore(backup, tmp_path / "elsewhere", time.time, print)
