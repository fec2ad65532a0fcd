"""Opens a data folder, and writes to it so that a power cut loses nothing that was promised."""

import fcntl
import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from sonoeye_runtime.errors import SonoEyeError

FORMAT = 1
DATABASE = "sonoeye.db"

Row = sqlite3.Row


class StoreError(SonoEyeError):
    pass


class Store:
    def __init__(self, folder: Path, *, create: bool = True) -> None:
        if not create and not (folder / DATABASE).exists():
            raise StoreError(f"{folder} is not a node's data folder: give the node's --config")
        self.folder, self.objects = folder, folder / "objects"
        self.objects.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        (folder / DATABASE).touch(mode=0o600)
        self._lock = threading.RLock()
        self._db = sqlite3.connect(
            folder / DATABASE, timeout=30, isolation_level=None, check_same_thread=False
        )
        self._db.row_factory = Row
        try:
            self._prepare()
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{folder / DATABASE} cannot be opened: {error}") from None

    def _prepare(self) -> None:
        if (found := self.value("PRAGMA user_version")) > FORMAT:
            raise StoreError(f"{self.folder} has store format {found}: upgrade sonoeye-edge")
        for pragma in (
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
        ):
            self.rows(f"PRAGMA {pragma}")
        if not found:
            schema = (files(__package__) / "schema.sql").read_text("utf-8")
            self._db.executescript(
                f"BEGIN IMMEDIATE; {schema} PRAGMA user_version={FORMAT}; COMMIT"
            )
            _sync_folder(self.folder)
            _sync_folder(self.folder.parent)

    def claim(self) -> None:
        """For the node, until it closes the store or ends. Commands may open it meanwhile."""
        self._claim = (self.folder / "node.lock").open("w")
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"another node is running on {self.folder}") from None

    def close(self) -> None:
        with self._lock:
            self._db.close()
        with suppress(AttributeError):
            self._claim.close()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """One that is not durable may be undone by a power cut, and waits for no disk."""
        with self._lock:
            if not durable:
                self._db.execute("PRAGMA synchronous=NORMAL")
            try:
                self._db.execute("BEGIN IMMEDIATE")
                with self._db:
                    yield
            finally:
                if not durable:
                    self._db.execute("PRAGMA synchronous=FULL")

    def rows(self, query: str, *values: object) -> list[Row]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        return next(iter(self.column(query, *values)), None)

    def insert(self, table: str, **columns: object) -> int:
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        query = f"INSERT INTO {table} ({names}) VALUES ({marks}) RETURNING rowid"
        return int(self.value(query, *columns.values()))

    def audit(self, exam: str | None, actor: str, action: str, detail: str = "") -> None:
        self.insert(
            "audit", at=time.time(), exam_id=exam, actor=actor, action=action, detail=detail
        )

    @contextmanager
    def writing(self, contents: Sequence[bytes]) -> Iterator[list[str]]:
        """The names of new files, safe on disk. Those that no row names in the end are deleted."""
        names = [f"{uuid.uuid4().hex}.dcm" for _ in contents]
        try:
            for name, content in zip(names, contents, strict=True):
                with open(self.objects / name, "xb", opener=_for_the_owner) as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            _sync_folder(self.objects)
            yield names
        finally:
            self.delete(name for name in names if not self.names(name))

    def names(self, file: str) -> bool:
        query = "SELECT 1 FROM images WHERE file = ? UNION SELECT 1 FROM results WHERE file = ?"
        return bool(self.value(query, file, file))

    def delete(self, names: Iterable[str | None]) -> None:
        for name in filter(None, names):
            (self.objects / name).unlink(missing_ok=True)

    def scrub(self) -> None:
        """Deleted rows linger in the write-ahead log until it is emptied."""
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StoreError("the store is too busy to scrub its log: try again")


def _for_the_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
