"""How many runs each owner has open, on all servers."""

from __future__ import annotations

from collections import Counter
from math import inf
from time import monotonic

from stepwire_server.errors import Overloaded
from stepwire_server.settings import Settings
from stepwire_server.storage.transaction import Transaction

_FRESH_SECONDS = 1
_SECONDS_PER_COUNTED_RUN = 20e-6
"""Counting again this soon keeps it to a small share of the time, however long the queue is."""


class Backlog:
    """The database is asked about once a second, and runs that are accepted meanwhile are added.

    So the figures may be too high, and are checked again before a run is refused for them.
    """

    def __init__(self, settings: Settings) -> None:
        self._owner_limit = settings.max_queued_runs
        self._total_limit = settings.max_total_queued_runs
        self._pending: Counter[str] = Counter()
        self._open: Counter[str] = Counter()
        self._total_pending = self._counted = 0
        self._counted_at = -inf

    def open_runs(self, tx: Transaction, owner: str) -> int:
        self._count(tx, unless_within=_FRESH_SECONDS)
        return self._open[owner]

    def refuse_if_full(self, tx: Transaction, owner: str) -> None:
        self._count(tx, unless_within=_FRESH_SECONDS)
        if self._complaint(owner):
            self._count(tx, unless_within=self._counted * _SECONDS_PER_COUNTED_RUN)
        if complaint := self._complaint(owner):
            raise Overloaded("queue_full", f"{complaint} Try again shortly.")

    def add(self, owner: str) -> None:
        """For a run that is being accepted."""
        if monotonic() - self._counted_at < _FRESH_SECONDS:  # Otherwise the next count finds it.
            self._pending[owner] += 1
            self._open[owner] += 1
            self._total_pending += 1

    def _complaint(self, owner: str) -> str | None:
        if self._pending[owner] >= self._owner_limit:
            return f"{self._owner_limit} runs of yours are waiting already."
        if self._total_pending >= self._total_limit:
            return f"{self._total_limit} runs are waiting already, of all owners together."
        return None

    def _count(self, tx: Transaction, unless_within: float) -> None:
        if monotonic() - self._counted_at >= unless_within:
            self._pending, self._open = tx.count_runs_by_owner()
            self._total_pending, self._counted = self._pending.total(), self._open.total()
            self._counted_at = monotonic()
