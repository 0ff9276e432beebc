"""One attempt at a run, from its claim to its stored end."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import Any

from stepwire import Config, GraphDrained, Listener, RunResult, ServerInfo
from stepwire_server.dispatch.recorder import Recorder
from stepwire_server.events.buffer import EventBuffer
from stepwire_server.executor.failures import error_json, report_error, report_rejected_write
from stepwire_server.executor.supervisor import Supervisor
from stepwire_server.graphs.served import GraphStorage, Invocation, ServedGraph
from stepwire_server.json_text import dumps, loads
from stepwire_server.model import RETURNED, Caller, Run, RunOptions, Thread
from stepwire_server.runs import lifecycle
from stepwire_server.runs.lifecycle import RunOutcome
from stepwire_server.runs.parts import Parts
from stepwire_server.runs.savers import RunSaver
from stepwire_server.storage.database import Query, retry_while_unavailable
from stepwire_server.storage.events import RESTART
from stepwire_server.storage.fence import Fence, Superseded
from stepwire_server.storage.latest_checkpoints import LatestCheckpoint
from stepwire_server.storage.records import latest_checkpoint
from stepwire_server.storage.rows import unpack_input
from stepwire_server.storage.run_queries import get_input
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)


class Attempt:
    def __init__(self, parts: Parts, thread: Thread, run: Run, *, crashed: bool) -> None:
        self.run = run
        self._parts = parts
        self._thread = thread
        self._crashed = crashed
        self._options = RunOptions.decoded(run.options)
        self._supervisor = supervisor = Supervisor()
        backlog = parts.settings.max_event_backlog_bytes
        self.events = EventBuffer(run.attempt, backlog, parts.watchdog, self._on_events)
        self._fence = Fence(thread, run)
        self._recorder = Recorder(parts, run, self._fence, self.events, supervisor.abort)
        self._saver = RunSaver(parts, thread, run, self._recorder)
        self.notice(run)

    def notice(self, run: Run) -> None:
        """Act on what has been asked of the run since it was claimed."""
        if run.attempt > self.run.attempt or run.cancel:
            self.abort()
        elif run.drain_reason is not None:
            self._supervisor.control.request_drain(loads(run.drain_reason))

    def suspend(self) -> None:
        """Stop after this step, and leave the run for the next server."""
        self._supervisor.suspend()

    def abort(self) -> None:
        self._supervisor.abort()

    async def perform(self) -> None:
        with self._parts.monitor.executing(self.run) as trace_listener:
            try:
                await self._recorder.open(self._thread)
                input = await self._input()
                invoke = partial(self._invoke, input, trace_listener)
                outcome = await self._supervisor.run(invoke, self._options.timeout)
                self.events.close()
                await self._store(await self._ending(self.events.overflow or outcome))
            except Superseded as superseded:
                log.info("Run %s stops here. %s", self.run.id, superseded.detail)
            finally:
                self.events.close()

    async def _input(self) -> Any:
        """What the request brought, or None if an earlier attempt has applied that already."""
        run = self.run
        if run.attempt > 1:
            checkpoint_id = await self._read(partial(latest_checkpoint, run=run))
            reason = "crash" if self._crashed else "shutdown"
            notice = {"attempt": run.attempt, "reason": reason, "checkpoint_id": checkpoint_id}
            self.events.put((), RESTART, notice)
            if checkpoint_id:
                self._saver.applied = True
                return None
        packed, run.input = run.input or await self._read(partial(get_input, run=run)), None
        if packed is None:
            raise Superseded
        return unpack_input(packed)

    async def _invoke(self, input: Any, trace_listener: Listener | None) -> RunResult:
        graph, options, recovering = self._graph(), self._options, self._saver.applied
        recorded = Listener(options.recorded_modes, options.subgraphs, self.events.put)
        invocation = Invocation(
            input=input,
            listeners=[recorded, trace_listener] if trace_listener else [recorded],
            control=self._supervisor.control,
            server_info=ServerInfo(graph.name, graph.name, Caller(self.run.owner, options.claims)),
            context=options.context,
            durability=options.durability,
            interrupt_before=options.interrupt_before,
            interrupt_after=options.interrupt_after,
            recovering=recovering,
        )
        place = self._place(at_fork_point=not recovering)
        return await self.events.pace(graph.run(place, invocation))

    async def _ending(self, outcome: RunResult | BaseException) -> RunOutcome:
        if isinstance(outcome, RunResult) and not self._recorder.failure:
            reusable = None if outcome.paused else self.events.last_values
            return RunOutcome(
                status="interrupted" if outcome.paused else "success",
                applied=True,
                output=reusable or dumps(outcome.values),
                interrupts=dumps(outcome.interrupts),
            )
        await self._recorder.flush()
        ending = self._stopped(outcome)
        if not ending.applied or self._recorder.failure:
            return ending
        try:
            state = await self._graph().state(self._place(at_fork_point=False))
        except Exception:
            log.exception("The state that run %s leaves can't be read.", self.run.id)
            return ending
        return replace(ending, output=dumps(state.values), interrupts=dumps(state.interrupts))

    def _stopped(self, cause: object) -> RunOutcome:
        """The ending of a run that neither finished nor paused."""
        applied, reason = self._saver.applied, self._supervisor.reason
        if isinstance(self._recorder.failure, Superseded):
            raise self._recorder.failure
        if self._recorder.failure:
            error = report_rejected_write(self.run.id, self._recorder.failure)
        elif reason == "cancelled":
            return RunOutcome(status="cancelled", applied=applied)
        elif reason == "timeout":
            message = f"The run outlasted its timeout of {self._options.timeout} s."
            error = error_json("RunTimeout", message)
        elif isinstance(cause, BaseException) and not isinstance(cause, GraphDrained):
            error = report_error(self.run.id, cause)
        else:
            return RunOutcome(status="drained", applied=True)
        return RunOutcome(status="error", applied=applied, error=error)

    async def _store(self, ending: RunOutcome) -> None:
        def end(tx: Transaction, thread: Thread, run: Run, output: bytes | None) -> None:
            unasked = run.drain_reason is None and run.cancel is None
            if ending.status == "drained" and self._supervisor.reason == "shutdown" and unasked:
                lifecycle.suspend(tx, thread, run)
            else:
                end_id = None if self._recorder.failure else self.events.last_id + 1
                lifecycle.finish(tx, thread, run, replace(ending, output=output, end_id=end_id))
            if run.ended and not self._recorder.failure:
                tx.after_commit.append(partial(self._remember_head, run))

        try:
            await self._recorder.close(ending.output, end)
        except Exception as error:
            self._recorder.failure = self._recorder.failure or error
            ending = self._stopped(error)
            await self._recorder.close(None, end)

    def _remember_head(self, stored: Run) -> None:
        # A graph that didn't return may have saved more than was stored, or was rolled back.
        records = self._saver.newest if stored.status in RETURNED else None
        head = LatestCheckpoint(self._recorder.document, records and tuple(records))
        self._parts.storage.latest.put(stored, self._thread.epoch, head)

    def _graph(self) -> ServedGraph:
        return self._parts.graph_for(self._thread, self.run.graph)

    def _place(self, *, at_fork_point: bool) -> GraphStorage:
        run, options = self.run, self._options
        configurable = options.configurable | {"thread_id": run.thread_id}
        if at_fork_point and options.checkpoint_id:
            configurable["checkpoint_id"] = options.checkpoint_id
            configurable["checkpoint_ns"] = options.checkpoint_ns
        config: Config = {
            "run_id": run.id,
            "configurable": configurable,
            "metadata": options.metadata | {"run_id": run.id},
            "tags": options.tags or None,
            "recursion_limit": options.recursion_limit,
            "max_concurrency": options.max_concurrency,
        }
        return GraphStorage(self._saver, self._parts.storage.store(run.owner, self._fence), config)

    async def _read(self, query: Query[Any]) -> Any:
        return await retry_while_unavailable(partial(self._parts.storage.database.read, query))

    def _on_events(self) -> None:
        self._parts.hub.publish_events(self.run.id)
        self._recorder.store_events_within(self._parts.event_delay)
