"""Opens a data folder, and writes to it so that a power cut loses nothing that was promised."""

import fcntl
import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TextIO, TypeVar

from pydantic import TypeAdapter

from edge.store.objects import Objects, sync_folder
from edge.store.upgrading import FORMAT, run_script
from sonoeye_runtime.errors import SonoEyeError

DATABASE, OBJECTS = "sonoeye.db", "objects"
HOW_TO_RECOVER = (
    "Nothing has been deleted. Put the database back, or run `sonoeye-edge restore DIR` with a "
    "backup. With no backup, move the data folder away and send its objects to the node again"
)
_BUSY_SECONDS = 30
_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",
    # Only the node does: before SQLite 3.51.3, two that take turns can lose a commit.
    "wal_autocheckpoint=0",
)

Clock = Callable[[], float]
"""Gives the time in Unix seconds."""
Record = TypeVar("Record")

_adapter = cache(TypeAdapter)
log = logging.getLogger(__name__)


class StoreError(SonoEyeError):
    pass


class Store:
    def __init__(self, folder: Path, clock: Clock = time.time, *, create: bool = True) -> None:
        self.folder, self.now, self.objects = folder, clock, Objects(folder / OBJECTS)
        self.damage = ""
        """What `check_integrity` last found."""
        self._path = folder / DATABASE
        if not (self._path.exists() and self._path.stat().st_size):
            self._refuse_beside_objects()
            if not create:
                raise StoreError(f"{folder} is not a node's data folder: give the node's --config")
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        self._path.touch(mode=0o600)
        self._lock, self._claim = threading.RLock(), ExitStack()
        self._deferred_writes: list[Callable[[], object]] = []
        self._db = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._db.row_factory, self._inodes = sqlite3.Row, dict[Path, int]()
        try:
            self._prepare()
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{self._path} cannot be opened: {error}. {HOW_TO_RECOVER}") from None
        log_file = self._path.with_name(f"{DATABASE}-wal")
        self._inodes = {path: path.stat().st_ino for path in (self._path, log_file)}

    def _prepare(self) -> None:
        if (found := self.value("PRAGMA user_version")) > FORMAT:
            raise StoreError(f"{self.folder} has store format {found}: upgrade sonoeye-edge")
        tables = ["exams", "audit WHERE exam_id IS NOT NULL"] + ["arrivals"] * (found > 1)
        if not found or not any(self.value(f"SELECT 1 FROM {name} LIMIT 1") for name in tables):
            self._refuse_beside_objects()
        for pragma in _PRAGMAS:
            self.rows(f"PRAGMA {pragma}")
        if found < FORMAT:
            with lock_folder(self.folder, f"an older node is running on {self.folder}: restart it"):
                self._upgrade()
        self.rows("SELECT 1 FROM exams LIMIT 1")  # opens the write-ahead log

    def _refuse_beside_objects(self) -> None:
        if self.objects.folder.is_dir() and any(self.objects.folder.glob("*.dcm")):
            lost = f"{self._path} is missing or empty, but {self.objects.folder} holds objects"
            raise StoreError(f"{lost}. {HOW_TO_RECOVER}")

    def _upgrade(self) -> None:
        self.objects.folder.mkdir(mode=0o700, exist_ok=True)
        if not self.value("PRAGMA user_version"):
            run_script(self._db, "schema.sql", FORMAT)
            sync_folder(self.folder)
            sync_folder(self.folder.parent)
        for step in range(self.value("PRAGMA user_version") + 1, FORMAT + 1):
            run_script(self._db, f"upgrades/{step}.sql", step)
            self.audit(None, "node", "upgraded", f"the store, to format {step}")
            log.warning("upgraded %s to store format %d", self.folder, step)

    def claim(self) -> None:
        """Takes the folder for the node, until the store is closed. Commands may still open it."""
        self._claim.enter_context(
            lock_folder(self.folder, f"another node is running on {self.folder}")
        )
        if fault := self.objects.fault:
            raise StoreError(f"{fault}: put it back, or make it anew to go on without its files")
        self.rows("PRAGMA wal_autocheckpoint=1000")

    def close(self) -> None:
        with self._lock, self._claim:
            self._db.close()

    @property
    def fault(self) -> str:
        """Why nothing may be written, if so. SQLite itself would write on to a deleted file."""
        try:
            replaced = any(path.stat().st_ino != inode for path, inode in self._inodes.items())
            gone = replaced or not self._path.stat().st_size
        except FileNotFoundError:
            gone = True
        if gone:
            return "the database has been deleted or replaced"
        return self.damage and f"the database is damaged ({self.damage})"

    @property
    def free_bytes(self) -> int:
        try:
            return shutil.disk_usage(self.folder).free
        except FileNotFoundError:
            return 0

    def check_integrity(self) -> None:
        """Reads the whole database from disk, on a connection of its own, and notes any damage."""
        try:
            with closing(
                sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=ro", uri=True)
            ) as db:
                (found,) = db.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.OperationalError:  # busy or gone, which is no damage
            return
        except sqlite3.DatabaseError as error:
            found = str(error)
        self.damage = "" if found == "ok" else " ".join(found.split())

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """One that is not durable may be undone by a power cut, and waits for no disk."""
        with self._lock, ExitStack() as afterwards:
            if fault := self.fault:
                raise StoreError(fault)
            if not durable and not self._deferred_writes:
                self._db.execute("PRAGMA synchronous=NORMAL")
                afterwards.callback(self._db.execute, "PRAGMA synchronous=FULL")
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                self._write_deferred()
                yield
            self._deferred_writes.clear()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Lets several queries see one moment, without keeping any writer waiting."""
        with self._lock:
            self._db.execute("BEGIN")
            with self._db:
                yield

    def write_or_defer(self, write: Callable[[], object]) -> None:
        """Writes now if it can. If not, as on a full disk, no transaction commits without it."""
        with self._lock:
            self._deferred_writes.append(write)
            with suppress(sqlite3.OperationalError, StoreError), self.transaction():
                pass

    @property
    def has_deferred_writes(self) -> bool:
        return bool(self._deferred_writes)

    def _write_deferred(self) -> None:
        for write in self._deferred_writes:
            try:
                write()
            except Exception as error:
                if not isinstance(error, sqlite3.OperationalError):
                    self._deferred_writes.remove(write)  # waiting would not mend it
                raise

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def records(self, kind: type[Record], query: str, *values: object) -> list[Record]:
        """Gives each row as a dataclass, whose fields are named as its columns."""
        adapter: TypeAdapter[Record] = _adapter(kind)  # type: ignore[arg-type]
        return [adapter.validate_python(dict(row)) for row in self.rows(query, *values)]

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)

    def insert(self, table: str, **columns: object) -> int:
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        query = f"INSERT INTO {table} ({names}) VALUES ({marks}) RETURNING rowid"
        return int(self.value(query, *columns.values()))

    def update(self, table: str, id: object, **columns: object) -> None:
        settings = ", ".join(f"{name} = ?" for name in columns)
        self.rows(f"UPDATE {table} SET {settings} WHERE id = ?", *columns.values(), id)

    def audit(self, exam: str | None, actor: str, action: str, detail: str = "") -> None:
        self.insert("audit", at=self.now(), exam_id=exam, actor=actor, action=action, detail=detail)

    def copy_to(self, path: Path) -> None:
        """Writes the database as it stands at one moment, while others go on writing."""
        path.touch(mode=0o600)
        with self._lock, closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def scrub(self) -> None:
        """Empties the write-ahead log, where deleted rows linger."""
        with self._lock:
            self.rows("PRAGMA busy_timeout=1000")  # scanners wait meanwhile
            try:
                if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                    raise StoreError("the store is too busy to scrub its log: try again")
            finally:
                self.rows(f"PRAGMA busy_timeout={1000 * _BUSY_SECONDS}")


def lock_folder(folder: Path, refusal: str) -> TextIO:
    """Takes the lock that a running node holds, until the file that is returned is closed."""
    lock = (folder / "node.lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise StoreError(refusal) from None
    return lock
