"""Copies a data folder while its node runs, and brings a copy back."""

import os
import shutil
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from dicom_node.attributes import number, parse, text
from dicom_node.header import Header, Kind
from edge.intake.describing import Description, describe
from edge.intake.facts import Channel, Outcome, Route
from edge.store import ledger
from edge.store.database import DATABASE, OBJECTS, Clock, Store, StoreError, lock_folder
from edge.store.exams import find_exam
from edge.store.objects import Objects, sync_folder
from edge.store.retention import unreferenced_files
from edge.store.upgrading import FORMAT
from sonoeye_runtime.errors import WrongCallError

_CONTENTS = "SELECT content FROM arrivals UNION SELECT content FROM results"


def back_up(db: Store, folder: Path) -> int:
    """Writes a whole data folder, and returns how many files it holds beside the database."""
    if folder.exists() and any(folder.iterdir()):
        raise WrongCallError(f"{folder} is not empty: give a new folder")
    db.check_integrity()
    if fault := db.fault or db.objects.fault:
        raise StoreError(f"{fault}: a backup of it could not be restored")
    (copies := Objects(folder / OBJECTS)).folder.mkdir(mode=0o700, parents=True)
    folder.chmod(0o700)
    db.copy_to(unfinished := folder / f"{DATABASE}.part")
    with closing(sqlite3.connect(unfinished)) as snapshot:
        snapshot.execute("PRAGMA journal_mode=DELETE")  # one file, which opens on read-only media
        contents = [content for (content,) in snapshot.execute(_CONTENTS) if content]
    count = 0
    for content in contents:
        with suppress(FileNotFoundError):  # retention has deleted it
            _copy(db.objects.path(content), copies.path(content))
            count += 1
    sync_folder(copies.folder)
    unfinished.replace(folder / DATABASE)  # last, so that half a backup is never taken for one
    sync_folder(folder)
    return count


def restore(backup: Path, folder: Path, clock: Clock, say: Callable[[str], None]) -> None:
    """Fills a data folder that is new, or has lost its database. Its own files are all kept."""
    if not (backup / DATABASE).is_file() or not _is_sound(backup / DATABASE, "immutable=1"):
        raise WrongCallError(f"{backup} holds no whole backup: give a folder that `backup` wrote")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    objects = Objects(folder / OBJECTS)
    with lock_folder(folder, f"a node is running on {folder}: stop it first"):
        _make_way(folder, say)
        objects.folder.mkdir(mode=0o700, exist_ok=True)
        had_objects = any(objects.folder.glob("*.dcm"))
        # The database is prepared apart, so that a restore which is cut short can be run again.
        shutil.rmtree(staging := folder / "restoring", ignore_errors=True)
        staging.mkdir(mode=0o700)
        _copy(backup / DATABASE, staging / DATABASE)
        with closing(Store(staging, clock)) as db:
            db.objects = objects
            for path in (backup / OBJECTS).glob("*.dcm"):
                _copy(path, objects.folder / path.name)
            sync_folder(objects.folder)
            if later := _catch_up(db, had_objects=had_objects):
                say(f"{later} objects that came after the backup were still there, and are kept")
        (staging / DATABASE).replace(folder / DATABASE)
        shutil.rmtree(staging)
        sync_folder(folder)


def _make_way(folder: Path, say: Callable[[str], None]) -> None:
    if _is_sound(path := folder / DATABASE, "mode=ro", holding="exams"):
        raise StoreError(f"{folder} holds a sound database with exams: move the folder away first")
    if path.exists() and path.stat().st_size:
        kept = path.replace(folder / f"replaced-{uuid.uuid4().hex[:8]}.db")
        say(f"The old database is now {kept}. It may hold patient data: delete it when all is well")
    for suffix in ("", "-wal", "-shm"):
        (folder / f"{DATABASE}{suffix}").unlink(missing_ok=True)


def _is_sound(path: Path, option: str, holding: str = "sqlite_schema") -> bool:
    with (
        suppress(sqlite3.DatabaseError),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?{option}", uri=True)) as db,
    ):
        whole = db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
        return bool(whole and db.execute(f"SELECT 1 FROM {holding}").fetchone())
    return False


def _catch_up(db: Store, *, had_objects: bool) -> int:
    """Accounts for what the node did after the backup, and returns how many scans that adds."""
    channel = Channel(uuid.uuid4().hex, Route.FOLDER, db.now(), "restore")
    later = [path for path in unreferenced_files(db) if path.suffix == ".dcm"]
    scans, results = 0, []
    with db.transaction():
        db.audit(None, "node", "restored", f"from a backup, to format {FORMAT}")
        db.rows("UPDATE revisions SET offered = 1 WHERE NOT void")
        # With no later files to go by, an exam that was open may have had a revision and views.
        db.rows(
            """UPDATE exams SET numbers_used = max(numbers_used, (
                   SELECT coalesce(max(number), 0) FROM revisions WHERE exam_id = exams.id)) + 1
               WHERE state = 'collecting' AND NOT ?""",
            had_objects,
        )
        open_studies = "SELECT DISTINCT study_uid FROM exams WHERE state = 'collecting'"
        for study in () if had_objects else filter(None, db.column(open_studies)):
            lost = Channel(uuid.uuid4().hex, Route.RESTORE, db.now(), study_uid=study, clean=False)
            ledger.open_channel(db, lost)
        for path in sorted(later, key=lambda path: path.stat().st_mtime_ns):
            with path.open("rb") as file:
                found = describe(file)
            if found.header.kind is Kind.OWN_RESULT:
                results.append((path, found))
                continue
            ledger.begin_arrival(db, channel, path.name, Header())
            ledger.end_arrival(db, path.name, Outcome.RECEIVED, found, content=path.stem)
            scans += 1
        for path, found in results:
            _note_lost_revision(db, path, found)
        ledger.end_channel(db, channel.id, clean=True)
    return scans


def _note_lost_revision(db: Store, path: Path, found: Description) -> None:
    """Keeps a result's revision number from being given again."""
    if exam := found.header.exam and find_exam(db, found.header.exam):
        with path.open("rb") as file:
            result = parse(file)
        stated = text(result, "SeriesDescription").rpartition("revision ")[2]
        used = int(stated) if stated.isdigit() else number(result, "InstanceNumber")
        db.rows(
            "UPDATE exams SET numbers_used = max(numbers_used, ?) WHERE id = ?", used or 0, exam
        )


def _copy(source: Path, target: Path) -> None:
    shutil.copy2(source, target)
    target.chmod(0o600)
    with target.open("rb") as file:
        os.fsync(file.fileno())
