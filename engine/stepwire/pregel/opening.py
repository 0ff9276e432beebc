"""Makes the context of a run from a call's arguments, and from the task that makes the call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from stepwire.annotations import is_dataclass_or_model
from stepwire.cache import CACHE_SCOPE
from stepwire.checkpoints.reader import ThreadReader
from stepwire.checkpoints.saver import BaseCheckpointSaver
from stepwire.constants import NS_SEPARATOR, Config, Durability
from stepwire.control import RunControl
from stepwire.pregel.context import Place, Resources, RunContext
from stepwire.pregel.listeners import Listener
from stepwire.pregel.options import merge_configs
from stepwire.pregel.task_attempt import TaskAttempt, calling_attempt
from stepwire.scheduling import Scheduler
from stepwire.spec.graph import GraphSpec

_DURABILITIES = get_args(Durability)


def open_run(
    graph: GraphSpec,
    input: Any,
    config: Config | None,
    options: Mapping[str, Any],
    scheduler: Scheduler,
    listeners: Sequence[Listener] = (),
) -> RunContext:
    """A graph that is called from inside a task is that task's subgraph."""
    caller = calling_attempt(config)
    config = merge_configs(_inherited(caller) if caller else None, graph.config, config)
    if caller and caller.run.listeners:
        listeners = [*(item for item in caller.run.listeners if item.subgraphs), *listeners]
    run = RunContext(
        graph,
        config,
        options,
        scheduler=scheduler,
        caller=caller,
        place=_place(graph, input, config, caller, scheduler),
        resources=_resources(graph, options, caller.run.resources if caller else None),
        listeners=listeners,
    )
    _check(run)
    return run


def _inherited(caller: TaskAttempt) -> Config:
    """A subgraph has its parent's config and its node's metadata, even if it is passed neither."""
    config, metadata = caller.run.config, caller.task.node.metadata
    return merge_configs(config, {"metadata": metadata}) if metadata else config


def open_edit(graph: GraphSpec, config: Config, place: Place, scheduler: Scheduler) -> RunContext:
    """The context in which an edit's reducers and routers run. It is no task's subgraph."""
    return RunContext(
        graph,
        merge_configs(graph.config, config),
        {},
        scheduler=scheduler,
        caller=None,
        place=place,
        resources=_resources(graph, {}, None),
        listeners=(),
    )


def _place(
    graph: GraphSpec, input: Any, config: Config, caller: TaskAttempt | None, scheduler: Scheduler
) -> Place:
    given = config["configurable"].get("thread_id")
    thread_id = None if given is None else str(given)
    if caller is None:
        saver = _root_saver(graph)
        return Place(thread_id, "", (), {}, saver, _reader(saver, thread_id, scheduler))
    above, ns = caller.run.place, caller.subgraph_ns(graph, input)
    if above.saver:
        thread_id = above.thread_id
    return Place(
        thread_id,
        ns,
        tuple(ns.split(NS_SEPARATOR)),
        {**above.parents, above.ns: caller.task.checkpoint.id},
        above.saver,
        None if graph.checkpointer is False else _reader(above.saver, thread_id, scheduler),
    )


def _root_saver(graph: GraphSpec) -> BaseCheckpointSaver | None:
    if graph.checkpointer is True:
        raise RuntimeError(
            "checkpointer=True cannot be used for root graphs: it is for a subgraph, which "
            "borrows its parent's. Pass a saver, such as InMemorySaver()."
        )
    return graph.checkpointer or None


def _reader(
    saver: BaseCheckpointSaver | None, thread_id: str | None, scheduler: Scheduler
) -> ThreadReader | None:
    if saver is None:
        return None
    if thread_id is None:
        raise ValueError(
            "A graph with a checkpointer needs a thread_id: "
            'pass config={"configurable": {"thread_id": "…"}}.'
        )
    return ThreadReader(saver, thread_id, scheduler)


def _resources(graph: GraphSpec, options: Mapping[str, Any], above: Resources | None) -> Resources:
    context, control = _coerce(options.get("context"), graph.context_schema), options.get("control")
    if above is None:
        return Resources(
            context,
            graph.store,
            graph.cache,
            CACHE_SCOPE.get(),
            control or RunControl(),
            options.get("server_info"),
        )
    return Resources(
        above.context if context is None else context,
        graph.store if above.store is None else above.store,
        graph.cache if above.cache is None else above.cache,
        above.cache_scope,
        control or above.control,
        above.server_info,
    )


def _coerce(context: Any, schema: Any) -> Any:
    """A dict as an instance of the context schema, if that is a dataclass or a model."""
    if isinstance(context, dict) and is_dataclass_or_model(schema):
        return schema(**context)
    return context


def _check(run: RunContext) -> None:
    if run.recursion_limit < 1:
        raise ValueError("recursion_limit must be at least 1.")
    if run.max_concurrency is not None and run.max_concurrency < 1:
        raise ValueError("max_concurrency must be at least 1.")
    if run.durability not in _DURABILITIES:
        raise ValueError(f"durability is one of {_DURABILITIES}, not {run.durability!r}.")
