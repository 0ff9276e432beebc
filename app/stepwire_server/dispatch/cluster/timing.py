"""A cluster's intervals, in seconds. All follow from `takeover_seconds`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    takeover: float

    @property
    def heartbeat(self) -> float:
        return self.takeover / 5

    @property
    def look(self) -> float:
        """Between looks for what no notification announces, or a missed one did."""
        return self.takeover / 10

    @property
    def poll(self) -> float:
        """The same for each waiting client, of which there may be thousands."""
        return self.takeover / 2

    @property
    def outage(self) -> float:
        """This long without the database, and the heartbeats of live workers may look stale."""
        return 2 * self.heartbeat

    @property
    def in_the_way(self) -> float:
        """How long a silent process may keep locks that another is waiting for."""
        return max(self.takeover / 5, 1)

    @property
    def abandoned(self) -> float:
        """The same for locks that nobody is waiting for."""
        return 30 * self.in_the_way
