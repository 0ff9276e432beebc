"""One attempt at a run, from its claim to its stored end."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from stepwire import Config, GraphDrained, Listener, RunControl, RunResult, ServerInfo, failed_node
from stepwire_server.graphs.served import Invocation, Place, ServedGraph
from stepwire_server.json_text import dumps, loads
from stepwire_server.runs import lifecycle
from stepwire_server.runs.event_log import EventLog
from stepwire_server.runs.lifecycle import Ending, error_json
from stepwire_server.runs.parts import Parts
from stepwire_server.runs.recorder import Recorder, Superseded
from stepwire_server.runs.requests import Caller, RunOptions
from stepwire_server.storage.database import Query, patiently
from stepwire_server.storage.queries import get_input
from stepwire_server.storage.records import latest_checkpoint
from stepwire_server.storage.rows import Run, Thread, unpack_input
from stepwire_server.storage.transaction import Transaction

log = logging.getLogger(__name__)

_OUR_MODULES = ("stepwire.", "stepwire_server.runs.", "stepwire_server.graphs.")

RESTART = "restart"
"""The mode of the event with which every attempt but the first begins."""


class Execution:
    def __init__(self, parts: Parts, thread: Thread, run: Run, *, crashed: bool) -> None:
        self.run = run
        self.events = EventLog(run.attempt, parts.settings.max_event_backlog_bytes, self._on_events)
        self.recorder = Recorder(parts.storage, run, thread.turn, self.events, self.abort)
        self._parts = parts
        self._thread = thread
        self._crashed = crashed
        self._options = RunOptions.decoded(run.options)
        self._control = RunControl()
        self._deadline: asyncio.Timeout | None = None
        self._aborted = False
        self._suspended = False
        self._last_step_at: float | None = None
        self.recorder.on_checkpoint = self._on_checkpoint
        self.notice(run)

    def notice(self, run: Run) -> None:
        """Act on what has been asked of the run since it was claimed."""
        if run.attempt != self.run.attempt or run.cancel:
            self.abort()
        elif run.drain_reason is not None:
            self._control.request_drain(loads(run.drain_reason))

    def suspend(self) -> None:
        """Stop after this step, and leave the run for the next server."""
        if not self._control.drain_requested:
            self._suspended = True
            self._control.request_drain("shutdown")

    def abort(self) -> None:
        """Stop now. Should a node swallow its cancellation, the drain stops the run after it."""
        self._aborted = True
        self._control.request_drain("cancelled")
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def perform(self) -> None:
        with self._parts.monitor.executing(self.run) as spy:
            try:
                await self.recorder.open()
                ending = await self._execute(spy)
                self.events.close()
                await self._store(ending)
            except Superseded:
                log.info(
                    "Run %s stops here: it was taken over, or its thread is gone.", self.run.id
                )
            finally:
                self.events.close()

    async def _execute(self, spy: Listener | None) -> Ending:
        try:
            result = await self._invoke(spy)
        except GraphDrained:
            ending = Ending(status="cancelled" if self._aborted else "drained", applied=True)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # A node's sys.exit() ends its run, and not the server.
            ending = self._failed(error)
        else:
            reusable = None if result.paused else self.events.last_values
            return Ending(
                status="interrupted" if result.paused else "success",
                applied=True,
                output=reusable or dumps(result.values),
                interrupts=dumps(result.interrupts),
            )
        return replace(ending, output=await self._stored_state())

    async def _invoke(self, spy: Listener | None) -> RunResult:
        graph, options = self._graph(), self._options
        input = await self._input()
        place = self._place(from_fork_point=not self.recorder.applied)
        invocation = Invocation(
            input=input,
            listener=_combined(
                Listener(options.recorded_modes, options.subgraphs, self.events.put), spy
            ),
            control=self._control,
            server_info=ServerInfo(graph.name, graph.name, Caller(self.run.owner, options.claims)),
            context=options.context,
            durability=options.durability,
            interrupt_before=options.interrupt_before,
            interrupt_after=options.interrupt_after,
            recovering=self.recorder.applied,
        )
        try:
            async with asyncio.timeout(0 if self._aborted else options.timeout) as self._deadline:
                result = await self.events.pace(graph.run(place, invocation))
        except TimeoutError:
            if self._deadline and self._deadline.expired():
                raise RunTimeout(f"The run outlasted its timeout of {options.timeout} s.") from None
            raise
        finally:
            self._deadline = None
        if self.events.overflow:  # Even if the node caught it: events are missing.
            raise self.events.overflow
        return result

    async def _input(self) -> Any:
        """What the request brought, or None if an earlier attempt has applied that already."""
        run = self.run
        if run.attempt > 1:
            latest = partial(
                latest_checkpoint, thread_key=run.thread_key, since_turn=run.first_turn or 0
            )
            checkpoint_id = await self._read(latest)
            reason = "crash" if self._crashed else "shutdown"
            notice = {"attempt": run.attempt, "reason": reason, "checkpoint_id": checkpoint_id}
            self.events.put((), RESTART, notice)
            if checkpoint_id:
                self.recorder.applied = True
                return None
        encoded = run.input or await self._read(partial(get_input, run=run))
        if encoded is None:
            raise Superseded
        run.input = None
        return unpack_input(encoded)

    def _failed(self, error: BaseException) -> Ending:
        applied = self.recorder.applied
        error = self.recorder.failure or error
        if isinstance(error, Superseded):
            raise error
        if self._aborted and not self.recorder.failure:
            return Ending(status="cancelled", applied=applied)
        log.error("Run %s failed.", self.run.id, exc_info=_from_the_node(error))
        if self.recorder.failure:
            report = error_json("StorageError", "The database rejected a write. See the log.")
        else:
            report = error_json(type(error).__name__, _message(error), failed_node(error))
        return Ending(status="error", applied=applied, error=report)

    async def _stored_state(self) -> bytes | None:
        """The output of a run that didn't reach its end: the state that it leaves behind."""
        if not self.recorder.applied or self.recorder.failure or self._suspended:
            return None
        try:
            return dumps((await self._graph().state(self._place(from_fork_point=False))).values)
        except Exception:
            log.exception("The state that run %s leaves can't be read.", self.run.id)
            return None

    async def _store(self, ending: Ending) -> None:
        def end(tx: Transaction, thread: Thread, run: Run, output: bytes | None) -> None:
            stopped_by_us = self._suspended and run.drain_reason is None and not run.cancel
            if ending.status == "drained" and stopped_by_us:
                lifecycle.suspend(tx, thread, run)
            else:
                end_id = None if self.recorder.failure else self.events.last_id + 1
                lifecycle.finish(tx, thread, run, replace(ending, output=output, end_id=end_id))

        try:
            await self.recorder.close(ending.output, end)
        except Superseded:
            raise
        except Exception as error:
            self.recorder.failure = error
            ending = self._failed(error)
            await self.recorder.close(None, end)

    def _graph(self) -> ServedGraph:
        return self._parts.graph_for(self._thread, self.run.graph)

    def _place(self, *, from_fork_point: bool) -> Place:
        run, options = self.run, self._options
        configurable = options.configurable | {"thread_id": run.thread_id}
        if from_fork_point and options.checkpoint_id:
            configurable |= {
                "checkpoint_id": options.checkpoint_id,
                "checkpoint_ns": options.checkpoint_ns,
            }
        config: Config = {
            "run_id": run.id,
            "configurable": configurable,
            "metadata": options.metadata | {"run_id": run.id},
            "tags": options.tags or None,
            "recursion_limit": options.recursion_limit,
            "max_concurrency": options.max_concurrency,
        }
        return Place(self.recorder, self._parts.storage.store(run.owner, patient=True), config)

    async def _read(self, query: Query[Any]) -> Any:
        return await patiently(partial(self._parts.storage.database.read, query))

    def _on_events(self) -> None:
        self._parts.board.post(self.run.id)
        if not self.events.closed:
            self.recorder.store_events_within(self._parts.event_delay)

    def _on_checkpoint(self) -> None:
        last, self._last_step_at = self._last_step_at, monotonic()
        if last is not None:
            self._parts.monitor.stepped(self.run, self._last_step_at - last)


class RunTimeout(Exception):
    pass


def _combined(recorded: Listener, spy: Listener | None) -> Listener:
    if spy is None:
        return recorded

    def put(ns: tuple[str, ...], mode: str, payload: Any) -> None:
        for listener in (recorded, spy):
            if mode in listener.modes and (listener.subgraphs or not ns):
                listener.put(ns, mode, payload)

    return Listener(recorded.modes | spy.modes, recorded.subgraphs or spy.subgraphs, put)


def _from_the_node(error: BaseException) -> BaseException:
    """A node's error, without our frames above it."""
    entry = error.__traceback__ if failed_node(error) else None
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith(_OUR_MODULES):
        entry = entry.tb_next
    return error.with_traceback(entry) if entry else error


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""
