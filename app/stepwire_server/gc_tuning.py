"""Has Python's garbage collector go by time, and not by its count of objects.

By count, a thousand open streams keep it walking all that they hold, and tokens arrive seconds
late. Yet a count that is high enough for those would let a few cycles pin gigabytes of state.
"""

from __future__ import annotations

import gc
import sys
from time import monotonic

_OBJECTS_AT_MOST = 50_000
_OBJECTS_AT_LEAST = 500
_NEVER = 2**31 - 1
# A full collection takes as long as the heap is large, so it is spaced out in proportion.
_SECONDS_PER_BLOCK = 1e-4
_LONGEST_INTERVAL = 300
# So is one of new objects, of which many open streams always have thousands.
_REST_PER_SECOND_SPENT = 100
_LONGEST_REST = 1


class TimedCollector:
    def __init__(self) -> None:
        gc.freeze()  # What is loaded by now lives for ever.
        gc.set_threshold(_OBJECTS_AT_MOST, 10, _NEVER)
        gc.enable()
        self._frozen_blocks = sys.getallocatedblocks()
        self._last_full = self._rests_until = monotonic()

    def collect_if_due(self) -> None:
        """Call it often. New objects are cheap to look through, and old ones only now and then."""
        began = monotonic()
        if gc.get_count()[0] < _OBJECTS_AT_LEAST or began < self._rests_until:
            return
        blocks = sys.getallocatedblocks() - self._frozen_blocks
        if began - self._last_full < min(blocks * _SECONDS_PER_BLOCK, _LONGEST_INTERVAL):
            gc.collect(1)
        else:
            gc.collect()
            self._last_full = monotonic()
        rest = (monotonic() - began) * _REST_PER_SECOND_SPENT
        self._rests_until = began + min(rest, _LONGEST_REST)
