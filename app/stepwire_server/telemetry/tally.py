"""What this process has counted. Plain numbers, so that counting takes no lock and no import."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
"""In seconds: from a commit to a long agent's run."""


class Durations:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds


@dataclass
class Tally:
    ended: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By graph and status."""
    runs: defaultdict[str, Durations] = field(default_factory=lambda: defaultdict(Durations))
    steps: defaultdict[str, Durations] = field(default_factory=lambda: defaultdict(Durations))
    commits: Durations = field(default_factory=Durations)
    open_streams: int = 0
