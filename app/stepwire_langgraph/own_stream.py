"""Runs a graph whose class has an `astream` of its own, for a host.

That method is called as LangGraph's server would call it, and the host is told what it yields.
Where it calls LangGraph's `astream`, the engine runs:

    host  ->  Subclass.astream  ->  super().astream  ->  HostedRun.astream  ->  the engine

The engine stands still while an event makes its way up, so the host has a step's events before its
checkpoint. The method must make one run, of the host's thread, and read it to its end. Anything
else is an error, or the host would report success for work that was not done.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from copy import copy
from dataclasses import replace
from typing import Any, NoReturn

from langgraph.checkpoint.base import BaseCheckpointSaver

from stepwire import MISSING, Command, Config, Listener, Pregel, RunResult
from stepwire.graph.calling import stream_queue
from stepwire.pregel.observed import new_driver
from stepwire.pregel.opening import open_run
from stepwire.pregel.options import merge_configs
from stepwire.scheduling import AsyncioScheduler
from stepwire_langgraph import private
from stepwire_langgraph.nodes import AnyGraph
from stepwire_langgraph.store import Store
from stepwire_langgraph.values import their_command

_SHOWN_OPTIONS = ("context", "durability", "interrupt_before", "interrupt_after")


async def run_through_astream(
    theirs: AnyGraph,
    ours: Pregel,
    input: Any,
    config: Config,
    listener: Listener,
    *observers: Listener,
    **options: Any,
) -> RunResult:
    """As `ours.arun`. `listener` hears what `theirs.astream` yields, and `observers` the engine."""
    run = HostedRun(ours, input, config, observers, options)
    graph: Any = copy(theirs)
    graph.checkpointer, graph.store = run, ours.store and Store(ours.store)
    given = {key: item for key, item in config.items() if item is not None}
    events = graph.astream(
        run.shown_input,
        given,
        stream_mode=sorted(listener.modes | {"values"}),
        subgraphs=listener.subgraphs,
        **{name: options.get(name) for name in _SHOWN_OPTIONS},
    )
    async with aclosing(events):
        async for event in events:
            ns, mode, payload = event if listener.subgraphs else ((), *event)
            if mode in listener.modes:
                listener.put(ns, mode, payload)
    return run.result()


class HostedRun(BaseCheckpointSaver[Any]):
    """It stands as the graph's checkpointer, which the graph's copies keep.

    So whatever would run on LangGraph's loop reads from it first, and is refused.
    """

    def __init__(
        self,
        graph: Pregel,
        input: Any,
        config: Config,
        observers: Sequence[Listener],
        options: dict[str, Any],
    ) -> None:
        super().__init__()
        self.graph = graph
        self.shown_input = _their_input(input)
        self._input = input
        self._config = config
        self._observers = observers
        self._options = options
        self._has_started = False
        self._ending: RunResult | Exception | None = None

    async def astream(self, input: Any, config: Config, options: Any) -> AsyncGenerator[Any]:
        if self._has_started:
            raise private.unsupported("its own `astream` runs it twice")
        self._has_started = True
        spec, config = self.graph.spec, self.on_own_thread(config)
        input = self._input if input is self.shown_input else input
        queue = stream_queue(spec, config, options)
        listeners = [queue.listener, *self._observers]
        run = open_run(spec, input, config, self._options | options, AsyncioScheduler(), listeners)
        driver = new_driver(run, input, options.get("output_keys") or spec.stream_channels, queue)
        try:
            async with aclosing(driver.stream()) as events:
                async for event in events:
                    yield event
        except Exception as error:
            self._ending = error
            raise
        self._ending = driver.result()

    def on_own_thread(self, config: Config) -> Config:
        merged = merge_configs(self._config, config)
        if merged["configurable"]["thread_id"] != self._config["configurable"]["thread_id"]:
            raise private.unsupported("its own `astream` turns to another thread")
        return merged

    def result(self) -> RunResult:
        """A failure or a drain that the graph's `astream` has caught still ends the run."""
        if self._ending is None:
            raise private.unsupported("its own `astream` doesn't read a run to the end")
        if isinstance(self._ending, Exception):
            raise self._ending
        return self._ending

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise private.unsupported("its own `astream` uses the checkpointer or a blocking call")

    get_tuple = aget_tuple = list = alist = _refuse


def _their_input(input: Any) -> Any:
    if not isinstance(input, Command):
        return input
    return replace(their_command(input), resume=None if input.resume is MISSING else input.resume)
