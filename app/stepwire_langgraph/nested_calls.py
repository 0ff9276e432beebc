"""Runs a LangGraph graph on the engine when a converted graph's node or tool calls it.

Such a graph may be built on the spot, so it can't be found beforehand. The methods of LangGraph's
`Pregel` are wrapped instead. Outside a converted graph's task, they do what they did.

Which call makes a subgraph is LangGraph's rule: one whose config is the task's, or names no
thread. A call that names a thread of its own is a run apart, and keeps its own checkpointer.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, TypeAlias

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel as TheirPregel

from stepwire import Pregel
from stepwire.pregel.options import STREAM_OPTIONS
from stepwire.pregel.task_attempt import TaskConfig
from stepwire_langgraph import private
from stepwire_langgraph.node_config import attempt_of
from stepwire_langgraph.nodes import AnyGraph

Convert: TypeAlias = Callable[[AnyGraph], Pregel]


_METHODS = ("invoke", "ainvoke", "stream", "astream", "stream_events", "astream_events")


def intercept_graph_calls(convert: Convert) -> None:
    for name in _METHODS:
        setattr(TheirPregel, name, _intercepted(getattr(TheirPregel, name), convert))


def _intercepted(original: Callable[..., Any], convert: Convert) -> Callable[..., Any]:
    name = original.__name__

    def call(graph: AnyGraph, input: Any, config: Any = None, **options: Any) -> Any:
        # Callback events, unlike "v3", come of a call of `astream`, which is intercepted in turn.
        is_direct = "events" not in name or options.get("version") == "v3"
        if not (is_direct and (attempt_of(config) or attempt_of(var_child_runnable_config.get()))):
            return original(graph, input, config, **options)
        effective = _effective_config(graph, config)
        if not isinstance(effective, TaskConfig):
            return original(graph, input, effective or config, **options)
        if name in ("stream", "astream") and not attempt_of(config):
            options["stream_mode"] = options.get("stream_mode") or graph.stream_mode
        return getattr(convert(graph), name)(input, effective, **_known(options))

    async def acall(graph: AnyGraph, input: Any, config: Any = None, **options: Any) -> Any:
        return await call(graph, input, config, **options)

    return wraps(original)(acall if iscoroutinefunction(original) else call)


def _effective_config(graph: AnyGraph, config: Any) -> dict[str, Any] | None:
    """A `TaskConfig` for a subgraph. For a run apart, a config to use in place of the given one."""
    effective: Any = private.ensure_config(graph.config, config)
    attempt, given = attempt_of(effective), effective["configurable"]
    if attempt is None:
        return None
    kept = {key: item for key, item in given.items() if not key.startswith(private.KEY_PREFIX)}
    if str(kept.get("thread_id")) != str(attempt.run.place.thread_id):
        if isinstance(graph.checkpointer, BaseCheckpointSaver):
            apart = {key: item for key, item in kept.items() if not key.startswith("checkpoint_")}
            return {**effective, "configurable": apart}
        kept.pop("thread_id", None)
    ours = TaskConfig(effective, configurable=kept, metadata=dict(effective["metadata"]))
    ours.attempt = attempt
    return ours


def _known(options: dict[str, Any]) -> dict[str, Any]:
    """LangGraph ignores a keyword that it doesn't know."""
    known = STREAM_OPTIONS | {"transformers"}
    return {key: item for key, item in options.items() if key in known and item is not None}
