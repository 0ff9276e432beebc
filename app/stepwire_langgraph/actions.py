"""Calls LangGraph's runnables as the engine's nodes, routers and tasks."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.config import run_in_executor, var_child_runnable_config
from langgraph import types as lg
from langgraph.errors import GraphBubbleUp

from stepwire.constants import RETURN
from stepwire.spec.actions import Action, action_for, cannot_block
from stepwire.spec.nodes import PregelNode, select
from stepwire_langgraph import private
from stepwire_langgraph.caches import our_cache_policy
from stepwire_langgraph.errors import our_retries, our_signal
from stepwire_langgraph.values import our_timeout

_PURE_ROUTERS = ("langchain.agents.factory", "langgraph.prebuilt.")
"""The routers of these modules only look at the state, so they need no thread."""


def action_of(runnable: Runnable[Any, Any]) -> Action:
    def call(input: Any, config: Any) -> Any:
        var_child_runnable_config.set(config)
        try:
            return runnable.invoke(input, config)
        except GraphBubbleUp as signal:
            raise our_signal(signal) from None

    async def acall(input: Any, config: Any) -> Any:
        var_child_runnable_config.set(config)
        try:
            return await runnable.ainvoke(input, config)
        except GraphBubbleUp as signal:
            raise our_signal(signal) from None

    if not _only_wraps_a_function(runnable):
        return Action(_Streamed(runnable), call, acall, ("config",))
    function, coroutine = vars(runnable)["func"], vars(runnable)["afunc"]
    if isinstance(coroutine, partial) and coroutine.func is run_in_executor:
        coroutine = None  # The engine has threads of its own for a sync function.
    return Action(function or coroutine, function and call, coroutine and acall, ("config",))


class _Streamed(Runnable[Any, Any]):
    """The engine streams a Runnable by itself, if a tracer wants its chunks."""

    def __init__(self, runnable: Runnable[Any, Any]) -> None:
        self.name, self._runnable = runnable.get_name(), runnable

    def invoke(self, input: Any, config: Any = None, **options: Any) -> Any:
        return self._runnable.invoke(input, config, **options)

    async def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        try:
            async for chunk in self._runnable.astream(input, config, **options):
                yield chunk
        except GraphBubbleUp as signal:
            raise our_signal(signal) from None


def steps_of(bound: Runnable[Any, Any]) -> Sequence[Runnable[Any, Any]]:
    if bound is private.DEFAULT_BOUND:
        return ()
    return bound.steps if isinstance(bound, private.RunnableSeq) else (bound,)


def router_of(path: Runnable[Any, Any], keys: frozenset[str]) -> Action:
    is_untraced = _only_wraps_a_function(path)
    if type(path) is private.RunnableCallable:
        path = copy(path)
        path.trace = False  # The engine gives a router its span, unless its source is a Runnable.
    action = action_of(path)
    source = action.source
    is_pure = (getattr(source, "__module__", None) or "").startswith(_PURE_ROUTERS) or (
        action.sync and cannot_block(action_for(source), keys)
    )
    return replace(
        action, source=path if is_untraced else source, run_inline=bool(action.sync and is_pure)
    )


def task_node(
    function: Callable[..., Any],
    retry_policy: Sequence[lg.RetryPolicy] | None,
    cache_policy: lg.CachePolicy[Any] | None,
    timeout: lg.TimeoutPolicy | None = None,
) -> PregelNode:
    runnable = private.task_runnable(function)
    return PregelNode(
        runnable.name,
        triggers=(),
        read=select([]),
        actions=(action_of(runnable),),
        write=lambda result: [(RETURN, result)],
        retry=our_retries(retry_policy),
        cache=our_cache_policy(cache_policy, function),
        timeout=our_timeout(timeout),
    )


def _only_wraps_a_function(runnable: Runnable[Any, Any]) -> bool:
    return type(runnable) is private.RunnableCallable and not runnable.trace
