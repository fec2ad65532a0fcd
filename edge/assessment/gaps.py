"""What may be missing from an exam. Pure.

Whatever is not known to have finished is a gap, until it comes whole or a person clears it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dicom_node.header import ExamKey, Header
from edge.intake.describing import shared_part
from edge.intake.facts import Arrival, Channel, Extent, Ledger, Outcome, Route
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import Reason

NEARBY_SECONDS = 120
"""An association that names no exam may belong to any that its sender sent to within this time."""

_ENOUGH_TO_BE_A_COPY = 0.5
_REASONS = {
    None: Reason.UNFINISHED,
    Outcome.RECEIVED: Reason.UNPLACED,
    Outcome.REFUSED: Reason.REFUSED,
    Outcome.BROKEN_OFF: Reason.REFUSED,
    Outcome.TOO_LARGE: Reason.TOO_LARGE,
    Outcome.NOT_ACCEPTED: Reason.NOT_ACCEPTED,
}


@dataclass(frozen=True)
class Gap:
    source: str
    """The id of an arrival, or of a pull."""
    subject: str
    """What is missing. Several tries at one object have the same."""
    reason: Reason
    header: Header
    """Empty, unless the object is known to be this exam's."""
    open_since: float | None = None
    """Set while the gap may still close by itself."""

    @property
    def identity(self) -> tuple[str, Eye, Reason]:
        return self.subject, self.header.eye, self.reason


def gaps_of(ledger: Ledger, key: ExamKey) -> Iterator[Gap]:
    """Yields the objects that may be this exam's and are not in it, and an unfinished pull."""
    own = [arrival for arrival in ledger.arrivals if arrival.exam == key]
    channels = {arrival.channel.id for arrival in own}
    for arrival in ledger.arrivals:
        if not arrival.is_scan or arrival.outcome not in _REASONS:
            continue
        beside = not arrival.exam and arrival.channel.id in channels
        nearby = not arrival.exam and not beside and _is_nearby(arrival, own, ledger)
        missing = not arrival.received and _study(arrival.exam) == key.study_uid
        if (beside or nearby or missing) and not is_mended(arrival, ledger, key):
            # Its association may yet name an exam, and so turn out not to be this one's.
            is_open = arrival.outcome is None or (nearby and arrival.channel.is_open)
            header = replace(arrival.header, age=None) if missing else Header()
            since = arrival.begun_at if is_open else None
            subject = arrival.header.sop_uid or arrival.header.sop_class
            yield Gap(str(arrival.id), subject, _REASONS[arrival.outcome], header, since)

    whole = [channel for channel in ledger.study_channels if channel.study_uid == key.study_uid]
    for index, channel in enumerate(whole):
        if not (any(later.clean for later in whole[index:]) or _was_sent_again(channel, own)):
            since = max([channel.opened_at, *(a.begun_at for a in own)])
            open_since = since if channel.is_open else None
            yield Gap(channel.id, channel.study_uid, Reason.UNFINISHED, Header(), open_since)


def _was_sent_again(channel: Channel, own: Sequence[Arrival]) -> bool:
    """Whether every image from before a restore has come again, and so the whole exam has."""
    before = {a.identity for a in own if a.received and a.begun_at <= channel.opened_at}
    since = {a.identity for a in own if a.received and a.begun_at > channel.opened_at}
    return channel.route is Route.RESTORE and before <= since


def _is_nearby(stray: Arrival, own: Sequence[Arrival], ledger: Ledger) -> bool:
    """Many scanners open an association for each image, so that its neighbours are elsewhere."""
    channel = stray.channel
    return (
        channel.route is Route.ASSOCIATION
        and any(
            (a.channel.ae_title, a.channel.address) == (channel.ae_title, channel.address)
            and abs(a.begun_at - stray.begun_at) <= NEARBY_SECONDS
            for a in own
        )
        and not any(a.exam and a.channel.id == channel.id for a in ledger.arrivals)
    )


def is_mended(lost: Arrival, ledger: Ledger, key: ExamKey) -> bool:
    """Whether an object that did not arrive, or did not decode, has come whole as well."""
    if lost.outcome is Outcome.NOT_ACCEPTED:
        return _class_has_come(lost, ledger, key)
    uid = lost.header.sop_uid
    namesakes = [
        arrival
        for arrival in ledger.arrivals
        if uid and arrival.header.sop_uid == uid and arrival.received and arrival.id != lost.id
    ]
    # A sender repeats neither what was acknowledged nor what it has yet to try, so these are
    # other images under one UID.
    beside = {
        arrival.identity
        for arrival in namesakes
        if arrival.channel.id == lost.channel.id and (lost.received or arrival.id < lost.id)
    }
    for copy in namesakes:
        fits = _study(copy.exam) == _study(lost.exam or (key if beside else copy.exam))
        if not (copy.exam and fits) or (lost.received and not copy.digest):
            continue
        shared = shared_part(lost.fingerprint, copy.fingerprint)
        if shared and shared >= _ENOUGH_TO_BE_A_COPY:
            return True
        # Frames that were judged give way only to a copy that is seen to start with them.
        may_be_a_retry = shared or (shared is None and lost.extent is not Extent.PART)
        apart = copy.identity not in beside or (shared and lost.channel.route is Route.FOLDER)
        is_later = copy.id > lost.id and apart
        if may_be_a_retry and is_later and _agrees(lost.header, copy.header):
            return True
    return False


def _study(key: ExamKey | None) -> str | None:
    """Unfinished objects go by their study alone: a patient id may need its sender's settings."""
    return key.study_uid if key else None


def _agrees(partial: Header, whole: Header) -> bool:
    return partial.eye in (Eye.UNKNOWN, whole.eye) and partial.number in (None, whole.number)


def _class_has_come(refusal: Arrival, ledger: Ledger, key: ExamKey) -> bool:
    """Whether a later association, with no such refusal, has brought a new object of the class."""
    of_class = [a for a in ledger.arrivals if a.header.sop_class == refusal.header.sop_class]
    refusing = {a.channel.id for a in of_class if a.outcome is Outcome.NOT_ACCEPTED}
    received = [a for a in of_class if a.received and a.exam == key]
    known = {a.identity for a in received if a.id < refusal.id or a.channel.id in refusing}
    return any(arrival.identity not in known for arrival in received)
