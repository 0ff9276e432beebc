"""Has Python's garbage collector go by time, and not by its count of objects.

By count, a thousand open streams keep it walking all that they hold, and tokens arrive seconds
late. Yet a count that is high enough for those would let a few cycles pin gigabytes of state.
"""

from __future__ import annotations

import gc
from time import monotonic

_OBJECTS_AT_MOST = 50_000
_OBJECTS_AT_LEAST = 500
_NEVER = 2**31 - 1
_SHARE_OF_TIME = 1 / 5000


class Collector:
    def __init__(self) -> None:
        gc.freeze()  # What is loaded by now lives for ever.
        gc.set_threshold(_OBJECTS_AT_MOST, 10, _NEVER)
        gc.enable()
        self._due = 0.0

    def collect_if_due(self) -> None:
        """Call it often. New objects are cheap to look through, and old ones only now and then."""
        if gc.get_count()[0] < _OBJECTS_AT_LEAST:
            return
        if (began := monotonic()) < self._due:
            gc.collect(1)
        else:
            gc.collect()
            self._due = began + (monotonic() - began) / _SHARE_OF_TIME
