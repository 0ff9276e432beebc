"""Runs that exist: finding them, waiting for them, following them and stopping them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from stepwire_server.dispatch.attempts import Attempts
from stepwire_server.errors import NotFound
from stepwire_server.events.follower import EventFilter, Follower
from stepwire_server.model import Caller, Run, Thread
from stepwire_server.runs import lifecycle, validation
from stepwire_server.runs.parts import Parts
from stepwire_server.storage.events import Event
from stepwire_server.storage.paging import Page
from stepwire_server.storage.rows import unpack_input
from stepwire_server.storage.run_queries import RunFilter, get_input, get_run, list_runs
from stepwire_server.storage.transaction import Transaction

_OUTPUTS_AT_A_TIME = 24


class Runs:
    def __init__(self, parts: Parts, attempts: Attempts) -> None:
        self._parts = parts
        self._attempts = attempts
        self._storage = parts.storage

    async def get(self, caller: Caller, run_id: str) -> Run:
        execution = self._attempts.active.get(run_id)
        if execution and execution.run.owner == caller.identity and not execution.events.closed:
            return execution.run
        return await self._read(caller.identity, run_id)

    async def search(self, caller: Caller, wanted: RunFilter, page: Page) -> list[Run]:
        names = (wanted.thread_id, wanted.graph, wanted.before)
        if not all(validation.is_storable(name or "") for name in names):
            return []
        read = partial(list_runs, owner=caller.identity, wanted=wanted, page=page)
        return await self._storage.database.read(read)

    async def wait(self, run: Run, seconds: float | None) -> Run:
        """The run once it has ended, or as it is when the time is up or the server stops."""
        if run.ended or seconds == 0:
            return run
        hub, active = self._parts.hub, self._attempts.active
        with hub.subscribe(run.id) as subscription, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not subscription.ended_run:
                    execution = active.get(run.id)
                    run = execution.run if execution else await self._read(run.owner, run.id)
                    if run.ended or hub.closed:
                        break
                    await subscription.wait(poll=execution is None)
        return subscription.ended_run or run

    def follow(self, run: Run, after: int, wanted: EventFilter) -> AsyncGenerator[list[Event]]:
        return Follower(self._parts, self._attempts, run, after, wanted).batches()

    async def output(self, run: Run) -> bytes | None:
        """As JSON."""
        if run.output is None:
            return None
        return await self._storage.state_json_reader(run).unpack_output(run.output)

    async def with_outputs(
        self, runs: Sequence[Run], *, wanted: bool
    ) -> AsyncGenerator[tuple[Run, bytes | None]]:
        """Read a few at a time, and those oldest first, each onward from its thread's last."""
        for start in range(0, len(runs), _OUTPUTS_AT_A_TIME):
            some = runs[start : start + _OUTPUTS_AT_A_TIME]
            readers = {run.thread_key: self._storage.state_json_reader(run) for run in some[::-1]}
            outputs = {
                run.id: await readers[run.thread_key].unpack_output(run.output)
                for run in sorted(some, key=lambda run: run.number)
                if wanted and run.output
            }
            for run in some:
                yield run, outputs.get(run.id)

    async def input(self, run: Run) -> Any:
        packed = run.input or await self._storage.database.read(partial(get_input, run=run))
        return None if packed is None else unpack_input(packed)

    async def drain(self, run: Run, reason: str) -> Run:
        return await self._change(run, partial(lifecycle.request_drain, reason=reason))

    async def cancel(self, run: Run, *, rollback: bool) -> Run:
        return await self._change(run, partial(lifecycle.cancel, rollback=rollback))

    async def _change(self, run: Run, rule: Callable[[Transaction, Thread, Run], None]) -> Run:
        def apply(tx: Transaction) -> Run:
            thread, current = tx.thread(run.thread_key), tx.run(run.id)
            if thread is None or current is None:
                raise _no_such_run(run.id)
            rule(tx, thread, current)
            return current

        if run.ended:
            return run
        return await self._storage.committer.change(apply, run.thread_key, run.id)

    async def _read(self, owner: str, run_id: str) -> Run:
        read = partial(get_run, owner=owner, run_id=run_id)
        if validation.is_storable(run_id) and (run := await self._storage.database.read(read)):
            return run
        raise _no_such_run(run_id)


def _no_such_run(run_id: str) -> NotFound:
    return NotFound("run_not_found", f"There is no run {run_id!r}.")
