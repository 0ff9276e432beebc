"""LangGraph's caches and cache policies as the engine's."""

from __future__ import annotations

from collections.abc import Collection
from functools import wraps
from hashlib import blake2b
from typing import Any

from langgraph import types as lg
from langgraph.cache.base import BaseCache as TheirCache
from langgraph.cache.base import FullKey

from stepwire import BaseCache, CachePolicy, CodecError
from stepwire.cache import default_cache_key
from stepwire_langgraph import private

_SEPARATOR = "|"


def our_cache_policy(
    policy: lg.CachePolicy[Any] | None, code: Any, *node: str
) -> CachePolicy | None:
    """Entries go into the namespace that LangGraph's `clear_cache` empties."""
    if policy is None:
        return None
    is_default = policy.key_func is private.default_cache_key
    namespace = (private.CACHED_WRITES, private.identifier(code) or "__dynamic__", *node)
    return CachePolicy(
        key_func=_default_key if is_default else policy.key_func,
        ttl=policy.ttl,
        name=_SEPARATOR.join(namespace),
    )


@wraps(default_cache_key)
def _default_key(*args: Any, **kwargs: Any) -> str | bytes:
    try:
        return default_cache_key(*args, **kwargs)
    except CodecError:  # LangGraph also takes what can only be pickled.
        return private.default_cache_key(*args, **kwargs)


class Cache(BaseCache):
    def __init__(self, theirs: TheirCache[Any]) -> None:
        self._theirs = theirs

    def get(self, node: str, key: bytes) -> bytes | None:
        full_key = _full_key(node, key)
        return self._theirs.get([full_key]).get(full_key)

    def set(self, node: str, key: bytes, value: bytes, ttl: float | None) -> None:
        entry: Any = value, ttl
        self._theirs.set({_full_key(node, key): entry})

    def clear(self, nodes: Collection[str] | None = None) -> None:
        self._theirs.clear(None if nodes is None else [_full_key(node, b"")[0] for node in nodes])


def _full_key(node: str, key: bytes) -> FullKey:
    return tuple(node.split(_SEPARATOR)), blake2b(key, digest_size=32).hexdigest()
