"""Tells people of urgent findings by e-mail, chat or webhook, until one of them opens the exam."""

import logging
from collections.abc import Sequence

from pydantic import SecretStr

from edge.settings import Alerts
from edge.store import alerts
from edge.store.database import Store
from sonoeye_runtime.errors import WrongCallError

_NOW = 0.0
_RETRY_SECONDS = 60
_TITLE = "SonoEye: a B-scan needs urgent review"
_BODY = "An exam may show a finding that is urgent. The result is unverified. Open it: {link}"

log = logging.getLogger(__name__)
logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)  # its lines may quote a password


def check_addresses(settings: Alerts) -> None:
    from apprise import Apprise  # it loads slowly, and few nodes need it

    for key, addresses in {"to": settings.to, "escalate_to": settings.escalate_to}.items():
        for number, address in enumerate(addresses, 1):
            if not Apprise().add(address.get_secret_value()):
                raise WrongCallError(
                    f"alerts.{key}: address {number} is not one that Apprise knows"
                )


class Alerter:
    def __init__(self, db: Store, settings: Alerts | None) -> None:
        self._db, self._settings = db, settings
        self.trouble = ""

    def shorten_waits(self) -> None:
        if self._settings:
            alerts.limit_waits(self._db, self._db.now() + 60 * self._settings.repeat_minutes)

    def step(self) -> float | None:
        """Sends the alert that has been due for longest, and returns when there is more."""
        db, settings = self._db, self._settings
        if not settings or db.fault:
            return None
        if not (alert := alerts.due_alert(db)):
            return alerts.next_alert_at(db)
        link = f"{str(settings.console_url).rstrip('/')}/exams/{alert.exam_id}"
        title = f"{_TITLE} (reminder {alert.rounds})" if alert.rounds else _TITLE
        sent = _notify(settings.to, title, link)
        escalates_at = alert.raised_at + 60 * settings.escalate_after_minutes
        # If nobody could be told, waiting for an answer is no use.
        if escalated := bool(settings.escalate_to) and (db.now() >= escalates_at or not any(sent)):
            sent += _notify(settings.escalate_to, title, link)
        self.trouble = "" if all(sent) else f"{sent.count(False)} of {len(sent)} addresses failed"
        if self.trouble:
            log.error("an alert did not go: %s", self.trouble, extra={"exam": alert.exam_id})
        wait = 60 * settings.repeat_minutes
        again = db.now() + (wait if any(sent) else min(wait, _RETRY_SECONDS))
        if settings.escalate_to and not escalated:
            again = min(again, escalates_at)
        with db.transaction():
            alerts.postpone(db, alert, again, sent=any(sent))
            if any(sent):
                db.audit(alert.exam_id, "node", "escalated" if escalated else "alerted")
        return _NOW


def _notify(addresses: Sequence[SecretStr], title: str, link: str) -> list[bool]:
    """Returns whether each address took it. It names no patient and no finding."""
    from apprise import Apprise, NotifyType

    body = _BODY.format(link=link)
    return [
        bool(Apprise(address.get_secret_value()).notify(body, title, NotifyType.WARNING))
        for address in addresses
    ]
