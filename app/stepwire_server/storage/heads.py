"""Where this process's attempts have left their threads, which spares the next reader a query."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stepwire import Record
from stepwire_server.storage.documents import NO_DOCUMENT, Document
from stepwire_server.storage.recent import Recent

_CAPACITY = 16 * 2**20
_ENTRY_OVERHEAD = 1024


class Head(NamedTuple):
    """It is the thread's head for as long as the thread is in this epoch."""

    epoch: int
    document: Document
    records: Sequence[Record] | None
    """Those of the root graph's newest checkpoint, if they are known."""


_EMPTY = Head(0, NO_DOCUMENT, ())


class Heads:
    def __init__(self) -> None:
        self._heads: Recent[int, Head] = Recent(_CAPACITY)

    def get(self, thread_key: int) -> Head:
        return self._heads.get(thread_key) or _EMPTY

    def put(self, thread_key: int, head: Head) -> None:
        size = len(head.document.text) + sum(len(record.data) for record in head.records or ())
        self._heads.put(thread_key, head, size + _ENTRY_OVERHEAD)
