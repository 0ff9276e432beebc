"""Passes what each commit has done on to the metrics and the log."""

from __future__ import annotations

import logging

from stepwire_server.storage.committer import Observer
from stepwire_server.storage.transaction import Transaction
from stepwire_server.telemetry.logs import RunLabels, current_run
from stepwire_server.telemetry.metrics import Metrics

log = logging.getLogger(__name__)


class Monitor(Observer):
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def after_commit(self, tx: Transaction, seconds: float) -> None:
        self._metrics.commit_seconds.observe(seconds)
        for run in tx.changed_runs.values():
            if run.ended:
                self._metrics.ended(run)
            if run.ended and log.isEnabledFor(logging.DEBUG):
                outer = current_run.set(RunLabels.of(run))
                log.debug("The run has ended: %s.", run.status)
                current_run.reset(outer)
