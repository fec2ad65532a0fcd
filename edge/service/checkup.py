"""What `doctor` looks at, and how it says to mend each fault."""

import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import partial
from itertools import chain
from pathlib import Path

from cryptography import x509
from pydicom import uid

from dicom_node.network.peers import Destination, Peer, Tls
from dicom_node.network.sending import echo, refused_classes
from dicom_node.network.services import COMMITMENT, FIND
from dicom_node.network.stow import ping
from dicom_node.results.forms import Form
from edge.delivery.alerter import check_addresses
from edge.delivery.mllp import connect
from edge.intake.receiver import Intake
from edge.settings import Alerts, Settings, is_loopback
from edge.store.database import HOW_TO_RECOVER, Store, StoreError, lock_folder
from edge.store.exports import export_warning
from edge.store.figures import undelivered
from edge.store.users import Users
from engines.selection import open_engine
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.errors import SonoEyeError
from sonoeye_runtime.verdict import Fitness, verdict

_SOON = timedelta(days=30)
_CLASSES = {
    Form.SUMMARY: uid.SecondaryCaptureImageStorage,
    Form.HEATMAPS: uid.SecondaryCaptureImageStorage,
    Form.SR: uid.ComprehensiveSRStorage,
    Form.IHE_SR: uid.Comprehensive3DSRStorage,
    Form.PDF: uid.EncapsulatedPDFStorage,
}


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAULT = "FAULT"


Verdict = tuple[Level, str]


def check_up(settings: Settings) -> Iterator[tuple[Level, str, str]]:
    console, title = settings.console, settings.listener.ae_title
    checks: list[tuple[str, Callable[[], Verdict], str]] = [
        ("wording", partial(_wording, settings), "correct [reports]"),
        ("data folder", partial(_data_folder, settings), "correct data_dir, or who owns it"),
        ("ports", partial(_ports, settings), "stop what uses it, or change host or port"),
        ("bundle", partial(_bundle, settings), "correct [model] path"),
        ("engine", partial(_engine, settings), 'mend the driver or bundle, or set engine = "cpu"'),
    ]
    if settings.reports.phrases:
        checks.append(("phrases", partial(_phrases, settings), "correct [reports] phrases"))
    if candidate := settings.model.candidate:
        checks.append(("candidate", partial(_candidate, candidate), "correct [model] candidate"))
    if alerts := settings.alerts:
        checks.append(("alerts", partial(_alerts, alerts), "correct [alerts]"))
    renew = "give a current PEM certificate, its own key, and the authority's certificate"
    peers: dict[str, Sequence[Peer]] = {
        "destination": settings.destinations,
        "archive": settings.archives,
    }
    owners = {"listener": settings.listener.tls} | {p.name: p.tls for p in chain(*peers.values())}
    checks += [(f"{name} TLS", partial(_tls, tls), renew) for name, tls in owners.items() if tls]
    if console.certificate and console.key:
        checks.append(
            ("console TLS", partial(_certificate, console.certificate, console.key), renew)
        )
    advice = f"check its address, and that it is running and lets {title} in"
    for kind, listed in peers.items():
        checks += [(f"{kind} {p.name}", partial(_answers, p, title), advice) for p in listed]

    yield Level.OK, "settings", "valid"
    for subject, check, advice in checks:
        try:
            level, text = check()
        except (SonoEyeError, OSError, ValueError) as error:
            level, text = Level.FAULT, f"{error}. To mend it: {advice}"
        yield level, subject, text
    if not settings.destinations:
        yield Level.NOTE, "destinations", "none, so results stay on the node: add [[destinations]]"
    if not is_loopback(console.host) and not _has_user(settings):
        yield (
            Level.FAULT,
            "console",
            f"it has no user, so it cannot serve {console.host}: run `users add`",
        )
    if not is_loopback(console.host) and not console.certificate:
        yield Level.NOTE, "console", "passwords travel in clear: set certificate and key"


def _has_user(settings: Settings) -> bool:
    with suppress(SonoEyeError, OSError), closing(Store(settings.data_dir, create=False)) as db:
        return bool(Users(db).all())
    return False


