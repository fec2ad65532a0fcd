"""The node as a service: its console, its signals, and its word to systemd."""

import logging
import os
import queue
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from edge.delivery.alerter import check_addresses
from edge.service.logs import start_logging
from edge.service.node import Node
from edge.settings import Settings
from edge.store.users import require_user
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.errors import SonoEyeError

_WATCHDOG_SECONDS = 5
_STOPS = signal.SIGINT, signal.SIGTERM

log = logging.getLogger(__name__)


@contextmanager
def running(settings: Settings) -> Iterator[tuple[Node, str]]:
    """The node, and the address of its console."""
    settings.reports.words()
    if settings.alerts:
        check_addresses(settings.alerts)
    open_bundle(settings.model.path)
    if settings.model.candidate:
        open_bundle(settings.model.candidate)
    with ExitStack() as stack:
        node = Node(settings)
        stack.callback(node.stop)
        require_user(node.db, settings.console.host)
        with _binding("listener", settings.listener.host, settings.listener.port):
            node.listen()
        from edge.console.server import console  # after the listener, which need not wait for it

        with _binding("console", settings.console.host, settings.console.port):
            address = stack.enter_context(console(node))
        node.work()
        yield node, address


@contextmanager
def _binding(section: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise SonoEyeError(f"the {section} cannot start on {host}:{port}: {cause}") from None


def run_service(settings: Settings, reload: Callable[[], Settings]) -> None:
    start_logging()
    os.umask(0o077)
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    signal.signal(signal.SIGHUP, lambda received, _: signals.put(received))
    for stop in _STOPS:
        signal.signal(stop, lambda *_: sys.exit())  # an engine can take minutes to build
    with running(settings) as (node, address):
        for stop in _STOPS:
            signal.signal(stop, lambda received, _: signals.put(received))
        log.info("ready; the console is at %s", address)
        _tell_systemd("READY=1")
        while True:
            with suppress(queue.Empty):
                if signals.get(timeout=_WATCHDOG_SECONDS) != signal.SIGHUP:
                    break
                threading.Thread(target=_change_model, args=(node, reload), daemon=True).start()
            # A restart mends neither a full disk nor a bad bundle, so only the listener counts.
            if node.health()["listener"].ok and node.db.value("SELECT 1"):
                _tell_systemd("WATCHDOG=1")
        _tell_systemd("STOPPING=1")


def _change_model(node: Node, reload: Callable[[], Settings]) -> None:
    try:
        node.change_model(reload())
        node.reload_fault = ""
    except SonoEyeError as error:
        node.reload_fault = str(error)
        log.error("the old bundle goes on serving: %s", error)


def _tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
            channel.sendto(message.encode(), f"\0{address[1:]}" if address[0] == "@" else address)
