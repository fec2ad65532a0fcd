"""What /metrics shows. No label names a patient."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._stages = Histogram(
            "sonoeye_stage_seconds",
            "Time in each stage",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.restarts = Counter(
            "sonoeye_worker_restarts", "Restarts of the worker", registry=registry
        )

    def stage(self, name: str) -> Histogram:
        return self._stages.labels(name)
