"""Keeps owners apart in the caches of LangGraph's graphs.

A graph that a node calls as a run apart stays on LangGraph's loop, with the cache that it was
compiled with, and can't be found beforehand. So it is the attribute `cache` of their class that
hands out an owner's share.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.cache.base import BaseCache, FullKey, Namespace
from langgraph.pregel import Pregel

from stepwire.hosting import CACHE_SCOPE
from stepwire_langgraph.nodes import AnyGraph


def scope_caches() -> None:
    if not isinstance(vars(Pregel).get("cache"), property):
        Pregel.cache = property(_get_cache, _set_cache)  # type: ignore[assignment]


def _get_cache(graph: AnyGraph) -> BaseCache[Any] | None:
    cache = vars(graph).get("cache")
    return None if cache is None else ScopedCache(cache, CACHE_SCOPE.get())


def _set_cache(graph: AnyGraph, cache: BaseCache[Any] | None) -> None:
    vars(graph)["cache"] = cache.shared if isinstance(cache, ScopedCache) else cache


class ScopedCache(BaseCache[Any]):
    """One scope's entries. With no scope, as on a thread that a node started, it holds nothing."""

    def __init__(self, shared: BaseCache[Any], scope: str | None) -> None:
        super().__init__(serde=shared.serde)
        self.shared = shared
        self._scope = scope

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        scoped = self._scoped(keys)
        return {scoped[key]: value for key, value in self.shared.get(list(scoped)).items()}

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        scoped = self._scoped(keys)
        return {scoped[key]: value for key, value in (await self.shared.aget(list(scoped))).items()}

    def set(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        self.shared.set({new: pairs[old] for new, old in self._scoped(list(pairs)).items()})

    async def aset(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        await self.shared.aset({new: pairs[old] for new, old in self._scoped(list(pairs)).items()})

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self.shared.clear(namespaces)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await self.shared.aclear(namespaces)

    def _scoped(self, keys: Sequence[FullKey]) -> dict[FullKey, FullKey]:
        """The keys, by what the shared cache calls them."""
        if self._scope is None:
            return {}
        return {(ns, f"{key}-{self._scope.encode().hex()}"): (ns, key) for ns, key in keys}
