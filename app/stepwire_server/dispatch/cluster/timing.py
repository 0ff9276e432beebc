"""A cluster's intervals. All follow from `takeover_seconds`, and plain numbers are seconds."""

from __future__ import annotations

import random
from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True, slots=True)
class Timing:
    takeover: float

    @property
    def heartbeat_interval(self) -> float:
        """Short enough that a silent connection can be replaced before a job goes stale."""
        return self.takeover / 5

    @property
    def poll_interval(self) -> float:
        """How often a member looks for jobs and stop requests that no notification announced."""
        return self.takeover / 10

    @property
    def trust(self) -> float:
        """How long a member may assume that a run which was its own has not been taken over."""
        return self.takeover / 2

    @property
    def outage(self) -> float:
        """This long without the database, and the heartbeats of live workers may look stale."""
        return 2 * self.heartbeat_interval

    @property
    def blocking_lock_timeout(self) -> float:
        """How long a stalled process may keep locks that another is waiting for."""
        return max(self.takeover / 5, 1)

    @property
    def idle_lock_timeout(self) -> float:
        """How long a stalled process may keep locks that nobody is waiting for."""
        return 30 * self.blocking_lock_timeout

    @property
    def clear_log_interval(self) -> float:
        return min(self.takeover, 60)

    def retry_delay(self) -> timedelta:
        """How long a job waits after a worker could not start its run.

        It varies, or the job would always come due just as that same worker polls again.
        """
        return timedelta(seconds=self.poll_interval * random.uniform(1, 2))
