"""The form of a row's `data`: msgpack, compressed if there is enough of it to gain."""

from __future__ import annotations

from threading import local
from typing import Any

import msgpack
import zstandard

_WORTH_COMPRESSING = 256


class _Contexts(local):
    """They are costly to make, and not safe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_contexts = _Contexts()


def pack(value: bytes | list[Any]) -> bytes:
    data: bytes = msgpack.packb(value, unicode_errors="surrogatepass")
    return _contexts.compress(data) if len(data) >= _WORTH_COMPRESSING else data


def unpack(data: bytes) -> Any:
    """Lists come back as tuples."""
    if data.startswith(zstandard.FRAME_HEADER):  # No packed list or bytes begins like that.
        data = _contexts.decompress(data)
    return msgpack.unpackb(data, use_list=False, unicode_errors="surrogatepass")
