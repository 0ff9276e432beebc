"""A cache of the states in which runs left their threads."""

from __future__ import annotations

from collections.abc import Hashable
from sys import getsizeof
from threading import Lock

from stepwire.sized_cache import SizedCache

_ENTRY_OVERHEAD = 1024


class RecentStates:
    """Holds encoded states by checkpoint id, and forgets the oldest past `capacity` bytes.

    A checkpoint never changes, so an entry can't go stale, whoever else writes to the thread. An
    imported id may recur in another thread, so each thread uses its own part, through `of`.
    """

    def __init__(self, capacity: int = 16 * 2**20) -> None:
        self._states: SizedCache[tuple[Hashable, str], dict[str, bytes]] = SizedCache(capacity)
        self._lock = Lock()
        self._scope: Hashable = None

    def of(self, name: Hashable) -> RecentStates:
        """A part that shares its capacity with all the others, and none of its entries."""
        part = object.__new__(RecentStates)
        part._states, part._lock, part._scope = self._states, self._lock, (self._scope, name)
        return part

    def get(self, checkpoint_id: str) -> dict[str, bytes] | None:
        return self._states.get((self._scope, checkpoint_id))

    def put(self, checkpoint_id: str, state: dict[str, bytes], replaces: str | None) -> None:
        size = sum(map(getsizeof, state.values())) + _ENTRY_OVERHEAD
        with self._lock:
            if replaces is not None:
                self._states.forget((self._scope, replaces))
            self._states.put((self._scope, checkpoint_id), state, size)
