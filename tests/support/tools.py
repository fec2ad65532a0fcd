import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("sonoeye-edge")

# Below the ports that the system hands out, and apart for each process of the test run.
_ports = itertools.count(10_000 + os.getpid() % 40 * 500)


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")
    return found


def tool(name):
    """Never pynetdicom's storescu, which hides DCMTK's in an active environment."""
    folders = [*os.get_exec_path(), "/usr/sbin"]
    others = (folder for folder in folders if not Path(folder, "qrscp").exists())
    return need(shutil.which(name, path=os.pathsep.join(others)), name)


def run(*command, check=True, env=(), **options):
    environment = os.environ | {"TCP_NODELAY": "1"} | dict(env)
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        errors="replace",
        env=environment,
        timeout=900,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def sonoeye(*arguments, **options):
    return run(COMMAND, *arguments, **options)


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_ports))):
            return port


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def certificates(folder, *names):
    """A new authority, and for each name the `tls` settings of a certificate that it signed."""
    folder.mkdir(parents=True)
    new = [tool("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "90"]
    run(*new, "-subj", "/CN=test authority", "-keyout", "ca.key", "-out", "ca.pem", cwd=folder)
    for name in names:
        run(
            *new,
            *("-subj", f"/CN={name}", "-CA", "ca.pem", "-CAkey", "ca.key"),
            *("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"),
            *("-keyout", f"{name}.key", "-out", f"{name}.pem"),
            cwd=folder,
        )
    files = {"certificate": "{}.pem", "key": "{}.key", "authority": "ca.pem"}
    return [{key: str(folder / file.format(name)) for key, file in files.items()} for name in names]


def peak_megabytes(*arguments):
    """The most memory that a `sonoeye-edge` command held."""
    script = """if True:
        import atexit, edge.cli
        atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1]))
        edge.cli.main()"""
    output = run(sys.executable, "-c", script, *arguments).stdout
    return int(re.findall(r"^\s*(\d+) kB", output, re.MULTILINE)[-1]) // 1000
