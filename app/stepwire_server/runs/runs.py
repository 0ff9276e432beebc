"""Runs that exist: finding them, waiting for them, following them and stopping them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from stepwire_server.errors import NotFound, Unavailable
from stepwire_server.events.follower import EventFilter, Follower
from stepwire_server.events.hub import EventHub
from stepwire_server.model import Caller, Run, Thread, address_of
from stepwire_server.runs import lifecycle, validation
from stepwire_server.storage.events import Event
from stepwire_server.storage.paging import Page
from stepwire_server.storage.rows import unpack_input
from stepwire_server.storage.run_queries import (
    RunFilter,
    get_input,
    get_run,
    list_runs,
    run_started_after,
    run_started_by,
)
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.thread_queries import get_thread
from stepwire_server.storage.transaction import Transaction
from stepwire_server.telemetry.metrics import Metrics

_RUNS_AT_A_TIME = 24
_OUTPUT_BYTES_AT_A_TIME = 4 * 2**20


class Runs:
    def __init__(self, storage: Storage, hub: EventHub, metrics: Metrics) -> None:
        self._storage = storage
        self._hub = hub
        self._metrics = metrics

    async def get(self, caller: Caller, run_id: str) -> Run:
        """In a cluster only the database knows whether another server has taken the run over."""
        live = None if self._hub.trust_seconds else self._hub.buffers.get(run_id)
        if live and live.run.owner == caller.identity and not live.is_complete:
            return live.run
        return await self._read(caller.identity, run_id)

    async def search(
        self, caller: Caller, wanted: RunFilter, page: Page, *, outputs: bool = False
    ) -> AsyncGenerator[tuple[Run, bytes | None]]:
        """Newest first, each with its output if that is asked for. A few are read at a time."""
        names = (wanted.thread_id, wanted.graph, wanted.before)
        if not all(validation.is_storable(name or "") for name in names):
            return
        for part in page.parts(_RUNS_AT_A_TIME):
            read = partial(list_runs, owner=caller.identity, wanted=wanted, page=part)
            runs = await self._storage.database.read(read)
            known = await self._small_outputs(runs) if outputs else {}
            for run in runs:
                yield run, known.get(run.id) or (await self.output(run) if outputs else None)
            if len(runs) < part.limit:
                return
            wanted = replace(wanted, before=runs[-1].id)

    async def wait(self, run: Run, seconds: float | None) -> Run:
        """The run once it has ended, or as it is when the time is up or the server stops."""
        if run.ended or seconds == 0:
            return run
        hub = self._hub
        with hub.subscribe(run.id) as subscription, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not subscription.ended_run:
                    live = hub.live(run)
                    run = live.run if live else await self._read(run.owner, run.id)
                    if run.ended or hub.closed:
                        break
                    await subscription.wait(run.stage)
        if subscription.ended_run or run.ended or not hub.trust_seconds:
            return subscription.ended_run or run
        with suppress(Unavailable):  # The run may have gone on while this server was frozen.
            return await self._read(run.owner, run.id)
        return run

    def follow(self, run: Run, after: int, wanted: EventFilter) -> AsyncGenerator[list[Event]]:
        follower = Follower(self._storage, self._hub, run, after, wanted)
        return follower.batches(self._metrics.open_streams.track_inprogress())

    async def follow_thread(
        self, caller: Caller, thread_id: str, epoch: int | None
    ) -> AsyncGenerator[tuple[Thread, Run]]:
        """Each run of a thread once it has started, in the order of execution.

        That is not the order of arrival: a resume goes ahead of the queue, and a run that is
        cancelled while queued never starts. The first is the run that had the given epoch, or with
        None the latest. The thread need not exist yet. This ends when it is deleted, or the server
        stops.
        """
        read = self._storage.database.read
        look = partial(get_thread, owner=caller.identity, thread_id=thread_id)
        with self._hub.subscribe(address_of(caller.identity, thread_id)) as subscription:
            thread = await read(look)
            key, position = thread and thread.key, 0
            if thread:
                position = thread.epoch if epoch is None else min(thread.epoch, epoch)
                if run := await read(partial(run_started_by, thread=thread, epoch=position)):
                    yield thread, run
            while not self._hub.closed:
                if key is not None and (thread is None or thread.key != key):
                    return
                if thread and thread.epoch > position:
                    key = thread.key
                    run = await read(partial(run_started_after, thread=thread, epoch=position))
                    position = run.first_epoch or 0 if run else thread.epoch
                    if run:
                        yield thread, run
                        thread = await read(look)
                        continue
                await subscription.wait(thread.stage if thread else None)
                thread = await read(look)

    async def output(self, run: Run) -> bytes | None:
        """As JSON."""
        if run.output is None:
            return None
        return await self._storage.state_json_reader(run).unpack_output(run.output)

    async def input(self, run: Run) -> Any:
        packed = run.input or await self._storage.database.read(partial(get_input, run=run))
        return None if packed is None else unpack_input(packed)

    async def drain(self, run: Run, reason: str) -> Run:
        return await self._change(run, partial(lifecycle.request_drain, reason=reason))

    async def cancel(self, run: Run, *, rollback: bool) -> Run:
        return await self._change(run, partial(lifecycle.cancel, rollback=rollback))

    async def _small_outputs(self, runs: Sequence[Run]) -> dict[str, bytes]:
        """Each is read onward from its thread's last, which is cheap. Large ones must wait."""
        readers = {run.thread_key: self._storage.state_json_reader(run) for run in runs[::-1]}
        outputs, size = {}, 0
        for run in sorted(runs, key=lambda run: run.number):
            if run.output and size < _OUTPUT_BYTES_AT_A_TIME:
                outputs[run.id] = await readers[run.thread_key].unpack_output(run.output)
                size += len(outputs[run.id])
        return outputs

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
