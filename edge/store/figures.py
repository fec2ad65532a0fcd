"""The counts of the status page, the metrics and `doctor`."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from edge.store.database import Store
from edge.store.deliveries import UNDELIVERED
from edge.store.groups import Group
from edge.store.lifecycle import State
from edge.store.records import REVISION

_DAY = 86400
_RECENT_IMAGES, _WORRYING_SHARE = 10, 0.5


def count(db: Store, group: Group) -> int:
    condition, values = group.condition
    return int(db.value(f"SELECT count(*) FROM exams WHERE {condition}", *values))


def backlog(db: Store) -> int:
    """Counts the exams that are open, and the results that are on their way."""
    return int(
        db.value(
            f"""SELECT (SELECT count(*) FROM exams WHERE state = 'collecting')
                + (SELECT count(*) FROM deliveries INDEXED BY outbox
                   WHERE {UNDELIVERED} AND state != 'parked')"""
        )
    )


@dataclass(frozen=True)
class ExamCount:
    state: State
    tier: int | None
    held: bool
    count: int


def exam_counts(db: Store) -> list[ExamCount]:
    query = """SELECT state, tier, hold IS NOT NULL AS held, count(*) AS count FROM exams
               GROUP BY state, tier, hold"""
    return db.records(ExamCount, query)


@dataclass(frozen=True)
class Undelivered:
    """Counts exams. Those that are held are no fault of the destination's, and are left out."""

    destination: str
    waiting: int
    parked: int
    oldest_seconds: float
    """Of those that are waiting."""


def undelivered(db: Store) -> dict[str, Undelivered]:
    rows = db.records(
        Undelivered,
        f"""SELECT destination,
            count(DISTINCT exam_id) FILTER (WHERE deliveries.state != 'parked') AS waiting,
            count(DISTINCT exam_id) FILTER (WHERE deliveries.state = 'parked') AS parked,
            coalesce(? - min(queued_at) FILTER (WHERE deliveries.state != 'parked'), 0)
                AS oldest_seconds
            FROM deliveries INDEXED BY outbox JOIN results ON results.id = result_id
            JOIN revisions ON revisions.id = revision_id JOIN exams ON exams.id = exam_id
            WHERE {UNDELIVERED} AND hold IS NULL AND exams.outcome IS NOT NULL GROUP BY 1""",
        db.now(),
    )
    return {row.destination: row for row in rows}


@dataclass(frozen=True)
class SenderDay:
    fates: list[str | None]
    """Why each image was left out or did not arrive, if so; the newest last."""
    last: float

    @property
    def images(self) -> int:
        return len(self.fates)

    @property
    def rejected(self) -> float:
        return sum(map(bool, self.fates)) / self.images

    @property
    def reasons(self) -> list[tuple[str, int]]:
        return Counter(filter(None, self.fates)).most_common()

    @property
    def is_failing(self) -> bool:
        """By its last few images, so that a change shows long before the day's share does."""
        recent = self.fates[-_RECENT_IMAGES:]
        return sum(map(bool, recent)) >= _WORRYING_SHARE * len(recent)


def senders_today(db: Store) -> dict[str, SenderDay]:
    """The last 24 hours. A scanner's own reports are not counted as images."""
    fates, last = defaultdict(list), {}
    for sender, begun_at, fate in db.rows(
        """SELECT ae_title, begun_at,
           iif(outcome != 'received', outcome, iif(placed, left_out, 'unplaced'))
           FROM arrivals JOIN channels ON channels.id = channel LEFT JOIN decodings USING (content)
           WHERE placed IN (0, 1) AND begun_at > ? AND outcome != 'own result'
           AND extent IS NOT 'no scan' ORDER BY begun_at""",
        db.now() - _DAY,
    ):
        fates[sender].append(fate)
        last[sender] = begun_at
    return {sender: SenderDay(fates[sender], last[sender]) for sender in fates}


@dataclass(frozen=True)
class Agreement:
    eyes: int
    """Those that were reviewed, and that the model gave a tier."""
    agreed: int
    without_tier: int


def agreement(db: Store) -> Agreement:
    rows = db.rows("SELECT eye, agrees, outcome FROM reviews JOIN exams ON id = exam_id")
    judged = [
        agrees
        for eye, agrees, outcome in rows
        if outcome
        if any(e.eye == eye and e.tier for e in REVISION.validate_json(outcome).assessment.eyes)
    ]
    return Agreement(len(judged), sum(judged), len(rows) - len(judged))
