"""The data folder's files: received objects and results, each named by a digest of its bytes."""

import hashlib
import os
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO


class Spool:
    """A file that is being written. `Objects.keep` gives it its lasting name."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{uuid.uuid4().hex}.part"
        self._file: BinaryIO | None = None
        self._digest = hashlib.sha256()

    @property
    def content(self) -> str:
        return self._digest.hexdigest()

    def write(self, data: bytes | memoryview) -> None:
        """Flushes at once, so that the start of an object outlives a crash."""
        self._file = self._file or open(self.path, "xb", opener=_for_the_owner)  # noqa: SIM115
        self._file.write(data)
        self._file.flush()
        self._digest.update(data)

    def sync(self) -> None:
        assert self._file
        os.fsync(self._file.fileno())

    def discard(self) -> None:
        """Closes the file, and deletes it unless it has been kept."""
        try:
            if self._file:
                self._file.close()
        except OSError:  # what a full disk could not take is flushed again
            pass
        self.path.unlink(missing_ok=True)


class Objects:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def fault(self) -> str:
        return "" if self.folder.is_dir() else "the data folder's objects folder is missing"

    def path(self, content: str) -> Path:
        return self.folder / f"{content}.dcm"

    def is_intact(self, content: str) -> bool:
        """A file from an older format has no digest for a name, so it need only look like DICOM."""
        try:
            data = self.path(content).read_bytes()
        except OSError:
            return False
        digest = hashlib.sha256(data).hexdigest()
        return digest == content if len(content) == len(digest) else data[128:132] == b"DICM"

    def spool(self) -> Spool:
        return Spool(self.folder)

    def keep(self, spools: Iterable[Spool]) -> None:
        """Names synced files for good. The caller holds a transaction, as whoever deletes does."""
        for spool in spools:
            spool.path.replace(self.path(spool.content))
        sync_folder(self.folder)

    def delete(self, contents: Iterable[str]) -> None:
        for content in contents:
            self.path(content).unlink(missing_ok=True)


def _for_the_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
