"""The gauges of /metrics, read from the store and the node whenever they are asked for."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from edge.service.node import Node
from edge.store import figures
from edge.store.lifecycle import State


class Gauges(Collector):
    def __init__(self, node: Node) -> None:
        self._node = node

    def collect(self) -> Iterator[GaugeMetricFamily]:
        node, db = self._node, self._node.db
        health = {name: check.ok for name, check in node.health().items()}
        yield _gauge("healthy", "1 for each part that works", "part", health)
        serving = node.assessor.serving
        engine = {serving.engine: bool(serving.fallback)} if serving else {}
        yield _gauge("engine_fallback", "1 if `auto` could not use a GPU", "engine", engine)
        free = {"data": db.free_bytes}
        yield _gauge("disk_free_bytes", "Free space", "folder", free)

        states, tiers = Counter[str](dict.fromkeys((*State, "held"), 0)), Counter[str]()
        for group in figures.exam_counts(db):
            states["held" if group.held else group.state] += group.count
            if group.state == State.REPORTED:
                tiers[str(group.tier or "none")] += group.count
        yield _gauge("exams", "Stored exams; `collecting` is the assessor's queue", "state", states)
        yield _gauge("reported_exams", "Reported exams by Eye-RADS", "tier", tiers)

        owed = figures.undelivered(db)
        idle = dict.fromkeys((peer.name for peer in node.settings.destinations), 0)
        for column, meaning in _OF_A_DESTINATION.items():
            values = idle | {name: getattr(row, column) for name, row in owed.items()}
            yield _gauge(f"outbox_{column}", meaning, "destination", values)
        senders = figures.senders_today(db)
        for column, meaning in _OF_A_SENDER.items():
            values = {name: getattr(day, column) for name, day in senders.items()}
            yield _gauge(f"sender_{column}", meaning, "sender", values)


_OF_A_DESTINATION = {
    "waiting": "Exams whose results are on their way",
    "parked": "Exams with a result that was refused",
    "oldest_seconds": "Age of the oldest result on its way",
}
_OF_A_SENDER = {
    "images": "Images in the last 24 hours",
    "rejected": "Share of those that were left out",
}


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"sonoeye_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
