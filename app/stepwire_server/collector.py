"""Has Python's garbage collector go by memory, and not by its count of objects.

By count, a thousand open streams keep it walking all that they hold, and tokens arrive seconds
late. Yet a count that is high enough for those would let a few cycles pin gigabytes of state.
"""

from __future__ import annotations

import gc

import psutil

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_TOLERATED_BYTES = 128 * 2**20


class Collector:
    def __init__(self) -> None:
        gc.freeze()  # What is loaded by now lives for ever.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()
        self._process = psutil.Process()
        self._collected_at = self._memory()

    def collect_if_grown(self) -> None:
        if self._memory() > self._collected_at + _TOLERATED_BYTES:
            gc.collect()
            self._collected_at = self._memory()

    def _memory(self) -> int:
        resident: int = self._process.memory_info().rss
        return resident
