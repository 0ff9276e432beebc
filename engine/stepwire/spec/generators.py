"""Nodes and routers that yield: each runs to its end, and what it yielded makes one result."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

from stepwire.spec.actions import Action, is_kind


def as_node(action: Action) -> Action:
    """Each value is added to the one before, or replaces it if, as with dicts, `+` can't."""
    return _drained(action, lambda values: reduce(_add_or_replace, values, None))


def as_router(action: Action) -> Action:
    """Each value is a destination, or a list of them."""
    return _drained(action, _destinations)


def _drained(action: Action, combine: Callable[[list[Any]], Any]) -> Action:
    source = action.source

    def drain(state: Any, **supplied: Any) -> Any:
        return combine(list(source(state, **supplied)))

    async def adrain(state: Any, **supplied: Any) -> Any:
        return combine([value async for value in source(state, **supplied)])

    if action.sync is source and is_kind(source, inspect.isgeneratorfunction):
        return replace(action, sync=drain, direct_call=action.direct_call and drain)
    if action.sync is source and is_kind(source, inspect.isasyncgenfunction):
        return Action(source, coroutine=adrain, needs=action.needs)
    return action


def _add_or_replace(total: Any, value: Any) -> Any:
    with suppress(TypeError):
        return total + value
    return value


def _destinations(values: list[Any]) -> list[Any]:
    groups = (value if isinstance(value, list | tuple) else [value] for value in values)
    return [destination for group in groups for destination in group]
