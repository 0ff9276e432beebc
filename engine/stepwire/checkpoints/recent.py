"""A cache of the encoded state in which recent runs left their threads."""

from __future__ import annotations

from sys import getsizeof
from threading import Lock

_ENTRY_OVERHEAD = 1024


class RecentStates:
    """Holds states by checkpoint id, and forgets the oldest past `capacity` bytes.

    A checkpoint never changes, so an entry can't go stale, whoever else writes to the thread.
    """

    def __init__(self, capacity: int = 16 * 2**20) -> None:
        self._room = capacity
        self._entries: dict[str, tuple[dict[str, bytes], int]] = {}
        self._lock = Lock()

    def get(self, checkpoint_id: str) -> dict[str, bytes] | None:
        entry = self._entries.get(checkpoint_id)
        return entry[0] if entry else None

    def put(self, checkpoint_id: str, state: dict[str, bytes], replaces: str | None) -> None:
        size = sum(map(getsizeof, state.values())) + _ENTRY_OVERHEAD
        with self._lock:
            self._forget(replaces)
            self._forget(checkpoint_id)
            self._entries[checkpoint_id] = state, size
            self._room -= size
            while self._room < 0:
                self._forget(next(iter(self._entries)))

    def _forget(self, checkpoint_id: str | None) -> None:
        if checkpoint_id in self._entries:
            self._room += self._entries.pop(checkpoint_id)[1]