def _wording(settings: Settings) -> Verdict:
    return Level.OK, settings.reports.words().language


def _phrases(settings: Settings) -> Verdict:
    return Level.OK, f"{len(settings.reports.site_phrases().meanings)} of the site's own"


def _data_folder(settings: Settings) -> Verdict:
    try:
        db = Store(settings.data_dir)
    except StoreError as error:  # it says how to mend it
        return Level.FAULT, str(error)
    if not Intake(db, settings).has_room:
        return Level.FAULT, "its disk is below least_free_mb: free some space, or lower keep_days"
    db.check_integrity()
    if db.fault:
        return Level.FAULT, f"{db.fault}. {HOW_TO_RECOVER}"
    if db.objects.fault:
        return Level.FAULT, f"{db.objects.fault}: put it back, or restore a backup"
    if gone := undelivered(db).keys() - {peer.name for peer in settings.destinations}:
        advice = "put it back, or `exams resend` or `exams discard` those exams"
        return Level.FAULT, f"results wait for {gone.pop()}, which is not in the settings: {advice}"
    if warning := export_warning(db, settings.storage.keep_days):
        return Level.NOTE, warning
    return Level.OK, str(settings.data_dir)


def _ports(settings: Settings) -> Verdict:
    try:
        lock_folder(settings.data_dir, "").close()
    except StoreError:
        return Level.OK, "in use by the running node"
    for part in (settings.listener, settings.console):
        family = socket.AF_INET6 if ":" in part.host else socket.AF_INET
        socket.create_server((part.host, part.port), family=family).close()
    return Level.OK, f"{settings.listener.port} and {settings.console.port} are free"


def _bundle(settings: Settings) -> Verdict:
    manifest = open_bundle(settings.model.path).manifest
    name = f"{manifest.name} {manifest.version}"
    if manifest.simulated:
        return (
            Level.NOTE,
            f"{name} is simulated and assesses no real scan: train one, for [model] path",
        )
    judged = verdict(manifest)
    return Level.OK if judged.fitness is Fitness.FIT else Level.NOTE, f"{name}. {judged}"


def _candidate(folder: Path) -> Verdict:
    manifest = open_bundle(folder).manifest
    return Level.OK, f"{manifest.name} {manifest.version} assesses every exam too, silently"


def _engine(settings: Settings) -> Verdict:
    bundle = open_bundle(settings.model.path)
    engine = open_engine(bundle, settings.model.engine, settings.data_dir / "engines")
    text = f"{engine.name} passes the probes"
    return (Level.NOTE, f"{text}; {engine.fallback}") if engine.fallback else (Level.OK, text)


def _tls(tls: Tls) -> Verdict:
    tls.context(server=True)
    if not (tls.certificate and tls.key):
        return Level.OK, "checks the peer, and shows no certificate"
    return _certificate(tls.certificate, tls.key)


def _certificate(certificate: Path, key: Path) -> Verdict:
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key)
    until = x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc
    if (left := until - datetime.now(UTC)) < timedelta(0):
        raise ValueError(f"{certificate} expired on {until:%Y-%m-%d}")
    return Level.NOTE if left < _SOON else Level.OK, f"valid until {until:%Y-%m-%d}"


def _alerts(alerts: Alerts) -> Verdict:
    check_addresses(alerts)
    return Level.OK, "the addresses are well formed; nothing was sent to them"


def _answers(peer: Peer, calling: str) -> Verdict:
    if not isinstance(peer, Destination):
        needed = [FIND]
    elif peer.protocol == "hl7":
        connect(peer)
        return Level.OK, "takes connections"
    elif peer.url:
        ping(peer)
        return Level.OK, "answers"
    else:
        needed = list(dict.fromkeys(_CLASSES[form] for form in peer.forms))
        needed += [COMMITMENT] * peer.commitment
    echo(peer, calling)
    if refused := refused_classes(peer, calling, needed):
        names = ", ".join(sop_class.name for sop_class in refused)
        return Level.FAULT, f"it refuses {names}: enable that there, or change its settings here"
    return Level.OK, "answers, and accepts all that the settings need"
