"""The life of an exam, as one table."""

from enum import StrEnum


class State(StrEnum):
    COLLECTING = "collecting"
    REPORTED = "reported"
    NOTHING_TO_REPORT = "nothing to report"
    SET_ASIDE = "set aside"


class Event(StrEnum):
    CHANGED = "changed"
    """The ledger has a new fact that may bear on it."""
    ASSESSED = "assessed"
    NO_USABLE_IMAGE = "no usable image"
    WORKER_FAILED = "worker failed"


TRANSITIONS = {
    (State.COLLECTING, Event.CHANGED): State.COLLECTING,
    (State.COLLECTING, Event.ASSESSED): State.REPORTED,
    (State.COLLECTING, Event.NO_USABLE_IMAGE): State.NOTHING_TO_REPORT,
    (State.COLLECTING, Event.WORKER_FAILED): State.SET_ASIDE,
    (State.REPORTED, Event.CHANGED): State.COLLECTING,
    (State.NOTHING_TO_REPORT, Event.CHANGED): State.COLLECTING,
    (State.SET_ASIDE, Event.CHANGED): State.COLLECTING,
}
