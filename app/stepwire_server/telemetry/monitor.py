"""Hears what the service does, and passes it to the log, the tally and the traces."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from stepwire import Listener
from stepwire_server.model import Run
from stepwire_server.runs.monitor import Monitor
from stepwire_server.telemetry.logs import current_run
from stepwire_server.telemetry.tally import Tally
from stepwire_server.telemetry.tracing import Tracing

log = logging.getLogger(__name__)


class Telemetry(Monitor):
    def __init__(self) -> None:
        self.tally = Tally()
        self._tracing = Tracing()

    @contextmanager
    def executing(self, run: Run) -> Iterator[Listener | None]:
        # Never reset: the context is the attempt's own, and what is logged after it belongs to it.
        current_run.set(run)
        with self._tracing.attempt(run) as listener:
            yield listener

    @contextmanager
    def following(self) -> Iterator[None]:
        self.tally.open_streams += 1
        try:
            yield
        finally:
            self.tally.open_streams -= 1

    def stepped(self, run: Run, seconds: float) -> None:
        self.tally.steps[run.graph].add(seconds)

    def ended(self, run: Run) -> None:
        self.tally.ended[run.graph, run.status] += 1
        if run.started_at and run.ended_at:
            self.tally.runs[run.graph].add(max(run.ended_at - run.started_at, 0) / 1e6)
        self._tracing.ended(run)
        if log.isEnabledFor(logging.DEBUG):
            outer = current_run.set(run)
            log.debug("The run has ended: %s.", run.status)
            current_run.reset(outer)

    def committed(self, seconds: float) -> None:
        self.tally.commits.add(seconds)
