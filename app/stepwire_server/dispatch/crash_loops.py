"""Starts the runs of a process that died, so that only one that kills again is given up.

Nobody knows which run killed it. So each that was executing is a *suspect* until it makes progress.
One on its last chance goes alone among the suspects here, and a death then is its own doing.
"""

from __future__ import annotations

import asyncio

from stepwire_server.model import Run

_PATIENCE_SECONDS = 10


class CrashLoopGuard:
    def __init__(self, max_crashes: int) -> None:
        self._max_crashes = max_crashes
        self._inside: set[str] = set()
        self._alone: str | None = None
        self._one_has_left = asyncio.Event()

    def is_on_last_chance(self, run: Run) -> bool:
        return 0 < _crashes_of(run) == self._max_crashes - 1

    async def admit(self, run: Run) -> bool:
        """Wait until the run may start, and then expect `clear`. If not, ask again later."""
        if run.cancel or not 0 < _crashes_of(run) < self._max_crashes:
            return True
        needs_solitude = self.is_on_last_chance(run)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while self._inside if needs_solitude else self._alone:
                    await self._one_has_left.wait()
        except TimeoutError:
            if needs_solitude:
                return False
        self._inside.add(run.id)
        if needs_solitude:
            self._alone = run.id
        return True

    def clear(self, run_id: str) -> None:
        """The run has made progress, or is not executing here."""
        if run_id in self._inside:
            self._inside.remove(run_id)
            if run_id == self._alone:
                self._alone = None
            self._one_has_left.set()
            self._one_has_left.clear()


def _crashes_of(run: Run) -> int:
    """Of a run that is about to be claimed. If it is `running`, its last attempt has died."""
    return run.crashes + (run.status == "running")
