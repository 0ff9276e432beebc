"""Runs the graph for one assignment, and stops it when told to."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from stepwire import (
    Config,
    GraphDrained,
    Listener,
    RecentStates,
    Record,
    RunControl,
    RunResult,
    ServerInfo,
)
from stepwire.codec import decode
from stepwire_server.executor.calls import ThreadRef
from stepwire_server.executor.failures import report_error
from stepwire_server.executor.link import Link
from stepwire_server.executor.protocol import Abort, Assignment, Ended
from stepwire_server.executor.reports import Reports
from stepwire_server.executor.savers import RunSaver
from stepwire_server.executor.store import Stores
from stepwire_server.graphs.caches import keep_caches_to
from stepwire_server.graphs.info import find_graph
from stepwire_server.graphs.served import GraphStorage, Invocation, ServedGraph
from stepwire_server.json_text import dumps
from stepwire_server.model import Caller, Fence, RunOptions
from stepwire_server.telemetry.logs import RunLabels, current_run
from stepwire_server.telemetry.tracing import AttemptTrace, trace_attempt

_UNWIND_SECONDS = (2, 1)
"""How long an aborted graph gets after a first cancellation, and after a second."""


class Execution:
    """`perform` is for the loop that runs graphs. The rest is for the link's thread."""

    def __init__(
        self,
        assignment: Assignment,
        link: Link,
        loop: asyncio.AbstractEventLoop,
        reports: Reports,
        stores: Stores,
    ) -> None:
        self.control = RunControl()
        self.reports = reports
        self.left_running: asyncio.Task[None] | None = None
        """The graph's task, if it would not stop when it was aborted."""
        self._assignment = assignment
        self._link = link
        self._stores = stores
        self._loop = loop
        self._abort: Abort | None = None
        self._halted = asyncio.Event()
        self._has_ended = False
        if assignment.drain_reason is not None:
            self.control.request_drain(assignment.drain_reason)

    def abort(self, abort: Abort) -> None:
        """Should a node swallow its cancellation, the drain stops the graph after it."""
        self._abort = self._abort or abort
        self.control.request_drain("cancelled")
        self.reports.stop_waiting()
        self._loop.call_soon_threadsafe(self._halted.set)

    async def perform(self, graphs: Mapping[str, ServedGraph], recent: RecentStates) -> None:
        given = self._assignment
        labels = RunLabels(given.run_id, given.thread_id, given.graph, given.attempt)
        current_run.set(labels)  # Never reset, as the context is this attempt's own.
        with trace_attempt(labels, given.options) as trace:
            task = self._loop.create_task(self._run(graphs, recent, trace))
            await self._halted.wait()
            for seconds in _UNWIND_SECONDS:
                if task.cancel():
                    await asyncio.wait([task], timeout=seconds)
            self.left_running = None if task.done() else task
            self._end(asyncio.CancelledError(), trace)

    async def _run(
        self, graphs: Mapping[str, ServedGraph], recent: RecentStates, trace: AttemptTrace | None
    ) -> None:
        result: RunResult | BaseException
        try:
            given = self._assignment
            graph, options = find_graph(graphs, given.graph), RunOptions.decoded(given.options)
            keep_caches_to(given.owner)
            invocation = self._invocation(options, trace.listener if trace else None)
            result = await graph.run(self._storage(options, recent), invocation)
        except BaseException as error:  # A node's sys.exit() ends its run, and no other.
            result = error
        try:
            self._end(result, trace)
        finally:
            self._halted.set()

    def _end(self, result: RunResult | BaseException, trace: AttemptTrace | None) -> None:
        """The first call counts: that of the graph's own task, unless it is left behind."""
        if not self._has_ended:
            ended = self._ending(result)
            self._has_ended = True
            self.reports.close(ended)
            if trace:
                trace.conclude(ended.status, ended.error)

    def _ending(self, result: RunResult | BaseException) -> Ended:
        key = self._assignment.key
        if isinstance(result, RunResult) and not self.reports.has_dropped_events:
            if result.paused:
                return Ended(key, "interrupted", dumps(result.values), dumps(result.interrupts))
            return Ended(key, "success", None if self.reports.has_values else dumps(result.values))
        if self._abort:
            return self._abort.ending
        assert isinstance(result, BaseException), "Only an abort drops events."
        if isinstance(result, GraphDrained):
            return Ended(key, "drained")
        return Ended(key, "error", error=report_error(self._assignment.run_id, result))

    def _invocation(self, options: RunOptions, tracer: Listener | None) -> Invocation:
        given = self._assignment
        recorded = Listener(options.recorded_modes, options.subgraphs, self.reports.put)
        return Invocation(
            input=None if given.input is None else decode(given.input),
            listeners=[recorded, tracer] if tracer else [recorded],
            control=self.control,
            server_info=ServerInfo(given.graph, given.graph, Caller(given.owner, options.claims)),
            context=options.context,
            durability=options.durability,
            interrupt_before=options.interrupt_before,
            interrupt_after=options.interrupt_after,
            recovering=given.input is None,
        )

    def _storage(self, options: RunOptions, recent: RecentStates) -> GraphStorage:
        given = self._assignment
        newest = list(map(Record._make, given.newest))
        thread = ThreadRef(given.graph, given.owner, given.thread_id, given.thread_key, newest)
        fence = Fence(given.thread_key, given.epoch, given.run_id, given.attempt)
        return GraphStorage(
            RunSaver(self._link, recent, thread, self.reports),
            self._stores.of(given.owner, fence),
            self._config(options),
        )

    def _config(self, options: RunOptions) -> Config:
        given = self._assignment
        configurable = options.configurable | {"thread_id": given.thread_id}
        # A fork point is part of the input: a run that is recovered has branched off already.
        if options.checkpoint_id and given.input is not None:
            configurable["checkpoint_id"] = options.checkpoint_id
            configurable["checkpoint_ns"] = options.checkpoint_ns
        return {
            "run_id": given.run_id,
            "configurable": configurable,
            "metadata": options.metadata | {"run_id": given.run_id},
            "tags": options.tags or None,
            "recursion_limit": options.recursion_limit,
            "max_concurrency": options.max_concurrency,
        }
