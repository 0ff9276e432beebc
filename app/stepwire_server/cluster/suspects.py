"""Starts the runs of a dead worker so that only one that kills again is given up.

A *suspect* was executing when its worker died, and has made no progress since. One on its last
chance is the only suspect in its process, so a death then is its own doing.
"""

from __future__ import annotations

import asyncio

from stepwire_server.runs.execution import Execution
from stepwire_server.runs.worker import Worker
from stepwire_server.storage.rows import Run


class Suspects:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._door = asyncio.Lock()
        self._inside = 0
        self._empty = asyncio.Event()
        self._empty.set()

    async def take(self, run: Run) -> Execution | None:
        """As `Worker.take`, for any run."""
        if run.status == "pending" and not run.crashes:
            return await self._worker.take(run)
        async with self._door:
            if self._worker.is_on_last_chance(run):
                await self._empty.wait()
                return await self._until_progress(run)
        return await self._until_progress(run)

    async def _until_progress(self, run: Run) -> Execution | None:
        self._inside += 1
        self._empty.clear()
        try:
            if execution := await self._worker.take(run):
                await execution.recorder.trusted.wait()
            return execution
        finally:
            self._inside -= 1
            if not self._inside:
                self._empty.set()
