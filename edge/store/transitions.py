"""Moves a stored exam through its life cycle. Callers hold a transaction."""

from edge.store.database import Store
from edge.store.lifecycle import TRANSITIONS, Event, State


def advance(store: Store, exam: str, event: Event, **columns: object) -> None:
    state = TRANSITIONS[State(store.value("SELECT state FROM exams WHERE id = ?", exam)), event]
    settings = "".join(f", {name} = ?" for name in columns)
    store.rows(
        f"UPDATE exams SET state = ?, changes = changes + 1{settings} WHERE id = ?",
        *(state, *columns.values(), exam),
    )


def reopen(store: Store, exam: str, due_at: float, association: str = "") -> None:
    advance(store, exam, Event.CHANGED, due_at=due_at, association=association, tries=0, failure="")
