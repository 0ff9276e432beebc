"""Lets a task reach its own thread through the methods of a graph that LangGraph built.

That thread is with the engine's saver, where LangGraph would not look. Any other is left to the
graph's own checkpointer, where a run apart keeps it.

    graph.get_state({"configurable": {"thread_id": own}})  # The thread, if `graph` is running it.
    child.get_state(config)                                # What `child` has stored for this task.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel as TheirPregel

from stepwire.pregel.context import RunContext
from stepwire.pregel.edits import StateUpdate, edit_state
from stepwire.pregel.options import lasting_ns
from stepwire.pregel.snapshots import read_history, read_state
from stepwire.pregel.threads import Address, locate
from stepwire.scheduling import BLOCKING, AsyncioScheduler, Scheduler, iterate, run_without_loop
from stepwire.spec.graph import GraphSpec
from stepwire_langgraph import private
from stepwire_langgraph.nested_calls import Convert
from stepwire_langgraph.node_config import calling_attempt, is_of_a_task
from stepwire_langgraph.nodes import AnyGraph
from stepwire_langgraph.own_stream import HostedRun
from stepwire_langgraph.wrapping import standing_for


def intercept_state_calls(convert: Convert) -> None:
    operations: list[tuple[str, Any, Any]] = [
        ("get_state", _state, run_without_loop),
        ("get_state_history", _history, iterate),
        ("bulk_update_state", _edit, run_without_loop),
    ]
    for name, operation, block_on in operations:
        _intercept(name, convert, operation, block_on)
        _intercept(f"a{name}", convert, operation, None)


def _intercept(name: str, convert: Convert, operation: Callable[..., Any], block_on: Any) -> None:
    original = getattr(TheirPregel, name)

    def call(graph: AnyGraph, config: Any, *args: Any, **options: Any) -> Any:
        address = _address(graph, config, convert, BLOCKING if block_on else AsyncioScheduler())
        if address is None:
            return original(graph, config, *args, **options)
        pending = operation(address, *args, **options)
        return block_on(pending) if block_on else pending

    setattr(TheirPregel, name, standing_for(original, call))


def _state(address: Address, *, subgraphs: bool = False) -> Any:
    return read_state(address, subgraphs)


def _history(address: Address, *, filter: Any = None, before: Any = None, limit: Any = None) -> Any:
    return read_history(address, filter, before, limit)


def _edit(address: Address, supersteps: Any) -> Any:
    if not address.ns:
        raise private.unsupported("a node edits the thread that it runs on. Return the update")
    return edit_state(address, [[StateUpdate(*update) for update in step] for step in supersteps])


class _BelowTask(Address):
    """A namespace that is read as the given graph's, whether or not a node declares that one."""

    @property
    def graph(self) -> GraphSpec:
        return self.root

    @property
    def ns(self) -> str:
        ns: str = self.config["configurable"]["checkpoint_ns"]
        return ns


def _address(
    graph: AnyGraph, config: Any, convert: Convert, scheduler: Scheduler
) -> Address | None:
    """None unless the call is about the thread of the task or the host's run that makes it."""
    if isinstance(hosted := graph.checkpointer, HostedRun):
        return locate(hosted.graph.spec, hosted.on_own_thread(config), scheduler)
    attempt = calling_attempt(config)
    if attempt is None or graph.checkpointer is False:
        return None
    place, given = attempt.run.place, config.get("configurable", {})
    has_task = is_of_a_task(config)
    # A subgraph without a saver of its own is kept on this thread, whichever id it was given.
    is_kept_here = has_task and not isinstance(graph.checkpointer, BaseCheckpointSaver)
    if place.saver is None or not (
        is_kept_here or attempt.run.is_on_thread(given.get("thread_id"))
    ):
        return None
    ours = convert(graph)
    if not (has_task or _is_running(ours.spec, attempt.run)):
        return None
    ns = given.get("checkpoint_ns") or ""
    keys = {"thread_id": place.thread_id, "checkpoint_id": given.get("checkpoint_id")}
    keys["checkpoint_ns"] = lasting_ns(ns) if graph.checkpointer is True else ns
    found = locate(ours.copy({"checkpointer": place.saver}).spec, {"configurable": keys}, scheduler)
    return _BelowTask(*found) if has_task else found


def _is_running(graph: GraphSpec, run: RunContext) -> bool:
    """Whether it is the root graph. `with_config` or a factory may have made another of it."""
    while run.caller:
        run = run.caller.run
    return graph.name == run.graph.name and graph.nodes.keys() == run.graph.nodes.keys()
