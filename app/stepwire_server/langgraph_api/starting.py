"""Turns a client's request for a run, in either protocol, into a new run or a resume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from stepwire import Command, Send
from stepwire.hosting import maps_ids
from stepwire_server.errors import Conflict, Invalid, NotFound
from stepwire_server.graphs.info import CHECKPOINT_KEYS, SUPPLIED_KEY, GraphInfo
from stepwire_server.langgraph_api.assistants import assistant_id
from stepwire_server.langgraph_api.bodies import RunConfig, RunSettings, Steering
from stepwire_server.langgraph_api.modes import modes_to_record
from stepwire_server.model import Caller, Run, RunOptions
from stepwire_server.runs.requests import Idempotency, NewRun, Resume
from stepwire_server.service import Service

_NO_CONFIG = RunConfig()
_ADDRESS_KEYS = frozenset({"thread_id", "run_id", "graph_id", "assistant_id", *CHECKPOINT_KEYS})
"""What clients repeat in `configurable` of where the run is. The server supplies these."""


def run_options(
    given: RunSettings, modes: Sequence[str], *, subgraphs: bool, cancel_on_disconnect: bool = False
) -> RunOptions:
    config = given.config or _NO_CONFIG
    configurable = config.configurable or {}
    checkpoint_id, ns = given.address
    if checkpoint_id is None and configurable.get("checkpoint_id"):
        checkpoint_id = str(configurable["checkpoint_id"])
        ns = str(configurable.get("checkpoint_ns") or "")
    return RunOptions(
        stream_mode=modes_to_record(modes),
        subgraphs=subgraphs,
        recursion_limit=config.recursion_limit,
        max_concurrency=config.max_concurrency,
        configurable={key: item for key, item in configurable.items() if key not in _ADDRESS_KEYS},
        tags=config.tags or [],
        context=given.context or None,
        metadata=(config.metadata or {}) | (given.metadata or {}),
        durability=given.durability or ("async" if given.checkpoint_during else "exit"),
        interrupt_before=given.interrupt_before,
        interrupt_after=given.interrupt_after,
        checkpoint_id=checkpoint_id,
        checkpoint_ns=ns if checkpoint_id else "",
        if_busy=given.multitask_strategy,
        extra={"stream_mode": list(modes), "cancel_on_disconnect": cancel_on_disconnect},
    )


def as_command(given: Steering) -> Command[Any]:
    update = given.update
    if isinstance(update, list) and all(map(_is_pair, update)):
        pairs, update = update, dict(update)
        if len(update) < len(pairs):
            raise Invalid("invalid_request", "command.update: Write each key once.")
    goto = (to if isinstance(to, str) else Send(to.node, to.input) for to in given.goto or ())
    return Command(update=update or None, goto=tuple(goto))


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)


def as_resume(command: Command[Any], answer: Any) -> Resume:
    """As in the engine, a dict maps ids to answers only if it has keys, and all look like ids."""
    by_id = maps_ids(answer)
    resume = Resume(update=command.update, goto=command.goto)
    return replace(resume, answers=answer) if by_id else replace(resume, answer=answer)


@dataclass(frozen=True)
class Starter:
    service: Service
    caller: Caller
    thread_id: str | None
    options: RunOptions
    idempotency: Idempotency | None
    traceparent: str | None

    async def start(self, graph: GraphInfo, input: Any, *, create_thread: bool) -> Run:
        if input is None and self.thread_id and await self._holds_back_runs(self.thread_id):
            return await self.resume(graph, Resume())
        labels = {"graph_id": graph.name, "assistant_id": assistant_id(graph.name)}
        new = NewRun(
            graph=graph.name,
            input=_without_foreign_keys(input, graph.input_keys),
            thread_id=self.thread_id,
            options=_with_context(self.options, graph),
            # Chat lists find their threads by these labels, and a threadless run is no chat.
            thread_metadata=labels if self.thread_id else {},
            create_thread=create_thread or self.thread_id is None,
            idempotency=self.idempotency,
            traceparent=self.traceparent,
        )
        return await self.service.admission.submit(self.caller, new)

    async def resume(self, graph: GraphInfo | None, resume: Resume) -> Run:
        if self.thread_id is None:
            raise Invalid("invalid_request", "command.resume: Send it to the thread that asked.")
        thread = await self.service.threads.get(self.caller, self.thread_id)
        if graph and thread.graph not in (None, graph.name):
            raise Conflict(
                "graph_mismatch",
                f"Thread {thread.id!r} stopped in the graph {thread.graph!r}, not {graph.name!r}.",
            )
        graph = graph or self.service.threads.graph_of(thread)
        if thread.holder and self.options.if_busy != "reject":
            resume = await self.service.admission.wait_for_interrupting_run(thread, resume)
        # What may hold credentials is kept from the run that stopped, unless it is given again.
        overrides = {
            name: value
            for name, value in vars(_with_context(self.options, graph)).items()
            if name != "claims" and (value or name not in ("configurable", "context"))
        }
        resume = replace(
            resume, overrides=overrides, idempotency=self.idempotency, traceparent=self.traceparent
        )
        return await self.service.admission.resume(self.caller, thread.id, resume)

    async def _holds_back_runs(self, thread_id: str) -> bool:
        """Whether runs are queued behind a breakpoint, so that going on must come before them."""
        try:
            thread = await self.service.threads.get(self.caller, thread_id)
        except NotFound:
            return False
        return bool(thread.queued) and not thread.holder and thread.interrupts == b"[]"


def _with_context(options: RunOptions, graph: GraphInfo) -> RunOptions:
    """Clients send `context` or `configurable`, and expect nodes to find it in both."""
    context = graph.context_keys.fitted(options.context or options.configurable)
    configurable = options.configurable or {
        key: value for key, value in (context or {}).items() if not SUPPLIED_KEY.match(key)
    }
    return replace(options, context=context, configurable=configurable)


def _without_foreign_keys(input: Any, keys: frozenset[str] | None) -> Any:
    """`RemoteGraph` sends its parent's whole state. With no key in common, the check refuses it."""
    if keys is None or not isinstance(input, dict):
        return input
    return {key: value for key, value in input.items() if key in keys} or input
