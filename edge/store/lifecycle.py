"""The life of an exam, as one table."""

from enum import StrEnum


class State(StrEnum):
    COLLECTING = "collecting"
    REPORTED = "reported"
    NOTHING_TO_REPORT = "nothing to report"
    SET_ASIDE = "set aside"


class Event(StrEnum):
    CHANGED = "changed"
    """An image came, went or was corrected, or the operator asked for a new assessment."""
    RESULTS_MADE = "results made"
    NO_USABLE_IMAGE = "no usable image"
    GAVE_UP = "gave up"


TRANSITIONS = {
    (State.COLLECTING, Event.CHANGED): State.COLLECTING,
    (State.COLLECTING, Event.RESULTS_MADE): State.REPORTED,
    (State.COLLECTING, Event.NO_USABLE_IMAGE): State.NOTHING_TO_REPORT,
    (State.COLLECTING, Event.GAVE_UP): State.SET_ASIDE,
    (State.REPORTED, Event.CHANGED): State.COLLECTING,
    (State.NOTHING_TO_REPORT, Event.CHANGED): State.COLLECTING,
    (State.SET_ASIDE, Event.CHANGED): State.COLLECTING,
}
