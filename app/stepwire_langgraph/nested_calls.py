"""Runs a LangGraph graph on the engine when a converted graph's node or tool calls it.

Such a graph may be built on the spot, so it can't be found beforehand. The methods of LangGraph's
`Pregel` are wrapped instead. Outside a converted graph's task, they do what they did.

Which call makes a subgraph is LangGraph's rule, so LangGraph merges the call's config with the
task's. If the task is still in the result, it is a subgraph, unless it brings both another thread
and a checkpointer to keep that in. Any other call is a run apart. In a node on thread 1:

    child.invoke(input)                                        # A subgraph.
    child.invoke(input, config)                                # A subgraph.
    child.invoke(input, {"configurable": {"thread_id": "2"}})  # A run apart.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel as TheirPregel

from stepwire import Pregel
from stepwire.pregel.options import STREAM_OPTIONS, merge_configs
from stepwire.pregel.task_attempt import TaskConfig
from stepwire_langgraph import private
from stepwire_langgraph.node_config import attempt_of, calling_attempt, without_task
from stepwire_langgraph.nodes import AnyGraph, overrides
from stepwire_langgraph.own_stream import HostedRun
from stepwire_langgraph.runs_apart import stream_apart
from stepwire_langgraph.wrapping import standing_for

Convert: TypeAlias = Callable[[AnyGraph], Pregel]

_METHODS = ("invoke", "ainvoke", "stream", "astream", "stream_events", "astream_events")
_OPTIONS = STREAM_OPTIONS | {"transformers"}


def intercept_graph_calls(convert: Convert) -> None:
    for name in filter(vars(TheirPregel).__contains__, _METHODS):
        setattr(TheirPregel, name, _intercepted(name, convert))


def _intercepted(name: str, convert: Convert) -> Callable[..., Any]:
    original = getattr(TheirPregel, name)
    is_stream = name in ("stream", "astream")

    def call(graph: AnyGraph, input: Any, config: Any = None, **options: Any) -> Any:
        if name == "astream" and isinstance(graph.checkpointer, HostedRun):
            merged = merge_configs(graph.config, config)
            return graph.checkpointer.astream(input, merged, _our_options(options))
        caller = calling_attempt(config)
        if caller is None or not (is_stream or _can_skip_stream(graph, name, options)):
            return original(graph, input, config, **options)
        if ours := _subgraph_config(graph, config):
            if is_stream and not attempt_of(config):
                options["stream_mode"] = options.get("stream_mode") or graph.stream_mode
            subgraph = _taking_thread_id(convert(graph), ours)
            return getattr(subgraph, name)(input, ours, **_our_options(options))
        if is_stream:
            return stream_apart(original, caller, graph, input, config, **options)
        return original(graph, input, config, **options)

    return standing_for(original, call)


def _can_skip_stream(graph: AnyGraph, name: str, options: dict[str, Any]) -> bool:
    """LangGraph's other methods all come to call `stream` or `astream`, and may be left to."""
    if name.endswith("events"):
        return options.get("version") == "v3"
    # With "v2", `invoke` wraps what it has streamed in a class of LangGraph's.
    return options.get("version") != "v2" and not overrides(graph, "stream", "astream")


def _subgraph_config(graph: AnyGraph, config: Any) -> TaskConfig | None:
    """None for a run apart."""
    merged: Any = private.ensure_config(graph.config, config)
    attempt = attempt_of(merged)
    if attempt is None:
        return None
    keys = without_task(merged["configurable"])
    has_saver = isinstance(graph.checkpointer, BaseCheckpointSaver)
    if has_saver and not attempt.run.is_on_thread(keys.get("thread_id")):
        return None
    ours = TaskConfig(merged, configurable=keys, metadata=dict(merged["metadata"]))
    ours.attempt = attempt
    return ours


def _taking_thread_id(graph: Pregel, config: TaskConfig) -> Pregel:
    """Move another thread's id from the call's config to the graph's.

    There it reaches the graph's nodes, and the call still makes a subgraph on the caller's thread.
    """
    keys = config["configurable"]
    if keys.get("thread_id") is None or config.attempt.run.is_on_thread(keys["thread_id"]):
        return graph
    if graph.checkpointer is True:  # Its states for different threads would become one.
        raise private.unsupported(
            f"the subgraph {graph.name!r} is to keep its state on another thread. Compile it with "
            "a saver"
        )
    return graph.with_config({"configurable": {"thread_id": keys.pop("thread_id")}})


def _our_options(options: dict[str, Any]) -> dict[str, Any]:
    """LangGraph ignores a keyword that it doesn't know."""
    if (during := options.get("checkpoint_during")) is not None:
        options = {"durability": "async" if during else "exit"} | options
    return {key: item for key, item in options.items() if key in _OPTIONS and item is not None}
