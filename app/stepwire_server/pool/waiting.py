"""Attempts whose executor is still starting."""

from __future__ import annotations

from collections.abc import Callable

from stepwire_server.executor.protocol import Assignment
from stepwire_server.pool.handle import Handle


class Waiting:
    def __init__(self) -> None:
        self._attempts: dict[Handle, Assignment] = {}

    def execute(self, handle: Handle, assignment: Assignment) -> None:
        self._attempts[handle] = assignment
        handle.outcome.add_done_callback(lambda _: self._attempts.pop(handle, None))

    def hand_to(self, execute: Callable[[Handle, Assignment], None]) -> None:
        attempts, self._attempts = self._attempts, {}
        for handle, assignment in attempts.items():
            if not handle.outcome.done():
                execute(handle, assignment)
