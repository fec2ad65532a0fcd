"""Built plans on disk, one for each bundle, library version and GPU."""

import hashlib
import logging
import os
import tempfile
from pathlib import Path

from engines.building import Library, build_plan
from sonoeye_runtime.bundle import Bundle

log = logging.getLogger(__name__)


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sonoeye-edge"


class PlanCache:
    def __init__(self, folder: Path | None, bundle: Bundle, library: Library, gpu: str) -> None:
        self.folder, self._bundle, self._library = folder or default_folder(), bundle, library
        self._key = hashlib.sha256(
            f"{bundle.checksum} {library.version} {gpu}".encode()
        ).hexdigest()
        self._reused: list[Path] = []

    def path(self, graph: str) -> Path:
        return self.folder / f"{Path(graph).stem}-{self._key[:16]}.plan"

    def plan(self, graph: str, most_rows: int) -> bytes:
        path = self.path(graph)
        checksum = path.with_suffix(".sha256")
        if path.exists() and checksum.exists():
            plan = path.read_bytes()
            if _digest(plan) == checksum.read_bytes():
                self._reused.append(path)
                return plan
        log.info("building a TensorRT engine for %s", graph)
        plan = build_plan(self._library, self._bundle.folder / graph, most_rows)
        self._write(path, plan)
        self._write(checksum, _digest(plan))
        return plan

    def discard_reused(self) -> bool:
        """For plans that are whole, yet do not load or fail the probes: a new driver, say."""
        reused, self._reused = self._reused, []
        for path in reused:
            path.unlink(missing_ok=True)
        return bool(reused)

    def _write(self, path: Path, data: bytes) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            file.write(data)
        Path(file.name).replace(path)


def _digest(plan: bytes) -> bytes:
    return hashlib.sha256(plan).hexdigest().encode()
