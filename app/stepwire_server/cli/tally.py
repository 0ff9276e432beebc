"""Shows how far an import has come, and names what it leaves behind."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import AsyncIterator
from time import monotonic

from stepwire_server.cli.terminal import clipped, emit, say
from stepwire_server.imports.outcomes import Outcome

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 5
_LONGEST_REASON = 1000


class Tally:
    """A terminal gets one line that is redrawn, and a log gets a line now and then."""

    def __init__(self, title: str, total: int) -> None:
        self._title = title
        self._total = total
        self._counts: Counter[str] = Counter()
        self._redraws = sys.stderr.isatty()
        self._drawn = 0
        self._due = 0.0

    @property
    def has_failures(self) -> bool:
        return bool(self._counts["not imported"])

    async def follow(self, outcomes: AsyncIterator[Outcome]) -> None:
        """The sums are printed however it ends."""
        try:
            async for outcome in outcomes:
                self._add(outcome)
        finally:
            self._erase()
            sums = [f"{count:,} {result}" for result, count in self._counts.items() if count]
            emit(f"{self._title}: {', '.join(sums) or 'none'}.")

    def _add(self, outcome: Outcome) -> None:
        self._counts[outcome.result] += outcome.number
        if outcome.subject:
            self._erase()
            say(f"{outcome.subject}: {clipped(outcome.reason, _LONGEST_REASON)}", "red")
        if monotonic() >= self._due:
            self._due = monotonic() + (_REDRAW_SECONDS if self._redraws else _LOG_SECONDS)
            done = self._counts.total()
            line = f"{self._title}: {done:,} of {max(done, self._total):,}"
            self._erase()
            say(line, end="" if self._redraws else "\n")
            self._drawn = len(line) if self._redraws else 0

    def _erase(self) -> None:
        if self._drawn:
            sys.stderr.write(f"\r{' ' * self._drawn}\r")
            sys.stderr.flush()
            self._drawn = 0
