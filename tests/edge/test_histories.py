"""Whatever happens, in whatever order, tier 1 is given only with proof, and always with it.

`make faults` takes the store through every history of four events, and not only of two.
"""

import os
import sqlite3
import tempfile
from contextlib import closing, contextmanager, suppress
from functools import cache
from itertools import product
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from dicom_node.header import ExamKey
from edge.assessment.resolver import resolve
from edge.intake.facts import Ledger, Outcome
from edge.intake.files import scored_exams
from edge.store.exams import exam_row
from edge.store.resolving import load_arrivals, resolve_exam
from sonoeye_runtime.errors import SonoEyeError
from tests.support.bench import Bench, scanner
from tests.support.histories import (
    EVENTS,
    MORE_EVENTS,
    FakePipeline,
    as_ledger,
    delivered,
    play,
    play_alone,
    possible_tiers,
    scored,
)

DEPTH = int(os.environ.get("SONOEYE_TEST_EVENTS", "2"))
P1, PIPELINE = ExamKey("", "P1", "1.9.1"), FakePipeline()


def histories(events, longest):
    return (h for length in range(1, longest + 1) for h in product(events.values(), repeat=length))


@cache
def resolved_tier(history):
    def look_up(image):
        return scored(history[image.latest.id].data), None

    exam = resolve(as_ledger(history), P1).as_exam(look_up, None)
    return PIPELINE.report(exam).revision.assessment.tier


@contextmanager
def fresh_bench():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:  # where a sync costs nothing
        yield (bench := Bench(Path(folder), PIPELINE))
        bench.db.close()


def test_every_history_of_four_events_resolves_to_a_tier_that_it_may_have():
    wrong = [h for h in histories(MORE_EVENTS, 4) if resolved_tier(h) not in possible_tiers(h)]
    assert wrong[:1] == []


def test_analyze_agrees_on_every_history_of_files(tmp_path):
    files = {name: event for name, event in EVENTS.items() if event.outcome is Outcome.RECEIVED}
    for history in histories(files, 4):
        for number, event in enumerate(history):
            (tmp_path / str(number)).write_bytes(event.data)
        exams = [exam for exam in scored_exams(PIPELINE, [tmp_path]) if exam.key == P1]
        tiers = [PIPELINE.report(exam).revision.assessment.tier for exam in exams] or [None]
        assert tiers == [resolved_tier(history)], history


class Explorer:
    """Walks every state that the store can reach, merging those that are alike.

    After each event, the assessor may take a step, the outbox may run, or the node may crash, in
    any order and any number of times. They may also run while an image is on its way.
    """

    def __init__(self, bench):
        self.bench, self.states = bench, 0

    def explore(self, history=(), starts=None):
        states = self._close(history, starts or [self._save(None)])
        for event in EVENTS.values() if len(history) < DEPTH else ():
            longer, following = (*history, event), []
            for state, way in product(states, ("plain", "watched", "crashed")):
                if way != "crashed" or event.outcome is Outcome.BROKEN_OFF:
                    following.append(self._after(state, self._happen, longer, way))
            self.explore(longer, following)

    def _happen(self, history, way):
        bench = self.bench

        def watch():
            bench.assess()
            assert ("P1", 1) not in [(patient, tier) for patient, _, tier in self._deliver()]

        def crash():
            raise InterruptedError

        meanwhile = {"plain": lambda: None, "watched": watch, "crashed": crash}[way]
        if history[-1].patient != "P1" and way == "watched":
            meanwhile = bench.assess
        try:
            play_alone(bench, history[-1], meanwhile)
        except InterruptedError:
            bench.crash()

    def _close(self, history, pending):
        """Checks and returns all that scheduling can make of these states."""
        known = {}
        while pending:
            if (state := pending.pop())[0] in known:
                continue
            known[state[0]] = state
            moves = self._step, lambda: self._send(history), self.bench.crash
            after = [self._after(state, move) for move in moves]
            if history and all(key == state[0] for key, *_ in after[:2]):  # nothing is left to do
                assert state[2] == resolved_tier(history), history
            pending += after
        self.states += len(known)
        return list(known.values())

    def _step(self):
        self.bench.assessor.step()

    def _send(self, history):
        for patient, _, tier in self._deliver():
            assert (patient, tier) != ("P1", 1) or 1 in possible_tiers(history), history

    def _deliver(self):
        sent = delivered(self.bench)
        self.in_the_pacs = [self.in_the_pacs, *(tier for p, _, tier in sent if p == "P1")][-1]
        return sent

    def _after(self, state, move, *arguments):
        _, database, self.in_the_pacs = state
        with closing(sqlite3.connect(":memory:")) as saved:
            saved.deserialize(database)
            saved.backup(self.bench.db._db)
        self.bench.wait(0.001)
        move(*arguments)
        return self._save(self.in_the_pacs)

    def _save(self, in_the_pacs):
        db = self.bench.db
        queries = (
            "SELECT content FROM scores WHERE NOT stale ORDER BY 1",
            """SELECT patient_id, state, basis, state = 'collecting' AND due_at <= ?1 FROM exams
               ORDER BY 1""",
            """SELECT basis, offered FROM revisions JOIN results ON revision_id = revisions.id
               JOIN deliveries ON result_id = results.id WHERE state = 'waiting' ORDER BY 1""",
            "SELECT DISTINCT basis IS NULL FROM revisions WHERE offered",
        )
        rows = (db.rows(query, *[db.now()] * ("?" in query)) for query in queries)
        key = in_the_pacs, *(tuple(map(tuple, found)) for found in rows)
        database = bytearray(db._db.serialize())
        database[18:20] = b"\1\1"  # a database in memory has no write-ahead log
        return key, bytes(database), in_the_pacs


