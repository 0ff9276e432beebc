"""Where the results of nodes with a `CachePolicy` are kept."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from hashlib import blake2b
from time import monotonic
from typing import Any

from stepwire.codec import encode
from stepwire.codec.dispatch import is_storable_class, tagged_array
from stepwire.sized_cache import SizedCache

CACHE_SCOPE: ContextVar[str | None] = ContextVar("cache_scope", default=None)
"""Set by a host that runs graphs for several owners. Runs share results only within a scope."""
HAS_SCOPES = threading.Event()
"""Set by such a host. A run that has lost its scope, as on a bare thread, then caches nothing."""

_ENTRY_OVERHEAD = 512


class BaseCache(ABC):
    """Encoded results, by node and key. Methods may be called from any thread."""

    @abstractmethod
    def get(self, node: str, key: bytes) -> bytes | None:
        """Return the stored result, unless there is none or it has expired."""

    @abstractmethod
    def set(self, node: str, key: bytes, value: bytes, ttl: float | None) -> None:
        """Store a result for `ttl` seconds, or for good."""

    @abstractmethod
    def clear(self, nodes: Collection[str] | None = None) -> None:
        """Forget the results of these nodes, or of all."""


class InMemoryCache(BaseCache):
    """A cache in this process's memory. Past `capacity` bytes, it forgets its oldest results."""

    def __init__(
        self, *, capacity: int = 128 * 2**20, clock: Callable[[], float] = monotonic
    ) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: SizedCache[tuple[str, bytes], tuple[bytes, float]] = SizedCache(capacity)

    def get(self, node: str, key: bytes) -> bytes | None:
        entry = self._entries.get((node, key))
        return entry[0] if entry is not None and self._clock() < entry[1] else None

    def set(self, node: str, key: bytes, value: bytes, ttl: float | None) -> None:
        expiry = math.inf if ttl is None else self._clock() + ttl
        with self._lock:
            self._entries.put((node, key), (value, expiry), len(key) + len(value) + _ENTRY_OVERHEAD)

    def clear(self, nodes: Collection[str] | None = None) -> None:
        with self._lock:
            for entry in self._entries:
                if nodes is None or entry[0] in nodes:
                    self._entries.forget(entry)


def default_cache_key(*args: Any, **kwargs: Any) -> bytes:
    """Digest the arguments' types and values, whatever the order of their dicts.

    Raises `CodecError` for an argument that can't be stored.
    """
    return blake2b(encode(_canonical((args, kwargs))), digest_size=32).digest()


def _canonical(value: Any) -> Any:
    """Rewrite a value so that no dict is left in it. A list's first item says what it was."""
    cls: type = type(value)
    if value is None or cls in (str, int, float, bool, bytes):
        return value
    if cls is list or cls is tuple:
        return [cls.__name__, *map(_canonical, value)]
    if cls is OrderedDict:  # Its order is part of its value.
        return ["ordered", *map(_canonical, value.items())]
    if cls is dict or (isinstance(value, Mapping) and not is_storable_class(cls)):
        keys = sorted(value, key=None if set(map(type, value)) == {str} else encode)
        return ["mapping", cls.__qualname__, keys, *(_canonical(value[key]) for key in keys)]
    marker, *items = tagged_array(value)
    return ["tagged", marker.data, *map(_canonical, items)]
