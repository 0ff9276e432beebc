"""One run of a hosted graph, with the promises that the service makes of any run."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph import errors as lg_errors
from langgraph import runtime as lg_runtime
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.pregel import Pregel

from stepwire import MISSING, Command, Interrupt, Listener, RunResult
from stepwire.hosting import AsyncioScheduler, StoredCheckpoint, maps_ids, match_answers
from stepwire_server.graphs.hosted import translation
from stepwire_server.graphs.hosted.breakpoints import AnyGraph, Breakpoints
from stepwire_server.graphs.hosted.checkpoint_format import config_of, header_of
from stepwire_server.graphs.hosted.run_checkpointer import ResumeMarks, RunCheckpointer
from stepwire_server.graphs.hosted.store import Store
from stepwire_server.graphs.hosted.winding_up import WindingUp, may_be_stopped
from stepwire_server.graphs.info import CHECKPOINT_KEYS
from stepwire_server.graphs.served import GraphStorage, Invocation

_TOLERATED_SKEW = 5
"""In seconds."""


class HostedRun:
    def __init__(
        self, graph: AnyGraph, breakpoints: Breakpoints, place: GraphStorage, invocation: Invocation
    ) -> None:
        self._thread_id: str = place.config["configurable"]["thread_id"]
        self._saver = RunCheckpointer(place.saver, self._thread_id, invocation.durability)
        self._graph = graph.copy({"checkpointer": self._saver, "store": Store(place.store)})
        self._config = translation.their_config(place.run_config, invocation.server_info)
        self._head: RunnableConfig = {"configurable": {"thread_id": self._thread_id}}
        self._invocation = invocation
        self._breakpoints = Breakpoints(
            invocation.interrupt_before or breakpoints.before,
            invocation.interrupt_after or breakpoints.after,
            breakpoints.below,
        )
        self._hides_questions = False

    async def complete(self) -> RunResult:
        try:
            result = await self._start()
            if result.paused:
                await self._mark_as_reported()
        except BaseException as error:
            stopped = isinstance(error, lg_errors.GraphDrained | asyncio.CancelledError)
            await self._saver.close(failed=not stopped)
            if isinstance(error, Exception) and (ours := translation.our_error(error)) is not error:
                raise ours from None
            raise
        await self._saver.close(failed=False)
        return result

    async def _start(self) -> RunResult:
        input, address = self._invocation.input, self._config["configurable"]
        head = await self._read(self._head)
        if head:
            await _wait_for_clock(head)
        is_named = bool(address.get("checkpoint_id"))
        if is_named and address.get("checkpoint_ns"):
            # LangGraph finds a subgraph's checkpoint through those above it.
            address |= (await self._graph.aget_state(self._config)).config["configurable"]
        self._saver.awaits_fork = is_named and not await self._is_current(address)
        if input is not None and not isinstance(input, Command):
            if head and not address.get("checkpoint_ns"):
                await self._wind_up(head, input)
            self._saver.progressed = True  # New input is one write, so it needn't be held.
            return await self._drive(input)
        command = input or Command()
        if command.resume is MISSING:
            unused = self._saver.give(head, {}) if head and not is_named else {}
            return await self._go_on(command, unused)
        if self._saver.awaits_fork or head is None:
            return await self._answer_past(command)
        answers = command.resume
        if is_named:  # The thread is at that very checkpoint, so there is nothing to branch from.
            asked = (await self._graph.aget_state(self._config)).interrupts
            answered = ResumeMarks.of(head).answered
            answers = match_answers(
                answers,
                [Interrupt(item.value, item.id) for item in asked if item.id not in answered],
                by_id=maps_ids(answers),
            )
            self._leave_fork_point()
        return await self._go_on(command, self._saver.give(head, answers))

    async def _wind_up(self, head: StoredCheckpoint, input: Any) -> None:
        """What this saves is held back, to be stored with the input or not at all."""
        root, saver, is_latest = self._graph, self._saver, not self._saver.awaits_fork
        start = head if is_latest else await self._read(self._config)
        if start is None or not may_be_stopped(root, start):
            return
        if await WindingUp(root, root, self._thread_id, start).save(
            saver, input, is_latest=is_latest
        ):
            self._leave_fork_point()
        saver.awaits_input = True
        for ns, graph in root.get_subgraphs(recurse=True) if is_latest else ():
            if isinstance(graph, Pregel) and graph.checkpointer is True:
                below = {"thread_id": self._thread_id, "checkpoint_ns": ns}
                if stored := await self._read({"configurable": below}):
                    await WindingUp(root, graph, self._thread_id, stored).save(
                        saver, None, is_latest=True
                    )

    async def _is_current(self, address: Mapping[str, Any]) -> bool:
        """Whether the named checkpoint, and each of those above it, is its namespace's latest."""
        named = address.get("checkpoint_map") or {"": address["checkpoint_id"]}
        for ns, checkpoint_id in named.items():
            namespace = {"thread_id": self._thread_id, "checkpoint_ns": ns}
            latest = await self._read({"configurable": namespace})
            if latest is None or latest.checkpoint.id != checkpoint_id:
                return False
        return True

    async def _go_on(self, command: Command[Any], answers: Mapping[str, Any]) -> RunResult:
        input = translation.their_command(command, answers)
        if command.goto or not await self._owes_a_pause():
            return await self._drive(input)
        # Drained from the start, LangGraph applies the command and takes no step.
        stop = lg_runtime.RunControl()
        stop.request_drain()
        try:
            return await self._drive(input, stop)
        except lg_errors.GraphDrained:
            self._emit((), "updates", {INTERRUPT: ()})
            return RunResult((await self._graph.aget_state(self._head)).values, paused=True)

    async def _answer_past(self, command: Command[Any]) -> RunResult:
        """Branch off, and answer the question when it is asked again.

        At the old checkpoint LangGraph would keep the old answer, and rewrite history.
        """
        asked = {
            item.id: item.value for item in (await self._graph.aget_state(self._config)).interrupts
        }
        given = [
            (asked[interrupt_id], answer)
            for interrupt_id, answer in match_answers(
                command.resume,
                [Interrupt(v, k) for k, v in asked.items()],
                by_id=maps_ids(command.resume),
            ).items()
        ]
        was_holding, self._saver.keeps_holding = self._saver.keeps_holding, True
        self._hides_questions = True
        result = await self._go_on(replace(command, resume=MISSING), {})
        self._hides_questions = False
        head = await self._read(self._head)
        if not result.interrupts or head is None:
            return result
        answers = {}
        for question, answer in given:
            again = (item for item in result.interrupts if item.id not in answers)
            if same := next((item for item in again if item.value == question), None):
                answers[same.id] = answer
        self._leave_fork_point()
        input = translation.their_command(Command(), self._saver.give(head, answers))
        self._saver.keeps_holding = was_holding
        return await self._drive(input)

    async def _drive(self, input: Any, control: lg_runtime.RunControl | None = None) -> RunResult:
        invocation = self._invocation
        modes = {mode for listener in invocation.listeners for mode in listener.modes}
        subgraphs = _streams_subgraphs(invocation.listeners)
        events = self._graph.astream(
            input,
            self._config,
            context=invocation.context,
            stream_mode=cast(Any, list(modes | {"values", "updates"})),
            subgraphs=subgraphs,
            interrupt_before=invocation.interrupt_before,
            interrupt_after=invocation.interrupt_after,
            # Under its own `async`, LangGraph would run ahead of the database without bound.
            durability="exit" if invocation.durability == "exit" else "sync",
            control=control or translation.Control(invocation.control),
        )
        values: Any = MISSING
        paused = False
        interrupts: dict[str, Interrupt] = {}
        async with aclosing(cast(AsyncGenerator[Any], events)) as stream:
            async for event in stream:
                ns, mode, payload = event if subgraphs else ((), event[0], event[1])
                payload = translation.our_payload(mode, payload)
                pauses = mode in ("values", "updates") and _is_pause(payload)
                if not ns and pauses:
                    paused = True
                    interrupts |= {item.id: item for item in payload[INTERRUPT]}
                elif not ns and mode == "values":
                    values = payload
                if not (pauses and payload[INTERRUPT] and self._hides_questions):
                    self._emit(ns, mode, payload)
        if paused or values is MISSING:  # With the writes of the step's finished tasks.
            values = (await self._graph.aget_state(self._head)).values
        return RunResult(values, tuple(interrupts.values()), paused)

    def _emit(self, ns: tuple[str, ...], mode: str, payload: Any) -> None:
        for listener in self._invocation.listeners:
            if mode in listener.modes and (listener.subgraphs or not ns):
                listener.put(ns, mode, payload)

    async def _owes_a_pause(self) -> bool:
        for stored in await self._at_breakpoints(translation.address_only(self._config)):
            if self._invocation.recovering or not await self._was_reported(stored):
                return True
        return False

    async def _was_reported(self, stored: StoredCheckpoint | None) -> bool:
        """An edit made at a reported breakpoint leaves it reported."""
        while stored and not ResumeMarks.of(stored).reported:
            parent = stored.checkpoint.parent_id
            if not parent or header_of(stored)[1].get("source") != "update":
                return False
            stored = await self._read(config_of(self._thread_id, stored.ns, parent))
        return stored is not None

    async def _mark_as_reported(self) -> None:
        for stored in await self._at_breakpoints(self._head):
            self._saver.save_marks(stored, replace(ResumeMarks.of(stored), reported=True))

    async def _at_breakpoints(self, config: Any) -> list[StoredCheckpoint]:
        if not self._breakpoints or config["configurable"].get("checkpoint_ns"):
            return []
        state = await self._graph.aget_state(config, subgraphs=True)
        configs = await self._breakpoints.reached(self._graph, state)
        return [stored for config in configs if (stored := await self._read(config))]

    async def _read(self, config: RunnableConfig) -> StoredCheckpoint | None:
        return await self._saver.read(AsyncioScheduler(), config)

    def _leave_fork_point(self) -> None:
        for key in CHECKPOINT_KEYS:
            self._config["configurable"].pop(key, None)


def _streams_subgraphs(listeners: Sequence[Listener]) -> bool:
    """LangGraph has one switch for all modes, and it must cost no listener a message.

    With it on, a subgraph's messages go out under its namespace and not again from its parent.
    """
    root_only = [listener for listener in listeners if not listener.subgraphs]
    wanted = len(root_only) < len(listeners)
    return wanted and not any("messages" in listener.modes for listener in root_only)


def _is_pause(payload: Any) -> bool:
    return isinstance(payload, dict) and INTERRUPT in payload


async def _wait_for_clock(head: StoredCheckpoint) -> None:
    """LangGraph's ids follow the clock, and a checkpoint that sorts before `head` is lost."""
    ahead = (datetime.fromisoformat(header_of(head)[0]["ts"]) - datetime.now(UTC)).total_seconds()
    if ahead > _TOLERATED_SKEW:
        raise RuntimeError(f"The thread was last written {ahead:.0f} s from now. Check the clocks.")
    if ahead > 0:
        await asyncio.sleep(ahead)
