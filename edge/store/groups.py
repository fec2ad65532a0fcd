"""The groups of exams that the status page counts, and that the worklist can show."""

from dataclasses import dataclass
from enum import StrEnum

_DELIVERIES = """FROM revisions JOIN results ON revision_id = revisions.id
                 JOIN deliveries ON result_id = results.id"""
_OWED = f"""hold IS NULL AND outcome IS NOT NULL AND id IN (
    SELECT exam_id {_DELIVERIES} WHERE destination = ?
    AND deliveries.state NOT IN ('delivered', 'dropped') AND deliveries.state"""

NOT_SENT = f"""finished_at IS NOT NULL AND state = 'reported' AND NOT silent AND NOT EXISTS (
    SELECT 1 {_DELIVERIES} WHERE destination = ? AND deliveries.state != 'dropped'
    AND revisions.id = (SELECT max(id) FROM revisions WHERE exam_id = exams.id AND NOT void))"""
"""A stored exam of which one destination has nothing, and is owed nothing."""


class Kind(StrEnum):
    COLLECTING = "collecting"
    REPORTED = "reported"
    NOTHING_TO_REPORT = "nothing to report"
    SET_ASIDE = "set aside"
    HELD = "held"
    ALERTING = "alerting"
    WAITING = "waiting"
    REFUSED = "refused"
    NOT_SENT = "not sent"


@dataclass(frozen=True)
class Group:
    kind: Kind
    destination: str = ""
    """For the last three kinds."""

    @property
    def condition(self) -> tuple[str, tuple[str, ...]]:
        """SQL that chooses among `exams`, and its values."""
        match self.kind:
            case Kind.HELD:
                return "hold IS NOT NULL", ()
            case Kind.ALERTING:
                return "id IN (SELECT exam_id FROM alerts WHERE next_at IS NOT NULL)", ()
            case Kind.WAITING:
                return f"{_OWED} != 'parked')", (self.destination,)
            case Kind.REFUSED:
                return f"{_OWED} = 'parked')", (self.destination,)
            case Kind.NOT_SENT:
                return NOT_SENT, (self.destination,)
        return "state = ?", (self.kind,)
