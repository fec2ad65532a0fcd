"""When an exam's result may go. Pure."""

from edge.assessment.resolver import Resolution
from sonoeye_runtime.assessment import Assessment, Doubt

NORMAL_WAIT = 6
"""A normal result is never urgent, and waits this many quiet times for a further view."""
LONGEST_WAIT = 300
"""Seconds, for a transfer that does not finish or a scanner that never ends its association."""
_SHORTEST_WAIT = 2
"""Seconds that even a finding waits for an object which is on its way."""


def quiet_at(resolution: Resolution, changed_at: float, quiet_seconds: float) -> float:
    """When the exam has gone quiet. With no quiet time, that is when its associations end."""
    if not quiet_seconds and resolution.sender_connected:
        return changed_at + LONGEST_WAIT
    return changed_at + quiet_seconds


def ready_at(
    resolution: Resolution,
    changed_at: float,
    quiet_seconds: float,
    assessment: Assessment | None,
) -> float:
    """When this assessment of a quiet exam may go; without one, when any may."""
    eyes = assessment.eyes if assessment else ()
    urgent = any((eye.tier or 0) > 1 or eye.possible for eye in eyes)
    normal = not assessment or (
        bool(eyes) and all(eye.tier == 1 or eye.doubt is Doubt.CANNOT_RULE_OUT for eye in eyes)
    )
    patience = max(quiet_seconds, _SHORTEST_WAIT) if urgent else LONGEST_WAIT
    arriving = (gap.open_since + patience for gap in resolution.gaps if gap.open_since is not None)
    waits = NORMAL_WAIT if normal and not resolution.silent else 1
    return max([changed_at + waits * quiet_seconds, *arriving])
