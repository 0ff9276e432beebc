"""What a server counts and times, and the text of it that Prometheus scrapes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, TypeAlias, get_args

from prometheus_client import (
    PROCESS_COLLECTOR,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily

from stepwire_server.model import OPEN, OpenRuns, Run, RunStatus, now

Departure: TypeAlias = Literal["crashed", "retired"]

_FINAL = [status for status in get_args(RunStatus) if status not in OPEN]
_BUCKETS = (
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800
)  # fmt: skip
"""In seconds: from a commit to a long agent's run."""


class Metrics:
    """It has a registry of its own, so an application that mounts the service keeps the default."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace="stepwire", registry=registry)
        gauge = partial(Gauge, namespace="stepwire", registry=registry)
        histogram = partial(Histogram, namespace="stepwire", registry=registry, buckets=_BUCKETS)
        self.open_streams = gauge("open_streams", "Streams that are following a run.")
        self.executing = gauge("runs_executing", "Runs that this server is executing.")
        self.executor_memory = gauge("executor_memory_bytes", "Resident, of all executors.")
        self.commit_seconds = histogram(
            "commit_seconds", "A transaction, which many runs may share."
        )
        ended = counter("runs_ended", "Runs that this server has ended.", ["graph", "status"])
        runs = histogram("run_seconds", "From a run's first start to its end.", ["graph"])
        steps = histogram("step_seconds", "From a run's checkpoint to its next.", ["graph"])
        replaced = counter("executors_replaced", "Executors that crashed or were unfit.", ["how"])
        # Finding a series by its labels costs more than adding to it.
        self._ended = cache(ended.labels)
        self._runs, self._steps = cache(runs.labels), cache(steps.labels)
        self._replaced = {how: replaced.labels(how) for how in get_args(Departure)}

    def stepped(self, graph: str, durations: Sequence[float]) -> None:
        for seconds in durations:
            self._steps(graph).observe(seconds)

    def ended(self, run: Run) -> None:
        self._ended(run.graph, run.status).inc()
        if run.started_at and run.ended_at:
            self._runs(run.graph).observe(max(run.ended_at - run.started_at, 0) / 1e6)

    def executor_replaced(self, how: Departure) -> None:
        self._replaced[how].inc()

    def text(self, graphs: Iterable[str], open_runs: Sequence[OpenRuns] | None) -> bytes:
        """`open_runs` is None if the database didn't answer."""
        for graph in graphs:  # A series that began at one would hide its first run from rate().
            self._runs(graph)
            self._steps(graph)
            for status in _FINAL:
                self._ended(graph, status)
        return generate_latest(_Scrape(self._registry, open_runs))


@dataclass(frozen=True)
class _Scrape:
    registry: CollectorRegistry
    open_runs: Sequence[OpenRuns] | None

    def collect(self) -> Iterator[Metric]:
        for family in self.registry.collect():
            # The library's own switch for these would affect the whole process.
            family.samples = [it for it in family.samples if not it.name.endswith("_created")]
            yield family
        yield GaugeMetricFamily(
            "stepwire_database_up", "Whether the database answered.", self.open_runs is not None
        )
        if self.open_runs is not None:
            yield from _of_database(self.open_runs)
        yield from PROCESS_COLLECTOR.collect()


def _of_database(groups: Sequence[OpenRuns]) -> Iterator[Metric]:
    by_status = GaugeMetricFamily("stepwire_runs_open", "On all servers.", labels=["status"])
    for status in OPEN:
        by_status.add_metric([status], sum(it.number for it in groups if it.status == status))
    depth = GaugeMetricFamily(
        "stepwire_queue_depth", "Pending runs, on all servers.", labels=["waiting_for"]
    )
    age = GaugeMetricFamily(
        "stepwire_queue_age_seconds", "The age of the oldest of them.", labels=["waiting_for"]
    )
    queues = {group.hold_their_threads: group for group in groups if group.status == "pending"}
    for label, queue in (("worker", queues.get(True)), ("thread", queues.get(False))):
        depth.add_metric([label], queue.number if queue else 0)
        age.add_metric([label], max(now() - queue.oldest_created_at, 0) / 1e6 if queue else 0)
    yield from (by_status, depth, age)
