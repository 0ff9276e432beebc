"""Threads as this process last read or wrote them, which spares the next change a read.

An entry is a guess. A transaction that relies on one is refused if the thread has changed since.
"""

from __future__ import annotations

from stepwire.hosting import SizedCache
from stepwire_server.model import Run, Thread

_CAPACITY = 8 * 2**20
_ENTRY_OVERHEAD = 1500


class ThreadCache:
    def __init__(self) -> None:
        self._entries: SizedCache[int | str, tuple[Thread, Run | None]] = SizedCache(_CAPACITY)

    def get(self, key_or_address: int | str) -> tuple[Thread, Run | None] | None:
        """Copies of the thread and, if that is known too, of its holder."""
        if (entry := self._entries.get(key_or_address)) is None:
            return None
        thread, holder = entry
        return Thread(**vars(thread)), holder and Run(**vars(holder))

    def put(self, thread: Thread, holder: Run | None) -> None:
        size = _ENTRY_OVERHEAD + len(thread.metadata) + len(thread.interrupts)
        size += len(thread.error or b"")
        if holder:
            holder = Run(**vars(holder))
            holder.input = None
            size += len(holder.options) + len(holder.drain_reason or b"")
        self._entries.put(thread.key, (thread, holder), size)
        self._entries.put(thread.address, (thread, holder), size)

    def forget(self, address: str) -> None:
        if entry := self._entries.get(address):
            self._entries.forget(entry[0].key)
            self._entries.forget(address)

    def clear(self) -> None:
        self._entries.clear()
