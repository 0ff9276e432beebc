"""A cache that is bounded in bytes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class SizedCache(Generic[K, V]):
    """Forgets what was put in longest ago, once the sizes add up to more than `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def __iter__(self) -> Iterator[K]:
        return iter(list(self._entries))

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
        for key in self:
            self.forget(key)
