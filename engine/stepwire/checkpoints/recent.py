"""A cache that is bounded in bytes, and one of the states in which runs left their threads."""

from __future__ import annotations

from collections import OrderedDict
from sys import getsizeof
from threading import Lock
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_ENTRY_OVERHEAD = 1024


class Recent(Generic[K, V]):
    """Forgets what was put in longest ago, once the sizes add up to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: K, value: V, size: int) -> None:
        self.forget(key)
        if size > self._capacity:
            return
        self._entries[key] = value, size
        self._room -= size
        while self._room < 0:
            self.forget(next(iter(self._entries)))

    def forget(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            self._room += entry[1]

    def clear(self) -> None:
        for key in list(self._entries):
            self.forget(key)


class RecentStates:
    """Holds encoded states by checkpoint id, and forgets the oldest past `capacity` bytes.

    A checkpoint never changes, so an entry can't go stale, whoever else writes to the thread.
    """

    def __init__(self, capacity: int = 16 * 2**20) -> None:
        self._states: Recent[str, dict[str, bytes]] = Recent(capacity)
        self._lock = Lock()

    def get(self, checkpoint_id: str) -> dict[str, bytes] | None:
        return self._states.get(checkpoint_id)

    def put(self, checkpoint_id: str, state: dict[str, bytes], replaces: str | None) -> None:
        size = sum(map(getsizeof, state.values())) + _ENTRY_OVERHEAD
        with self._lock:
            if replaces is not None:
                self._states.forget(replaces)
            self._states.put(checkpoint_id, state, size)
