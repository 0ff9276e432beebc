"""Accepts runs and resumes. Each is checked, and then stored before it is acknowledged."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from stepwire import MISSING, Command
from stepwire_server.errors import Conflict, Invalid
from stepwire_server.executor.calls import StateView
from stepwire_server.graphs.info import GraphInfo
from stepwire_server.model import ENGINE, Caller, Run, RunOptions, Thread, address_of, new_id
from stepwire_server.runs import lifecycle, validation
from stepwire_server.runs.answers import fork_answers, open_ids, thread_answers, with_schemas
from stepwire_server.runs.backlog import Backlog
from stepwire_server.runs.requests import Idempotency, NewRun, Resume
from stepwire_server.runs.runs import Runs
from stepwire_server.runs.secrets import erased_names
from stepwire_server.runs.threads import Threads, no_such_thread
from stepwire_server.storage.rows import pack_input
from stepwire_server.storage.run_queries import get_run
from stepwire_server.storage.storage import Storage
from stepwire_server.storage.transaction import Transaction

_ASKER_SECONDS = 30


class RunAdmission:
    """`has_room` says whether an owner's run that is accepted now is sure to start at once."""

    def __init__(
        self,
        storage: Storage,
        threads: Threads,
        runs: Runs,
        backlog: Backlog,
        has_room: Callable[[str], bool],
    ) -> None:
        self._storage = storage
        self._graphs = threads.graphs
        self._threads = threads
        self._runs = runs
        self._backlog = backlog
        self._has_room = has_room

    async def submit(self, caller: Caller, request: NewRun) -> Run:
        graph = self._graphs.named(request.graph)
        options = _as_posted(request.options, caller, request.traceparent)
        await self._check(graph, request.input, options)
        if request.thread_id is not None:
            validation.check_thread_id(request.thread_id)
        await self._fork_point(caller, request.thread_id, options)
        address = address_of(caller.identity, request.thread_id or new_id())
        encoded = options.encoded(), pack_input(request.input)

        def accept(tx: Transaction) -> Run:
            if earlier := _repeated(tx, caller, request.idempotency):
                return earlier
            existing = tx.thread(address)
            thread = existing or Thread(owner=caller.identity, address=address)
            self._admit(tx, thread, request, exists=existing is not None)
            lifecycle.merge_metadata(tx, thread, request.thread_metadata)
            if not existing:
                tx.add_thread(thread)
            thread.engine = thread.engine or ENGINE
            run = _new_run(thread, graph.name, *encoded, request.idempotency)
            self._backlog.add(thread.owner)
            lifecycle.enqueue(tx, thread, run, options.if_busy)
            return run

        return await self._commit(accept, request.thread_id and address, request.idempotency)

    async def resume(self, caller: Caller, thread_id: str, request: Resume) -> Run:
        """Go on from where the thread stopped. It is never queued, so of two answers one wins."""
        seen = await self._threads.get(caller, thread_id)
        graph = self._threads.graph_of(seen)
        options = replace(await self._inherited_options(seen), **request.overrides)
        options = _as_posted(options, caller, request.traceparent)
        command: Command[Any] = Command(update=request.update, goto=request.goto)
        fork = await self._fork_point(caller, thread_id, options)
        # This waits its turn: a repeated request, or one that came too late, has another answer.
        misfit: Invalid | None = None
        try:
            _refuse_if_erased(options)
            await self._check(graph, command, options)
            await self._graphs.check_answers(with_schemas((fork or seen).interrupts, request))
        except Invalid as error:
            misfit = error

        def accept(tx: Transaction) -> Run:
            if earlier := _repeated(tx, caller, request.idempotency):
                return earlier
            thread = tx.thread(seen.key)
            if thread is None:
                raise no_such_thread(thread_id)
            lifecycle.refuse_if_busy(thread, "A resume is never queued: wait for that run to end.")
            lifecycle.refuse_if_changed(thread, seen)
            lifecycle.refuse_if_moved_on(thread, request.pause)
            answers = fork_answers(fork, request) if fork else thread_answers(thread, request)
            if misfit:
                raise misfit
            lifecycle.merge_metadata(tx, thread, request.thread_metadata)
            input = replace(command, resume=answers)
            encoded = pack_input(None if input == Command() else input)
            run = _new_run(thread, graph.name, options.encoded(), encoded, request.idempotency)
            self._backlog.add(thread.owner)
            lifecycle.jump_queue(tx, thread, run)
            return run

        return await self._commit(accept, seen.key, request.idempotency)

    async def wait_for_interrupting_run(self, busy: Thread, request: Resume) -> Resume:
        """A stream shows a question before its run has ended, and some clients answer at once.

        The answer is tied to the question that is open now, so that it can't reach a later one.
        """
        # The question was handed in for storing as it was streamed.
        await self._storage.committer.catch_up()
        asked = open_ids((await self._threads.state(busy)).interrupts)
        if request.answer is not MISSING and len(asked) == 1:
            request = replace(request, answer=MISSING, answers={asked[0]: request.answer})
        if request.answers and request.answers.keys() <= set(asked):
            holder = await self._runs.get(Caller(busy.owner), busy.holder or "")
            await self._runs.wait(holder, _ASKER_SECONDS)
        return request

    async def _check(self, graph: GraphInfo, input: Any, options: RunOptions) -> None:
        typed = validation.check_input(graph, input) + validation.check_options(graph, options)
        await self._graphs.check(graph, typed)

    async def _commit(
        self,
        accept: Callable[[Transaction], Run],
        thread: int | str | None,
        idempotency: Idempotency | None,
    ) -> Run:
        key = idempotency.key if idempotency else None
        return await self._storage.committer.change(accept, thread, idempotency_key=key)

    def _admit(self, tx: Transaction, thread: Thread, request: NewRun, *, exists: bool) -> None:
        if not exists and not request.create_thread:
            raise no_such_thread(thread.id)
        if request.input is None and not thread.epoch and not thread.posted:
            raise Invalid("invalid_input", "input: A thread's first run needs one.")
        busy = lifecycle.is_busy(thread)
        if busy and request.options.if_busy == "reject":
            raise Conflict(
                "thread_busy", f"Thread {thread.id!r} has a run under way, and if_busy is 'reject'."
            )
        if busy or not self._has_room(thread.owner):
            self._backlog.refuse_if_full(tx, thread.owner)

    async def _inherited_options(self, thread: Thread) -> RunOptions:
        read = partial(get_run, owner=thread.owner, run_id=thread.last_run or "")
        stopped = await self._storage.database.read(read)
        if stopped and RunOptions.are_newer(stopped.options):
            raise Conflict(
                "newer_options",
                f"A newer Stepwire accepted the last run of thread {thread.id!r}. Resume it there.",
            )
        options = RunOptions.decoded(stopped.options) if stopped else RunOptions()
        return replace(options, checkpoint_id=None, checkpoint_ns="", if_busy="reject", extra={})

    async def _fork_point(
        self, caller: Caller, thread_id: str | None, options: RunOptions
    ) -> StateView | None:
        """Raises if the options name a checkpoint that isn't there."""
        if options.checkpoint_id is None:
            return None
        if thread_id is None:
            raise Invalid(
                "invalid_request", "checkpoint_id: Give the thread_id that it belongs to."
            )
        thread = await self._threads.get(caller, thread_id)
        return await self._threads.state(thread, options.checkpoint_id, options.checkpoint_ns)


