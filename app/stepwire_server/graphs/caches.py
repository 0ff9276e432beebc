"""A cached result may hold what a node read of its owner, so no other owner is given it."""

from __future__ import annotations

import sys

from stepwire.hosting import CACHE_SCOPE, HAS_SCOPES


def keep_caches_to(owner: str) -> None:
    """For every graph that runs in the current context from here on, on either engine."""
    CACHE_SCOPE.set(owner)
    if not owner:
        return
    HAS_SCOPES.set()
    if "langgraph.cache.base" in sys.modules:
        from stepwire_langgraph.owners_caches import scope_caches

        scope_caches()
