"""A cache of the states in which runs left their threads."""

from __future__ import annotations

from sys import getsizeof
from threading import Lock

from stepwire.sized_cache import SizedCache

_ENTRY_OVERHEAD = 1024


class RecentStates:
    """Holds encoded states by checkpoint id, and forgets the oldest past `capacity` bytes.

    A checkpoint never changes, so an entry can't go stale, whoever else writes to the thread.
    """

    def __init__(self, capacity: int = 16 * 2**20) -> None:
        self._states: SizedCache[str, dict[str, bytes]] = SizedCache(capacity)
        self._lock = Lock()

    def get(self, checkpoint_id: str) -> dict[str, bytes] | None:
        return self._states.get(checkpoint_id)

    def put(self, checkpoint_id: str, state: dict[str, bytes], replaces: str | None) -> None:
        size = sum(map(getsizeof, state.values())) + _ENTRY_OVERHEAD
        with self._lock:
            if replaces is not None:
                self._states.forget(replaces)
            self._states.put(checkpoint_id, state, size)