def _as_posted(options: RunOptions, caller: Caller, traceparent: str | None) -> RunOptions:
    extra = options.extra | {"traceparent": traceparent} if traceparent else options.extra
    return replace(options, claims=dict(caller.claims), extra=extra)


def _refuse_if_erased(options: RunOptions) -> None:
    if names := erased_names(options):
        raise Invalid(
            "secret_needed",
            f"{', '.join(names)}: Erased as secret when the thread's last run ended. Send the "
            "whole `configurable` or `context` again.",
        )


def _new_run(
    thread: Thread, graph: str, options: bytes, input: bytes, idempotency: Idempotency | None
) -> Run:
    return Run(
        id=new_id(),
        owner=thread.owner,
        thread_key=thread.key,
        thread_id=thread.id,
        number=0,
        graph=graph,
        options=options,
        input=input,
        idempotency_key=idempotency.key if idempotency else None,
        fingerprint=idempotency.fingerprint if idempotency else None,
    )


def _repeated(tx: Transaction, caller: Caller, idempotency: Idempotency | None) -> Run | None:
    if idempotency is None:
        return None
    earlier = tx.run_with_key(caller.identity, idempotency.key)
    if earlier and earlier.fingerprint != idempotency.fingerprint:
        raise Invalid(
            "idempotency_key_reused",
            f"This Idempotency-Key belongs to run {earlier.id}, which a different request started. "
            "Use a new key.",
        )
    return earlier