def test_no_scheduling_and_no_crash_changes_what_the_pacs_is_told_last():
    with fresh_bench() as bench:
        (explorer := Explorer(bench)).explore()
    print(f"{explorer.states} states")
    assert explorer.states > len(EVENTS) ** DEPTH


STEPS = st.sampled_from(
    [*MORE_EVENTS, *["assess", "deliver", "hang up", "crash", "clear gaps"] * 2]
)


def run(steps, *, scheduled):
    """Returns what the PACS was told, and whether a person cleared a gap."""
    with fresh_bench() as bench:
        caller, sent, cleared = scanner(), [], False
        for step in [*steps, "hang up"]:
            event = MORE_EVENTS.get(step)
            if event:
                play(bench, event, caller, bench.assess if scheduled else lambda: None)
            if step == "crash":
                bench.crash()
            if step in ("hang up", "crash") or (event and event.outcome is Outcome.BROKEN_OFF):
                bench.intake.ended(caller, clean=step == "hang up")
                caller = scanner()
            if step == "clear gaps" and bench.exam_id():
                bench.wait(400)
                bench.assess()
                with suppress(SonoEyeError):
                    cleared |= bool(bench.actions.clear(bench.exam_id()))
                bench.wait(-400)
            if scheduled and step == "assess":
                bench.assessor.step()
            if scheduled and step == "deliver":
                bench.assess()
                sent += delivered(bench)
        bench.wait(1000)
        bench.assess()
        check_that_each_exam_is_resolved_from_enough_facts(bench.db)
        return [said[1:] for said in sent + delivered(bench) if said[0] == "P1"], cleared


def check_that_each_exam_is_resolved_from_enough_facts(db):
    everything = load_arrivals(db, db.column("SELECT id FROM arrivals"))
    for row in (exam_row(db, id) for id in db.column("SELECT id FROM exams")):
        if not db.value("SELECT 1 FROM acts WHERE exam_id = ?", row.id):
            whole = resolve(Ledger(everything), row.key)
            assert resolve_exam(db, row).basis == whole.basis == row.basis


@settings(max_examples=int(os.environ.get("SONOEYE_TEST_HISTORIES", "100")))
@given(st.lists(STEPS, min_size=5, max_size=14))
def test_longer_histories_in_shared_associations(steps):
    (sent, cleared), (at_once, _) = run(steps, scheduled=True), run(steps, scheduled=False)
    assert [number for number, _ in sent] == list(range(1, len(sent) + 1))
    last, unscheduled = (told[-1][1] if told else None for told in (sent, at_once))
    assert last == unscheduled
    possible = possible_tiers(tuple(MORE_EVENTS[step] for step in steps if step in MORE_EVENTS))
    assert last in possible or (cleared and possible == {None})
