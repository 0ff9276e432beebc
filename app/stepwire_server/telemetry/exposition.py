"""Writes the metrics in Prometheus's format. It is imported at the first scrape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import TypeAlias, get_args

from prometheus_client import PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from stepwire_server.model import OPEN, RunStatus, now
from stepwire_server.service import Service
from stepwire_server.storage.run_queries import OpenRuns
from stepwire_server.telemetry.tally import BOUNDS, Durations, Tally

_Series: TypeAlias = Mapping[tuple[str, ...], Durations]
"""By the values of their labels."""

_FINAL = [status for status in get_args(RunStatus) if status not in OPEN]
_BUCKETS = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]


@dataclass(frozen=True)
class Scrape:
    service: Service
    tally: Tally
    open_runs: Sequence[OpenRuns] | None
    """None if the database didn't answer."""

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._of_process()
        yield GaugeMetricFamily(
            "stepwire_database_up", "Whether the database answered.", self.open_runs is not None
        )
        if self.open_runs is not None:
            yield from _of_database(self.open_runs)
        yield from PROCESS_COLLECTOR.collect()

    def _of_process(self) -> Iterator[Metric]:
        tally, graphs = self.tally, self.service.graphs
        ended = CounterMetricFamily(
            "stepwire_runs_ended", "Runs that this process has ended.", labels=["graph", "status"]
        )
        # A series that began at one would hide its first run from rate().
        for labels in sorted({*product(graphs, _FINAL), *tally.ended}):
            ended.add_metric(labels, tally.ended[labels])
        yield ended
        yield GaugeMetricFamily(
            "stepwire_runs_executing",
            "Runs that this process is executing.",
            len(self.service.attempts.active),
        )
        yield GaugeMetricFamily(
            "stepwire_open_streams", "Streams that are following a run.", tally.open_streams
        )
        for name, meaning, by_graph in (
            ("stepwire_run_seconds", "From a run's first start to its end.", tally.runs),
            ("stepwire_step_seconds", "From a run's checkpoint to its next.", tally.steps),
        ):
            series: _Series = {(graph,): by_graph[graph] for graph in graphs}
            yield _histogram(name, meaning, ["graph"], series)
        yield _histogram(
            "stepwire_commit_seconds",
            "A transaction, which many runs may share.",
            [],
            {(): tally.commits},
        )


def _of_database(groups: Sequence[OpenRuns]) -> Iterator[Metric]:
    numbers: Counter[str] = Counter()
    for group in groups:
        numbers[group.status] += group.number
    by_status = GaugeMetricFamily("stepwire_runs_open", "On all servers.", labels=["status"])
    for status in OPEN:
        by_status.add_metric([status], numbers[status])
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


def _histogram(name: str, meaning: str, labels: Sequence[str], series: _Series) -> Metric:
    family = HistogramMetricFamily(name, meaning, labels=labels)
    for values, durations in series.items():
        buckets = list(zip(_BUCKETS, accumulate(durations.counts), strict=True))
        family.add_metric(values, buckets, durations.total)
    return family
