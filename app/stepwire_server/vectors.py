"""An item's vectors as bytes: a marker, and then all their parts as 32-bit floats."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

FLOAT = "<f"
FLOAT_BYTES = 4
_MARKER = b"f32 "
"""A float may begin with a zero byte, which only an encrypted value may."""


def pack_vectors(vectors: Iterable[Sequence[float]]) -> bytes | None:
    parts = [part for vector in vectors for part in vector]
    return _MARKER + struct.pack(f"<{len(parts)}f", *parts) if parts else None


def floats_of(packed: bytes) -> memoryview:
    return memoryview(packed)[len(_MARKER) :]


def unpack_floats(packed: bytes) -> Sequence[float]:
    floats = floats_of(packed)
    return struct.unpack(f"<{len(floats) // FLOAT_BYTES}f", floats)
