import json
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import httpx
import psutil

from tests.support.scans import save
from tests.support.tools import COMMAND, free_port, run, sonoeye, tool, until


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


class NodeProcess:
    """`sonoeye-edge serve`, as ops run it."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        self.folder, self.config, self.data = folder, folder / "node.toml", folder / "data"
        self.port, self.console_port, self.process = free_port(), free_port(), None
        self.url = f"http://127.0.0.1:{self.console_port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        if self.process:
            self.kill()

    def configure(self, *destinations, **sections):
        settings = {
            "listener": {"port": self.port, "quiet_seconds": 0},
            "console": {"port": self.console_port},
            "storage": {"least_free_mb": 1},
            "model": {"engine": "cpu"},
        }
        for name, section in sections.items():
            settings[name] = settings[name] | section if name in settings else section
        settings |= {"data_dir": "data", "destinations": list(destinations)}
        self.config.write_text("".join(f"{key} = {toml(v)}\n" for key, v in settings.items()))
        return self

    def start(self, *wrapper, wait_for="ready;"):
        before = self.log.count(wait_for)
        with (self.folder / "log").open("a") as log:
            command = [*map(str, wrapper), COMMAND, "serve", "--config", self.config]
            self.process = subprocess.Popen(command, stderr=log)
        until(lambda: self.log.count(wait_for) > before or self.process.poll() is not None)
        assert self.process.poll() is None, self.log[-2000:]
        return self

    @property
    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def family(self):
        return [parent := psutil.Process(self.process.pid), *parent.children(recursive=True)]

    def worker(self):
        return until(lambda: next((p for p in self.family() if _is_worker(p)), None))

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            for process in self.family():
                process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def command(self, *arguments, **options):
        return sonoeye(*arguments, "--config", self.config, **options)

    def storescu(self, paths, *options, called="SONOEYE", check=True):
        command = tool("storescu"), "-R", "-aec", called, *options, "127.0.0.1", self.port
        return run(*command, *paths, check=check)

    def send(self, images, *options, **more):
        return self.storescu(save(images, self.folder / "sent"), *options, **more)

    def rows(self, query, *values):
        with closing(sqlite3.connect(self.data / "sonoeye.db", timeout=30)) as db:
            return db.execute(query, values).fetchall()

    def settle(self, seconds=90):
        """Until every exam is finished, and nothing waits to be delivered."""
        query = """SELECT 1 FROM exams WHERE state = 'collecting' UNION SELECT 1 FROM deliveries
                   JOIN results ON results.id = result_id
                   JOIN revisions ON revisions.id = revision_id
                   JOIN exams ON exams.id = exam_id
                   WHERE deliveries.state IN ('waiting', 'uncommitted') AND hold IS NULL
                   UNION SELECT 1 FROM arrivals WHERE outcome IS NULL"""
        until(lambda: not self.rows(query), seconds)

    def exam_id(self, patient):
        return self.rows("SELECT id FROM exams WHERE patient_id = ?", patient)[0][0]


def _is_worker(process):
    with suppress(psutil.Error):
        return "spawn_main" in " ".join(process.cmdline())
    return False
