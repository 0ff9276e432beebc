"""Lets all who hold the same large bytes hold one copy, as clients that read slowly do for long."""

from __future__ import annotations

from typing import TypeAlias
from weakref import WeakValueDictionary

LARGE_BYTES = 512 * 1024
_PIECE_BYTES = 128 * 1024

Chunk: TypeAlias = bytes | list[memoryview]
"""Bytes to send: whole, or in shared pieces."""

_held: WeakValueDictionary[bytes, memoryview] = WeakValueDictionary()


def share(data: bytes) -> memoryview:
    """A view of those bytes. While it lives, whoever brings equal ones gets the same view."""
    return _held.setdefault(data, memoryview(data))


def as_chunk(data: bytes) -> Chunk:
    """Pieces are shared one by one, since two clients' frames may differ in a timestamp."""
    if len(data) < LARGE_BYTES:
        return data
    return [share(data[at : at + _PIECE_BYTES]) for at in range(0, len(data), _PIECE_BYTES)]
